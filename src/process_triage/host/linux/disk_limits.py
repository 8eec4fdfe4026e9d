"""The room left on the file systems that a process writes to."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from process_triage.host.linux import procfs
from process_triage.host.linux.mounts import STORAGE_KINDS, Mount, MountTable, mount_id_in, read_mounts
from process_triage.model.limits import Limit, Resource
from process_triage.model.snapshot import Descriptor
from process_triage.redact import redact_text

MOST_FILES = 64


class _Place(NamedTuple):
    link: str  # under /proc
    path: str
    mount: Mount | None
    is_working_folder: bool = False


class DiskLimits:
    """Each mount namespace and each mount is read once."""

    def __init__(self, own_mounts: MountTable) -> None:
        self._own_mounts = own_mounts
        self._own_namespace = procfs.read_link("self/ns/mnt")
        self._other_mounts: dict[tuple[str, str], MountTable] = {}
        self._room_by_mount: dict[int, os.statvfs_result] = {}

    def read(self, folder: str, held: Sequence[Descriptor], *, may_use_reserve: bool) -> Iterator[Limit]:
        """For each file system, under the name of the first file that it writes there."""
        devices: set[str] = set()
        for place in self._places(folder, held):
            mount = place.mount
            if mount and mount.device not in devices and "ro" not in mount.options and (room := self._room(place)):
                devices.add(mount.device)
                scope, only_works = redact_text(place.path), place.is_working_folder
                for resource, used, free in _amounts(room, may_use_reserve):
                    yield Limit(resource, used, used + free, scope, "file_system", is_working_folder=only_works)

    def under_descriptor(self, folder: str, fd: int) -> tuple[Mount, os.statvfs_result] | None:
        """None unless its file is on a local file system."""
        place = self._open_file(folder, fd, "", self._mounts_of(folder)[0])
        return (place.mount, room) if place.mount and (room := self._room(place)) else None

    def _room(self, place: _Place) -> os.statvfs_result | None:
        if place.mount is None or place.mount.kind not in STORAGE_KINDS:  # any other may hang, or means nothing
            return None
        if room := self._room_by_mount.get(place.mount.id) or _read_room(place.link, place.mount.id):
            self._room_by_mount[place.mount.id] = room
        return room

    def _open_file(self, folder: str, fd: int, path: str, mounts: MountTable) -> _Place:
        mount_id = _mount_id(f"{folder}/fdinfo/{fd}") or -1
        # A container may have inherited its log from outside.
        return _Place(f"{folder}/fd/{fd}", path, mounts.by_id.get(mount_id) or self._own_mounts.by_id.get(mount_id))

    def _places(self, folder: str, held: Sequence[Descriptor]) -> Iterator[_Place]:
        mounts, root = self._mounts_of(folder)
        written = [each for each in held if each.kind == "file" and each.writable and not each.is_system_file]
        if len(written) > MOST_FILES:
            written = list({os.path.dirname(each.path): each for each in written}.values())[:MOST_FILES]
        yield from (self._open_file(folder, file.fd, file.path, mounts) for file in written)
        if cwd := procfs.read_link(f"{folder}/cwd"):
            mount = mounts.under(cwd.removeprefix(root) or "/")
            yield _Place(f"{folder}/cwd", cwd, mount, is_working_folder=True)

    def _mounts_of(self, folder: str) -> tuple[MountTable, str]:
        """Also the start of its links that the table's paths leave out, after a chroot."""
        namespace = procfs.read_link(f"{folder}/ns/mnt")
        if namespace is None or namespace == self._own_namespace:
            return self._own_mounts, ""
        root = (procfs.read_link(f"{folder}/root") or "").rstrip("/")
        if (namespace, root) not in self._other_mounts:
            self._other_mounts[namespace, root] = read_mounts(folder)
        return self._other_mounts[namespace, root], root


def _mount_id(fdinfo_path: str) -> int | None:
    return mount_id_in(procfs.read_small(fdinfo_path))


def _read_room(link: str, mount_id: int) -> os.statvfs_result | None:
    # O_PATH opens nothing, and holds the object still while its mount is checked: the link may have moved on.
    try:
        handle = os.open(f"{procfs.ROOT}/{link}", os.O_PATH)
        try:
            return os.fstatvfs(handle) if _mount_id(f"self/fdinfo/{handle}") == mount_id else None
        finally:
            os.close(handle)
    except OSError:
        return None


def _amounts(room: os.statvfs_result, may_use_reserve: bool) -> Iterator[tuple[Resource, int, int]]:
    """What is used and what is free. A total of 0 means that there is no limit."""
    if room.f_blocks:
        free_blocks = room.f_bfree if may_use_reserve else room.f_bavail
        yield "disk_space", (room.f_blocks - room.f_bfree) * room.f_frsize, free_blocks * room.f_frsize
    if room.f_files > 0:
        yield "inodes", room.f_files - room.f_ffree, room.f_ffree if may_use_reserve else room.f_favail
