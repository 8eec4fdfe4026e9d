"""Reads folders and small files that a process names. They are untrusted, and looking must not disturb anyone.

Everything here can block on a dead mount: call it under the watchdog.
"""

import errno
import os
import stat
from fnmatch import filter as matching_names
from itertools import islice

from process_triage.host import procfs

MOST_ENTRIES = 200_000
TOOL_CACHES = frozenset((".vite", ".next", ".nuxt", ".astro", ".cache", ".pytest_cache", "node_modules"))


def as_seen_by(pid: int, path: str) -> str:
    return f"{procfs.ROOT}/{pid}/root{path}" if path.startswith("/") else f"{procfs.ROOT}/{pid}/cwd/{path}"


def list_matching(folder: str, pattern: str) -> list[str]:
    """Raises OSError, also when the folder is too large to list whole."""
    with os.scandir(folder) as listing:
        names = [entry.name for entry in islice(listing, MOST_ENTRIES + 1)]
    if len(names) > MOST_ENTRIES:
        raise OSError(errno.E2BIG, "too many entries", folder)
    return matching_names(names, pattern)


def was_remade(folder: str) -> bool:
    """Whether a deleted folder is back. A dev server that rebuilds its cache brings back only the name."""
    try:
        with os.scandir(folder) as listing:
            names = {entry.name for entry in islice(listing, len(TOOL_CACHES) + 1)}
    except OSError as error:
        return error.errno != errno.ENOENT
    return not names or not names <= TOOL_CACHES


def read_plain_file(path: str, limit_bytes: int) -> tuple[bytes, float]:
    """The start of a regular file, and when it was written. Raises OSError for anything else."""
    handle = os.open(path, os.O_PATH)  # opens nothing, so a FIFO's other end notices nothing
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode) or _is_leased(status.st_ino):
            raise OSError(errno.EINVAL, "not a file that is safe to read", path)
        with open(f"{procfs.ROOT}/self/fd/{handle}", "rb") as file:
            return file.read(limit_bytes), status.st_mtime
    finally:
        os.close(handle)


def _is_leased(inode: int) -> bool:
    """Opening a file under a lease signals the lease's holder."""
    return any(b"LEASE" in line and b":%d " % inode in line for line in (procfs.read("locks") or b"").splitlines())
