"""Reaches the files that a process only names. Anyone can name any file, so its user's rights apply, not pt's."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from process_triage.host.linux import files, procfs
from process_triage.host.linux.tails import file_place
from process_triage.model.logs import OutputPlace
from process_triage.model.snapshot import Process

LONGEST_FILE_BYTES = 64 * 1024


def locate(process: Process, path: str) -> OutputPlace | None:
    """A regular file that belongs to the process's user. pt keeps its own groups, so permission alone proves less."""
    try:
        with _reached(process, path) as (handle, uid):
            status, full_path = os.fstat(handle), procfs.read_link(f"self/fd/{handle}")
    except (OSError, ValueError):
        return None
    is_its_own = uid == 0 or (status.st_uid == uid and status.st_mode & stat.S_IRUSR)
    if not stat.S_ISREG(status.st_mode) or not is_its_own or not status.st_size:  # the kernel's files have no size
        return None
    return file_place(files.as_seen_by(process.pid, path).removeprefix(f"{procfs.ROOT}/"), full_path, status)


def read(process: Process, path: str, limit_bytes: int = LONGEST_FILE_BYTES) -> str | None:
    """The start of a script or a configuration file."""
    try:
        with _reached(process, path) as (handle, uid):
            status = os.fstat(handle)
            may_read = uid in (0, status.st_uid, os.getuid()) or status.st_mode & stat.S_IROTH
            if not status.st_size or not may_read:  # reading one of the kernel's files can take its data
                return None
            return procfs.decode(files.read_plain_file(f"{procfs.ROOT}/self/fd/{handle}", limit_bytes)[0])
    except (OSError, ValueError):
        return None


def list_matching(process: Process, pattern: str) -> list[str]:
    """Only the last part of the pattern may have wildcards."""
    folder, name = os.path.split(pattern)
    try:
        with _reached(process, folder or ".") as (handle, _):
            found = files.list_matching(f"{procfs.ROOT}/self/fd/{handle}", name)
    except (OSError, ValueError):
        return []
    return [os.path.join(folder, each) for each in sorted(found)]


@contextmanager
def _reached(process: Process, path: str) -> Iterator[tuple[int, int]]:
    """A handle that opens nothing, and the user whose rights this thread has meanwhile."""
    pid = process.pid
    status = procfs.read(f"{pid}/status")
    uid, gid = procfs.number_after(status, b"Uid"), procfs.number_after(status, b"Gid")
    # The arguments of a program such as sudo come from someone with fewer rights than it has.
    if uid is None or gid is None or os.stat(f"{procfs.ROOT}/{pid}/exe").st_mode & stat.S_ISUID:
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
