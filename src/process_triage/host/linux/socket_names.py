"""Whether the path that a Unix socket was bound to still leads to it."""

import os
import stat
from functools import partial
from itertools import islice

from process_triage.host.linux import any_path, procfs
from process_triage.model.snapshot import LostName

MOST_ENTRIES = 4096
INODE_MASK = 0xFFFFFFFF  # as the kernel reports a bound file


def lost_name(folder: str, name: str, bound_file: tuple[int, ...]) -> LostName | None:
    """None if it does, or that is unknown. `bound_file` is an inode and a device."""
    if len(bound_file) != 2 or "\\" in name:  # the name was not valid text
        return None
    if name.startswith("/"):  # it may have been bound before a chroot, or handed into a container
        losses = [_loss(f"{procfs.ROOT}/{folder}/root{name}", *bound_file)]
        losses += [_loss(name, *bound_file)] if losses[0] else []
        return losses[0] if all(losses) else None
    # It may have changed its folder since, so only another socket under that name tells anything.
    return "replaced" if _loss(f"{procfs.ROOT}/{folder}/cwd/{name}", *bound_file) == "replaced" else None


def _loss(path: str, inode: int, device: int) -> LostName | None:
    try:
        return any_path.touch(path, partial(_loss_at, path, inode, device))
    except TimeoutError:
        return None


def _loss_at(path: str, inode: int, device: int) -> LostName | None:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None if _may_have_another_name(path, inode) else "removed"
    except OSError:
        return None
    if found.st_ino & INODE_MASK == inode or _may_have_another_name(path, inode):
        return None
    # Where the devices differ, the file system may number its files in two ways.
    is_comparable = found.st_dev == os.makedev(*divmod(device, 1 << procfs.MINOR_BITS))
    return "replaced" if is_comparable or not stat.S_ISSOCK(found.st_mode) else None


def _may_have_another_name(path: str, inode: int) -> bool:
    """ssh binds a passing name, and then moves its socket into place."""
    try:
        with os.scandir(os.path.dirname(path)) as entries:
            inodes = [entry.inode() & INODE_MASK for entry in islice(entries, MOST_ENTRIES)]
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return inode in inodes or len(inodes) == MOST_ENTRIES
