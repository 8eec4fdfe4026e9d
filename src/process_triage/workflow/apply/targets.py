"""Turns a request to act into orders: which families, and the identity that each must still have."""

from collections import Counter

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.selection import select
from process_triage.judge.view import View
from process_triage.look import not_there, thread_mistake
from process_triage.model.candidate import Target, target_of
from process_triage.model.outcomes import ApplyRequest, Order, Result
from process_triage.model.replies import Plan
from process_triage.workflow.apply.results import untouched


def orders_for(context: Context, request: ApplyRequest, plan: Plan) -> tuple[list[Order], list[Result]]:
    """The orders in rank order, and a result for each named process that gets none."""
    named, action, session_id = request.named, request.action, str(plan.session_id)
    by_pid = {}
    for candidate in plan.candidates:
        is_recommended = request.recommended and candidate.recommended_action == "kill"
        is_wanted = request.only_start_ids is None or candidate.start_id in request.only_start_ids
        if (candidate.pid in named and candidate.pid not in request.without_siblings) or (is_recommended and is_wanted):
            by_pid[candidate.pid] = Order(candidate, action, named=candidate.pid in named, whole_family=True)
    passed_over = []
    if others := [pid for pid in named if pid not in by_pid]:
        view = View(context.store.sessions.snapshot(session_id), context.policy(plan.selection))
        judgement = Judgement(view)
        for pid in others:
            if pid in view.table:
                found = judgement.assess_below(pid) if pid in request.without_siblings else judgement.assess_named(pid)
                by_pid[pid] = Order(candidate_of(found), action, True, judgement.listed_by_member.get(pid) is found)
            elif request.session_id:
                raise not_there(pid, session_id)
            elif named[pid] is None and (mistake := thread_mistake(pid)):
                raise mistake
            else:
                target = Target(pid, named[pid] or "", "")
                passed_over.append(untouched(target, action, warnings=["There is no such process."], is_gone=True))
    orders = list(by_pid.values())
    if request.narrow:
        orders = [by_pid.pop(kept.pid) for kept in select((order.candidate for order in orders), request.narrow)]
        passed_over += [
            untouched(target_of(order.candidate), action, warnings=["The selection flags leave it out."])
            for order in by_pid.values()
            if order.named
        ]
    return _outermost_first([_held_to(order, named.get(order.candidate.pid)) for order in orders]), passed_over


def _held_to(order: Order, start_id: str | None) -> Order:
    """A start id that the caller gave is what the identity gate compares with, and the top may not exec."""
    candidate = order.candidate
    start_id = start_id or candidate.start_id
    top = replace(candidate.members[0], start_id=start_id, may_exec=False)
    # Another start id names another process, and the family of the one that was recorded is not its family.
    is_recorded = start_id == candidate.start_id
    members = (top, *candidate.members[1:]) if is_recorded else (top,)
    held = replace(candidate, start_id=start_id, members=members, derivation=None)
    return replace(order, candidate=held, whole_family=order.whole_family and is_recorded)


def _outermost_first(orders: list[Order]) -> list[Order]:
    """A target inside another's family comes after it, so that the two are one action with one charge."""
    enclosing = Counter(member.pid for order in orders for member in order.candidate.members[1:])
    return sorted(orders, key=lambda order: enclosing[order.candidate.pid])
