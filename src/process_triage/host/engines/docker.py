"""Asks Docker over its socket. Its command cannot tell who waits for a `docker exec`, and may point at another host."""

import os
import socket
import struct
import time
from contextlib import suppress

from msgspec import Struct

from process_triage.host.commands import TAIL_BYTES
from process_triage.host.engines.answers import LONGEST_ANSWER_BYTES, EngineError, Inspection, decoded
from process_triage.model.containers import ContainerAddress, ContainerFacts

TIMEOUT_S = 5.0
MOST_EXECS = 64
FRAME = struct.Struct(">BxxxI")  # before each piece of a log: its stream, and its length


class _ExecCommand(Struct):
    tty: bool = False
    entrypoint: str = ""
    arguments: list[str] | None = None


class _Exec(Struct, rename="pascal"):
    running: bool
    open_stdin: bool  # not set by `exec -d -i`
    pid: int
    process_config: _ExecCommand


def socket_path(owner_uid: int | None) -> str:
    if (chosen := os.environ.get("DOCKER_HOST", "")).startswith("unix://"):
        return chosen.removeprefix("unix://")
    return f"/run/user/{owner_uid}/docker.sock" if owner_uid else "/run/docker.sock"


def describe(address: ContainerAddress) -> ContainerFacts:
    found = decoded(_get(address, f"/containers/{address.id}/json"), Inspection)
    # Docker closes the stdin of a container that was started attached once its client leaves, and of no other.
    is_attached = found.config.open_stdin and found.config.stdin_once and not found.config.tty
    execs = {}
    deadline_s = time.monotonic() + TIMEOUT_S
    with suppress(EngineError):  # one may have ended meanwhile
        for exec_id in filter(str.isalnum, (found.exec_ids or [])[:MOST_EXECS]):
            if time.monotonic() < deadline_s:
                its = decoded(_get(address, f"/exec/{exec_id}/json"), _Exec)
                if its.running and its.open_stdin and not its.process_config.tty:
                    execs[its.pid] = [its.process_config.entrypoint, *(its.process_config.arguments or ())]
    return found.facts(is_attached, execs)


def read_log(address: ContainerAddress, lines: int) -> bytes:
    path = f"/containers/{address.id}/logs?stdout=1&stderr=1&timestamps=1&tail={lines}"
    return without_frames(_get(address, path, TAIL_BYTES))


def without_frames(raw: bytes) -> bytes:
    """A container with a terminal has none, and its log begins with a time."""
    if raw[:1].isdigit():
        return raw
    pieces, at = [], 0
    while at + FRAME.size <= len(raw):
        _, length = FRAME.unpack_from(raw, at)
        pieces.append(raw[at + FRAME.size : (at := at + FRAME.size + length)].removesuffix(b"\n") + b"\n")
    return b"".join(pieces)


def _get(address: ContainerAddress, path: str, limit_bytes: int = LONGEST_ANSWER_BYTES) -> bytes:
    """HTTP/1.0 has no chunks, and ends with the connection. http.client's timeout would hold only for each read.

    An answer that was cut is well over `limit_bytes` long.
    """
    where, deadline_s, answer = socket_path(address.owner_uid), time.monotonic() + TIMEOUT_S, bytearray()
    try:
        with socket.socket(socket.AF_UNIX) as line:
            line.settimeout(TIMEOUT_S)
            line.connect(where)
            line.sendall(f"GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n".encode())
            while len(answer) < 2 * limit_bytes and (piece := line.recv(1 << 16)):
                answer += piece
                if (left_s := deadline_s - time.monotonic()) <= 0:
                    raise TimeoutError
                line.settimeout(left_s)
    except TimeoutError as error:
        raise EngineError(f"{where} did not answer within {TIMEOUT_S:g} s") from error
    except OSError as error:
        raise EngineError(f"{where}: {error.strerror or error}") from error
    head, _, body = bytes(answer).partition(b"\r\n\r\n")
    if head.split(None, 2)[1:2] != [b"200"]:
        said = " ".join((body or head)[:200].decode(errors="replace").split())
        raise EngineError(f"{where} answered {said or 'nothing'}", is_about_one_container=True)
    return body
