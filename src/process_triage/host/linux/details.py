"""The costly facts about one process: memory, mappings, waits and running totals."""

import time
from collections.abc import Iterable, Iterator
from functools import cache

from process_triage.host.linux import any_path, procfs, waits
from process_triage.host.watchdog import read_each_process
from process_triage.model.snapshot import Counters, Details, Process
from process_triage.redact import redact_text

SILENT_CALLS_PER_TICK = 10
NAMESPACES = {
    "net": "a network",
    "mnt": "a mount",
    "user": "a user",
    "ipc": "an IPC",
    "uts": "a host name",
    "pid_for_children": "a PID",
}


def read_counters(process: Process, *, count_descriptors: bool = False) -> Counters | None:
    cpu_s = procfs.cpu_time_s(process.pid)
    if cpu_s is None:
        return None
    io = (procfs.read_small(f"{process.pid}/io") or b"").split()  # rchar, wchar, syscr and syscw come first
    numbers = procfs.list_numbers(f"{process.pid}/fd") if count_descriptors else None
    return Counters(
        round(time.monotonic(), 4),
        round(cpu_s, 6),
        process.rss_bytes,
        None if numbers is None else len(numbers),
        *map(int, io[1:8:2]),
    )


def read_details(process: Process, scheduler_epochs: dict[int, float]) -> Details:
    """This can block: call it under the watchdog."""
    folder = procfs.live_folder(process)
    maps = procfs.read(f"{folder}/maps")
    mappings = procfs.parse_maps(maps or b"")
    semaphores = {mapping for mapping in mappings if mapping.path.startswith("/dev/shm/sem.")}
    files = (redact_text(mapping.path) for mapping in mappings if mapping not in semaphores and _lasts(folder, mapping))
    sleeping_in = waits.read_waits(process, None if maps is None else procfs.parse_shared_addresses(maps))
    status, timers = procfs.read(f"{folder}/status") or b"", procfs.read_small(f"{process.pid}/timers")
    is_running = process.state == "R" or any(not wait.channel for wait in sleeping_in)
    return Details(
        pss_kb=_share_kb(folder),
        since_last_run_s=waits.since_last_run_s(process, scheduler_epochs),
        waits=sleeping_in,
        shared_mappings=None if maps is None else tuple(files),
        maps_semaphore=bool(semaphores),
        silent_cpu_share=_silent_cpu_share(process) if is_running else 0.0,
        handled_signals=procfs.parse_handled_signals(status),
        has_timer=None if timers is None else bool(timers),
        holds_for_others=(
            *_own_namespaces(folder, process.ppid),
            *(["files locked in memory"] if procfs.number_after(status, b"VmLck") else []),
        ),
    )


def _share_kb(folder: str) -> int | None:
    return procfs.number_after(procfs.read_small(f"{folder}/smaps_rollup"), b"Pss")


def read_shares_kb(processes: Iterable[Process]) -> dict[int, int | None]:
    """Each one's proportional share of memory. One that has ended since holds none."""

    def read(pid: int) -> int | None:
        share_kb = _share_kb(procfs.live_folder(by_pid[pid]))
        has_ended = share_kb is None and ((now := procfs.read_process(pid)) is None or now.is_exiting)
        return 0 if has_ended else share_kb

    by_pid = {process.pid: process for process in processes}
    return dict.fromkeys(by_pid) | read_each_process(by_pid, read)


def _own_namespaces(folder: str, parent: int) -> Iterator[str]:
    """Those that it shares with neither its parent nor pt. A namespace ends with its last process."""
    for link, name in NAMESPACES.items():
        own = procfs.read_link(f"{folder}/ns/{link}")
        if own and own != _observers_namespace(link) and own != procfs.read_link(f"{parent}/ns/{link}"):
            yield f"{name} namespace"


@cache
def _observers_namespace(link: str) -> str | None:
    return procfs.read_link(f"self/ns/{link}")


def _silent_cpu_share(process: Process) -> float | None:
    """One thread may compute while another spins, and the process's own totals hide that."""
    if process.threads == 1:
        return 0.0
    all_ticks, silent_ticks = 0, 0
    for folder in procfs.thread_folders(process):
        fields = procfs.stat_fields(folder)
        io = (procfs.read_small(f"{folder}/io") or b"").split()
        if len(fields) > 12 and len(io) > 7:  # else the thread has just ended
            ticks = int(fields[11]) + int(fields[12])
            all_ticks += ticks
            if int(io[5]) + int(io[7]) < SILENT_CALLS_PER_TICK * ticks:
                silent_ticks = max(silent_ticks, ticks)
    return round(silent_ticks / all_ticks, 2) if all_ticks else None


def _lasts(folder: str, mapping: procfs.Mapping) -> bool:
    """Whether what is written through a mapping outlives the process."""
    if not mapping.path.endswith(procfs.DELETED_SUFFIX):
        return mapping.path.startswith("/")
    if mapping.path.startswith("/SYSV"):
        return True
    try:
        return any_path.stat(f"{procfs.ROOT}/{folder}/root{mapping.path}").st_ino == mapping.inode
    except OSError as error:
        return isinstance(error, TimeoutError)
