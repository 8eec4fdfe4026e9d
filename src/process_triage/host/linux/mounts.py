"""The mounts of one mount namespace, from mountinfo. Reading that touches none of them."""

import os
import re
import time
from functools import lru_cache

from msgspec import Struct

from process_triage.host.linux import procfs

# Allow-lists: asking a FUSE or network file system can hang for good.
STORAGE_KINDS = frozenset(
    (
        *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "reiserfs", "nilfs2"),
        *("vfat", "exfat", "ntfs3", "hfsplus", "ubifs", "jffs2", "tmpfs", "overlay"),
    )
)
LOCAL_KINDS = STORAGE_KINDS | {
    *("proc", "sysfs", "devtmpfs", "devpts", "cgroup", "cgroup2", "mqueue", "hugetlbfs", "ramfs", "rootfs", "nsfs"),
    *("bpf", "debugfs", "tracefs", "securityfs", "selinuxfs", "squashfs", "erofs", "iso9660"),
}


class Mount(Struct, frozen=True):
    id: int
    device: str
    root: str  # the folder of the file system that is mounted
    point: str
    kind: str
    options: frozenset[str]  # the mount's and the file system's

    @property
    def is_local(self) -> bool:
        return self.kind in LOCAL_KINDS


class MountTable:
    def __init__(self, mounts: list[Mount]) -> None:
        self.by_id = {mount.id: mount for mount in mounts}
        self._by_point = {mount.point: mount for mount in mounts}  # a later one covers an earlier one

    def under(self, path: str) -> Mount | None:
        """The mount that a path lies on, going by names alone."""
        while path not in self._by_point and path != (parent := os.path.dirname(path)):
            path = parent
        return self._by_point.get(path)


def read_mounts(folder: str) -> MountTable:
    return MountTable(parse_mountinfo(procfs.read(f"{folder}/mountinfo") or b""))


def recent_mounts(folder: str) -> MountTable:
    """Ids are used again, so a table is kept only for a second."""
    second = int(time.monotonic())
    if folder != "self":  # one process stands for all that have the same table
        view = procfs.read_link(f"{folder}/ns/mnt"), procfs.read_link(f"{folder}/root")
        folder = _readers(second).setdefault(view, folder)
    return _mounts(folder, second)


@lru_cache(maxsize=1)
def _readers(_second: int) -> dict[tuple[str | None, str | None], str]:
    return {}


@lru_cache(maxsize=64)
def _mounts(folder: str, _second: int) -> MountTable:
    return read_mounts(folder)


def mount_id_in(fdinfo: bytes | None) -> int | None:
    number = (fdinfo or b"").partition(b"\nmnt_id:")[2].partition(b"\n")[0].strip()
    return int(number[:20]) if number.isdigit() else None


def parse_mountinfo(raw: bytes) -> list[Mount]:
    mounts = []
    for line in raw.split(b"\n"):
        before, _, after = line.partition(b" - ")
        own, shared = before.split(b" "), after.split(b" ")
        if len(own) >= 6 and len(shared) >= 3 and own[0].isdigit():
            device, root, point, kind = map(_unescaped, (*own[2:5], shared[0]))
            options = frozenset(procfs.decode(own[5] + b"," + shared[2]).split(","))
            mounts.append(Mount(int(own[0][:20]), device, root, point, kind, options))
    return mounts


def _unescaped(field: bytes) -> str:
    return procfs.decode(re.sub(rb"\\([0-3][0-7]{2})", lambda octal: bytes([int(octal[1], 8)]), field))
