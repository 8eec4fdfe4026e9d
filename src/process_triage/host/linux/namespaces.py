"""Whether a process means by a path or a port what pt's user does."""

import os
from functools import cache

from process_triage.host.linux import procfs
from process_triage.host.linux.mounts import MountTable, recent_mounts


def is_apart(folder: str, kind: str) -> bool:
    """Its namespace of that kind is neither pt's nor PID 1's: pt may itself watch the host from a container."""
    name = procfs.read_link(f"{folder}/ns/{kind}")
    return name is not None and name not in _home(kind)


@cache
def _home(kind: str) -> tuple[str | None, ...]:
    return procfs.read_link(f"self/ns/{kind}"), procfs.read_link(f"1/ns/{kind}")


def name_here(folder: str, path: str) -> str | None:
    """What pt calls a path of a process with mounts of its own, going by the mount tables alone.

    An image's own files have no name here that a person would use.
    """
    theirs, ours = recent_mounts(folder), recent_mounts("self")
    if not path.startswith("/") or (place := _place_of(theirs, path)) is None:
        return None
    if place == _place_of(ours, path):
        return path
    if (mount := theirs.under(path)) and mount.point == "/":
        return None
    device, inside = place
    names = (_moved(inside, each.root, each.point) for each in ours.by_id.values() if each.device == device)
    return next((name for name in names if name and _place_of(ours, name) == place), None)


def _place_of(mounts: MountTable, path: str) -> tuple[str, str | None] | None:
    """Its file system, and its path within that."""
    mount = mounts.under(path)
    return (mount.device, _moved(path, mount.point, mount.root.removesuffix("//deleted"))) if mount else None


def _moved(path: str | None, old_folder: str, new_folder: str) -> str | None:
    if path is None or not f"{path}/".startswith(old_folder.rstrip("/") + "/"):
        return None
    return os.path.normpath(os.path.join(new_folder, os.path.relpath(path, old_folder)))
