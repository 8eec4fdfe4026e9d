"""Watches some processes, and those that they may be waiting for, over one shared sample."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from process_triage.diagnose.logs import read_log
from process_triage.diagnose.waits import waiting_of
from process_triage.host import procfs, tails, threads
from process_triage.host.closeup import read_counters
from process_triage.host.descriptors import find_holders, read_descriptors
from process_triage.host.sockets import SocketTables
from process_triage.host.watchdog import read_each
from process_triage.model.introspection import Activity, LogReading, Observation, Observed, Writer
from process_triage.model.snapshot import Counters, Descriptor, Process
from process_triage.redact import redact_text

MOST_DESCENDANTS = 256
MOST_DESCENDANT_LOGS = 6
LOG_PATIENCE_S = 2 * tails.HELPER_TIMEOUT_S + 1
GONE = LogReading(unavailable="The process is gone.")


class Watch:
    """Creating it takes the first look, and `finish` the second."""

    def __init__(self, pids: Iterable[int]) -> None:
        self.machine = procfs.read_machine()
        self._pids = list(pids)
        self._read_table()
        self._first_table = self.table
        self._seen: dict[int, Observed] = {}
        self._counters: dict[int, Counters | None] = {}
        self._wakeups: dict[int, threads.Wakeups] = {}
        self._written_bytes: dict[int, int | None] = {}
        self._look(self._pids)
        self._wakeups = {pid: threads.read_wakeups(self.table[pid]) for pid in self._seen}
        self._counters = {pid: read_counters(self.table[pid]) for pid in self._seen}
        places = [place for pid in self._seen for place in self._places(pid) if place.kind == "file"]
        sizes = read_each(places, tails.size_of)
        self._first_sizes = {place.key: size for place, size in sizes.items()}
        self._started_s = time.monotonic()
        self._sample_s = 0.0

    def finish(self, sample_s: float) -> None:
        time.sleep(max(0.0, self._started_s + sample_s - time.monotonic()))
        self._sample_s = time.monotonic() - self._started_s
        self._read_table()
        for pid, before in self._first_table.items():
            if pid in self.table and self.table[pid].start_ticks != before.start_ticks:
                self._counters.pop(pid, None)
                self._wakeups.pop(pid, None)
                self._pids = [target for target in self._pids if target != pid]  # the one asked about is gone
        self._seen = {}
        self._look(self._pids)

    def observe(self, pid: int, lines: int) -> tuple[Observation, LogReading, LogReading | None]:
        """What the diagnosis needs, and the process's stdout and stderr; no stderr when both go to one place."""
        if pid not in self._seen or pid not in self._pids:
            return Observation(pid, self._sample_s, {}, {}), GONE, None
        processes = dict(self._seen)
        stdout, stderr = self._places(pid)
        own = [
            self._read_log(pid, place, lines) for place in ([stdout] if stderr.key == stdout.key else [stdout, stderr])
        ]
        processes[pid] = replace(processes[pid], logs=tuple(own))
        known, budget = {(), stdout.key, stderr.key}, MOST_DESCENDANT_LOGS
        for member in self._family(pid)[1:]:
            for place in self._places(member) if member in processes and budget > 0 else ():
                if place.key not in known:
                    known.add(place.key)
                    budget -= 1
                    logs = (*processes[member].logs, self._read_log(member, place, 0))
                    processes[member] = replace(processes[member], logs=logs)
        mentioned = {other for seen in processes.values() for peers in seen.peers.values() for other in peers}
        mentioned |= {*processes, self.table[pid].ppid}
        names = {other: redact_text(self.table[other].comm) for other in mentioned if other in self.table}
        return Observation(pid, self._sample_s, processes, names), own[0], own[1] if len(own) > 1 else None

    def _read_table(self) -> None:
        self.table = procfs.read_table()
        self._children: dict[int, list[int]] = defaultdict(list)
        for process in self.table.values():
            if process.pid != self.machine.observer_pid:  # a shell that waits for pt is not stuck
                self._children[process.ppid].append(process.pid)

    def _family(self, pid: int) -> list[int]:
        """The process, then its descendants, nearest first."""
        family = [pid]
        for member in family:
            family.extend(self._children.get(member, ())[: MOST_DESCENDANTS + 1 - len(family)])
        return family

    def _look(self, pids: Iterable[int]) -> None:
        sockets = SocketTables()
        while (
            wanted := {member for pid in pids if pid in self.table for member in self._family(pid)} - self._seen.keys()
        ):
            bare = {pid: self._observed(self.table[pid]) for pid in sorted(wanted)}
            self._seen |= bare
            self._seen |= read_each(bare, lambda pid: self._with_descriptors(self._seen[pid], sockets))
            pids = [holder for pid in wanted for holder in self._seen[pid].lock_holders]
        self._name_peers()

    def _observed(self, process: Process) -> Observed:
        """The facts whose reading cannot block."""
        before, now = self._counters.get(process.pid), read_counters(process)
        first, last = self._wakeups.get(process.pid, {}), threads.read_wakeups(process)
        seen = Observed(
            process, threads.read_threads(process, first, last), children=tuple(self._children[process.pid])
        )
        self._written_bytes[process.pid] = now.written_bytes if now else None
        if before is None or now is None:
            return seen
        cpu_percent = 100 * (now.cpu_s - before.cpu_s) / max(now.at_s - before.at_s, 0.001)
        ran_throughout = any(mark[0] == "R" and first.get(thread_id) == mark for thread_id, mark in last.items())
        activity = Activity(
            cpu_percent,
            _growth(before.read_bytes, before.written_bytes, now.read_bytes, now.written_bytes),
            _growth(before.read_calls, before.write_calls, now.read_calls, now.write_calls),
            memory_changed=abs(now.rss_pages - before.rss_pages) > 64,
            was_runnable=ran_throughout,
        )
        return replace(seen, activity=activity)

    def _with_descriptors(self, seen: Observed, sockets: SocketTables) -> Observed:
        process = seen.process
        folder = procfs.live_folder(process)
        held = read_descriptors(process.pid, folder, sockets)
        if held is None:
            return seen
        held = tuple(replace(one, path=redact_text(one.path)) if "/" in one.path else one for one in held)
        for_input, for_output = threads.read_watched(folder, held)
        seen = replace(seen, descriptors=held, watched_for_input=for_input, watched_for_output=for_output)
        for thread in seen.threads:
            if waiting_of(thread, seen).kind == "lock":
                path, holders = threads.find_lock_holders(process, thread, held, self.table)
                return replace(seen, lock_path=path, lock_holders=holders)
        return seen

    def _name_peers(self) -> None:
        """One pass over every process's descriptors, for all the pipes and sockets at once."""
        inodes = {_far_inode(one) for seen in self._seen.values() for one in seen.descriptors or ()} - {0}
        holders = find_holders(self.table, inodes) if inodes else {}
        for pid, seen in self._seen.items():
            peers = {}
            for one in seen.descriptors or ():
                ends = holders.get(_far_inode(one), ())
                opposite = (
                    end for end in ends if one.kind != "pipe" or (end.readable if one.writable else end.writable)
                )
                if found := tuple(dict.fromkeys(end.pid for end in opposite)):
                    peers[one.fd] = found
            self._seen[pid] = replace(seen, peers=peers)

    def _places(self, pid: int) -> tuple[tails.Place, tails.Place]:
        seen = self._seen[pid]
        if seen.process.is_zombie:
            return (tails.unreadable("It has exited, and its descriptors are closed."),) * 2
        if seen.descriptors is None:
            return (tails.unreadable("Its descriptors cannot be read. Run pt as its owner, or as root."),) * 2
        streams = {one.fd: one for one in seen.descriptors if one.fd in (1, 2)}
        found = read_each(
            (1, 2), lambda fd: tails.locate(seen.process, streams.get(fd), seen.peers.get(fd, ()), self.table)
        )
        return found.get(1, tails.NO_ANSWER), found.get(2, tails.NO_ANSWER)

    def _read_log(self, pid: int, place: tails.Place, lines: int) -> LogReading:
        if place.kind == "none":
            return LogReading(unavailable=place.label)
        age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - self.table[pid].start_ticks / self.machine.ticks_per_s
        started_at, size_before = time.time() - age_s, self._first_sizes.get(place.key)
        outputs = read_each([place], lambda place: tails.read_output(place, started_at, size_before), LOG_PATIENCE_S)
        if place not in outputs:
            return LogReading(unavailable=tails.NO_ANSWER.label)
        written_bytes = sum(self._written_bytes.get(member) or 0 for member in self._family(pid))
        offset_s = read_each([pid], _utc_offset_s).get(pid, 0)
        return read_log(outputs[place], Writer(started_at, self._sample_s, written_bytes, offset_s), time.time(), lines)


def _far_inode(one: Descriptor) -> int:
    return one.inode if one.kind == "pipe" else one.peer_inode


def _growth(first_in: int | None, first_out: int | None, last_in: int | None, last_out: int | None) -> int | None:
    if first_in is None or first_out is None or last_in is None or last_out is None:
        return None
    return last_in + last_out - first_in - first_out


def _utc_offset_s(pid: int) -> int:
    """Of the process's local time, which its own TZ decides."""
    name = procfs.parse_environ(procfs.read(f"{pid}/environ") or b"", frozenset([b"TZ"])).get("TZ", "").lstrip(":")
    if not name or name == os.environ.get("TZ"):
        return time.localtime().tm_gmtoff
    if posix := re.fullmatch(r"(?:[A-Za-z]{3,8}|<[^>]{3,8}>)([+-]?)(\d\d?)(?::(\d\d))?", name):
        return (1 if posix[1] == "-" else -1) * (int(posix[2]) * 3600 + int(posix[3] or 0) * 60)  # POSIX counts west
    import zoneinfo

    try:
        offset = datetime.now(zoneinfo.ZoneInfo(name)).utcoffset()
    except (KeyError, ValueError, OSError):
        offset = None
    return time.localtime().tm_gmtoff if offset is None else int(offset.total_seconds())
