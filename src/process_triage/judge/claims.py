"""What a run may end. It has a claim on all that it started, but for what stays and what came through that."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from process_triage.judge import owners, runs, staying
from process_triage.judge.families import Family
from process_triage.judge.launchers import was_handed_on
from process_triage.judge.makeup import is_dead_line
from process_triage.judge.markers import Markers, terminal_variables
from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.runs import Claim
from process_triage.judge.ties import VISITS_COUNT_FOR_S
from process_triage.judge.view import View
from process_triage.model.runs import RUN_VARIABLE, Run
from process_triage.redact import redact_text


class Claims:
    def __init__(self, view: View, markers: Markers, orphans: Iterable[Family]) -> None:
        self._view, self._markers, self._orphans = view, markers, orphans

    def on(self, family: Family) -> Claim:
        view = self._view
        if found := self._by_top.get(family.top):
            return found[1] if found[0] == family else replace(found[1], due=None)
        in_line = (ancestor for ancestor in view.ancestors(family.top) if ancestor in self._by_top)
        if self._by_top and (top := next(in_line, None)):
            return Claim(self._by_top[top][1].runs)
        return Claim(tuple(runs.as_launcher(view, run_id) for run_id in runs.runs_above(view, family.top)))

    def first_stranger_uptime_s(self, run: Run) -> float | None:
        """The first birth, after the run was last watched, of a process that is not its own."""
        view, since_s = self._view, run.unwatched_uptime_s
        marked = (top for top in self._by_top if run.id in runs.marked_runs(view, top))
        strangers = (top for top in marked if all(each.id != run.id for each in self._by_top[top][1].runs))
        births = (view.table[top].started_uptime_s for top in strangers)
        return min((at_s for at_s in births if since_s is not None and at_s > since_s), default=None)

    @cached_property
    def _by_top(self) -> dict[int, tuple[Family, Claim]]:
        view, by_run = self._view, defaultdict(list)
        orphans = (family for family in self._orphans if family.owner == "gone")
        above = {family: found for family in orphans if (found := runs.runs_above(view, family.top))}
        for family, run_ids in above.items():
            for run_id in run_ids:
                by_run[run_id].append(family)
        sortings = {run_id: _Sorting(self._markers, run_id, families) for run_id, families in by_run.items()}
        return {
            family.top: (family, _claim(family, [sortings[run_id] for run_id in run_ids]))
            for family, run_ids in above.items()
        }


def _claim(family: Family, sortings: list["_Sorting"]) -> Claim:
    launchers = tuple(each.launcher for each in sortings if family not in each.strangers)
    if due := next((each for each in sortings if family in each.due), None):
        return Claim(launchers, due.launcher, None, due.due_pids)
    reasons = (each.strangers.get(family) or each.stayers.get(family) for each in reversed(sortings))
    return Claim(launchers, None, next(filter(None, reasons), None))


def _has_its_environment(view: View, family: Family) -> bool:
    return any(RUN_VARIABLE in (view.identity(pid).environment or ()) for pid in family.members)


class _Sorting:
    """The orphans under one run: strangers, which are not its own; stayers, which it leaves; and those due to end."""

    def __init__(self, markers: Markers, run_id: str, families: list[Family]) -> None:
        view = self._view = markers.view
        self._markers, self.launcher = markers, runs.as_launcher(view, run_id)
        self.strangers: dict[Family, str] = {}
        self.stayers: dict[Family, str] = {}
        self.due: set[Family] = set()
        if (run := view.runs.get(run_id)) is not None:
            members = (pid for family in families for pid in family.members)
            carriers = (pid for pid in members if view.program(pid).role in PERSONAL_ROLES)
            self._carrier = min(carriers, key=view.seniority, default=None)
            self.strangers = {each: why for each in families if (why := self._why_a_stranger(run, each))}
            if self.launcher.state == "ended":
                self._sort_leftovers(run, [each for each in families if each not in self.strangers])
        self.due_pids = frozenset(pid for family in self.due for pid in family.members)

    def _sort_leftovers(self, run: Run, own: list[Family]) -> None:
        view = self._view
        # The kernel remembers a minute of visits. Until that has passed, they may be the command's own.
        closed_for_s = 0.0 if run.closed_uptime_s is None else view.snapshot.uptime_s - run.closed_uptime_s
        heeds_visits = run.is_cleaned or closed_for_s > VISITS_COUNT_FOR_S
        sort = staying.Sorter(self._markers, own, heeds_visits=heeds_visits)
        self.stayers = sort.stayers()
        why_theirs = _Stayers(self._markers, run, self.stayers).why_theirs
        if strangers := {each: why for each in own if each not in self.stayers and (why := why_theirs(each))}:
            self.strangers |= strangers
            self.stayers = sort.stayers(outsiders=strangers)
        if run.ends_leftovers:
            self.due = {each for each in own if each not in self.stayers and each not in self.strangers}

    def _why_a_stranger(self, run: Run, family: Family) -> str | None:
        view, top = self._view, family.top
        if run.had_children and run.id not in runs.marked_runs(view, top):
            return "it may come from what ran before the command"
        if run.closed_uptime_s is not None and view.table[top].started_uptime_s >= run.closed_uptime_s:
            return "it was started after the run"
        inherited = {(name, redact_text(value)) for name, value in run.terminal_variables.items()}
        if terminal_variables(view, top).items() - inherited:
            return "it was started in a terminal or editor that the command opened"
        if self._carrier and view.seniority(self._carrier) < view.seniority(top) and self._may_be_typed(run, family):
            return f"someone may have started it in {view.describe(self._carrier)}"
        return None

    def _may_be_typed(self, run: Run, family: Family) -> bool:
        """With its environment lost, only the way that it was started tells a prompt's job from a script's."""
        view, top = self._view, self._view.table[family.top]
        if top.sid == run.sid or _has_its_environment(view, family):
            return False
        streams = (held for held in view.descriptors(top.pid)[:3] if held.kind != "null")
        if any((held.path or str(held.inode)) in run.outputs for held in streams) or owners.is_shell_background_job(
            top
        ):
            return False
        return top.pgid != top.sid or top.leads_session or top.forked_without_exec


class _Stayers:
    """Tells what came through a family that stays, or went into its care. Of each kind, the oldest is enough."""

    def __init__(self, markers: Markers, run: Run, families: Iterable[Family]) -> None:
        view = self._view = markers.view
        self._markers, self._run = markers, run
        tops = sorted((family.top for family in families), key=view.seniority)
        self._oldest = next(iter(tops), None)
        # A multiplexer signs what it starts, so a whole environment rules it out.
        self._oldest_unsigning = next((top for top in tops if view.program(top).role != "multiplexer"), None)
        self._daemons = {staying.agent_served_by(markers, top): top for top in reversed(tops)}

    def why_theirs(self, family: Family) -> str | None:
        view, run, top = self._view, self._run, self._view.table[family.top]
        for mark in self._markers.on_family(family.members):
            # Its stdio servers do not move with it.
            if was_handed_on(view, mark) and not all(is_dead_line(view.stdio(top.pid, fd)) for fd in (0, 1)):
                return f"{mark.launcher.name} has moved its session to the background"
            if (daemon := self._daemons.get(mark.launcher)) and view.seniority(daemon) < view.seniority(top.pid):
                return f"it belongs to {mark.launcher.name}'s daemon, PID {daemon}"
        is_late = run.unwatched_uptime_s is not None and top.started_uptime_s > run.unwatched_uptime_s
        elder = self._oldest_unsigning if _has_its_environment(view, family) else self._oldest
        if is_late and elder and view.seniority(elder) < view.seniority(top.pid):
            return f"{view.describe(elder)} may have started it after the run"
        return None
