"""What a run may end. It has a claim on all that it started, but for what stays and what came through that."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from process_triage.judge import runs, staying, strangers
from process_triage.judge.families import Family
from process_triage.judge.markers import Markers
from process_triage.judge.runs import Claim
from process_triage.judge.ties import VISITS_COUNT_FOR_S
from process_triage.judge.view import View
from process_triage.model.runs import Run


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
        foreign = (top for top in marked if all(each.id != run.id for each in self._by_top[top][1].runs))
        births = (view.table[top].started_uptime_s for top in foreign)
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


class _Sorting:
    """The orphans under one run: strangers, which are not its own; stayers, which it leaves; and those due to end."""

    def __init__(self, markers: Markers, run_id: str, families: list[Family]) -> None:
        view = self._view = markers.view
        self._markers, self.launcher = markers, runs.as_launcher(view, run_id)
        self.strangers: dict[Family, str] = {}
        self.stayers: dict[Family, str] = {}
        self.due: set[Family] = set()
        if (run := view.runs.get(run_id)) is not None:
            why_a_stranger = strangers.Carriers(view, run, families).why_a_stranger
            self.strangers = {each: why for each in families if (why := why_a_stranger(each))}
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
        why_theirs = strangers.Stayers(self._markers, run, self.stayers).why_theirs
        if theirs := {each: why for each in own if each not in self.stayers and (why := why_theirs(each))}:
            self.strangers |= theirs
            self.stayers = sort.stayers(outsiders=theirs)
        if run.ends_leftovers:
            self.due = {each for each in own if each not in self.stayers and each not in self.strangers}
