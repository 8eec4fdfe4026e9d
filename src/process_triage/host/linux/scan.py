"""One scan: the process table twice, and whatever else the caller asks for in between."""

import time
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from process_triage.host.linux import descriptors, details, engine_clients, file_locks, holders, procfs, systemd, waits
from process_triage.host.linux.files import PidFiles
from process_triage.host.linux.identity import read_identity, read_uid
from process_triage.host.linux.launcher_files import LauncherFolders
from process_triage.host.linux.sockets import SocketTables, can_dump_unix_sockets
from process_triage.host.scanning import BaseScan
from process_triage.host.watchdog import read_each
from process_triage.model.snapshot import (
    GROWTH_MEASURED_FOR_S,
    Descriptor,
    Details,
    Identity,
    Process,
    Snapshot,
)
from process_triage.redact import redact_text

if TYPE_CHECKING:
    from process_triage.host.linux.closeup import CloseUp
    from process_triage.host.linux.connections import SocketReader


class LinuxScan(BaseScan):
    """The second look forgets what was read of the processes that ran."""

    def __init__(self, protected_patterns: Sequence[str], variables: frozenset[str]) -> None:
        super().__init__(procfs.read_machine(), protected_patterns, variables)
        self._first_cpu_s = {pid: procfs.cpu_time_s(pid) for pid in procfs.list_pids()}
        self.table = {pid: process for pid in self._first_cpu_s if (process := procfs.read_process(pid))}
        self._uptime_s = procfs.uptime_s()
        self._sockets = self._first_sockets = SocketTables()
        self._first_sizes: dict[tuple[str, int], tuple[float, int]] = {}  # by path and inode: when, and how large
        self._units_asked: set[str] = set()
        self._unit_main_pids: dict[str, int] = {}
        self._uids_serving_unseen: tuple[int | None, ...] | None = None
        self._lock_waits = file_locks.read_lock_waits()

    @cached_property
    def _scheduler_epochs(self) -> dict[int, float]:
        return waits.scheduler_epochs()

    @cached_property
    def _close_up(self) -> "CloseUp":
        from process_triage.host.linux.closeup import CloseUp  # noqa: PLC0415 - a plan does not need it

        return CloseUp()

    @cached_property
    def _socket_reader(self) -> "SocketReader":
        from process_triage.host.linux.connections import SocketReader  # noqa: PLC0415 - nor this

        return SocketReader(self._sockets, self._first_sockets, self._sample_s)

    def pids_that_ran(self) -> list[int]:
        """Since the first look. Those whose clock cannot be read are included."""
        cpu_time_s = procfs.cpu_time_s
        return [pid for pid, before in self._first_cpu_s.items() if before is None or cpu_time_s(pid) != before]

    def pids_that_write(self, bytes_per_s: float) -> list[int]:
        """Between their first and their latest counters."""
        ends = ((pid, counters[0], counters[-1]) for pid, counters in self._counters.items())
        return [
            pid
            for pid, first, last in ends
            if (last.written_bytes or 0) - (first.written_bytes or 0) > bytes_per_s * (last.at_s - first.at_s)
        ]

    def sample_counters(self, pids: Iterable[int], *, reread: bool = True) -> None:
        for pid in pids:
            process = procfs.read_process(pid) if reread else self.table.get(pid)
            if process is None or process.is_kernel_thread or pid == self.machine.observer_pid:
                continue
            if counters := details.read_counters(process, count_descriptors=reread):
                self._counters.setdefault(pid, []).append(counters)

    def watch_threads(self, pids: Iterable[int]) -> None:
        """So that the second look can tell which of their threads slept all through the sample."""
        for pid in self.table.keys() & set(pids):
            self._close_up.watch(self.table[pid])

    def look_again(self) -> None:
        """A process that has not run has not changed, so only the others are read a second time."""
        ran = set(self.pids_that_ran())
        self._sample_s, self._uptime_s = round(self.elapsed_s(), 4), procfs.uptime_s()
        born = set(procfs.list_pids()) - self._first_cpu_s.keys()
        maybe_moved = {pid for pid, process in self.table.items() if process.ppid in ran}
        for pid in ran | born | maybe_moved:
            before, now = self.table.get(pid), procfs.read_process(pid)
            if before and (now is None or now.start_stamp != before.start_stamp):
                self._drop(pid)
                before = None
            if now:
                self.table[pid] = now
                if pid in ran or pid in born:
                    self._note_that_it_ran(before, now)
        self._words_sought.clear()
        self._sockets = SocketTables(earlier=self._sockets)
        self._lock_waits = file_locks.read_lock_waits()
        # A client that connects to a sleeping or stopped listener does not wake it.
        for pid, held in list(self._descriptors.items()):
            if any(descriptor.listening for descriptor in held or ()):
                del self._descriptors[pid]
        self.sample_counters(ran & self._counters.keys())

    def _note_that_it_ran(self, before: Process | None, now: Process) -> None:
        first_s, last_s = self._first_cpu_s.get(now.pid) if before else 0.0, procfs.cpu_time_s(now.pid)
        if first_s is None or last_s is None:  # the table has the same, more coarsely
            first_s, last_s = before.cpu_s if before else 0.0, now.cpu_s
        reaped_s = now.reaped_cpu_s - (before.reaped_cpu_s if before else 0.0)
        self._cpu_used_s[now.pid] = round(last_s - first_s + reaped_s, 6)
        for known in (self._identities, self._descriptors, self._details):
            known.pop(now.pid, None)

    def read_identities(self, pids: Iterable[int]) -> bool:
        read = partial(read_identity, protected_patterns=self._protected_patterns, variables=self._variables)
        tried = self._read_missing(self._identities, pids, read)
        for pid in self._blocked.intersection(tried):
            self._identities[pid] = Identity(uid=read_uid(pid))
        return bool(tried)

    def read_descriptors(self, pids: Iterable[int]) -> bool:
        def read(process: Process) -> tuple[Descriptor, ...] | None:
            found = descriptors.read_descriptors(process.pid, procfs.live_folder(process), self._sockets)
            return found and tuple(self._with_growth(_masked(one)) if one.path else one for one in found)

        tried = self._read_missing(self._descriptors, pids, read)
        self._descriptors.update(dict.fromkeys(self._blocked.intersection(tried)))
        return bool(tried)

    def _with_growth(self, held: Descriptor) -> Descriptor:
        if held.size_bytes is None:
            return held
        now_s = time.monotonic()
        then_s, size_bytes = self._first_sizes.setdefault((held.path, held.inode), (now_s, held.size_bytes))
        if now_s - then_s < GROWTH_MEASURED_FOR_S:
            return held
        return replace(held, growth_bytes_per_s=round((held.size_bytes - size_bytes) / (now_s - then_s)))

    def read_details(self, pids: Iterable[int], *, with_pid_files: bool = False) -> None:
        pid_files = PidFiles()

        def read(process: Process) -> Details:
            found = details.read_details(process, self._scheduler_epochs)
            if not with_pid_files:
                return found
            age_s = procfs.precise_uptime_s() - process.started_uptime_s
            identity, held = self._identities.get(process.pid, Identity()), self._descriptors.get(process.pid)
            search = pid_files.naming(process.pid, identity, held or (), time.time() - age_s)
            return replace(found, pid_file=search.path, pid_file_search_was_cut=search.was_cut)

        wanted = list(pids)
        self.sample_counters((pid for pid in wanted if pid not in self._counters), reread=False)
        for pid in self._read_missing(self._details, wanted, read):
            self._details.setdefault(pid, Details())
            # Waits that were read one after another describe one moment only if nothing ran meanwhile.
            if procfs.cpu_time_s(pid) != self._first_cpu_s.get(pid) and not self.table[pid].is_zombie:
                self._cpu_used_s.setdefault(pid, 0.0)

    def read_close_up(self, pids: Iterable[int]) -> None:
        """Adds what only a diagnosis needs to the details."""
        processes = [self.table[pid] for pid in pids if pid in self.table]
        self.sample_counters((row.pid for row in processes if row.pid not in self._counters), reread=False)
        for process in processes:
            pid, held = process.pid, self._descriptors.get(process.pid) or ()
            found = self._close_up.read_threads(process, self._details.get(pid) or Details(), self._scheduler_epochs)
            if wait := next((wait for wait in found.waits or () if wait.kind == "file_lock"), None):
                path, lock_holders = file_locks.find_lock_holders(process, wait, held, self.table)
                found, self._lock_waits = replace(found, awaited_lock=path), self._lock_waits | {pid: lock_holders}
            self._details[pid] = found

        def read(pid: int) -> Details:
            known, held = self._details[pid], self._descriptors.get(pid)
            return self._close_up.read_holdings(self.table[pid], known, held, self.table, self._socket_reader)

        self._details.update(read_each((row.pid for row in processes if row.pid not in self._blocked), read))

    def read_closed_calls(self, pids: Iterable[int]) -> None:
        for pid in pids:
            closed = self._socket_reader.closed_calls(procfs.live_folder(self.table[pid]))
            self._details[pid] = replace(self._details[pid], closed_calls=closed)

    def read_units(self, cgroups: set[str]) -> None:
        """Asks the service manager for the main process of each."""
        self._unit_main_pids.update(systemd.main_pids(cgroups - self._units_asked))
        self._units_asked |= cgroups

    def _command_line(self, pid: int) -> str:
        return procfs.decode(procfs.read_small(f"{pid}/cmdline") or b"")

    def _launcher_folders(self) -> LauncherFolders:
        return LauncherFolders()

    def read_holders(self, inodes: Collection[int], *, with_observer: bool = False) -> None:
        """One pass over the descriptors of every process that has not been read yet."""
        if inodes:
            skipped = {*self._descriptors, *(() if with_observer else (self.machine.observer_pid,))}
            unread = [pid for pid in self.table if pid not in skipped]
            self._holders.update(holders.find_holders(unread, inodes, self._has_rested))

    def _has_rested(self, pid: int) -> bool:
        return (first_s := self._first_cpu_s.get(pid)) is not None and procfs.cpu_time_s(pid) == first_s

    def clients_of(self, relays: Collection[int], *, is_docker: bool) -> tuple[int, ...]:
        """Who is connected to these processes of a container engine. 0 stands for one that cannot be named."""
        self.read_descriptors(relays)
        some = [self._descriptors.get(pid) for pid in relays]
        held = None if None in some or not some else [each for its in some for each in its or ()]
        others = self.table.keys() - {*relays, self.machine.observer_pid}
        return engine_clients.find_clients(held, others, is_docker=is_docker)

    def read_unseen_listeners(self) -> None:
        in_use = self._sockets.listeners_in_use()
        seen = holders.find_holders(self.table, in_use) if in_use else {}
        self._uids_serving_unseen = tuple({uid for inode, uid in in_use.items() if inode not in seen})
        if not can_dump_unix_sockets():  # so anyone may have one
            self._uids_serving_unseen = None

    def sleepers_that_may_be_stuck(self, for_s: float) -> list[int]:
        """Processes that are that old, and sit in a write or on a terminal."""
        born_by_s, ran = self._uptime_s - for_s, self._cpu_used_s
        old = (pid for pid, row in self.table.items() if row.started_uptime_s <= born_by_s and not row.is_kernel_thread)
        return waits.in_a_write_or_stream(pid for pid in old if pid not in ran)

    def forget_the_dead(self) -> None:
        """Drops what ended while it was being read: its missing facts are not hidden evidence."""
        for pid, held in list(self._descriptors.items()):
            before, identity = self.table[pid], self._identities.get(pid)
            close = self._details.get(pid)
            is_whole = held and identity and identity.exe and (close is None or close.pss_kb is not None)
            if not is_whole and not before.is_zombie:
                now = procfs.read_process(pid)
                if now is None or now.start_stamp != before.start_stamp or (now.is_exiting and now.threads == 1):
                    self._drop(pid)

    def snapshot(self) -> Snapshot:
        return replace(
            super().snapshot(),
            lock_waits=self._lock_waits,
            unit_main_pids=dict(self._unit_main_pids),
            uids_serving_unseen=self._uids_serving_unseen,
        )


_masked_path = lru_cache(1024)(redact_text)  # many processes have the same files open


def _masked(descriptor: Descriptor) -> Descriptor:
    if descriptor.kind in ("file", "directory", "fifo", "unix", "unknown") and descriptor.path:
        return replace(descriptor, path=_masked_path(descriptor.path))
    return descriptor
