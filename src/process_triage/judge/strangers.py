"""Which of the orphans under a `pt run` are not its own, because they came through something that it leaves alone."""

from collections.abc import Iterable

from process_triage.judge import owners, runs, staying
from process_triage.judge.families import Family
from process_triage.judge.launchers import was_handed_on
from process_triage.judge.makeup import is_dead_line
from process_triage.judge.markers import Markers, terminal_variables
from process_triage.judge.programs import Program
from process_triage.judge.view import View
from process_triage.model.runs import Run
from process_triage.redact import redact_text

SIGNERS = frozenset(("tmux", "screen", "zellij"))  # all that they start has one of the terminal variables


def _signs_its_jobs(program: Program) -> bool:
    return not SIGNERS.isdisjoint(name.lower() for name in program.names)


def _is_late(view: View, run: Run, pid: int) -> bool:
    """It may have been born after the run was last watched."""
    if run.unwatched_uptime_s is None:
        return runs.keeper_of(view, run.id) is None
    return view.table[pid].started_uptime_s > run.unwatched_uptime_s


class Carriers:
    """The multiplexers, terminals and editors that the run opened, living or not. A person starts jobs in those."""

    def __init__(self, view: View, run: Run, families: Iterable[Family]) -> None:
        self._view, self._run = view, run
        living = {pid for family in families for pid in family.members if staying.is_for_a_person(view.program(pid))}
        found = [(view.table[pid].start_stamp, view.program(pid)) for pid in living]
        ended = ((stamp, view.program_named(name)) for name, stamp in run.reaped_names)
        found += [(stamp, program) for stamp, program in ended if staying.is_for_a_person(program)]
        found.sort(key=lambda each: each[0])
        self._first = next(iter(found), None)
        self._first_unsigning = next((each for each in found if not _signs_its_jobs(each[1])), None)
        shells = (child for pid in living for child in view.children.get(pid, ()))
        self._sessions = {shell for shell in shells if view.table[shell].leads_session}

    def why_a_stranger(self, family: Family) -> str | None:
        view, run, top = self._view, self._run, self._view.table[family.top]
        if run.had_children and run.id not in runs.marked_runs(view, top.pid):
            return "it may come from what ran before the command"
        if run.closed_uptime_s is not None and top.started_uptime_s >= run.closed_uptime_s:
            return "it was started after the run"
        inherited = {(name, redact_text(value)) for name, value in run.terminal_variables.items()}
        if terminal_variables(view, top.pid).items() - inherited or top.sid in self._sessions:
            return "it was started in a terminal or editor that the command opened"
        has_its_environment = runs.has_its_environment(view, family.members)
        if not has_its_environment and "SSH_CONNECTION" in (view.identity(top.pid).environment or ()):
            return "it was started through an ssh server that the command opened"
        if not self._may_be_typed(family, has_its_environment):
            return None
        carrier = self._first_unsigning if has_its_environment else self._first
        if carrier and carrier[0] <= top.start_stamp:
            return f"someone may have started it in {carrier[1].label}"
        if view.hides("pipes"):  # there pt run cannot watch its orphans, so a carrier may have come and gone
            return "someone may have typed it in a terminal or editor that the command opened"
        if not has_its_environment and _is_late(view, run, top.pid):  # a carrier may have come and gone unseen
            return "it was started after the run was last watched, and nothing shows by whom"
        return None

    def _may_be_typed(self, family: Family, has_its_environment: bool) -> bool:
        """Only an interactive shell gives each job a process group. A job that detaches hides even that."""
        view, run, top = self._view, self._run, self._view.table[family.top]
        streams = (held for held in view.descriptors(top.pid)[:3] if held.kind != "null")
        if top.sid == run.sid or any((held.path or str(held.inode)) in run.outputs for held in streams):
            return False
        has_detached = top.leads_session or top.forked_without_exec
        return top.pgid != top.sid or (
            has_detached and not has_its_environment and not owners.is_shell_background_job(top)
        )


class Stayers:
    """Tells what came through a family that stays, or went into its care. Of each kind, the oldest is enough."""

    def __init__(self, markers: Markers, run: Run, families: Iterable[Family]) -> None:
        view = self._view = markers.view
        self._markers, self._run = markers, run
        tops = sorted((family.top for family in families), key=view.seniority)
        self._oldest = next(iter(tops), None)
        self._oldest_unsigning = next((top for top in tops if not _signs_its_jobs(view.program(top))), None)
        self._daemons = {staying.agent_served_by(markers, top): top for top in reversed(tops)}

    def why_theirs(self, family: Family) -> str | None:
        view, top = self._view, family.top
        for mark in self._markers.on_family(family.members):
            # Its stdio servers do not move with it.
            if was_handed_on(view, mark) and not all(is_dead_line(view.stdio(top, fd)) for fd in (0, 1)):
                return f"{mark.launcher.name} has moved its session to the background"
            if (daemon := self._daemons.get(mark.launcher)) and view.seniority(daemon) < view.seniority(top):
                return f"it belongs to {mark.launcher.name}'s daemon, PID {daemon}"
        elder = self._oldest_unsigning if runs.has_its_environment(view, family.members) else self._oldest
        if elder and _is_late(view, self._run, top) and view.seniority(elder) < view.seniority(top):
            return f"{view.describe(elder)} may have started it after the run"
        return None
