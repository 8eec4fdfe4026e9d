"""File locks. The kernel drops them with their holder, so none outlives it."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.events import make_private_folders
from process_triage.store.paths import storage_error


@contextmanager
def _opened(folder: str, name: str) -> Iterator[int]:
    try:
        descriptor = os.open(os.path.join(folder, name), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise storage_error(folder, error) from error
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def sole_apply(data_folder: str) -> Iterator[None]:
    with _opened(data_folder, "apply.lock") as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TriageError(
                ErrorCode.LOCK_HELD, "Another apply is running.", "Wait for it, then try again."
            ) from None
        yield


@contextmanager
def running_on(session_folder: str) -> Iterator[None]:
    """Marks the session as having a command at work on it."""
    try:
        make_private_folders(session_folder)
    except OSError as error:
        raise storage_error(session_folder, error) from error
    with _opened(session_folder, "running.lock") as descriptor:
        _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_SETLK, fcntl.F_RDLCK)
        yield


def is_running(session_folder: str) -> bool:
    """Asks without taking the lock, or two askers would see each other."""
    try:
        with open(os.path.join(session_folder, "running.lock"), "rb") as file:
            blocker = _ask(file.fileno(), fcntl.F_OFD_GETLK, fcntl.F_GETLK, fcntl.F_WRLCK)
    except OSError:
        return False
    return bool(struct.unpack_from("h", blocker)[0] != fcntl.F_UNLCK)


def _ask(descriptor: int, command: int, older_command: int, lock_type: int) -> bytes:
    """Some kernels have only the older kind of lock, which its own process cannot see."""
    try:
        return fcntl.fcntl(descriptor, command, _whole_file(lock_type))
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return fcntl.fcntl(descriptor, older_command, _whole_file(lock_type))


def _whole_file(lock_type: int) -> bytes:
    return struct.pack("h30x", lock_type)  # a struct flock whose other fields are 0
