"""The notes that an agent's exit hooks leave for their one waiter, and the log of both."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from process_triage.model.replies import iso_time
from process_triage.store import files, locations, paths
from process_triage.store.receipts import state_home

LONGEST_LOG_BYTES = 64 << 10
FORGOTTEN_AFTER_S = 24 * 3600


class Note(Struct, frozen=True):
    """What one call of the hook saw."""

    agent: str | None
    pids: tuple[int, ...]  # the agent's own processes
    session_id: str | None = None
    transcript: str | None = None
    folder: str | None = None
    start_stamp: int = 0  # of the agent, unless it had gone
    started: tuple[str, ...] = ()  # the start ids of the processes that came from it


def _folder() -> str:
    return os.path.join(paths.data_folder(), "hooks")


@contextmanager
def leaving(note: Note, start_id: str) -> Iterator[int | None]:
    """Gives a locked descriptor for a new waiter to keep open, or None if the agent has a waiter."""
    for folder in (paths.data_folder(), _folder()):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    descriptor = os.open(os.path.join(_folder(), start_id), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(descriptor, msgspec.json.encode(note) + b"\n")
        yield descriptor if _takes_lock(descriptor) else None
    finally:
        os.close(descriptor)


def _takes_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take_notes(start_id: str) -> list[Note]:
    path, notes = os.path.join(_folder(), start_id), []
    with suppress(FileNotFoundError), open(path, "rb") as file:
        os.unlink(path)  # first, so that a late hook starts a file and a waiter of its own
        for line in file:
            with suppress(msgspec.DecodeError):  # cut short by a full disk
                notes.append(msgspec.json.decode(line, type=Note))
    return notes


def forget_old_notes() -> None:
    """Those whose waiter was lost, as in a reboot."""
    for path in files.older_than(_folder(), time.time() - FORGOTTEN_AFTER_S):
        with suppress(OSError), open(path, "ab") as file:
            if _takes_lock(file.fileno()):
                os.unlink(path)


def log(*lines: str) -> None:
    """When the log is full, its older half goes. Failing to write it stops nothing."""
    folder, now = state_home(locations.own_environment()), iso_time(time.time())
    with suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(os.open(os.path.join(folder, "pt-exit-hook.log"), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            text = file.read() + "".join(f"{now} {line}\n" for line in lines).encode(errors="replace")
            if len(text) > LONGEST_LOG_BYTES:
                text = text[-LONGEST_LOG_BYTES // 2 :].partition(b"\n")[2]
            file.seek(0)
            file.write(text)
            file.truncate()
