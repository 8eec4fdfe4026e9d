"""One scan: the process table twice, and whatever else the caller asks for in between."""

import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial

import psutil
from msgspec.structs import replace

from process_triage.host.portable import clock, files, table
from process_triage.host.portable.identity import read_identity, read_uid
from process_triage.host.portable.sockets import SocketTable
from process_triage.host.portable.table import ask
from process_triage.host.scanning import BaseScan
from process_triage.model.snapshot import (
    Counters,
    Details,
    Identity,
    Process,
)

RUNNING_CPU_SHARE = 0.5


def read_shares_kb(processes: Iterable[Process]) -> dict[int, int | None]:
    """The resident size: macOS does not tell how much of it is shared."""
    return {row.pid: ask(row.pid, lambda handle: handle.memory_info().rss // 1024) for row in processes}


def _read_table() -> dict[int, Process]:
    return {pid: process for pid in table.pids() if (process := table.read_process(pid))}


def _activity(pid: int) -> object:
    """Changes whenever it runs. CPU time alone is too coarse for a brief turn."""
    return ask(pid, lambda handle: (table.cpu_s(handle), handle.num_ctx_switches()))


def _counters(handle: psutil.Process) -> Counters:
    cpu_s, rss_bytes = round(table.cpu_s(handle), 6), handle.memory_info().rss
    return Counters(round(time.monotonic(), 4), cpu_s, rss_bytes, table.or_none(handle.num_fds))


class PortableScan(BaseScan):
    """A method that does nothing stands for facts that psutil cannot give. They stay unknown in the snapshot."""

    def __init__(self, protected_patterns: Sequence[str], variables: frozenset[str]) -> None:
        super().__init__(table.read_machine(), protected_patterns, variables)
        self.table = _read_table()
        self._first_activity = {pid: _activity(pid) for pid in self.table}
        self._uptime_s, self._sockets = clock.now_s(), SocketTable()

    def pids_that_ran(self) -> list[int]:
        return [pid for pid, before in self._first_activity.items() if _activity(pid) != before]

    def sample_counters(self, pids: Iterable[int], *, reread: bool = True) -> None:
        for pid in self.table.keys() & set(pids) - {self.machine.observer_pid}:
            if counters := ask(pid, _counters):
                self._counters.setdefault(pid, []).append(counters)

    def look_again(self) -> None:
        ran, before = set(self.pids_that_ran()), self.table
        self.table = _read_table()
        self._sample_s, self._uptime_s = round(self.elapsed_s(), 4), clock.now_s()
        for pid, row in before.items():
            if pid not in self.table or self.table[pid].start_stamp != row.start_stamp:
                self._forget(pid)
        for pid, row in self.table.items():
            is_known = pid in before and before[pid].start_stamp == row.start_stamp
            if pid in ran or not is_known:
                self._note_that_it_ran(before[pid] if is_known else None, row)
        self._words_sought.clear()
        self._descriptors.clear()  # a client can connect to a process that sleeps
        self._sockets = SocketTable()
        self.sample_counters(ran & self._counters.keys())

    def _note_that_it_ran(self, before: Process | None, now: Process) -> None:
        own_s = now.cpu_s - (before.cpu_s if before else 0.0)
        self._cpu_used_s[now.pid] = round(own_s + now.reaped_cpu_s - (before.reaped_cpu_s if before else 0.0), 6)
        if now.state == "S" and own_s >= RUNNING_CPU_SHARE * self._sample_s:
            self.table[now.pid] = replace(now, state="R")
        self._identities.pop(now.pid, None)
        self._details.pop(now.pid, None)

    def read_identities(self, pids: Iterable[int]) -> bool:
        read = partial(read_identity, protected_patterns=self._protected_patterns, variables=self._variables)
        tried = self._read_missing(self._identities, pids, read)
        self._identities |= {pid: Identity(uid=read_uid(pid)) for pid in self._blocked.intersection(tried)}
        return bool(tried)

    def read_descriptors(self, pids: Iterable[int]) -> bool:
        tried = self._read_missing(self._descriptors, pids, lambda row: files.read_descriptors(row.pid, self._sockets))
        self._descriptors |= dict.fromkeys(self._blocked.intersection(tried))
        return bool(tried)

    def read_details(self, pids: Iterable[int], *, with_pid_files: bool = False) -> None:
        rows = [self.table[pid] for pid in pids if pid in self.table and pid not in self._details]
        self.sample_counters(row.pid for row in rows if row.pid not in self._counters)
        self._details |= {pid: Details(pss_kb=share_kb) for pid, share_kb in read_shares_kb(rows).items()}

    def read_close_up(self, pids: Iterable[int]) -> None:
        self.read_details(pids)

    def read_holders(self, inodes: Collection[int], *, with_observer: bool = False) -> None:
        skipped = {*self._descriptors, *(() if with_observer else (self.machine.observer_pid,))}
        self._holders |= self._sockets.holders(self.table.keys() - skipped, inodes)

    def _command_line(self, pid: int) -> str:
        return " ".join(ask(pid, psutil.Process.cmdline) or ())

    def _launcher_folders(self) -> files.LauncherFolders:
        return files.LauncherFolders()

    def forget_the_dead(self) -> None:
        """Drops what ended while it was being read: its missing facts are not hidden evidence."""
        for pid in [pid for pid in self._descriptors if not self.table[pid].is_zombie]:
            now = table.read_process(pid)
            if now is None or now.start_stamp != self.table[pid].start_stamp or now.is_zombie:
                self._drop(pid)

    def pids_that_write(self, bytes_per_s: float) -> list[int]:
        return []

    def sleepers_that_may_be_stuck(self, for_s: float) -> list[int]:
        return []

    def clients_of(self, relays: Collection[int], *, is_docker: bool) -> tuple[int, ...]:
        return (0,)

    def watch_threads(self, pids: Iterable[int]) -> None: ...
    def read_closed_calls(self, pids: Iterable[int]) -> None: ...
    def read_unseen_listeners(self) -> None: ...
    def read_units(self, cgroups: set[str]) -> None: ...
