"""Finds where a process's output ends up, and reads the end of it. Never reads a pipe, socket or terminal."""

import re
import stat
from collections.abc import Mapping, Sequence
from functools import partial
from typing import BinaryIO

from process_triage.host.commands import HELPER_LINES, HELPER_TIMEOUT_S, TAIL_BYTES, run_bounded
from process_triage.host.file_ends import excerpt, file_place, tail
from process_triage.host.linux import any_path, procfs
from process_triage.host.linux.descriptors import read_descriptors
from process_triage.host.linux.files import as_seen_by, open_plain_file
from process_triage.host.linux.journal import read_journal
from process_triage.host.linux.sockets import SocketTables
from process_triage.model.logs import Excerpt, OutputPlace, RawOutput
from process_triage.model.snapshot import Descriptor, Process
from process_triage.redact import redact_text

TAIL_PATIENCE_S = 3.0  # megabytes, over a network
TO_GET_A_TAIL = "To get a tail, start it with `> FILE 2>&1` or `2>&1 | tee FILE`, in tmux, or as a systemd service."


def locate(
    process: Process, stream: Descriptor | None, readers: Sequence[int], table: Mapping[int, Process]
) -> OutputPlace:
    if stream is None:
        return _nowhere("is closed")
    if stream.kind == "file":
        return locate_open_file(process, stream.fd) or _nowhere("was closed while pt looked")
    if stream.kind in ("pipe", "fifo"):
        names = ", ".join(f"{table[pid].comm} (PID {pid})" for pid in readers[:3] if pid in table)
        if stream.far_end == "dead":
            return _nowhere("goes to a pipe that nothing reads any more")
        return _nowhere(f"goes to a pipe{names and ' read by ' + names}, and reading that would take its data")
    if stream.kind == "terminal":
        if server := _tmux_server_above(process, table):
            return OutputPlace(("tmux", server, stream.path), "tmux", "tmux", str(server), stream.path)
        return _nowhere(f"goes to the terminal {stream.path}, which keeps no copy")
    if stream.kind == "unix" and "/journal" in stream.path and stream.path.endswith("/stdout"):
        return OutputPlace(
            ("journald", process.pid), "journald", f"journald (_PID={process.pid})", address=str(process.pid)
        )
    if stream.kind == "unknown" and stream.path.startswith("/"):
        return OutputPlace((), "none", redact_text(f"Its output goes to {stream.path}, whose mount does not answer."))
    if stream.kind in ("unix", "tcp", "udp"):
        return _nowhere("goes to a socket, and reading that would take its data")
    return _nowhere(f"goes to {stream.path or 'something that cannot be read'}")


def descriptors_of(process: Process) -> tuple[Descriptor, ...] | None:
    return read_descriptors(process.pid, procfs.live_folder(process), SocketTables())


def locate_open_file(process: Process, fd: int) -> OutputPlace | None:
    link = f"{procfs.live_folder(process)}/fd/{fd}"
    status = any_path.stat_link(link)
    return file_place(link, procfs.read_link(link), status) if status and stat.S_ISREG(status.st_mode) else None


def read_excerpt(place: OutputPlace) -> Excerpt | None:
    try:
        return any_path.touch(f"{procfs.ROOT}/{place.link}", partial(_excerpt, place))
    except OSError:
        return None


def _excerpt(place: OutputPlace) -> Excerpt | None:
    return excerpt(place, _open(place))


def read_output(place: OutputPlace, started_at: float) -> RawOutput:
    if place.kind == "file":
        return _read_file(place)
    if place.kind == "tmux":
        return _read_pane(place)
    if place.kind == "journald":
        return read_journal(place, started_at)
    return RawOutput(unavailable=place.label)


def _nowhere(what_it_does: str) -> OutputPlace:
    return OutputPlace((), "none", redact_text(f"Its output {what_it_does}. {TO_GET_A_TAIL}"))


def _open(place: OutputPlace) -> BinaryIO:
    # Only a descriptor has an fdinfo. Any other link holds a path that the process chose.
    holder = re.fullmatch(r"(\d+(?:/task/\d+)?)/fd/(\d+)", place.link)
    fdinfo = procfs.read(f"{holder[1]}/fdinfo/{holder[2]}") if holder else None
    return open_plain_file(f"{procfs.ROOT}/{place.link}", fdinfo or b"")


def _read_file(place: OutputPlace) -> RawOutput:
    try:
        return any_path.touch(f"{procfs.ROOT}/{place.link}", partial(_tail, place), TAIL_PATIENCE_S)
    except TimeoutError as error:
        reason = f"cannot be read: {error.strerror}."
    except BlockingIOError:
        reason = "is under a lease, and opening it could kill the lease's holder. Try again when it is released."
    except OSError as error:
        reason = f"cannot be read ({error.strerror}). Run pt as its owner, or as root."
        if isinstance(error, FileNotFoundError | ProcessLookupError):
            reason = "was closed or removed before it could be read."
        return RawOutput(unavailable=f"The {place.label} {reason}", may_open_elsewhere=True)
    return RawOutput(unavailable=f"The {place.label} {reason}")


def _tail(place: OutputPlace) -> RawOutput:
    return tail(place, _open(place))


def _tmux_server_above(process: Process, table: Mapping[int, Process]) -> int | None:
    # The session's leader is the pane's first process, and it still leads to the server when the target is an orphan.
    for start in (process.pid, process.sid):
        pid, visited = start, set()
        while pid in table and pid not in visited:
            if table[pid].comm.startswith("tmux: server"):
                return pid
            visited.add(pid)
            pid = table[pid].ppid
    return None


def _read_pane(place: OutputPlace) -> RawOutput:
    held = read_descriptors(int(place.link), place.link, SocketTables()) or ()
    socket = next((one.path for one in held if one.kind == "unix" and one.listening), None)
    owner = procfs.stat_link(place.link)
    if socket is None or owner is None:
        return RawOutput(unavailable="Its output goes to a tmux pane whose server cannot be read. Run pt as its owner.")
    if any_path.kind_at(as_seen_by(int(place.link), socket)) == "silent":
        return RawOutput(unavailable="Its output goes to a tmux pane whose socket is on a mount that does not answer.")

    def ask(*command: str) -> tuple[bytes, str | None]:
        # Neither command starts a server. A server can make its client run a program, so root asks as the owner.
        argv = ["tmux", "-S", as_seen_by(int(place.link), socket), *command]
        return run_bounded(
            argv, timeout_s=HELPER_TIMEOUT_S, limit_bytes=TAIL_BYTES, as_owner=(owner.st_uid, owner.st_gid)
        )

    listing, failure = ask("list-panes", "-a", "-F", "#{pane_tty} #{pane_id} #{window_activity}")
    for words in map(str.split, procfs.decode(listing).splitlines()):
        if len(words) == 3 and words[0] == place.address and words[1][1:].isdigit() and words[2].isdigit():
            screen, failure = ask("capture-pane", "-p", "-J", "-S", f"-{HELPER_LINES}", "-t", words[1])
            if failure is None:
                # tmux counts whole seconds, so the true time is up to one later.
                return RawOutput(screen.rstrip(), f"tmux pane {words[1]}", modified_at=int(words[2]) + 1)
    reason = redact_text(failure or "it is not one of the panes")
    return RawOutput(unavailable=f"Its output goes to {place.address} under tmux, but {reason}. {TO_GET_A_TAIL}")
