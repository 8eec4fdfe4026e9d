"""How much the machine has of what can run out, and how much of it each process holds."""

import stat
from collections.abc import Iterable

from process_triage.host.linux import procfs
from process_triage.host.linux.cgroup_limits import CgroupLimits
from process_triage.host.linux.disk_limits import DiskLimits
from process_triage.host.linux.inotify import Instances
from process_triage.host.linux.limits import parse_limits
from process_triage.host.linux.mounts import read_mounts
from process_triage.host.watchdog import read_each
from process_triage.model.snapshot import Process
from process_triage.model.usage import Amount, Capacity, DeletedFile, Usage
from process_triage.redact import redact_text

BLOCK_BYTES = 512


def read_capacity() -> Capacity:
    meminfo = procfs.read_small("meminfo")
    open_files = (procfs.read_small("sys/fs/file-nr") or b"").split()
    threads = (procfs.read_small("loadavg") or b"").partition(b"/")[2].split()
    return Capacity(
        memory_bytes=_taken_bytes(meminfo, b"MemTotal", b"MemAvailable"),
        swap_bytes=_taken_bytes(meminfo, b"SwapTotal", b"SwapFree"),
        open_files=Amount(int(open_files[0]) if open_files else None, _lowest_setting("fs/file-max")),
        threads=Amount(int(threads[0]) if threads else None, _lowest_setting("kernel/threads-max", "kernel/pid_max")),
        # The second of each is the user namespace's own.
        most_watches=_lowest_setting("fs/inotify/max_user_watches", "user/max_inotify_watches"),
        most_watchers=_lowest_setting("fs/inotify/max_user_instances", "user/max_inotify_instances"),
    )


def _taken_bytes(meminfo: bytes | None, total: bytes, free: bytes) -> Amount:
    total_kb, free_kb = procfs.number_after(meminfo, total), procfs.number_after(meminfo, free)
    used_bytes = None if total_kb is None or free_kb is None else (total_kb - free_kb) * 1024
    return Amount(used_bytes, total_kb and total_kb * 1024)


def _lowest_setting(*names: str) -> int | None:
    values = ((procfs.read_small(f"sys/{name}") or b"").strip() for name in names)
    return min((int(value) for value in values if value.isdigit()), default=None)


def read_usage(processes: Iterable[Process]) -> dict[int, Usage]:
    """Without those that have ended, or whose reading blocks."""
    mounts = read_mounts("self")
    cgroups, disks = CgroupLimits(mounts.by_id.values()), DiskLimits(mounts)
    by_pid, instances = {row.pid: row for row in sorted(processes, key=lambda row: row.start_stamp)}, Instances()
    found = read_each(by_pid, lambda pid: _usage(by_pid[pid], cgroups, disks, instances))
    return {pid: usage for pid, usage in found.items() if usage}


def _usage(process: Process, cgroups: CgroupLimits, disks: DiskLimits, instances: Instances) -> Usage | None:
    folder = procfs.live_folder(process)
    if not (status := procfs.read(f"{folder}/status")):
        return None
    soft = parse_limits(procfs.read_small(f"{folder}/limits") or b"")
    fds, most_fds = procfs.list_numbers(f"{folder}/fd"), soft.get("open files")
    links = {fd: link for fd in fds or () if (link := procfs.read_link(f"{folder}/fd/{fd}"))}
    watches = (instances.watches_if_new(process, fd) for fd, link in links.items() if link == "anon_inode:inotify")
    deleted = (_deleted(folder, fd, link, disks) for fd, link in links.items() if link.endswith(procfs.DELETED_SUFFIX))
    in_groups = cgroups.read(procfs.read_small(f"{folder}/cgroup") or b"")
    is_hidden = fds is None or (fds and not links)  # in a container, root may list them and read none
    return Usage(
        uid=procfs.number_after(status, b"Uid"),
        swap_bytes=(procfs.number_after(status, b"VmSwap") or 0) * 1024,
        most_processes=soft.get("processes"),
        group_limits=tuple(limit for limit in in_groups if limit.resource != "cpu"),
        most_descriptors=most_fds,
        # The limit is on a new descriptor's number, so those above it take no room.
        descriptors=None if is_hidden else sum(most_fds is None or fd < most_fds for fd in links),
        watches=tuple(count for count in watches if count is not None),
        deleted_files=tuple(filter(None, deleted)),
    )


def _deleted(folder: str, fd: int, link: str, disks: DiskLimits) -> DeletedFile | None:
    if not (under := disks.under_descriptor(folder, fd)):  # asking any other file system might block
        return None
    (mount, room), status = under, procfs.stat_link(f"{folder}/fd/{fd}")
    if status is None or status.st_nlink or not stat.S_ISREG(status.st_mode) or not status.st_blocks:
        return None
    path = redact_text(link.removesuffix(procfs.DELETED_SUFFIX))
    size_bytes, free_bytes = status.st_blocks * BLOCK_BYTES, room.f_bavail * room.f_frsize
    return DeletedFile((status.st_dev, status.st_ino), path, size_bytes, redact_text(mount.point), free_bytes)
