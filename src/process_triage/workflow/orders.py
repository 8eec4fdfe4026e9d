"""Turns a request to act into orders: which families, by which identity."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.selection import select
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate
from process_triage.model.outcomes import Order
from process_triage.model.replies import Plan
from process_triage.model.settings import Action, Limits, Selection
from process_triage.workflow.context import Context
from process_triage.workflow.explain import not_there, pid_of


class ApplyRequest(Struct, frozen=True, kw_only=True):
    session_id: str | None = None
    selection: Selection | None = None  # for planning afresh, when there is no session or it has no plan
    narrow: Selection | None = None  # the selection flags that were given with a stored plan
    recommended: bool = False
    pids: tuple[int, ...] = ()
    start_ids: tuple[str, ...] = ()
    only_start_ids: Collection[str] | None = None  # narrows `recommended`
    action: Action = "kill"
    dry_run: bool = False
    limits: Limits | None = None
    include_root: bool | None = None  # None: as the plan was made
    confirmed_at_terminal: bool = False

    @property
    def named(self) -> dict[int, str | None]:
        """Each named PID, with the start id that it must have if one was given."""
        return dict.fromkeys(self.pids) | {pid_of(start_id): start_id for start_id in self.start_ids}


def orders_for(context: Context, request: ApplyRequest, plan: Plan, session_id: str) -> tuple[list[Order], list[int]]:
    """The orders in rank order, and the named PIDs that a fresh look did not find."""
    named = request.named
    orders = []
    for candidate in plan.candidates:
        is_recommended = request.recommended and candidate.recommended_action == "kill"
        is_wanted = request.only_start_ids is None or candidate.start_id in request.only_start_ids
        if candidate.pid in named or (is_recommended and is_wanted):
            orders.append(Order(candidate, request.action, named=candidate.pid in named, whole_family=True))
    missing = []
    if others := [pid for pid in named if pid not in {order.candidate.pid for order in orders}]:
        view = View(
            context.store.sessions.snapshot(session_id), context.policy(include_root=plan.selection.include_root)
        )
        judgement = Judgement(view)
        for pid in others:
            if pid in view.table:
                found = judgement.assess_named(pid)
                orders.append(Order(candidate_of(found), request.action, True, found in judgement.listed))
            elif request.session_id:
                raise not_there(pid, session_id)
            else:
                missing.append(pid)
    if request.narrow:
        kept = {candidate.pid for candidate in select((order.candidate for order in orders), request.narrow)}
        orders = [order for order in orders if order.candidate.pid in kept]
    return [
        replace(order, candidate=_held_to(order.candidate, named.get(order.candidate.pid))) for order in orders
    ], missing


def _held_to(candidate: Candidate, start_id: str | None) -> Candidate:
    """A start id that the caller gave is what the identity gate compares with, and the top may not exec."""
    start_id = start_id or candidate.start_id
    top = replace(candidate.members[0], start_id=start_id, may_exec=False)
    return replace(candidate, start_id=start_id, members=(top, *candidate.members[1:]), derivation=None)
