"""Which FUSE or network mount a thread waits for, and which process serves it. Nothing here touches a mount."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from process_triage.host.linux import any_path, procfs, waits
from process_triage.host.linux.mounts import Mount, MountTable, mount_id_in, read_mounts
from process_triage.model.mounts import MountWait
from process_triage.model.snapshot import Process, Wait
from process_triage.redact import redact_text

# Parts of the kernel's names for such a wait, by the start of the file system's name. A FUSE server that waits for
# requests sleeps in fuse_dev_do_read.
CHANNELS = {
    ("fuse", "virtiofs"): re.compile(r"request_wait_answer|fuse_(?!dev_)"),
    ("nfs",): re.compile(r"^rpc_wait|^nfs4?_"),
    ("cifs", "smb"): re.compile(r"^wait_for_response|^cifs_|^smb2_"),
    ("9p",): re.compile(r"^p9_"),
}
FUSE_DEVICE = "/dev/fuse"


class MountWaits:
    """For one sample."""

    def read(self, process: Process, threads: Sequence[Wait]) -> MountWait | None:
        """Of the first thread that waits so, and one that did all through the sample if there is any."""
        for wait in sorted(threads, key=lambda wait: not wait.lasted):
            kinds = next((kinds for kinds, channel in CHANNELS.items() if channel.search(wait.channel)), None)
            if not kinds and not wait.is_uninterruptible:  # a read through the page cache waits as it would for a disk
                continue
            folder = f"{process.pid}/task/{wait.thread_id}"
            named = _mount_in_call(folder)
            if named and not named.is_local:
                return self._found(wait, named, folder, is_inferred=False)
            if kinds and (likeliest := _likeliest_mount(folder, kinds)):
                return self._found(wait, likeliest, folder, is_inferred=True)
            if kinds:
                return MountWait(wait.thread_id)
        return None

    def _found(self, wait: Wait, mount: Mount, folder: str, *, is_inferred: bool) -> MountWait:
        server = self._server_of(mount, read_mounts(folder)) if mount.kind.startswith("fuse") else None
        return MountWait(wait.thread_id, redact_text(mount.point), redact_text(mount.kind), is_inferred, server)

    def _server_of(self, mount: Mount, mounts: MountTable) -> int | None:
        """Only recent kernels tell a descriptor's connection. On others, a server's arguments name its mount."""
        major, _, minor = mount.device.partition(":")
        wanted = int(major) << procfs.MINOR_BITS | int(minor)
        if exact := [pid for pid, connection in self._fuse_holders if connection == wanted]:
            return exact[0]
        untold = list(dict.fromkeys(pid for pid, connection in self._fuse_holders if connection is None))
        naming = [pid for pid in untold if mount.point in map(os.path.normpath, _arguments(str(pid)))]
        is_alone = len({each.device for each in mounts.by_id.values() if each.kind.startswith("fuse")}) == 1
        return naming[0] if naming else untold[0] if is_alone and len(untold) == 1 else None

    @cached_property
    def _fuse_holders(self) -> list[tuple[int, int | None]]:
        return [
            (pid, procfs.number_after(procfs.read_small(f"{pid}/fdinfo/{fd}"), b"fuse_connection"))
            for pid in procfs.list_pids()
            for fd in procfs.list_numbers(f"{pid}/fd") or ()
            if procfs.read_link(f"{pid}/fd/{fd}") == FUSE_DEVICE
        ]


def _mount_in_call(folder: str) -> Mount | None:
    """That of the descriptor which is the call's first argument."""
    call = waits.read_call(folder)
    return _mount_under(folder, call[1]) if call else None


def _mount_under(folder: str, fd: int) -> Mount | None:
    return any_path.mount_of(mount_id_in(procfs.read_small(f"{folder}/fdinfo/{fd}")), folder)


def _likeliest_mount(folder: str, kinds: tuple[str, ...]) -> Mount | None:
    """The only one of its kind that the process names, or else has open, or else works in, or else can see."""
    mounts, cwd = read_mounts(folder), procfs.read_link(f"{folder}/cwd") or "/"
    paths = (word.rpartition("=")[2] for word in _arguments(folder)[1:] if "/" in word)
    clues: tuple[Iterable[Mount | None], ...] = (
        (mounts.under(os.path.normpath(os.path.join(cwd, path))) for path in paths),
        (_mount_under(folder, fd) for fd in procfs.list_numbers(f"{folder}/fd") or ()),
        [mounts.under(cwd)],
        mounts.by_id.values(),
    )
    for clue in clues:
        if fitting := {mount.device: mount for mount in clue if mount and mount.kind.startswith(kinds)}:
            return fitting.popitem()[1] if len(fitting) == 1 else None
    return None


def _arguments(folder: str) -> list[str]:
    return procfs.parse_cmdline(procfs.read_small(f"{folder}/cmdline") or b"")
