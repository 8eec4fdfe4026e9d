"""How near a process is to its limits: its own, its user's, its cgroups' and its file systems'."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from process_triage.host.linux import procfs
from process_triage.host.linux.cgroup_limits import CgroupLimits
from process_triage.host.linux.disk_limits import DiskLimits
from process_triage.host.linux.identity import read_uid
from process_triage.host.linux.mounts import MountTable, read_mounts
from process_triage.model.limits import Limit
from process_triage.model.snapshot import Descriptor, Process

# Counting a user's threads reads every process, so it is done only if all threads together come this near the limit.
NEAR_SHARE = 0.75


class LimitReader:
    """For one sample. What processes share is read once, and nothing is read until it is asked for."""

    def __init__(self) -> None:
        self._all_threads: int | None = None
        self._threads_by_uid: Counter[int | None] | None = None

    @cached_property
    def _mounts(self) -> MountTable:
        return read_mounts("self")

    @cached_property
    def _cgroups(self) -> CgroupLimits:
        return CgroupLimits(self._mounts.by_id.values())

    @cached_property
    def _disks(self) -> DiskLimits:
        return DiskLimits(self._mounts)

    def read_pressure(self, process: Process) -> None:
        """Call it at the start of the sample, or no hit or stall during the sample can be told. It does not block."""
        self._cgroups.mark(procfs.read_small(f"{procfs.live_folder(process)}/cgroup") or b"")

    def read_limits(
        self, process: Process, held: Sequence[Descriptor] | None, table: Mapping[int, Process]
    ) -> tuple[Limit, ...]:
        """`held` is None if its descriptors are hidden. This can block on a failing disk: use the watchdog."""
        folder = procfs.live_folder(process)
        uids = procfs.numbers_after(procfs.read_small(f"{folder}/status"), b"Uid")
        if not uids or process.is_zombie or process.is_kernel_thread:
            return ()
        real_uid, file_uid = uids[0], uids[-1]
        return (
            *self._ulimits(folder, real_uid, held, table),
            *self._cgroups.read(procfs.read_small(f"{folder}/cgroup") or b""),
            *self._disks.read(folder, held or (), may_use_reserve=file_uid == 0),
        )

    def _ulimits(
        self, folder: str, uid: int, held: Sequence[Descriptor] | None, table: Mapping[int, Process]
    ) -> Iterator[Limit]:
        soft = parse_limits(procfs.read_small(f"{folder}/limits") or b"")
        if held is not None and (most_files := soft.get("open files")) is not None:
            # The limit is on a new descriptor's number, so those above it take no room.
            yield Limit("descriptors", sum(each.fd < most_files for each in held), most_files, "")
        most_threads = soft.get("processes")
        if uid != 0 and most_threads is not None and (threads := self._threads_if_near(uid, most_threads, table)):
            yield Limit("processes", threads, most_threads, f"uid {uid}", "user")

    def _threads_if_near(self, uid: int, most_threads: int, table: Mapping[int, Process]) -> int | None:
        """At least this many: the user may have more outside pt's PID namespace."""
        if self._all_threads is None:
            self._all_threads = sum(row.threads for row in table.values() if not row.is_kernel_thread)
        if self._all_threads < NEAR_SHARE * most_threads:
            return None
        if self._threads_by_uid is None:
            counted: Counter[int | None] = Counter()
            for row in table.values():
                counted[0 if row.is_kernel_thread else read_uid(row.pid)] += row.threads
            self._threads_by_uid = counted
        return self._threads_by_uid.get(uid)


def parse_limits(raw: bytes) -> dict[str, int]:
    """The soft limits on open files and on processes, unless they are unlimited."""
    return {name.decode(): int(soft) for name, soft in re.findall(rb"\nMax (open files|processes) +(\d{1,20}) ", raw)}
