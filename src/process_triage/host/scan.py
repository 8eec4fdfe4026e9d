"""One scan: the process table twice, and whatever else the caller asks for in between."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, partial
from typing import TypeVar

from msgspec.structs import replace

from process_triage.host import closeup, descriptors, procfs, waits
from process_triage.host.identity import read_identity, read_uid
from process_triage.host.launcher_files import LauncherFolders
from process_triage.host.pid_files import PidFiles
from process_triage.host.sockets import SocketTables
from process_triage.host.watchdog import read_each
from process_triage.model.settings import Launcher
from process_triage.model.snapshot import (
    PF_EXITING,
    Closeup,
    Counters,
    Descriptor,
    Holder,
    Identity,
    LauncherFiles,
    Process,
    Snapshot,
)
from process_triage.redact import redact_text

Value = TypeVar("Value")

STUCK_CHANNELS = ("pipe_write", "sock_alloc_send", "wait_woken", "n_tty")


class Scan:
    """Each `read_` method skips what it has already read. The second look forgets the processes that ran."""

    def __init__(self, protected_patterns: Sequence[str] = (), variables: frozenset[str] = frozenset()) -> None:
        self.machine = procfs.read_machine()
        self._protected_patterns, self._variables = protected_patterns, variables
        self._started_s = time.monotonic()
        self._first_cpu_s = {pid: procfs.cpu_time_s(pid) for pid in procfs.list_numbers() or ()}
        self.table = {pid: process for pid in self._first_cpu_s if (process := procfs.read_process(pid))}
        self._uptime_s = procfs.uptime_s()
        self._sample_s = 0.0
        self._sockets = SocketTables()
        self._cpu_used_s: dict[int, float] = {}
        self._identities: dict[int, Identity] = {}
        self._descriptors: dict[int, tuple[Descriptor, ...] | None] = {}
        self._closeups: dict[int, Closeup] = {}
        self._counters: dict[int, list[Counters]] = {}
        self._holders: dict[int, tuple[Holder, ...]] = {}
        self._launcher_files: dict[int, dict[str, LauncherFiles]] = {}
        self._launchers_sought: set[str] = set()
        self._blocked: set[int] = set()
        self._lock_waits = waits.read_lock_waits()

    @cached_property
    def _scheduler_epochs(self) -> dict[int, float]:
        return waits.scheduler_epochs()

    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    def wait_until(self, elapsed_s: float) -> None:
        time.sleep(max(0.0, elapsed_s - self.elapsed_s()))

    def pids_that_ran(self) -> list[int]:
        """Since the first look. Those whose clock cannot be read are included."""
        cpu_time_s = procfs.cpu_time_s
        return [pid for pid, before in self._first_cpu_s.items() if before is None or cpu_time_s(pid) != before]

    def sample_counters(self, pids: Iterable[int], *, reread: bool = True) -> None:
        for pid in pids:
            process = procfs.read_process(pid) if reread else self.table.get(pid)
            if process is None or process.is_kernel_thread or pid == self.machine.observer_pid:
                continue
            if counters := closeup.read_counters(process, count_descriptors=reread):
                self._counters.setdefault(pid, []).append(counters)

    def look_again(self) -> None:
        """A process that has not run has not changed, so only the others are read a second time."""
        ran = set(self.pids_that_ran())
        self._sample_s, self._uptime_s = self.elapsed_s(), procfs.uptime_s()
        born = set(procfs.list_numbers() or ()) - self._first_cpu_s.keys()
        maybe_moved = {pid for pid, process in self.table.items() if process.ppid in ran}
        for pid in ran | born | maybe_moved:
            before, now = self.table.get(pid), procfs.read_process(pid)
            if before and (now is None or now.start_ticks != before.start_ticks):
                self._drop(pid)
                before = None
            if now:
                self.table[pid] = now
                if pid in ran or pid in born:
                    self._note_that_it_ran(before, now)
        self._sockets = SocketTables(earlier=self._sockets)
        self._lock_waits = waits.read_lock_waits()
        # A client that connects to a sleeping or stopped listener does not wake it.
        for pid, held in list(self._descriptors.items()):
            if any(descriptor.listening for descriptor in held or ()):
                del self._descriptors[pid]
        self.sample_counters(ran & self._counters.keys())

    def _note_that_it_ran(self, before: Process | None, now: Process) -> None:
        ticks = now.cpu_ticks - (before.cpu_ticks if before else 0)
        first_s, last_s = self._first_cpu_s.get(now.pid) if before else 0.0, procfs.cpu_time_s(now.pid)
        own_s = ticks / self.machine.ticks_per_s if first_s is None or last_s is None else last_s - first_s
        reaped_ticks = now.reaped_cpu_ticks - (before.reaped_cpu_ticks if before else 0)
        self._cpu_used_s[now.pid] = round(own_s + reaped_ticks / self.machine.ticks_per_s, 6)
        for known in (self._identities, self._descriptors, self._closeups):
            known.pop(now.pid, None)

    def _drop(self, pid: int) -> None:
        for known in (
            self.table,
            self._identities,
            self._descriptors,
            self._closeups,
            self._counters,
            self._cpu_used_s,
        ):
            known.pop(pid, None)

    def _read_missing(
        self, known: dict[int, Value], pids: Iterable[int], read: Callable[[Process], Value]
    ) -> list[int]:
        """Fills `known`, and returns the PIDs that it tried."""
        missing = [pid for pid in dict.fromkeys(pids) if pid not in known and pid in self.table]
        readable = [pid for pid in missing if pid not in self._blocked]
        known.update(read_each(readable, lambda pid: read(self.table[pid])))
        self._blocked.update(pid for pid in readable if pid not in known)
        return missing

    def read_identities(self, pids: Iterable[int]) -> bool:
        """Whether any was new."""
        read = partial(read_identity, protected_patterns=self._protected_patterns, variables=self._variables)
        tried = self._read_missing(self._identities, pids, read)
        for pid in self._blocked.intersection(tried):
            self._identities[pid] = Identity(uid=read_uid(str(pid)))
        return bool(tried)

    def read_descriptors(self, pids: Iterable[int]) -> bool:
        """Whether any was new."""

        def read(process: Process) -> tuple[Descriptor, ...] | None:
            found = descriptors.read_descriptors(process.pid, procfs.live_folder(process), self._sockets)
            return found and tuple(_masked(descriptor) for descriptor in found)

        tried = self._read_missing(self._descriptors, pids, read)
        self._descriptors.update(dict.fromkeys(self._blocked.intersection(tried)))
        return bool(tried)

    def read_closeups(self, pids: Iterable[int], *, with_pid_files: bool = False) -> None:
        pid_files = PidFiles()

        def read(process: Process) -> Closeup:
            found = closeup.read_closeup(process, self._scheduler_epochs)
            if not with_pid_files:
                return found
            age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - process.start_ticks / self.machine.ticks_per_s
            identity, held = self._identities.get(process.pid, Identity()), self._descriptors.get(process.pid)
            search = pid_files.naming(process.pid, identity, held or (), time.time() - age_s)
            return replace(found, pid_file=search.path, pid_file_search_was_cut=search.was_cut)

        wanted = list(pids)
        self.sample_counters((pid for pid in wanted if pid not in self._counters), reread=False)
        for pid in self._read_missing(self._closeups, wanted, read):
            self._closeups.setdefault(pid, Closeup())
            # Waits that were read one after another describe one moment only if nothing ran meanwhile.
            if procfs.cpu_time_s(pid) != self._first_cpu_s.get(pid) and not self.table[pid].is_zombie:
                self._cpu_used_s.setdefault(pid, 0.0)

    def seek_launchers(self, launchers: Collection[Launcher]) -> None:
        """Identifies every process whose name or command has a launcher's name in it."""
        if not launchers:
            return
        patterns = {pattern for launcher in launchers for pattern in (*launcher.programs, *launcher.runs_beside)}
        words = [max(re.split(r"[*?]|\[.*?\]", pattern.lower()), key=len) for pattern in patterns]

        def may_be_one(pid: int) -> bool:
            text = f"{self.table[pid].comm} {procfs.decode(procfs.read_small(f'{pid}/cmdline') or b'')}".lower()
            return any(word in text for word in words)

        unread = [pid for pid, row in self.table.items() if pid not in self._identities and not row.is_kernel_thread]
        answers = read_each(unread, may_be_one)
        self.read_identities(pid for pid, is_likely in answers.items() if is_likely)
        if len(answers) == len(unread) and not self._blocked:
            self._launchers_sought.update(launcher.name for launcher in launchers)

    def read_launcher_files(self, marks: Sequence[tuple[int, Launcher, int | None, str | None]]) -> None:
        """For each marked process: its launcher, that one's PID, and its session id."""
        folders = LauncherFolders()
        for (pid, launcher, _, _), files in read_each(marks, lambda mark: folders.read(*mark)).items():
            self._launcher_files.setdefault(pid, {})[launcher.name] = files

    def read_holders(self, inodes: Collection[int]) -> None:
        """One pass over the descriptors of every process that has not been read yet."""
        if inodes:
            unread = [pid for pid in self.table if pid not in self._descriptors and pid != self.machine.observer_pid]
            self._holders.update(descriptors.find_holders(unread, inodes))

    def sleepers_that_may_be_stuck(self, for_s: float) -> list[int]:
        """Processes that have sat that long in a write, or on a terminal."""
        born_by_ticks = (self._uptime_s - for_s) * self.machine.ticks_per_s
        return [
            pid
            for pid, process in self.table.items()
            if process.start_ticks <= born_by_ticks
            and not process.is_kernel_thread
            and pid not in self._cpu_used_s
            and (channel := waits.read_channel(str(pid)))
            and any(name in channel for name in STUCK_CHANNELS)
        ]

    def forget_the_dead(self) -> None:
        """Drops what ended while it was being read: its missing facts are not hidden evidence."""
        for pid, held in list(self._descriptors.items()):
            before, identity = self.table[pid], self._identities.get(pid)
            close = self._closeups.get(pid)
            is_whole = held and identity and identity.exe and (close is None or close.pss_kb is not None)
            if not is_whole and not before.is_zombie:
                now = procfs.read_process(pid)
                if (
                    now is None
                    or now.start_ticks != before.start_ticks
                    or (now.flags & PF_EXITING and now.threads == 1)
                ):
                    self._drop(pid)

    def snapshot(self) -> Snapshot:
        """What is known so far."""
        closeups = {
            pid: replace(self._closeups.get(pid) or Closeup(), counters=tuple(self._counters.get(pid, ())))
            for pid in (self._closeups.keys() | self._counters.keys()) & self.table.keys()
        }
        denied = (pid for pid, held in self._descriptors.items() if held is None and not self.table[pid].is_zombie)
        return Snapshot(
            machine=self.machine,
            taken_at=time.time(),
            uptime_s=self._uptime_s,
            sample_s=round(self._sample_s, 4),
            processes=list(self.table.values()),
            cpu_used_s=dict(self._cpu_used_s),
            identities=dict(self._identities),
            descriptors=dict(self._descriptors),
            closeups=closeups,
            holders=dict(self._holders),
            lock_waits=self._lock_waits,
            launcher_files=dict(self._launcher_files),
            launchers_sought=tuple(sorted(self._launchers_sought)),
            unreadable_pids=tuple(sorted({*denied, *self._blocked})),
        )


def _masked(descriptor: Descriptor) -> Descriptor:
    if descriptor.kind in ("file", "directory", "fifo", "unix") and descriptor.path:
        return replace(descriptor, path=redact_text(descriptor.path))
    return descriptor
