"""Reaches the files that a process only names. Anyone can name any file, so its user's rights apply, not pt's."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

from process_triage.host.file_ends import file_place
from process_triage.host.linux import any_path, files, procfs
from process_triage.model.logs import OutputPlace
from process_triage.model.snapshot import Process

Value = TypeVar("Value")

LONGEST_FILE_BYTES = 64 * 1024


def locate(process: Process, path: str) -> OutputPlace | None:
    """A regular file that belongs to the process's user. pt keeps its own groups, so permission alone proves less."""
    return _or_none(process, path, partial(_locate, process, path))


def read(process: Process, path: str, limit_bytes: int = LONGEST_FILE_BYTES) -> str | None:
    """The start of a script or a configuration file."""
    return _or_none(process, path, partial(_read, process, path, limit_bytes))


def list_matching(process: Process, pattern: str) -> list[str]:
    """Only the last part of the pattern may have wildcards."""
    folder, name = os.path.split(pattern)
    found = _or_none(process, folder, partial(_list, process, folder or ".", name))
    return [os.path.join(folder, each) for each in sorted(found or ())]


def _or_none(process: Process, path: str, call: Callable[[], Value]) -> Value | None:
    try:
        # The arguments of a program such as sudo come from someone with fewer rights than it has.
        if any_path.stat(f"{procfs.ROOT}/{process.pid}/exe").st_mode & stat.S_ISUID:
            return None
        return any_path.touch(files.as_seen_by(process.pid, path), call)
    except (OSError, ValueError):
        return None


def _locate(process: Process, path: str) -> OutputPlace | None:
    with _reached(process, path) as (handle, uid):
        status, full_path = os.fstat(handle), procfs.read_link(f"self/fd/{handle}")
    is_its_own = uid == 0 or (status.st_uid == uid and status.st_mode & stat.S_IRUSR)
    if not stat.S_ISREG(status.st_mode) or not is_its_own or not status.st_size:  # the kernel's files have no size
        return None
    return file_place(files.as_seen_by(process.pid, path).removeprefix(f"{procfs.ROOT}/"), full_path, status)


def _read(process: Process, path: str, limit_bytes: int) -> str | None:
    with _reached(process, path) as (handle, uid):
        status = os.fstat(handle)
        may_read = uid in (0, status.st_uid, os.getuid()) or status.st_mode & stat.S_IROTH
        if not status.st_size or not may_read:  # reading one of the kernel's files can take its data
            return None
        with files.open_plain_file(f"{procfs.ROOT}/self/fd/{handle}") as file:
            return procfs.decode(file.read(limit_bytes))


def _list(process: Process, folder: str, pattern: str) -> list[str]:
    with _reached(process, folder) as (handle, _):
        return files.names_matching(f"{procfs.ROOT}/self/fd/{handle}", pattern)


@contextmanager
def _reached(process: Process, path: str) -> Iterator[tuple[int, int]]:
    """A handle that opens nothing, and the user whose rights this thread has meanwhile."""
    pid = process.pid
    status = procfs.read(f"{pid}/status")
    uid, gid = procfs.number_after(status, b"Uid"), procfs.number_after(status, b"Gid")
    if uid is None or gid is None:
        raise PermissionError(path)
    # From another root, a link or `..` would lead into pt's own files.
    is_confined = any(procfs.read_link(f"{pid}/{it}") != procfs.read_link(f"self/{it}") for it in ("root", "ns/mnt"))
    with ExitStack() as stack:
        handle = os.open(files.as_seen_by(pid, "/" if path.startswith("/") else "."), os.O_PATH)
        stack.callback(os.close, handle)
        if os.geteuid() != uid and not stack.enter_context(files.file_rights_of(uid, gid)):
            raise PermissionError(path)
        for name in filter(None, path.split("/")):
            if is_confined and name == "..":
                raise PermissionError(path)
            handle = os.open(name, os.O_PATH | (os.O_NOFOLLOW if is_confined else 0), dir_fd=handle)
            stack.callback(os.close, handle)
            if is_confined and stat.S_ISLNK(os.fstat(handle).st_mode):
                raise PermissionError(path)
        yield handle, uid
