"""What `pt clean` and `pt kill` add to `apply`: finding the named families, and verifying in the same breath."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from process_triage.context import Context
from process_triage.host import procfs
from process_triage.judge.selection import NO_FILTER
from process_triage.model.candidate import Candidate
from process_triage.model.combined_replies import Cleaned
from process_triage.model.errors import ErrorCode, bad_argument
from process_triage.model.outcomes import Applied, Result
from process_triage.workflow import results
from process_triage.workflow.apply import OnEvent, apply
from process_triage.workflow.explain import explain, not_there
from process_triage.workflow.listed_rows import find_rows, reason_to_pass_over
from process_triage.workflow.locate import Subject, holders_of, topmost
from process_triage.workflow.orders import ApplyRequest, orders_for
from process_triage.workflow.plan import make_plan, plan_session
from process_triage.workflow.verify import verify


class Aim(Struct, frozen=True):
    request: ApplyRequest
    families: Sequence[Candidate]  # that the request will reach
    passed_over: Sequence[Result] = ()  # rows that matched a name or a launcher, and are left alone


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
    listeners = [pid for subject in subjects for pid in topmost([holder.pid for holder in holders_of(subject)])]
    chosen = request.selection or context.config.selection
    selection = replace(chosen, min_age_s=0)  # a PID or a port names a family of any age
    if picks_rows and (request.session_id is None or context.store.sessions.plan(request.session_id) is None):
        # A cap counts the rows that match, not those that rank above them.
        narrow = replace(narrow, min_age_s=chosen.min_age_s, max_candidates=chosen.max_candidates)
        selection = replace(selection, max_candidates=None)
    if request.session_id is not None:
        plan = plan_session(context, request.session_id, selection)
    elif absent := [pid for pid in pids if procfs.read_process(pid) is None]:
        raise not_there(absent[0], None)
    else:
        plan = make_plan(context, selection, named=(*pids, *listeners))
    session_id = str(plan.session_id)
    if listeners:
        pids += [family.pid for family in explain(context, pids=listeners, session_id=session_id).candidates]
    passed_over, typed = [], set(pids)
    include_root = plan.selection.include_root if request.include_root is None else request.include_root
    for row in find_rows(plan, names, narrow, context.warn) if picks_rows else ():
        if row.pid not in typed and (result := reason_to_pass_over(row, request.action, include_root=include_root)):
            passed_over.append(result)
        else:
            pids.append(row.pid)
    aimed = replace(request, session_id=session_id, pids=tuple(dict.fromkeys(pids)))
    return Aim(aimed, [order.candidate for order in orders_for(context, aimed, plan, session_id)[0]], passed_over)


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
    found = verify(context, applied.session_id, settle_s=settle_s)
    return replace(
        cleaned,
        error=found.error or applied.error,
        verification=found.verification,
        action_outcomes=found.action_outcomes,
        resource_summary=found.resource_summary,
    )
