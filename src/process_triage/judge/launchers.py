"""Who started a family, and is that launcher over? A missing or changed detail leaves its state unknown."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from process_triage.judge import carriers
from process_triage.judge.programs import catalog_of, glob_matches
from process_triage.judge.view import View
from process_triage.model.candidate import LauncherState, StartedBy
from process_triage.model.settings import Launcher, Signature

ANY_AGENT = "AI_AGENT"  # a shared convention: the value is the agent's name
LAST_COMMAND = "_"  # bash and zsh set it to the path of the command that they start
FIRST_FOLDER = "PWD"
MOST_ANCESTORS, LONGEST_NAME = 64, 32
ONE_COMMAND_S = 60  # the jobs of one shell command start closer together than this


class Mark(NamedTuple):
    """One launcher's marker on one process."""

    bearer: int
    launcher: Launcher
    id: str | None
    pids: tuple[int, ...]  # the nearest first
    is_kept: bool


class Origin(NamedTuple):
    """All the launchers above a family, the nearest first."""

    marks: tuple[Mark, ...] = ()
    chain: tuple[StartedBy, ...] = ()
    was_handed_on: bool = False
    declared_over: Mark | None = None  # the user said that what this launcher left should end
    second_hand_from: str | None = None  # the launcher whose marker it may only have inherited

    @property
    def started_by(self) -> StartedBy | None:
        return self.chain[0] if self.chain else None

    @property
    def has_ended(self) -> bool:
        return bool(self.chain) and all(each.state == "ended" for each in self.chain)

    @property
    def is_running(self) -> bool:
        return any(each.state == "running" for each in self.chain)

    @property
    def is_kept(self) -> bool:
        return any(mark.is_kept for mark in self.marks)


def variables_to_read(launchers: Iterable[Launcher]) -> frozenset[str]:
    names = {LAST_COMMAND, FIRST_FOLDER, ANY_AGENT, *carriers.VARIABLES}
    for launcher in launchers:
        names.update(launcher.markers, launcher.id_variables, launcher.pid_variables, launcher.command_variables)
        names.update(setting.partition("=")[0] for setting in launcher.keep_when)
    return frozenset(names)


class Launchers:
    def __init__(self, view: View) -> None:
        self._view = view
        self._known = {launcher.name: launcher for launcher in reversed(view.policy.launchers)}  # the user's win
        self._in_order = [each for each in view.policy.launchers if self._known[each.name] is each]
        self._marks: dict[int, tuple[Mark, ...]] = {}
        self._living: dict[tuple[str, ...], list[int]] = {}

    def marks_on(self, pid: int) -> tuple[Mark, ...]:
        if pid not in self._marks:
            environment = self._view.identity(pid).environment or {}
            found = [each for each in self._in_order if any(name in environment for name in each.markers)]
            name = re.split(r"[^a-z0-9-]", environment.get(ANY_AGENT, "").lower())[0][:LONGEST_NAME]
            if environment.get(ANY_AGENT) and not any(name.startswith(each.name) for each in found):
                found.insert(0, Launcher(name or "agent", (ANY_AGENT,)))
            self._marks[pid] = tuple(_mark(pid, launcher, environment) for launcher in found)
        return self._marks[pid]

    def marks_of(self, members: Sequence[int]) -> tuple[Mark, ...]:
        """The top's. Chromium overwrites its own environment, so its helpers speak for it."""
        bearers = members if self._view.program(members[0]).role == "browser" else members[:1]
        return next(filter(None, map(self.marks_on, bearers)), ())

    def origin_of(self, members: Sequence[int]) -> Origin:
        marks = self.marks_of(members)
        if not marks:
            return self._by_ancestry(members[0])
        if inherited := next(filter(self._is_second_hand, marks), None):
            return Origin(second_hand_from=inherited.launcher.name)
        states = {mark: self._started_by(mark, members) for mark in marks}
        marks = tuple(sorted(marks, key=lambda mark: self._distance(mark, states[mark], marks)))
        ended = (mark for mark in marks if states[mark].state == "ended")
        return Origin(
            marks,
            tuple(states[mark] for mark in marks),
            any(self._handed_on(mark) for mark in marks),
            next((mark for mark in ended if mark.launcher.kind == "run" or self._is_own_job(mark)), None),
        )

    def needs_a_search(self, mark: Mark) -> bool:
        """Whether its launcher can be found only by looking at every process."""
        has_usable_pid = bool(mark.pids) and not self._view.identity(mark.bearer).inner_pids
        return bool(mark.launcher.programs) and (not has_usable_pid or bool(self._handed_on(mark)))

    def _by_ancestry(self, pid: int) -> Origin:
        """Some launchers mark only their shell commands."""
        for ancestor in islice(self._view.ancestors(pid), MOST_ANCESTORS):
            for launcher in self._in_order if ancestor != 1 else ():
                if self._runs(ancestor, launcher.programs):
                    evidence = f"it runs under {self._view.describe(ancestor)}"
                    return Origin(chain=(StartedBy(launcher.name, launcher.kind, None, ancestor, "running", evidence),))
        return Origin()

    def _distance(self, mark: Mark, found: StartedBy, marks: tuple[Mark, ...]) -> tuple[int, int]:
        """A living launcher is nearer than those whose markers it bears itself, and further than the rest."""
        if found.state != "running" or found.pid not in self._view.table:
            return 0, -(mark.pids[0] if all(each.pids for each in marks) else 0)
        others = [other for other in marks if other is not mark]
        return -1 if all(self._bears(found.pid, other) for other in others) else 1, 0

    def _bears(self, pid: int, mark: Mark) -> bool:
        same = (mark.launcher, mark.id, mark.pids[:1])
        return any((other.launcher, other.id, other.pids[:1]) == same for other in self.marks_on(pid))

    @cached_property
    def _carriers(self) -> list[int]:
        return carriers.possible_carriers(self._view)

    @cached_property
    def _groups(self) -> dict[int, list[int]]:
        """Each process group, the oldest first, without pt and its ancestors."""
        view, groups = self._view, defaultdict(list)
        for pid in sorted(view.table.keys() - view.observer_line, key=view.seniority):
            if not view.table[pid].is_zombie:
                groups[view.table[pid].pgid].append(pid)
        return groups

    def _elder_in_group(self, pid: int) -> int | None:
        """A program that may have started it through a shell that has since exited."""
        view = self._view
        group = islice(self._groups[view.table[pid].pgid], MOST_ANCESTORS)
        elders = takewhile(lambda other: view.seniority(other) < view.seniority(pid), group)
        return next((elder for elder in elders if view.program(elder).role is None), None)

    def _is_second_hand(self, mark: Mark) -> bool:
        view, elder = self._view, self._elder_in_group(mark.bearer)
        if elder and view.age_s(elder) - view.age_s(mark.bearer) > ONE_COMMAND_S and self._bears(elder, mark):
            return not mark.launcher.ends_leftovers
        return bool(carriers.signs_of(self._view, mark.bearer)) and carriers.is_second_hand(
            self._view, mark.bearer, self._carriers, lambda pid: self._bears(pid, mark), next(iter(mark.pids), None)
        )

    def _runs(self, pid: int, programs: tuple[str, ...]) -> bool:
        view = self._view
        if not programs or view.table[pid].is_zombie or view.program(pid).role in ("filter", "daemon"):
            return False  # an agent's executable also serves as its grep, or as its updater
        if catalog_of((Signature("", programs=programs),)).identify(view.table[pid].comm, view.identity(pid)).signature:
            return True
        words = view.identity(pid).argv or ()
        modules = [word for flag, word in pairwise(words) if flag == "-m"]  # as in `coverage run -m pytest`
        return any(
            glob_matches(pattern, word) for pattern in programs for word in (words if "/" in pattern else modules)
        )

    def _running(self, programs: tuple[str, ...]) -> list[int]:
        """The oldest first."""
        if programs not in self._living:
            view = self._view
            identified = (pid for pid in view.snapshot.identities if pid in view.table)
            self._living[programs] = sorted((p for p in identified if self._runs(p, programs)), key=view.seniority)
        return self._living[programs]

    def _is_own_job(self, mark: Mark) -> bool:
        observer = self._view.snapshot.machine.observer_pid
        return mark.launcher.kind == "ci" and mark.id is not None and self._bears(observer, mark)

    def _handed_on(self, mark: Mark) -> bool | None:
        files = self._view.snapshot.launcher_files.get(mark.bearer, {}).get(mark.launcher.name)
        if mark.launcher.handover_files is None:
            return False
        return files.handed_on if files else None

    def _started_by(self, mark: Mark, members: Sequence[int]) -> StartedBy:
        state, pid, why = self._state(mark, members)
        marker = next(
            name for name in mark.launcher.markers if name in (self._view.identity(mark.bearer).environment or ())
        )
        return StartedBy(mark.launcher.name, mark.launcher.kind, mark.id, pid, state, f"it bears {marker}, and {why}")

    def _state(self, mark: Mark, members: Sequence[int]) -> tuple[LauncherState, int | None, str]:
        view, launcher, recorded_pid = self._view, mark.launcher, next(iter(mark.pids), None)
        if self._is_own_job(mark):
            if view.policy.job_over:
                return "ended", None, "--job-over says that this job has ended"
            return "running", None, "pt runs in the same job"
        state, pid, why = self._by_pid(mark, members) if mark.pids else self._by_kind(mark, members)
        if state != "ended":
            return state, pid, why
        files = view.snapshot.launcher_files.get(mark.bearer, {}).get(launcher.name)
        if files and files.resumed_by:
            return "running", files.resumed_by, f"{view.describe(files.resumed_by)} has resumed its session"
        if blind_spot := self._blind_spot(mark):
            return "unknown", recorded_pid, blind_spot
        if (handed_on := self._handed_on(mark)) is None:
            return "unknown", recorded_pid, f"{why}, but {launcher.name}'s record of its sessions cannot be read"
        if handed_on:
            is_alive = any(pid not in members for pid in self._running(launcher.programs))
            return "running" if is_alive else "unknown", recorded_pid, "its session was moved to the background"
        return "ended", recorded_pid, why

    def _is_as_old(self, pid: int, members: Sequence[int]) -> bool:
        table = self._view.table
        return table[pid].start_ticks <= table[members[0]].start_ticks and not table[pid].is_zombie

    def _by_pid(self, mark: Mark, members: Sequence[int]) -> tuple[LauncherState, int | None, str]:
        view, launcher = self._view, mark.launcher
        if view.identity(mark.bearer).inner_pids:  # the number may be from its own PID namespace, or from pt's
            for pid in self._running(launcher.programs):
                if set(view.identity(pid).inner_pids) & set(mark.pids) and self._is_as_old(pid, members):
                    return "running", pid, f"{view.describe(pid)} is running"
            if launcher.name not in view.snapshot.launchers_sought or not launcher.programs:
                return "unknown", None, "its launcher's PID belongs to another PID namespace"
        files = view.snapshot.launcher_files.get(mark.bearer, {}).get(launcher.name)
        for pid in mark.pids:
            if pid not in view.table or not self._is_as_old(pid, members):
                continue
            is_recorded = files.owns_its_pid if files and pid == mark.pids[0] else None
            if is_recorded or not launcher.programs or self._runs(pid, launcher.programs):
                return "running", pid, f"{view.describe(pid)} is running"
            if is_recorded is None and view.program(pid).role in (None, "agent", "wrapper"):
                return "unknown", pid, f"{view.describe(pid)} may be {launcher.name} under another name"
        return "ended", None, f"its launcher, PID {mark.pids[0]}, has exited"

    def _by_kind(self, mark: Mark, members: Sequence[int]) -> tuple[LauncherState, int | None, str]:
        view, launcher = self._view, mark.launcher
        if not launcher.programs:
            return "unknown", None, f"nothing shows when {launcher.name} has finished"
        older = [pid for pid in self._running(launcher.programs) if self._is_as_old(pid, members)]
        if others := [pid for pid in older if pid not in members]:
            return "running", others[-1], f"{view.describe(others[-1])}, which is older, is running"
        if launcher.name not in view.snapshot.launchers_sought:
            return "unknown", None, f"not every process could be checked for being {launcher.name}"
        elder = self._elder_in_group(members[0])
        if launcher.kind == "test" and elder and elder not in members:
            return "unknown", elder, f"{view.describe(elder)} may be running {launcher.name} as a library"
        return "ended", None, f"no {launcher.name} process as old as it is left"

    def _blind_spot(self, mark: Mark) -> str | None:
        """Why the launcher might be alive where pt cannot see it."""
        machine, beside = self._view.snapshot.machine, mark.launcher.runs_beside
        if machine.hides_other_users:
            return "other users' processes are hidden, so its launcher may be out of sight"
        came_from_outside = any(self._bears(pid, mark) for pid in self._entrances)
        if machine.is_sandboxed and (came_from_outside or (beside and not self._running(beside))):
            return "its launcher ran outside this container or sandbox"
        return None

    @cached_property
    def _entrances(self) -> list[int]:
        return entrances(self._view)


def entrances(view: View) -> list[int]:
    """The processes whose parent is outside pt's PID namespace."""
    return [pid for pid, row in view.table.items() if row.ppid == 0 and not row.is_kernel_thread]


def _mark(pid: int, launcher: Launcher, environment: dict[str, str]) -> Mark:
    numbers = (re.search(r"(?<!\d)(\d{1,9})\D*$", environment.get(name, "")) for name in launcher.pid_variables)
    settings = (setting.partition("=") for setting in launcher.keep_when)
    return Mark(
        pid,
        launcher,
        next(filter(None, map(environment.get, launcher.id_variables)), None),
        tuple(dict.fromkeys(int(number[1]) for number in numbers if number and int(number[1]))),
        any(environment.get(name, "") == value for name, _, value in settings),
    )
