"""What `pt clean` and `pt kill` add to `apply`: finding the named families, and verifying in the same breath."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from process_triage.host import procfs
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode
from process_triage.model.everyday import Cleaned
from process_triage.model.outcomes import Applied
from process_triage.workflow.context import Context
from process_triage.workflow.explain import explain, not_there
from process_triage.workflow.locate import Subject, holders_of, topmost
from process_triage.workflow.orders import ApplyRequest, orders_for
from process_triage.workflow.plan import make_plan, plan_session
from process_triage.workflow.verify import verify


def aim(context: Context, request: ApplyRequest, subjects: Sequence[Subject]) -> tuple[ApplyRequest, list[Candidate]]:
    """The request with these targets, and the families that it will reach. A port stands for its listener's family.

    The request comes back tied to a session, which fixes their identities however long a person takes to answer.
    """
    pids = [subject.pid for subject in subjects if subject.pid]
    listeners = [pid for subject in subjects for pid in topmost([holder.pid for holder in holders_of(subject)])]
    selection = replace(request.selection or context.config.selection, min_age_s=0)
    if request.session_id is not None:
        plan = plan_session(context, request.session_id, selection)
    elif absent := [pid for pid in pids if procfs.read_process(pid) is None]:
        raise not_there(absent[0], None)
    else:
        plan = make_plan(context, selection, named=(*pids, *listeners))
    session_id = str(plan.session_id)
    if listeners:
        pids += [family.pid for family in explain(context, pids=listeners, session_id=session_id).candidates]
    aimed = replace(request, session_id=session_id, pids=tuple(dict.fromkeys(pids)))
    return aimed, [order.candidate for order in orders_for(context, aimed, plan, session_id)[0]]


def as_confirmed(request: ApplyRequest, preview: Applied) -> ApplyRequest:
    """A yes covers what the preview would do. A family shown as refused stays out, even if its gate now opens."""
    agreed = {planned.target.pid: planned.target.start_id for planned in preview.actions}
    pids = tuple(pid for pid in request.pids if pid in agreed)
    return replace(request, pids=pids, only_start_ids=set(agreed.values()), confirmed_at_terminal=True)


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
