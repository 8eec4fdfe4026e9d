"""Counts inotify watches, once for each instance however many processes have inherited it."""

import os
import zlib
from collections import defaultdict
from functools import partial

from process_triage.host.linux import procfs
from process_triage.host.linux.pidfd import system_call
from process_triage.model.snapshot import Process

WATCH_LINE = b"inotify wd:"
KCMP_CALL = {"x86_64": 312, "aarch64": 272, "riscv64": 272}.get(os.uname().machine)
KCMP_FILE = 0


class Instances:
    """Ask about older processes first."""

    def __init__(self) -> None:
        self._holders: dict[tuple[int, int], list[int]] = defaultdict(list)  # by descriptor and a checksum of watches

    def watches_if_new(self, process: Process, fd: int) -> int | None:
        """Read in pieces: the kernel writes a line for each watch, and there may be a million."""
        folder = procfs.live_folder(process)
        try:
            with open(f"{procfs.ROOT}/{folder}/fdinfo/{fd}", "rb") as file:
                head, mark, rest = file.read(procfs.CHUNK_BYTES).partition(WATCH_LINE)
                flags = procfs.number_after(head, b"flags", base=8) or 0
                may_be_inherited = process.forked_without_exec or not flags & os.O_CLOEXEC
                alike, thread_id = self._holders[fd, zlib.crc32(rest)], int(os.path.basename(folder))
                if may_be_inherited and not all(_are_distinct(thread_id, other, fd) for other in alike):
                    return None
                further = sum(piece.count(b"\n") for piece in iter(partial(file.read, procfs.CHUNK_BYTES), b""))
        except OSError:
            return None
        alike.append(thread_id)
        return rest.count(b"\n") + further if mark else 0


def _are_distinct(pid: int, other_pid: int, fd: int) -> bool:
    """False where the kernel will not say: two that look the same are most often one."""
    try:
        return KCMP_CALL is not None and system_call(KCMP_CALL, pid, other_pid, KCMP_FILE, fd, fd) > 0
    except OSError:
        return False
