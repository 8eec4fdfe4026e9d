"""From candidates to a plan: selection, goal and totals."""

from collections.abc import Sequence

from process_triage.judge import selection as selecting
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.goal import pursue
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.replies import GATES, Plan, PlannedAction, Recommended, Stamp, Summary
from process_triage.model.settings import Action, Policy
from process_triage.model.snapshot import Snapshot
from process_triage.options import Selection


def plan_from(snapshot: Snapshot, policy: Policy, selection: Selection, stamp: Stamp) -> Plan:
    """The same arguments always give the same plan."""
    everyone = sorted(map(candidate_of, Judgement(View(snapshot, policy)).listed), key=selecting.rank)
    matching = [candidate for candidate in everyone if selecting.matches(candidate, selection)]
    candidates = selecting.select(matching, selection)
    kills = [candidate for candidate in candidates if candidate.recommended_action == "kill"]
    progress = error = None
    if selection.goal:
        kills, progress, error = pursue(selection.goal, kills, snapshot.listening_ports)
        chosen = {candidate.pid for candidate in kills}
        candidates = [each for each in candidates if each.recommended_action != "kill" or each.pid in chosen]
    recoverable_mb = round(sum(candidate.blast_radius.memory_mb or 0 for candidate in kills), 1)
    reviews = sum(candidate.recommended_action == "review" for candidate in candidates)
    summary = Summary(
        total_scanned=len(snapshot.processes),
        candidates_found=len(candidates),
        kill_recommended=len(kills),
        review_recommended=reviews,
        spare_count=len(candidates) - len(kills) - reviews,
        total_recoverable_mb=recoverable_mb,
        total_recoverable_cpu_pct=round(sum(candidate.blast_radius.cpu_pct for candidate in kills), 1),
        too_young=sum(not selecting.is_old_enough(candidate, selection) for candidate in matching),
        unreadable=len(snapshot.unreadable_pids),
        expected_false_discovery_rate=sum(1 - kill.posterior.abandoned for kill in kills) / max(len(kills), 1),
        sandboxed=snapshot.machine.is_sandboxed,
        other_users_hidden=snapshot.machine.hides_other_users,
    )
    recommended = Recommended(
        tuple(kill.pid for kill in kills), len(kills), recoverable_mb, planned_actions(kills, "kill")
    )
    return Plan(
        **stamp,
        summary=summary,
        candidates=tuple(candidates),
        recommended=recommended,
        selection=selection,
        goal=progress,
        error=error,
    )


def planned_actions(candidates: Sequence[Candidate], action: Action) -> tuple[PlannedAction, ...]:
    """Families are ended side by side, so all are in stage 1."""
    gates = GATES[:1] if action == "resume" else GATES
    return tuple(PlannedAction(target_of(candidate), action, 1, gates) for candidate in candidates)
