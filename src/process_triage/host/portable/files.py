"""The files that a process holds or names. They can be reached only by their paths."""

import errno
import fnmatch
import os
import stat
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

import psutil

from process_triage.host import launcher_files
from process_triage.host.portable import clock, identity, sockets, table
from process_triage.host.portable.table import ask, or_none, text
from process_triage.host.watchdog import read_each
from process_triage.model.snapshot import Descriptor, Process
from process_triage.redact import redact_text

CLOCK_SLACK_S = 2.0
USES_BY_WEIGHT = ("listens on", "has open", "runs", "works in")

_one_user_at_a_time = threading.RLock()


def open_paths(pid: int) -> dict[int, str] | None:
    """By descriptor. Only regular files that still have their names."""
    return ask(pid, lambda handle: {file.fd: file.path for file in handle.open_files()})


def read_descriptors(pid: int, socket_table: sockets.SocketTable) -> tuple[Descriptor, ...] | None:
    """Its files and sockets. psutil shows no pipe, terminal or device, so a stream that is neither is unknown."""
    paths, held = open_paths(pid), sockets.read_sockets(pid)
    if paths is None or held is None:
        return None
    found = {fd: Descriptor(fd, "unknown") for fd in (0, 1, 2)}
    found |= {each.fd: each for each in socket_table.describe(pid, held)}
    for fd, path in paths.items():
        if status := or_none(lambda: os.stat(path)):  # noqa: B023 - called at once
            found[fd] = Descriptor(
                fd,
                "file",
                status.st_ino,
                redact_text(text(path)),
                readable=fd == 0,  # macOS does not say how a file was opened
                writable=fd in (1, 2),
                far_end="live",
                modified_ago_s=round(time.time() - status.st_mtime, 3),
                size_bytes=status.st_size,
            )
    return tuple(found[fd] for fd in sorted(found))


def descriptors_of(process: Process) -> tuple[Descriptor, ...] | None:
    return read_descriptors(process.pid, sockets.SocketTable())


def open_plain_file(path: str) -> BinaryIO:
    """Raises OSError for anything but a regular file. Opening a FIFO would disturb its other end."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError(errno.EINVAL, "not a regular file", path)
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")


def read_plain_file(path: str, limit_bytes: int) -> tuple[bytes, float]:
    """Its start, and when it was written."""
    with open_plain_file(path) as file:
        return file.read(limit_bytes), os.fstat(file.fileno()).st_mtime


def names_matching(folder: str, pattern: str) -> list[str]:
    return fnmatch.filter(os.listdir(folder), pattern)


def as_seen_by(pid: int, path: str) -> str:
    """Empty, which no file is named, if the path is relative to a folder that is unknown."""
    folder = "/" if os.path.isabs(path) else ask(pid, psutil.Process.cwd)
    return os.path.join(folder, path) if folder else ""


class LauncherFolders(launcher_files.LauncherFolders):
    process = staticmethod(table.read_process)
    uid = staticmethod(identity.read_uid)
    environment = staticmethod(identity.read_environment)
    read_file = staticmethod(read_plain_file)
    names_in = staticmethod(names_matching)

    def reach(self, pid: int, folder: str) -> tuple[str, Hashable]:
        path = as_seen_by(pid, folder) or folder
        return path, path

    def is_owner(self, holder: Process, session: launcher_files.Session, written_at: float) -> bool:
        """The recorded start has another form on each system. Whoever took the PID over is younger than the file."""
        return time.time() - (clock.now_s() - holder.started_uptime_s) <= written_at + CLOCK_SLACK_S


def real_path(path: str) -> str:
    return read_each([path], os.path.realpath).get(path) or os.path.abspath(path)


def kind_at(path: str) -> Literal["folder", "file", "missing", "silent"]:
    def look(path: str) -> Literal["folder", "file", "missing"]:
        return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else "missing"

    return read_each([path], look).get(path, "silent")


def find_path_users(path: str) -> dict[int, str]:
    """How each process uses the file, or anything under the folder. Weightiest use first."""
    names = {real_path(path), os.path.abspath(path)}

    def is_wanted(other: str | None) -> bool:
        return bool(other) and any(f"{other}/".startswith(name.rstrip("/") + "/") for name in names)

    def use_by(pid: int) -> str | None:
        paths_by_use: tuple[list[str | None], ...] = (
            [each.local[0] for each in sockets.read_sockets(pid) or () if each.kind == "unix"],
            list((open_paths(pid) or {}).values()),
            [ask(pid, psutil.Process.exe)],
            [ask(pid, psutil.Process.cwd)],
        )
        uses = zip(USES_BY_WEIGHT, paths_by_use, strict=True)
        return next((use for use, paths in uses if any(map(is_wanted, paths))), None)

    uses = {pid: use for pid, use in read_each(set(table.pids()) - {os.getpid()}, use_by).items() if use}
    return dict(sorted(uses.items(), key=lambda item: (USES_BY_WEIGHT.index(item[1]), item[0])))


@contextmanager
def file_rights_of(uid: int, gid: int) -> Iterator[bool]:
    """No portable call changes one thread's user, so pt's other threads have these rights meanwhile too."""
    with _one_user_at_a_time:
        own_uid, own_gid = os.geteuid(), os.getegid()
        try:
            with suppress(OSError):
                os.setegid(gid)
                os.seteuid(uid)
            yield os.geteuid() == uid
        finally:
            os.seteuid(own_uid)
            os.setegid(own_gid)
