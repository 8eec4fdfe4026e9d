"""The one way to touch a path that a process or the user chose. It may lie on a mount that never answers.

A call on a local file system is made at once. Any other is an errand, and raises TimeoutError if it gets no answer:
that is evidence unknown, never a file that is missing.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Literal, TypeVar

from msgspec import Struct

from process_triage.host.linux import procfs
from process_triage.host.linux.mounts import Mount, mount_id_in, recent_mounts

Value = TypeVar("Value")

PATIENCE_S = 1.0
MOST_LINKS = 40  # as in the kernel
PROCESS_LINK = re.compile(r"/proc/((?:\d+|self)(?:/task/\d+)?)/(?:root|cwd|exe|fd/\d+)(?=/|$)")


class _Crossing(Struct, frozen=True):
    """Where a path leaves the local file systems."""

    place: str  # names the file system
    path: str  # the whole path, with the links before that point resolved


def touch(path: str, call: Callable[[], Value], patience_s: float = PATIENCE_S) -> Value:
    """Makes a call that touches the path, which must be absolute. Pass a `partial` of a module's function."""
    crossing = _crossing(path)
    return _errand(crossing.place, call, patience_s) if crossing else call()


def stat(path: str) -> os.stat_result:
    return touch(path, partial(os.stat, path))


def stat_link(link: str) -> os.stat_result | None:
    """What a link under /proc leads to. None if it is gone, denied or does not answer."""
    try:
        return stat(f"{procfs.ROOT}/{link}")
    except OSError:
        return None


def stat_descriptor(folder: str, fd: int, fdinfo: bytes) -> os.stat_result | None:
    """The same, and quicker, for one whose fdinfo has been read."""
    link = f"{folder}/fd/{fd}"
    return stat_link(link) if _remote_place(mount_id_in(fdinfo), folder) else procfs.stat_link(link)


def absolute(path: str) -> str:
    """Unlike `abspath` it keeps `..`, which may follow a link, and works in a folder that has been removed."""
    if path.startswith("/"):
        return path
    try:
        return os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        return os.path.join(os.readlink(f"{procfs.ROOT}/self/cwd").removesuffix(procfs.DELETED_SUFFIX), path)


def real_path(path: str) -> str:
    """Links on a mount that does not answer stay as they are."""
    path = absolute(path)
    if not (crossing := _crossing(path)):
        return os.path.realpath(path)
    try:
        return str(_errand(crossing.place, partial(os.path.realpath, path), PATIENCE_S))
    except TimeoutError:
        return os.path.normpath(crossing.path)


def kind_at(path: str) -> Literal["folder", "file", "missing", "silent"]:
    path = absolute(path)
    try:
        return touch(path, partial(_kind_at, path))
    except TimeoutError:
        return "silent"


def _kind_at(path: str) -> Literal["folder", "file", "missing"]:
    return "folder" if os.path.isdir(path) else "file" if os.path.lexists(path) else "missing"


def _errand(place: str, call: Callable[[], Value], patience_s: float) -> Value:
    from process_triage.host.linux import errands  # noqa: PLC0415 - slow to import, and most machines never need it

    return errands.run(place, call, patience_s)


def _crossing(path: str) -> _Crossing | None:
    """Walks the path a name at a time, and stops before it asks anything of a file system that is not local.

    O_PATH opens nothing, so a handle on such a file system's root, or on a process's file there, costs no request.
    """
    start = PROCESS_LINK.match(path)
    folder, first = (start[1], start[0]) if start else ("self", "/")
    names, links_left = [*reversed(path[len(first) :].split("/")), first], MOST_LINKS
    handle: int | None = None
    mount = None
    try:
        while names and links_left:
            if (name := names.pop()) in ("", "."):
                continue
            # The kernel follows the links in /proc itself, as their text need not lead to their file.
            if "/" not in name and not (mount and mount.kind == "proc") and (target := _link_at(name, handle)):
                names += [*reversed(target.split("/")), "/" if target.startswith("/") else "."]
                links_left -= 1
                continue
            left, handle = handle, os.open(name, os.O_PATH, dir_fd=handle)
            if left is not None:
                os.close(left)
            mount_id = mount_id_in(procfs.read_small(f"self/fdinfo/{handle}"))
            if place := _remote_place(mount_id, folder):
                return _Crossing(place, "/".join((os.readlink(f"{procfs.ROOT}/self/fd/{handle}"), *reversed(names))))
            mount = mount_of(mount_id, folder)
    except (OSError, ValueError):
        pass  # the call will fail at the same name
    finally:
        if handle is not None:
            os.close(handle)
    return None


def _link_at(name: str, handle: int | None) -> str | None:
    try:
        return os.readlink(name, dir_fd=handle)
    except OSError:
        return None


def _remote_place(mount_id: int | None, folder: str) -> str | None:
    """None for a local file system. One that is in no table is not: `umount -l` is what people try on a dead mount."""
    if mount := mount_of(mount_id, folder):
        return None if mount.is_local else mount.device
    return None if mount_id is not None and mount_id == _shared_memory_mount_id() else f"mount-{mount_id}"


def mount_of(mount_id: int | None, folder: str) -> Mount | None:
    """Among pt's own mounts, or those of the process in that folder of /proc."""
    if mount_id is None:
        return None
    return recent_mounts("self").by_id.get(mount_id) or recent_mounts(folder).by_id.get(mount_id)


@cache
def _shared_memory_mount_id() -> int | None:
    """The kernel's own mount for `memfd_create` is in no table."""
    with suppress(OSError, AttributeError), open(os.memfd_create("pt"), "rb") as file:
        return mount_id_in(procfs.read_small(f"self/fdinfo/{file.fileno()}"))
    return None
