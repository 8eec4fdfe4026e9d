"""From candidates to a plan: selection, goal and totals."""

from collections.abc import Collection, Sequence

from process_triage.judge import selection as selecting
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.replies import GATES, GoalProgress, Plan, PlannedAction, Recommended, Stamp, Summary
from process_triage.model.settings import Action, Policy
from process_triage.model.snapshot import Snapshot
from process_triage.model.units import format_size
from process_triage.options import RISKS, Goal, Selection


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


def _size_mb(candidates: Collection[Candidate]) -> float:
    return sum(candidate.blast_radius.memory_mb or 0 for candidate in candidates)


def pursue(
    goal: Goal, kills: list[Candidate], listening_ports: Collection[int]
) -> tuple[list[Candidate], GoalProgress, Problem | None]:
    """Where the goal is out of reach, the kills that come closest."""
    chosen = [kill for kill in kills if set(kill.evidence.host_ports) & set(goal.ports)]
    freed_ports = {port for kill in chosen for port in kill.evidence.host_ports}
    held_ports = tuple(port for port in goal.ports if port in listening_ports and port not in freed_ports)
    missing_mb = (goal.memory_mb or 0) - _size_mb(chosen)
    others = [kill for kill in kills if not set(kill.evidence.host_ports) & set(goal.ports)]
    others.sort(
        key=lambda kill: (
            RISKS.index(kill.blast_radius.risk_level),
            -round(kill.posterior.abandoned, 2),
            -_size_mb([kill]),
        )
    )
    for index, kill in enumerate(others):
        if missing_mb <= 0:
            break
        # Of the equally safe ones that would finish the job, the smallest will do.
        finishers = (
            [each for each in others[index:] if _size_mb([each]) >= missing_mb]
            if _size_mb([kill]) >= missing_mb
            else []
        )
        same_risk = [each for each in finishers if each.blast_radius.risk_level == kill.blast_radius.risk_level]
        chosen.append(
            min(same_risk, key=lambda each: (-round(each.posterior.abandoned, 2), _size_mb([each])), default=kill)
        )
        missing_mb -= _size_mb(chosen[-1:])
    # A large family that had to be taken may make the safer, smaller ones before it needless.
    needless = set()
    for kill in reversed(chosen):
        if not set(kill.evidence.host_ports) & set(goal.ports) and missing_mb + _size_mb([kill]) <= 0:
            needless.add(kill.pid)
            missing_mb += _size_mb([kill])
    chosen = [kill for kill in chosen if kill.pid not in needless]
    reached_mb = round(_size_mb(chosen), 1)
    progress = GoalProgress(missing_mb <= 0 and not held_ports, goal.memory_mb, reached_mb, goal.ports, held_ports)
    pids = {kill.pid for kill in chosen}
    return [kill for kill in kills if kill.pid in pids], progress, None if progress.achievable else _shortfall(progress)


def _shortfall(progress: GoalProgress) -> Problem:
    gaps = [f"port {port} is held by a process that is not a recommended kill" for port in progress.ports_still_held]
    if progress.memory_wanted_mb and progress.memory_reached_mb < progress.memory_wanted_mb:
        wanted, reached = format_size(progress.memory_wanted_mb), format_size(progress.memory_reached_mb)
        gaps.append(f"the recommended kills free {reached} of {wanted}")
    return problem(
        ErrorCode.GOAL_UNREACHABLE,
        f"The goal cannot be met: {'; '.join(gaps) or 'the recommended kills fall just short'}.",
        "Look at the review rows, or at a port's holder with: pt why :PORT",
        memory_wanted_mb=progress.memory_wanted_mb,
        memory_reached_mb=progress.memory_reached_mb,
        ports_still_held=list(progress.ports_still_held),
    )
