"""Takes a run's orders through the gates, on a look made just before acting."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from process_triage.act.signals import may_signal
from process_triage.context import Context, this_moment
from process_triage.host import systemd
from process_triage.judge import gates
from process_triage.judge.supervisors import service_cgroup, supervision_of
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.outcomes import Consent, Order, Result
from process_triage.options import Selection
from process_triage.store.journal import Entry
from process_triage.workflow.results import untouched

SHORTEST_SAMPLE_S = 0.2  # whatever the plan used: with no sample, work in progress would not show


class Clearance(NamedTuple):
    entry: Entry
    verdict: gates.Verdict
    result: Result | None  # given when nothing is to be done


def look_again(context: Context, entries: Sequence[Entry], selection: Selection) -> View:
    members = {member.pid for entry in entries for member in (*entry.order.candidate.members, *entry.members)}
    # With root's protection lifted here, the gate for it decides, and not the judgement that comes after.
    fresh = replace(selection, include_root=True, sample_s=max(selection.wait_s, SHORTEST_SAMPLE_S), goal=None)
    return View(*observe(context, fresh, named=members, needs_state=True))


def clear(
    context: Context, view: View, entries: Sequence[Entry], terms: Consent, *, is_resumed: bool, paid_for: set[str]
) -> list[Clearance]:
    """For each entry that has no result yet. `paid_for` holds the targets that an unfinished run was charged for."""
    open_entries = [entry for entry in entries if entry.state != "done"]
    signalled = {entry.id for entry in entries if entry.members and context.store.journal.signals(entry.id)}
    if stopped := _stop_on_identity(view, open_entries, signalled, is_resumed):
        return stopped
    keeper = gates.Gatekeeper(view, terms, context.config.budget, context.store.ledger.balance(this_moment()))
    for entry in entries:
        if entry.id in signalled:
            keeper.count(entry.order, entry.members)
    cleared = []
    for entry in open_entries:
        order = entry.order
        if entry.id in signalled:
            verdict = keeper.check_survivors(order, entry.members)
        else:
            verdict = keeper.check(order, is_paid=order.candidate.start_id in paid_for)
        result = _result_without_acting(view, order, verdict, is_under_way=entry.id in signalled)
        if result is None and entry.id not in signalled:
            keeper.count(order, verdict.members, verdict.charge)
        cleared.append(Clearance(entry._replace(order=_described(order, verdict)), verdict, result))
    return cleared


def _described(order: Order, verdict: gates.Verdict) -> Order:
    """A snapshot holds only the table row of a healthy process, and `verify` needs its command and ports."""
    if order.whole_family or verdict.judged is None:
        return order
    return replace(order, candidate=replace(verdict.judged, members=order.candidate.members, derivation=None))


def _stop_on_identity(view: View, entries: Sequence[Entry], signalled: set[int], is_resumed: bool) -> list[Clearance]:
    """One mismatch stops the whole run. To a resumed run, a reused PID only means gone."""
    refusals = {}
    for entry in entries:
        members = entry.order.candidate.members
        if is_resumed:
            same = set() if entry.id in signalled else set(gates.survivors(view, members))
            members = tuple(member for member in members if member.pid in same)
        if refusal := gates.identity_refusal(view, members):
            refusals[entry.id] = refusal
    if not refusals:
        return []
    stopped = []
    for entry in entries:
        refusal = refusals.get(entry.id) or next(iter(refusals.values()))
        target, action = target_of(entry.order.candidate), entry.order.action
        stopped.append(
            Clearance(entry, gates.Verdict(), untouched(target, action, gate=refusal.gate, error=refusal.problem))
        )
    return stopped


def _result_without_acting(view: View, order: Order, verdict: gates.Verdict, *, is_under_way: bool) -> Result | None:
    target, action, warnings = target_of(order.candidate), order.action, verdict.warnings
    if verdict.refusal:
        return untouched(target, action, warnings=warnings, gate=verdict.refusal.gate, error=verdict.refusal.problem)
    if not verdict.members:
        is_gone = not gates.survivors(view, order.candidate.members[:1]) or view.table[target.pid].is_zombie
        return untouched(target, action, warnings=warnings, is_gone=is_gone)
    obstacle = None if is_under_way else _obstacle(view, order, verdict)
    return untouched(target, action, "failed", warnings=warnings, error=obstacle) if obstacle else None


def _obstacle(view: View, order: Order, verdict: gates.Verdict) -> Problem | None:
    """Why the action cannot work, found before anything is spent or half done."""
    pid = verdict.members[0].pid
    if view.table[pid].is_zombie != (order.action == "reap"):
        if order.action == "reap":
            return problem(ErrorCode.ACTION_FAILED, f"PID {pid} is not a zombie.", "Choose another action.")
        message = f"PID {pid} is a zombie, which only its parent {view.describe(view.table[pid].ppid)} can remove."
        return problem(ErrorCode.ACTION_FAILED, message, "Use --action reap.")
    if order.action == "stop":
        return _obstacle_to_stop(view, pid)
    if order.action != "reap" and (denied := next((each for each in verdict.members if not may_signal(each)), None)):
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
    if supervision.type == "systemd" and cgroup and systemd.main_pids([cgroup]).get(cgroup, pid) != pid:
        return problem(ErrorCode.ACTION_FAILED, f"PID {pid} is not its unit's main process.", "Use --action kill.")
    return None
