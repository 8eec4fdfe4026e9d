"""Whether a process means by a path or a port what pt's user does."""

import os
from functools import cache, cached_property

from process_triage.host.linux import procfs
from process_triage.host.linux.mounts import MountTable, read_mounts


def is_apart(folder: str, kind: str) -> bool:
    """Its namespace of that kind is neither pt's nor PID 1's: pt may itself watch the host from a container."""
    name = procfs.read_link(f"{folder}/ns/{kind}")
    return name is not None and name not in _home(kind)


@cache
def _home(kind: str) -> tuple[str | None, ...]:
    return procfs.read_link(f"self/ns/{kind}"), procfs.read_link(f"1/ns/{kind}")


class Paths:
    """Translates the paths of a process that has mounts of its own. It touches no file system."""

    def __init__(self, folder: str) -> None:
        self._theirs = read_mounts(folder)

    @cached_property
    def _ours(self) -> MountTable:
        return read_mounts("self")

    def here(self, path: str) -> str | None:
        """pt's name for that file or folder, if it has one. An image's own files have none that a person would use."""
        if not path.startswith("/") or (place := _place_of(self._theirs, path)) is None:
            return None
        if place == _place_of(self._ours, path):
            return path
        if (mount := self._theirs.under(path)) and mount.point == "/":
            return None
        device, inside = place
        fitting = (each for each in self._ours.by_id.values() if each.device == device)
        names = (_moved(inside, each.root, each.point) for each in fitting)
        return next((name for name in names if name and _place_of(self._ours, name) == place), None)


def _place_of(mounts: MountTable, path: str) -> tuple[str, str | None] | None:
    """Its file system, and its path within that."""
    mount = mounts.under(path)
    return (mount.device, _moved(path, mount.point, mount.root.removesuffix("//deleted"))) if mount else None


def _moved(path: str | None, old_folder: str, new_folder: str) -> str | None:
    if path is None or not f"{path}/".startswith(old_folder.rstrip("/") + "/"):
        return None
    return os.path.normpath(os.path.join(new_folder, os.path.relpath(path, old_folder)))
