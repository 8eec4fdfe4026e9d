"""What `pt clean` and `pt kill` add to `apply`: finding the targets, a preview, and verifying afterwards."""

import os
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge.selection import NO_FILTER
from process_triage.look import not_there
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, bad_argument, problem
from process_triage.model.outcomes import Applied, ApplyRequest, Cleaned, Result
from process_triage.store.paths import StorageError
from process_triage.workflow.apply import apply, results
from process_triage.workflow.apply.pipeline import OnEvent
from process_triage.workflow.apply.targets import orders_for
from process_triage.workflow.explain import explain
from process_triage.workflow.locate import Subject, holders_of, topmost
from process_triage.workflow.named_rows import find_rows, reason_to_pass_over
from process_triage.workflow.plan import make_plan, plan_session
from process_triage.workflow.verify import verify


class Aim(Struct, frozen=True):
    request: ApplyRequest
    families: Sequence[Candidate]  # that the request will reach
    passed_over: Sequence[Result] = ()  # rows that matched a name or a launcher, and are left alone


def wait_for_end(pid: int) -> None:
    """Returns at once if there is no such process."""
    HOST.machine()
    if pid in (1, os.getpid()):
        raise bad_argument(f"pt cannot outlive PID {pid}.", "Give the PID of the program to clean up after.")
    HOST.wait_for_end(pid)


def aim(context: Context, request: ApplyRequest, subjects: Sequence[Subject]) -> Aim:
    """A port stands for its listener's family, and a name for the listed rows that bear it. With no subject, the
    request's `started_by` picks the rows.

    The request comes back tied to a session, which fixes their identities however long a person takes to answer.
    """
    narrow, names = request.narrow or NO_FILTER, [subject.name for subject in subjects if subject.name]
    if not subjects and narrow.started_by is None:
        raise bad_argument("Nothing is named.", "Give a PID, :PORT or NAME, or --started-by LAUNCHER.")
    picks_rows = bool(names) or not subjects
    if picks_rows and narrow.goal:
        raise bad_argument("--goal chooses only among the families marked kill.", "Use it with pt clean.")
    pids = [subject.pid for subject in subjects if subject.pid]
    holders = (holders_of(context, subject, is_to_end=True) for subject in subjects)
    listeners = [pid for some in holders for pid in topmost([holder.pid for holder in some])]
    chosen = request.selection or context.config.selection
    selection = replace(chosen, min_age_s=0)  # a PID or a port names a family of any age
    if picks_rows and (request.session_id is None or context.store.sessions.plan(request.session_id) is None):
        # A cap counts the rows that match, not those that rank above them.
        narrow = replace(narrow, min_age_s=chosen.min_age_s, max_candidates=chosen.max_candidates)
        selection = replace(selection, max_candidates=None)
    if request.session_id is not None:
        plan = plan_session(context, request.session_id, selection)
    elif absent := [pid for pid in pids if HOST.process(pid) is None]:
        raise not_there(absent[0], None)
    else:
        plan = make_plan(context, selection, named=(*pids, *listeners))
    session_id = str(plan.session_id)
    without_siblings = []
    for family in explain(context, pids=listeners, session_id=session_id).candidates if listeners else ():
        own = [] if family.pid in pids else _separable_roots(family, listeners)
        without_siblings += own
        pids += own or [family.pid]
    passed_over, typed = [], set(pids)
    include_root = request.includes_root(plan.selection)
    for row in find_rows(plan, names, narrow, context.warn) if picks_rows else ():
        if row.pid not in typed and (result := reason_to_pass_over(row, request.action, include_root=include_root)):
            passed_over.append(result)
        else:
            pids.append(row.pid)
    aimed = replace(
        request, session_id=session_id, pids=tuple(dict.fromkeys(pids)), without_siblings=tuple(without_siblings)
    )
    return Aim(aimed, [order.candidate for order in orders_for(context, aimed, plan)[0]], passed_over)


def _separable_roots(family: Candidate, pids: Sequence[int]) -> list[int]:
    """The roots above these members, if the family's other roots can go on without them.

    Orphans are siblings in one family because pipes tie them. Siblings with a living parent only share a row.
    """
    root_of: dict[int, int] = {}
    for member in family.members:
        root_of[member.pid] = root_of.get(member.ppid, member.pid)
    is_separable = family.evidence.owner == "present" and len(set(root_of.values())) > 1
    return [root_of[pid] for pid in pids if pid in root_of] if is_separable else []


def act(context: Context, aimed: Aim, on_event: OnEvent = None) -> Applied:
    """`apply`, with a result for each row that was passed over too."""
    request = aimed.request
    if not (request.recommended or request.pids):
        would_do = () if request.dry_run else None
        return results.applied(context, str(request.session_id), aimed.passed_over, would_do=would_do)
    done = apply(context, request, on_event)
    whole = results.applied(context, str(done.session_id), (*done.results, *aimed.passed_over), error=done.error)
    return replace(done, results=whole.results, summary=whole.summary, error=whole.error)


def preview(context: Context, aimed: Aim) -> Applied:
    """A dry run under the terms that a yes would give, so that it shows only refusals that would stand."""
    return act(context, replace(aimed, request=replace(aimed.request, dry_run=True, confirmed_at_terminal=True)))


def as_confirmed(aimed: Aim, shown: Applied) -> Aim:
    """A yes covers what the preview would do. A family shown as refused stays out, even if its gate now opens."""
    agreed = {planned.target.pid: planned.target.start_id for planned in shown.actions}
    pids = tuple(pid for pid in aimed.request.pids if pid in agreed)
    request = replace(aimed.request, pids=pids, only_start_ids=set(agreed.values()), confirmed_at_terminal=True)
    return Aim(request, aimed.families)


def verified(context: Context, applied: Applied, settle_s: float) -> Cleaned:
    """The reply of `apply`, with that of `verify` if anything was done. A failed action wins over a refusal."""
    cleaned = replace(Cleaned(**asdict(applied)), command="clean")
    was_interrupted = applied.error is not None and applied.error.code is ErrorCode.INTERRUPTED
    if applied.dry_run or was_interrupted or not applied.summary.successful or applied.session_id is None:
        return cleaned
    try:
        found = verify(context, applied.session_id, settle_s=settle_s)
    except StorageError as failure:  # the results must still be told
        message = f"{failure.problem.message} The run had finished, but is not verified."
        remedy = f"Free some space or fix its permissions, then: pt agent verify --session {applied.session_id}"
        return replace(cleaned, error=problem(ErrorCode.IO_ERROR, message, remedy))
    return replace(
        cleaned,
        error=found.error or applied.error,
        verification=found.verification,
        action_outcomes=found.action_outcomes,
        resource_summary=found.resource_summary,
    )
