"""File locks. The kernel drops them with their holder, so none outlives it."""

import fcntl
import os
import struct
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.events import make_private_folders
from process_triage.store.paths import storage_error

# A struct flock for the whole file: all but its type is 0. The type comes first on Linux, and late on macOS and BSD.
WHOLE_FILE = struct.Struct("h30x" if os.uname().sysname == "Linux" else "20xh10x")

# A process cannot see its own record lock, and drops it by closing any descriptor of the file. So threads share one.
_descriptors: dict[str, int] = {}
_holders: Counter[str] = Counter()
_turn = threading.Lock()


def _open(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise storage_error(os.path.dirname(path), error) from error


@contextmanager
def sole_apply(data_folder: str) -> Iterator[None]:
    with open(_open(os.path.join(data_folder, "apply.lock")), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TriageError(
                ErrorCode.LOCK_HELD, "Another apply is running.", "Wait for it, then try again."
            ) from None
        yield


def _mark_of(session_folder: str) -> str:
    return os.path.join(os.path.realpath(session_folder), "running.lock")


@contextmanager
def running_on(session_folder: str) -> Iterator[None]:
    """Marks the session as having a command at work on it. Unlike flock, a record lock can be asked about."""
    try:
        make_private_folders(session_folder)
    except OSError as error:
        raise storage_error(session_folder, error) from error
    path = _mark_of(session_folder)
    with _turn:
        if path not in _descriptors:
            _descriptors[path] = _open(path)
        _holders[path] += 1
    try:
        fcntl.lockf(_descriptors[path], fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield
    finally:
        with _turn:
            _holders[path] -= 1
            if not _holders[path]:
                del _holders[path]
                os.close(_descriptors.pop(path))


def is_running(session_folder: str) -> bool:
    """Asks without taking the lock, or two askers would see each other."""
    path = _mark_of(session_folder)
    with _turn:
        if path in _descriptors:
            return True
        try:
            with open(path, "rb") as file:
                (blocker,) = WHOLE_FILE.unpack(fcntl.fcntl(file, fcntl.F_GETLK, WHOLE_FILE.pack(fcntl.F_WRLCK)))
        except OSError:
            return False
    return bool(blocker != fcntl.F_UNLCK)
