"""What the scans of both hosts share: what has been read so far, the search for launchers, and the snapshot."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from process_triage.host.launcher_files import LauncherFolders
from process_triage.host.watchdog import read_each, read_each_process
from process_triage.model.patterns import longest_literal
from process_triage.model.settings import Launcher
from process_triage.model.snapshot import (
    Counters,
    Descriptor,
    Details,
    Holder,
    Identity,
    LauncherFiles,
    Machine,
    Process,
    Snapshot,
)

if TYPE_CHECKING:
    from process_triage.host.interface import LauncherQuery

Value = TypeVar("Value")


class BaseScan(ABC):
    table: dict[int, Process]
    _uptime_s: float

    def __init__(self, machine: Machine, protected_patterns: Sequence[str], variables: frozenset[str]) -> None:
        self.machine, self._protected_patterns, self._variables = machine, protected_patterns, variables
        self._started_s, self._sample_s = time.monotonic(), 0.0
        self._cpu_used_s: dict[int, float] = {}
        self._identities: dict[int, Identity] = {}
        self._descriptors: dict[int, tuple[Descriptor, ...] | None] = {}
        self._details: dict[int, Details] = {}
        self._counters: dict[int, list[Counters]] = {}
        self._holders: dict[int, tuple[Holder, ...]] = {}
        self._launcher_files: dict[int, dict[str, LauncherFiles]] = {}
        self._launchers_sought: set[str] = set()
        self._words_sought: set[str] = set()
        self._blocked: set[int] = set()

    @abstractmethod
    def read_identities(self, pids: Iterable[int]) -> bool: ...

    @abstractmethod
    def _command_line(self, pid: int) -> str: ...

    @abstractmethod
    def _launcher_folders(self) -> LauncherFolders: ...

    def elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    def _forget(self, pid: int) -> None:
        for known in (self._identities, self._descriptors, self._details, self._counters, self._cpu_used_s):
            known.pop(pid, None)

    def _drop(self, pid: int) -> None:
        self._forget(pid)
        self.table.pop(pid, None)

    def _read_missing(
        self, known: dict[int, Value], pids: Iterable[int], read: Callable[[Process], Value]
    ) -> list[int]:
        """Fills `known`, and returns the PIDs that it tried."""
        missing = [pid for pid in dict.fromkeys(pids) if pid not in known and pid in self.table]
        readable = [pid for pid in missing if pid not in self._blocked]
        known.update(read_each_process(readable, lambda pid: read(self.table[pid])))
        self._blocked.update(pid for pid in readable if pid not in known)
        return missing

    def seek_launchers(self, launchers: Collection[Launcher], among: Iterable[int]) -> None:
        """Identifies each of these processes whose name or command has a launcher's name in it."""
        names = (name for launcher in launchers for name in (*launcher.programs, *launcher.runs_beside))
        if self._identify_bearers({longest_literal(name.lower()) for name in names}, among):
            self._launchers_sought.update(launcher.name for launcher in launchers)

    def seek_words(self, words: Collection[str]) -> None:
        """Identifies every process whose name or command has one of these in it, in lower case."""
        if self._identify_bearers(words, self.table):
            self._words_sought.update(words)

    def _identify_bearers(self, words: Collection[str], among: Iterable[int]) -> bool:
        """Whether all could be read."""
        if self._words_sought.issuperset(words):
            return True
        shortest = [word for word in words if not any(part in word for part in words if part != word)]

        def may_be_one(pid: int) -> bool:
            return any(map(f"{self.table[pid].comm} {self._command_line(pid)}".lower().__contains__, shortest))

        unread = [pid for pid in among if pid not in self._identities and not self.table[pid].is_kernel_thread]
        answers = read_each_process(unread, may_be_one)
        self.read_identities(pid for pid, is_likely in answers.items() if is_likely)
        return len(answers) == len(unread) and not self._blocked

    def read_launcher_files(self, queries: Sequence["LauncherQuery"]) -> None:
        folders = self._launcher_folders()
        for (pid, launcher, _, _), found in read_each(queries, lambda query: folders.read(*query)).items():
            self._launcher_files.setdefault(pid, {})[launcher.name] = found

    def snapshot(self) -> Snapshot:
        """What is known so far."""
        with_counters = {
            pid: replace(self._details.get(pid) or Details(), counters=tuple(self._counters.get(pid, ())))
            for pid in (self._details.keys() | self._counters.keys()) & self.table.keys()
        }
        denied = (pid for pid, held in self._descriptors.items() if held is None and not self.table[pid].is_zombie)
        return Snapshot(
            machine=self.machine,
            taken_at=time.time(),
            uptime_s=self._uptime_s,
            sample_s=self._sample_s,
            processes=list(self.table.values()),
            cpu_used_s=dict(self._cpu_used_s),
            identities=dict(self._identities),
            descriptors=dict(self._descriptors),
            details=with_counters,
            holders=dict(self._holders),
            launcher_files=dict(self._launcher_files),
            launchers_sought=tuple(sorted(self._launchers_sought)),
            words_sought=tuple(sorted(self._words_sought)),
            unreadable_pids=tuple(sorted({*denied, *self._blocked})),
        )
