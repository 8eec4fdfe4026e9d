"""Reads folders and small files that a process names, such as PID files. Looking must not disturb anyone.

Where a mount does not answer, what raises OSError raises TimeoutError.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import filter as matching_names
from functools import partial
from itertools import islice
from typing import BinaryIO

from msgspec import Struct

from process_triage.host.linux import any_path, pidfd, procfs
from process_triage.model.snapshot import Descriptor, Identity
from process_triage.redact import redact_text

MOST_ENTRIES = 200_000
TOOL_CACHES = frozenset((".vite", ".next", ".nuxt", ".astro", ".cache", ".pytest_cache", "node_modules"))


def as_seen_by(pid: int, path: str) -> str:
    return f"{procfs.ROOT}/{pid}/root{path}" if path.startswith("/") else f"{procfs.ROOT}/{pid}/cwd/{path}"


def list_matching(folder: str, pattern: str) -> list[str]:
    """Raises OSError, also when the folder is too large to list whole."""
    return any_path.touch(folder, partial(names_matching, folder, pattern))


def names_matching(folder: str, pattern: str) -> list[str]:
    """The same, for a call that is within `any_path.touch` already."""
    names = _first_names(folder, MOST_ENTRIES + 1)
    if len(names) > MOST_ENTRIES:
        raise OSError(errno.E2BIG, "too many entries", folder)
    return matching_names(names, pattern)


def _first_names(folder: str, count: int) -> list[str]:
    with os.scandir(folder) as listing:
        return [entry.name for entry in islice(listing, count)]


def was_remade(folder: str) -> bool:
    """Whether a deleted folder is back. A dev server that rebuilds its cache brings back only the name."""
    try:
        names = set(any_path.touch(folder, partial(_first_names, folder, len(TOOL_CACHES) + 1)))
    except OSError as error:
        return error.errno != errno.ENOENT
    return not names or not names <= TOOL_CACHES


def open_plain_file(path: str, holders_fdinfo: bytes = b"") -> BinaryIO:
    """Raises OSError for anything but a regular file, and BlockingIOError for one under a write lease.

    Open, read and close it within one `any_path.touch`.
    """
    # O_PATH opens nothing, so a FIFO's other end notices nothing, and the very object that is checked is then read.
    handle = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISREG((status := os.fstat(handle)).st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        locks = (holders_fdinfo + b"\n" + (procfs.read("locks") or b"")).splitlines()
        if any(b"LEASE" in line and b" READ " not in line and b":%d " % status.st_ino in line for line in locks):
            raise BlockingIOError(errno.EAGAIN, "opening it would send the lease's holder SIGIO, which kills it", path)
        return open(os.open(f"{procfs.ROOT}/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK), "rb")
    finally:
        os.close(handle)


def read_plain_file(path: str, limit_bytes: int) -> tuple[bytes, float]:
    """Its start, and when it was written."""
    return any_path.touch(path, partial(_read_start, path, limit_bytes))


def _read_start(path: str, limit_bytes: int) -> tuple[bytes, float]:
    with open_plain_file(path) as file:
        return file.read(limit_bytes), os.fstat(file.fileno()).st_mtime


USUAL_FOLDERS = (".", "run", "tmp", "tmp/pids", "/run", "/tmp", "/var/tmp")
MOST_FILES_IN_A_FOLDER, LONGEST_FILE_BYTES, CLOCK_SLACK_S = 4096, 32, 2.0


class PidFileSearch(Struct, frozen=True):
    path: str | None = None
    was_cut: bool = False


class _PidFile(Struct, frozen=True):
    name: str
    written_at: float


class PidFiles:
    """Each folder is read once."""

    def __init__(self) -> None:
        self._folders: dict[tuple[int, int], dict[int, _PidFile] | None] = {}
        self._by_name: dict[tuple[object, ...], dict[int, _PidFile] | None] = {}

    def naming(self, pid: int, identity: Identity, held: tuple[Descriptor, ...], started_at: float) -> PidFileSearch:
        """Looks in its folder, beside its logs, where its arguments point, and in the system's usual places."""
        named = (word.rpartition("=")[2] for word in identity.argv or () if word.endswith(".pid"))
        logs = (log.path for log in held[:3] if log.kind == "file")
        folders = (*USUAL_FOLDERS, f"/run/user/{identity.uid}", *map(os.path.dirname, (*named, *logs)))
        was_cut, (root, cwd) = False, _whereabouts(pid)
        for folder in dict.fromkeys(folders):
            key = (root if folder.startswith("/") else cwd), folder
            if key not in self._by_name:
                self._by_name[key] = self._entries(as_seen_by(pid, folder))
            entries = self._by_name[key]
            was_cut |= entries is None
            for number in (pid, *identity.inner_pids):
                # An older file was meant for an earlier holder of the number.
                if entries and number in entries and entries[number].written_at >= started_at - CLOCK_SLACK_S:
                    name = procfs.decode(os.fsencode(entries[number].name))
                    return PidFileSearch(redact_text(os.path.normpath(os.path.join(folder, name))))
        return PidFileSearch(None, was_cut)

    def _entries(self, folder: str) -> dict[int, _PidFile] | None:
        try:
            status = any_path.stat(folder)
            if (key := (status.st_dev, status.st_ino)) not in self._folders:
                self._folders[key] = _read_folder(folder)
        except TimeoutError:
            return None
        except OSError:
            return {}
        return self._folders[key]


def _whereabouts(pid: int) -> tuple[object, object]:
    """Its root and its working folder, each equal for two processes only if a path leads both to the same place.

    A handle's fdinfo names its mount and, since Linux 5.14, its inode.
    """
    root = procfs.read_link(f"{pid}/ns/mnt") or pid, procfs.read_link(f"{pid}/root")
    try:
        handle = os.open(f"{procfs.ROOT}/{pid}/cwd", os.O_PATH)  # asks its file system nothing
    except OSError:
        return root, pid
    try:
        return root, (root, procfs.read_link(f"{pid}/cwd"), procfs.read_small(f"self/fdinfo/{handle}") or pid)
    finally:
        os.close(handle)


def _read_folder(folder: str) -> dict[int, _PidFile] | None:
    """By the PID that each file holds. None if there is too much to read, or no answer."""
    try:
        names = list_matching(folder, "*.pid")
    except (PermissionError, NotADirectoryError, FileNotFoundError):
        return {}
    except OSError:
        return None
    if len(names) > MOST_FILES_IN_A_FOLDER:
        return None
    entries: dict[int, _PidFile] = {}
    for name in names:
        try:
            text, written_at = read_plain_file(f"{folder}/{name}", LONGEST_FILE_BYTES)
            number, entry = int(text.split()[0]), _PidFile(name, written_at)
        except TimeoutError:
            return None
        except (OSError, ValueError, IndexError):
            continue
        entries[number] = max(entry, entries.get(number, entry), key=lambda each: each.written_at)
    return entries


@contextmanager
def file_rights_of(uid: int, gid: int) -> Iterator[bool]:
    """Unlike seteuid, setfsuid leaves the other threads of the review screen or the MCP server as they are."""
    _, libc = pidfd.ctypes_and_libc()
    own_gid, own_uid = libc.setfsgid(gid), libc.setfsuid(uid)
    try:
        yield libc.setfsuid(uid) == uid  # it reports no failure, only the id that it found
    finally:
        libc.setfsuid(own_uid)
        libc.setfsgid(own_gid)
