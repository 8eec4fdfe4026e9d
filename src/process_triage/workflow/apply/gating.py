"""Takes a run's entries through the gates of `judge.gates`, and checks that the action can work at all."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage import debug
from process_triage.context import Context, this_moment
from process_triage.host import HOST
from process_triage.judge import gates
from process_triage.judge.containers import is_main
from process_triage.judge.supervisors import service_cgroup, supervision_of
from process_triage.judge.view import View
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.outcomes import Consent, Order, Result
from process_triage.store.journal import Entry
from process_triage.workflow.apply.jobs import Job, may_signal
from process_triage.workflow.apply.results import untouched
from process_triage.workflow.apply.stopping import needs_an_engine, signals_through_engine


def pass_gates(
    context: Context, session_id: str, view: View, entries: Sequence[Entry], consent: Consent, *, is_resumed: bool
) -> tuple[list[Job], dict[int, Result]]:
    """Of the entries with no result yet: a job for each that goes ahead, and the others' results, by entry id."""
    journal, open_entries = context.store.journal, [entry for entry in entries if entry.state != "done"]
    signalled = {entry.id for entry in entries if entry.members and journal.signals(entry.id)}
    if refused := _refuse_all_on_a_mismatch(view, open_entries, signalled, is_resumed):
        return [], refused
    unfinished = (entry for entry in journal.session_entries(session_id) if entry.state == "begun")
    paid_for = {entry.order.candidate.start_id for entry in unfinished if entry.charge}
    keeper = gates.Gatekeeper(view, consent, context.config.budget, context.store.ledger.balance(this_moment()))
    for entry in entries:
        if entry.id in signalled:
            keeper.count(entry.order, entry.members)
    jobs, results = [], {}
    for entry in open_entries:
        order, is_under_way = entry.order, entry.id in signalled
        if is_under_way:
            decision = keeper.check_survivors(order, entry.members)
        else:
            decision = keeper.check(order, is_paid=order.candidate.start_id in paid_for)
        if result := _result_without_acting(view, order, decision, is_under_way=is_under_way):
            results[entry.id] = result
            reason = result.error.message if result.error else " ".join(result.warnings)
            debug.log(f"PID {result.target.pid} is left alone, by {result.gate or 'no gate'}: {reason}")
            continue
        debug.log(f"PID {order.candidate.pid} passes the gates, and costs {decision.charge:g} of the risk budget")
        if not is_under_way:
            keeper.count(order, decision.members, decision.charge)
        warnings = list(decision.warnings)
        if order.action == "kill" and signals_through_engine(view, decision.members):
            warnings.append("This user may not signal it, so the engine runs `kill` in its container, as root.")
        described = replace(entry, order=_described(order, decision))
        jobs.append(Job(described, list(decision.members), decision.charge, warnings))
    return jobs, results


def _described(order: Order, decision: gates.GateDecision) -> Order:
    """A snapshot holds only the table row of a healthy process, and `verify` needs its command and ports."""
    if order.whole_family or decision.judged is None:
        return order
    return replace(order, candidate=replace(decision.judged, members=order.candidate.members, derivation=None))


def _refuse_all_on_a_mismatch(
    view: View, entries: Sequence[Entry], signalled: set[int], is_resumed: bool
) -> dict[int, Result]:
    """One mismatch stops the whole run. To a resumed run, a reused PID only means gone."""
    refusals = {}
    for entry in entries:
        members = entry.order.candidate.members
        if is_resumed:
            same = set() if entry.id in signalled else set(gates.survivors(view, members))
            members = tuple(member for member in members if member.pid in same)
        if refusal := gates.identity_refusal(view, members):
            refusals[entry.id] = refusal
    results = {}
    for entry in entries if refusals else ():
        gate, error = refusals.get(entry.id) or next(iter(refusals.values()))
        debug.log(f"PID {entry.order.candidate.pid} is left alone, by {gate}: {error.message}")
        results[entry.id] = untouched(target_of(entry.order.candidate), entry.order.action, gate=gate, error=error)
    return results


def _result_without_acting(
    view: View, order: Order, decision: gates.GateDecision, *, is_under_way: bool
) -> Result | None:
    target, action, warnings = target_of(order.candidate), order.action, decision.warnings
    if decision.refusal:
        return untouched(target, action, warnings=warnings, gate=decision.refusal.gate, error=decision.refusal.problem)
    if not decision.members:
        is_gone = not gates.survivors(view, order.candidate.members[:1]) or view.table[target.pid].is_zombie
        return untouched(target, action, warnings=warnings, is_gone=is_gone)
    obstacle = None if is_under_way else _obstacle(view, order, decision)
    return untouched(target, action, "failed", warnings=warnings, error=obstacle) if obstacle else None


def _obstacle(view: View, order: Order, decision: gates.GateDecision) -> Problem | None:
    """Why the action cannot work, found before anything is spent or half done."""
    pid = decision.members[0].pid
    if view.table[pid].is_zombie != (order.action == "reap"):
        if order.action == "reap":
            return problem(ErrorCode.ACTION_FAILED, f"PID {pid} is not a zombie.", "Choose another action.")
        message = f"PID {pid} is a zombie, which only its parent {view.describe(view.table[pid].ppid)} can remove."
        return problem(ErrorCode.ACTION_FAILED, message, "Use --action reap.")
    if order.action == "stop":
        return _obstacle_to_stop(view, pid)
    if order.action == "kill" and needs_an_engine(view, decision.members):
        return None
    was_answered = order.candidate.container is not None and order.candidate.container.name is not None
    if (
        order.action == "kill"
        and was_answered
        and (reason := view.container_facts(pid).unavailable)
        and is_main(view, pid)
    ):
        message = f"The engine of PID {pid}'s container answered for the plan, and does not now: {reason}."
        return problem(ErrorCode.ACTION_FAILED, message, "Try again. A new plan sends signals if it stays silent.")
    if order.action != "reap" and (denied := next((each for each in decision.members if not may_signal(each)), None)):
        message = f"This user may not signal PID {denied.pid}."
        return problem(ErrorCode.PERMISSION_DENIED, message, "Run pt as its owner, or as root.", pid=denied.pid)
    return None


def _obstacle_to_stop(view: View, pid: int) -> Problem | None:
    supervision, cgroup = supervision_of(view, pid), service_cgroup(view, pid)
    if supervision is None:
        return problem(ErrorCode.ACTION_FAILED, f"PID {pid} has no supervisor to stop it.", "Use --action kill.")
    if supervision.stop_argv is None or supervision.owner_uid is None:
        message = f"This user cannot read what {supervision.type} calls PID {pid}."
        return problem(ErrorCode.PERMISSION_DENIED, message, "Run pt as its owner, or as root.")
    # Any process can put systemd's marker in its environment, and stopping the unit around it would stop cron or sshd.
    if supervision.type == "systemd" and cgroup and HOST.unit_main_pids([cgroup]).get(cgroup, pid) != pid:
        return problem(ErrorCode.ACTION_FAILED, f"PID {pid} is not its unit's main process.", "Use --action kill.")
    return None
