"""Which launchers' markers a process bears, and which processes are those launchers."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from process_triage.judge.programs import catalog_of, glob_matches
from process_triage.judge.view import View
from process_triage.model.settings import Launcher, Signature
from process_triage.model.snapshot import FIRST_FOLDER

ANY_AGENT = "AI_AGENT"  # a shared convention: the value is the agent's name
LAST_COMMAND = "_"  # bash and zsh set it to the path of the command that they start
LONGEST_NAME = 32


class Mark(NamedTuple):
    """One launcher's marker on one process."""

    bearer: int
    launcher: Launcher
    id: str | None
    pids: tuple[int, ...]  # the nearest first


def variables_of(launchers: Iterable[Launcher]) -> frozenset[str]:
    names = {LAST_COMMAND, FIRST_FOLDER, ANY_AGENT}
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


class Markers:
    def __init__(self, view: View) -> None:
        self.view = view
        by_name = {launcher.name: launcher for launcher in reversed(view.policy.launchers)}  # the user's win
        self.launchers = [each for each in view.policy.launchers if by_name[each.name] is each]
        self._marks: dict[int, tuple[Mark, ...]] = {}
        self._living: dict[tuple[str, ...], list[int]] = {}

    def on(self, pid: int) -> tuple[Mark, ...]:
        if pid not in self._marks:
            environment = self.view.identity(pid).environment or {}
            found = [each for each in self.launchers if markers_in(environment, each)]
            name = re.split(r"[^a-z0-9-]", environment.get(ANY_AGENT, "").lower())[0][:LONGEST_NAME]
            if environment.get(ANY_AGENT) and not any(name.startswith(each.name) for each in found):
                found.insert(0, Launcher(name or "agent", (ANY_AGENT,)))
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
        if catalog_of((Signature("", programs=programs),)).identify(view.table[pid].comm, view.identity(pid)).signature:
            return True
        words = view.identity(pid).argv or ()
        modules = [word for flag, word in pairwise(words) if flag == "-m"]  # as in `coverage run -m pytest`
        return any(
            glob_matches(pattern, word) for pattern in programs for word in (words if "/" in pattern else modules)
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
