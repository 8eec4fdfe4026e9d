"""Which launchers' markers a process bears, and which processes are those launchers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile
from math import inf
from signal import SIGHUP

from msgspec import Struct

from process_triage.judge import scripts
from process_triage.judge.programs import catalog_of
from process_triage.judge.view import View
from process_triage.model.runs import RUN_VARIABLE, TERMINAL_VARIABLES
from process_triage.model.settings import Launcher, Signature
from process_triage.model.snapshot import FIRST_FOLDER

ANY_AGENT = "AI_AGENT"  # a shared convention: the value is the agent's name
LAST_COMMAND = "_"  # bash and zsh set it to the path of the command that they start
LONGEST_NAME = 32


class Mark(Struct, frozen=True):
    """One launcher's marker on one process."""

    bearer: int
    launcher: Launcher
    id: str | None
    pids: tuple[int, ...]  # the nearest first


def variables_of(launchers: Iterable[Launcher]) -> frozenset[str]:
    names = {LAST_COMMAND, FIRST_FOLDER, ANY_AGENT, RUN_VARIABLE, *TERMINAL_VARIABLES}
    for launcher in launchers:
        names.update(launcher.id_variables, launcher.pid_variables, launcher.command_variables)
        names.update(setting.partition("=")[0] for setting in (*launcher.markers, *launcher.keep_when))
    return frozenset(names)


def markers_in(environment: dict[str, str], launcher: Launcher) -> dict[str, str]:
    """With another value than its launcher's, a variable is someone's own, as in GEMINI_CLI=/usr/bin/gemini."""
    settings = (marker.partition("=") for marker in launcher.markers)
    return {
        name: environment[name]
        for name, needs_value, value in settings
        if name in environment and (not needs_value or environment[name] == value)
    }


def possible_launchers(view: View) -> list[int]:
    """All but those that the kernel itself calls sleep, cat or the like."""
    filters = {comm for comm in {row.comm for row in view.table.values()} if view.role_by_name(comm) == "filter"}
    return [pid for pid, row in view.table.items() if row.comm not in filters]


class Markers:
    def __init__(self, view: View) -> None:
        self.view = view
        by_name = {launcher.name: launcher for launcher in reversed(view.policy.launchers)}  # the user's win
        self.launchers = [each for each in view.policy.launchers if by_name[each.name] is each]
        self._variables = [(each, {marker.partition("=")[0] for marker in each.markers}) for each in self.launchers]
        self._marks: dict[int, tuple[Mark, ...]] = {}
        self._living: dict[tuple[str, ...], list[int]] = {}

    def on(self, pid: int) -> tuple[Mark, ...]:
        """Where a shell's environment is hidden, the lines that an agent wraps its commands in stand for a marker."""
        if pid not in self._marks:
            environment = self.view.identity(pid).environment or {}
            could_be = [each for each, variables in self._variables if not variables.isdisjoint(environment)]
            found = [each for each in could_be if markers_in(environment, each)]
            if agent := environment.get(ANY_AGENT):
                name = re.split(r"[^a-z0-9-]", agent.lower())[0][:LONGEST_NAME]
                if not any(name.startswith(each.name) for each in found):
                    found.insert(0, Launcher(name or "agent", (ANY_AGENT,)))
            if self.view.identity(pid).environment is None and (text := self.view.program(pid).inline_text):
                found = [each for each in self.launchers if scripts.unwrapped(text, [each]) is not None]
            self._marks[pid] = tuple(_mark(pid, launcher, environment) for launcher in found)
        return self._marks[pid]

    def on_family(self, members: Sequence[int]) -> tuple[Mark, ...]:
        """The top's. Chromium overwrites its own environment, so its helpers speak for it."""
        bearers = members if self.view.program(members[0]).role == "browser" else members[:1]
        return next(filter(None, map(self.on, bearers)), ())

    def bears(self, pid: int, mark: Mark) -> bool:
        same = (mark.launcher, mark.id, mark.pids[:1])
        return any((other.launcher, other.id, other.pids[:1]) == same for other in self.on(pid))

    def is_own_job(self, mark: Mark) -> bool:
        """pt runs in the same CI job. Changing any one marker is how a job takes a process out of itself."""
        observer = self.view.snapshot.machine.observer_pid
        if mark.launcher.kind != "ci" or mark.id is None or not self.bears(observer, mark):
            return False
        ours, its = (self.view.identity(pid).environment or {} for pid in (observer, mark.bearer))
        return markers_in(ours, mark.launcher) == markers_in(its, mark.launcher)

    def is_kept(self, mark: Mark) -> bool:
        """Removing a variable counts as emptying it, unless pt's own job never had it, as in a job's container."""
        environment, when_absent = (
            self.view.identity(mark.bearer).environment or {},
            None if self.is_own_job(mark) else "",
        )
        settings = (setting.partition("=") for setting in mark.launcher.keep_when)
        return any(environment.get(name, when_absent) == value for name, _, value in settings)

    def runs(self, pid: int, programs: tuple[str, ...]) -> bool:
        view = self.view
        if not programs or view.table[pid].is_zombie or view.program(pid).role in ("filter", "daemon"):
            return False  # an agent's executable also serves as its grep, or as its updater
        return self.is_named(pid, programs)

    def is_named(self, pid: int, programs: tuple[str, ...]) -> bool:
        view = self.view
        if catalog_of((Signature("", programs=programs),)).identify(view.table[pid].comm, view.identity(pid)).signature:
            return True
        words = view.identity(pid).argv or ()
        modules = [word for flag, word in pairwise(words) if flag == "-m"]  # as in `coverage run -m pytest`
        return any(
            fnmatchcase(word, pattern) for pattern in programs for word in (words if "/" in pattern else modules)
        )

    def running(self, programs: tuple[str, ...]) -> list[int]:
        """The oldest first."""
        if programs not in self._living:
            view = self.view
            identified = (pid for pid in view.snapshot.identities if pid in view.table)
            self._living[programs] = sorted((p for p in identified if self.runs(p, programs)), key=view.seniority)
        return self._living[programs]


def _mark(pid: int, launcher: Launcher, environment: dict[str, str]) -> Mark:
    numbers = (re.search(r"(?<!\d)(\d{1,9})\D*$", environment.get(name, "")) for name in launcher.pid_variables)
    return Mark(
        pid,
        launcher,
        next(filter(None, map(environment.get, launcher.id_variables)), None),
        tuple(dict.fromkeys(int(number[1]) for number in numbers if number and int(number[1]))),
    )


# Of the terminal variables, those that name their carrier.
PID_IN_VARIABLE = {"TMUX": r",(\d{1,9}),\d+$", "STY": r"^(\d{1,9})\.", "VSCODE_PID": r"^(\d{1,9})$"}
ONE_COMMAND_S = 60  # the jobs of one shell command start closer together than this
MOST_ELDERS = 64


def terminal_variables(view: View, pid: int) -> dict[str, str]:
    environment = view.identity(pid).environment or {}
    signs = {name: value for name, value in environment.items() if name in TERMINAL_VARIABLES}
    return {name: value for name, value in signs.items() if (name, value) != ("TERM_PROGRAM", "tmux")}


def elders_of(view: View, pid: int, older_by_s: float = -inf) -> Iterator[int]:
    """The programs that may have started it, through a shell that has since exited."""
    group = islice(view.groups.get(view.table[pid].pgid, ()), MOST_ELDERS)
    seniority, age_s = view.seniority(pid), view.age_s(pid)
    elders = takewhile(lambda one: view.seniority(one) < seniority and view.age_s(one) - age_s > older_by_s, group)
    return (elder for elder in elders if view.program(elder).role is None or view.program(elder).script)


def is_second_hand(markers: Markers, mark: Mark) -> bool:
    return _came_from_a_daemon(markers, mark) or _came_through_a_carrier(markers, mark)


def _came_from_a_daemon(markers: Markers, mark: Mark) -> bool:
    """One that the launcher detached, and that started this much later."""
    view = markers.view
    return not mark.launcher.ends_leftovers and any(
        (view.table[elder].leads_session or view.table[elder].ignores(SIGHUP)) and markers.bears(elder, mark)
        for elder in elders_of(view, mark.bearer, older_by_s=ONE_COMMAND_S)
    )


def _came_through_a_carrier(markers: Markers, mark: Mark) -> bool:
    """An agent may also just run inside one."""
    view, pid, launcher_pid = markers.view, mark.bearer, next(iter(mark.pids), None)
    if not (signs := terminal_variables(view, pid)):
        return False
    older = [carrier for carrier in view.personal_programs if view.seniority(carrier) < view.seniority(pid)]
    # What the launcher started itself has the same signs as the carrier that it started.
    if any(markers.bears(carrier, mark) and terminal_variables(view, carrier) != signs for carrier in older):
        return True
    for name, value in signs.items():
        match = re.search(PID_IN_VARIABLE[name], value) if name in PID_IN_VARIABLE else None
        carrier = int(match[1]) if match else None
        if carrier in older and view.identity(carrier).environment is not None:
            continue  # it can be read, and did not pass the marker on
        if (carrier and launcher_pid and carrier > launcher_pid) or _was_typed_at_a_prompt(view, pid):
            return True
    return False


def _was_typed_at_a_prompt(view: View, pid: int) -> bool:
    """Only an interactive shell gives each job a process group of its own."""
    process, stdin = view.table[pid], view.stdio(pid, 0)
    return process.pgid != process.sid and not (stdin and stdin.kind == "unix")
