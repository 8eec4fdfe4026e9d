"""Asks a container's engine about it. Every call only reads, and has a deadline and a cap on the answer."""

import os
import time
from collections.abc import Iterable
from datetime import datetime

from process_triage.host.commands import HELPER_LINES, TAIL_BYTES
from process_triage.host.engines import clients, docker
from process_triage.host.engines.answers import EngineError
from process_triage.model.containers import ContainerAddress, ContainerFacts
from process_triage.model.logs import RawOutput
from process_triage.redact import redact_text

TIME_FOR_ALL_S = 10.0
FEWER_LINES = 200  # of 16 kB each, where engines split a line, these fit the cap


def describe(addresses: Iterable[ContainerAddress]) -> dict[str, ContainerFacts]:
    """By id. An engine that is out of reach is tried only once."""
    found: dict[str, ContainerFacts] = {}
    out_of_reach: dict[tuple[str, int | None], str] = {}
    deadline_s = time.monotonic() + TIME_FOR_ALL_S
    for address in addresses:
        engine = address.engine, address.owner_uid
        try:
            if engine in out_of_reach:
                raise EngineError(out_of_reach[engine])
            if time.monotonic() > deadline_s:
                raise EngineError(f"the engines took over {TIME_FOR_ALL_S:g} s to describe other containers")
            found[address.id] = docker.describe(address) if address.engine == "docker" else _by_client(address)
        except EngineError as error:
            found[address.id] = ContainerFacts(unavailable=redact_text(str(error)))
            if not error.is_about_one_container:
                out_of_reach[engine] = str(error)
    return found


def _by_client(address: ContainerAddress) -> ContainerFacts:
    _require_rights(address)
    return clients.describe(address)


def _require_rights(address: ContainerAddress) -> None:
    """Another user's podman would look into this user's own store, and make one if there is none."""
    if os.geteuid() not in (0, address.owner_uid) or address.owner_uid is None:
        raise EngineError("it belongs to another user")


def read_log(address: ContainerAddress, label: str) -> RawOutput:
    """The end of its stdout and stderr together."""
    try:
        if address.engine != "docker":
            _require_rights(address)
        read = docker.read_log if address.engine == "docker" else clients.read_log
        listing = read(address, HELPER_LINES)
        if len(listing) >= TAIL_BYTES:  # the cap dropped the newest
            listing = read(address, FEWER_LINES)
    except EngineError as error:
        reason = f"Its output goes to {address.engine}, which cannot be asked for it: {redact_text(str(error))}."
        return RawOutput(unavailable=f"{reason} Run pt as a user who may read the container's logs.")
    entries = parse_log(listing)
    data = b"".join(line + b"\n" for _, line in entries)
    times = tuple(at for at, _ in entries)
    return RawOutput(data, label, modified_at=times[-1] if times else None, line_times=times)


def parse_log(listing: bytes) -> list[tuple[float, bytes]]:
    """The time and text of each line of `logs --timestamps`, oldest first."""
    entries = []
    for line in listing.split(b"\n"):
        stamp, _, text = line.partition(b" ")
        try:
            entries.append((datetime.fromisoformat(stamp.decode()).timestamp(), text))
        except (ValueError, OverflowError):
            continue
    return sorted(entries, key=lambda entry: entry[0])
