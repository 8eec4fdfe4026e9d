"""One scan: the process table twice, and whatever else the caller asks for in between."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

import psutil
from msgspec.structs import replace

from process_triage.host.interface import LauncherQuery
from process_triage.host.launcher_files import words_in_names
from process_triage.host.portable import clock, files, table
from process_triage.host.portable.identity import read_identity, read_uid
from process_triage.host.portable.sockets import SocketTable
from process_triage.host.portable.table import ask
from process_triage.host.watchdog import read_each, read_each_process
from process_triage.model.settings import Launcher
from process_triage.model.snapshot import (
    Counters,
    Descriptor,
    Details,
    Holder,
    Identity,
    LauncherFiles,
    Process,
    Snapshot,
)

Value = TypeVar("Value")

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


class PortableScan:
    """A method that does nothing stands for facts that psutil cannot give. They stay unknown in the snapshot."""

    def __init__(self, protected_patterns: Sequence[str], variables: frozenset[str]) -> None:
        self._machine = table.read_machine()
        self._protected_patterns, self._variables = protected_patterns, variables
        self._started_s = time.monotonic()
        self._table = _read_table()
        self._first_activity = {pid: _activity(pid) for pid in self._table}
        self._uptime_s, self._sample_s = clock.now_s(), 0.0
        self._sockets = SocketTable()
        self._cpu_used_s: dict[int, float] = {}
        self._identities: dict[int, Identity] = {}
        self._descriptors: dict[int, tuple[Descriptor, ...] | None] = {}
        self._details: dict[int, Details] = {}
        self._counters: dict[int, list[Counters]] = {}
        self._holders: dict[int, tuple[Holder, ...]] = {}
        self._launcher_files: dict[int, dict[str, LauncherFiles]] = {}
        self._launchers_sought: set[str] = set()
        self._words_sought: set[str] = set()

    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    def pids_that_ran(self) -> list[int]:
        return [pid for pid, before in self._first_activity.items() if _activity(pid) != before]

    def sample_counters(self, pids: Iterable[int], *, reread: bool = True) -> None:
        for pid in self._table.keys() & set(pids) - {self._machine.observer_pid}:
            if counters := ask(pid, _counters):
                self._counters.setdefault(pid, []).append(counters)

    def look_again(self) -> None:
        ran, before = set(self.pids_that_ran()), self._table
        self._table = _read_table()
        self._sample_s, self._uptime_s = round(self.elapsed_s(), 4), clock.now_s()
        for pid, row in before.items():
            if pid not in self._table or self._table[pid].start_stamp != row.start_stamp:
                self._forget(pid)
        for pid, row in self._table.items():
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
            self._table[now.pid] = replace(now, state="R")
        self._identities.pop(now.pid, None)
        self._details.pop(now.pid, None)

    def _forget(self, pid: int) -> None:
        for known in (self._identities, self._descriptors, self._details, self._counters, self._cpu_used_s):
            known.pop(pid, None)

    def _read_missing(
        self,
        known: dict[int, Value],
        pids: Iterable[int],
        read: Callable[[int], Value],
        if_blocked: Callable[[int], Value],
    ) -> bool:
        missing = [pid for pid in dict.fromkeys(pids) if pid not in known and pid in self._table]
        found = read_each_process(missing, read)
        known.update({pid: found[pid] if pid in found else if_blocked(pid) for pid in missing})
        return bool(missing)

    def read_identities(self, pids: Iterable[int]) -> bool:
        def read(pid: int) -> Identity:
            return read_identity(self._table[pid], self._protected_patterns, self._variables)

        return self._read_missing(self._identities, pids, read, lambda pid: Identity(uid=read_uid(pid)))

    def read_descriptors(self, pids: Iterable[int]) -> bool:
        def read(pid: int) -> tuple[Descriptor, ...] | None:
            return files.read_descriptors(pid, self._sockets)

        return self._read_missing(self._descriptors, pids, read, lambda _: None)

    def read_details(self, pids: Iterable[int], *, with_pid_files: bool = False) -> None:
        rows = [self._table[pid] for pid in pids if pid in self._table and pid not in self._details]
        self.sample_counters(row.pid for row in rows if row.pid not in self._counters)
        self._details |= {pid: Details(pss_kb=share_kb) for pid, share_kb in read_shares_kb(rows).items()}

    def read_close_up(self, pids: Iterable[int]) -> None:
        self.read_details(pids)

    def read_holders(self, inodes: Collection[int], *, with_observer: bool = False) -> None:
        skipped = {*self._descriptors, *(() if with_observer else (self._machine.observer_pid,))}
        self._holders |= self._sockets.holders(self._table.keys() - skipped, inodes)

    def read_launcher_files(self, queries: Sequence[LauncherQuery]) -> None:
        folders = files.LauncherFolders()
        for (pid, launcher, _, _), found in read_each(queries, lambda query: folders.read(*query)).items():
            self._launcher_files.setdefault(pid, {})[launcher.name] = found

    def seek_launchers(self, launchers: Collection[Launcher], among: Iterable[int]) -> None:
        if launchers and self._identify_bearers(words_in_names(launchers), among):
            self._launchers_sought.update(launcher.name for launcher in launchers)

    def seek_words(self, words: Collection[str]) -> None:
        if words and self._identify_bearers(words, self._table):
            self._words_sought.update(words)

    def _identify_bearers(self, words: Collection[str], among: Iterable[int]) -> bool:
        """Whether all could be read."""

        def may_be_one(pid: int) -> bool:
            command = " ".join((self._table[pid].comm, *(ask(pid, psutil.Process.cmdline) or ()))).lower()
            return any(word in command for word in words)

        unread = set(among) - self._identities.keys()
        answers = read_each_process(unread, may_be_one)
        self.read_identities(pid for pid, is_likely in answers.items() if is_likely)
        return len(answers) == len(unread)

    def forget_the_dead(self) -> None:
        """Drops what ended while it was being read: its missing facts are not hidden evidence."""
        for pid in [pid for pid in self._descriptors if not self._table[pid].is_zombie]:
            now = table.read_process(pid)
            if now is None or now.start_stamp != self._table[pid].start_stamp or now.is_zombie:
                self._forget(pid)
                del self._table[pid]

    def snapshot(self) -> Snapshot:
        details = {
            pid: replace(self._details.get(pid) or Details(), counters=tuple(self._counters.get(pid, ())))
            for pid in self._details.keys() | self._counters.keys()
        }
        denied = (pid for pid, held in self._descriptors.items() if held is None and not self._table[pid].is_zombie)
        return Snapshot(
            machine=self._machine,
            taken_at=time.time(),
            uptime_s=self._uptime_s,
            sample_s=self._sample_s,
            processes=list(self._table.values()),
            cpu_used_s=dict(self._cpu_used_s),
            identities=dict(self._identities),
            descriptors=dict(self._descriptors),
            details=details,
            holders=dict(self._holders),
            launcher_files=dict(self._launcher_files),
            launchers_sought=tuple(sorted(self._launchers_sought)),
            words_sought=tuple(sorted(self._words_sought)),
            unreadable_pids=tuple(sorted(denied)),
        )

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
