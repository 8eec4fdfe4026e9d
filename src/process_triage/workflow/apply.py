"""`apply` and its resumption: takes the locks, finds or makes the plan, and hands it to the pipeline."""

from contextlib import ExitStack

from process_triage.apply import pipeline
from process_triage.apply.pipeline import OnEvent
from process_triage.apply.results import applied
from process_triage.context import Context
from process_triage.model.errors import bad_argument
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.store import locks
from process_triage.workflow.narrowing import narrow_plan
from process_triage.workflow.plan import make_plan, plan_session


def apply(context: Context, request: ApplyRequest, on_event: OnEvent = None) -> Applied:
    named = request.named
    if not request.recommended and not named:
        raise bad_argument("No targets.", "Pass --recommended, --pids or --targets.")
    selection = request.selection or context.config.selection
    with ExitStack() as held:
        if request.session_id is not None:  # an empty one, from a script's unset variable, must not plan afresh
            context.store.sessions.require(request.session_id)
        if not request.dry_run:
            held.enter_context(locks.sole_apply(context.store.folder))
        if request.session_id:
            plan = plan_session(context, request.session_id, selection)
        else:
            plan = make_plan(context, selection, named=named)
        session_id = plan.session_id or ""
        has_new_goal = request.narrow is not None and request.narrow.goal is not None
        if request.narrow and request.recommended and has_new_goal:
            plan = narrow_plan(context, plan, request.narrow)
        if plan.error and request.recommended and (has_new_goal or not request.session_id):  # out of the goal's reach
            return applied(context, session_id, (), would_do=() if request.dry_run else None, error=plan.error)
        held.enter_context(locks.running_on(context.store.sessions.folder(session_id)))
        return pipeline.apply(context, plan, request, on_event)


def resume(context: Context, session_id: str, on_event: OnEvent = None) -> Applied:
    """Finishes the session's interrupted runs, under their own consent and limits."""
    store = context.store
    plan = store.sessions.plan(session_id)
    with locks.sole_apply(store.folder), locks.running_on(store.sessions.folder(session_id)):
        unfinished = [run for run in store.journal.runs(session_id) if run.finished_at is None]
        if plan is None or not unfinished:
            context.warn("This session has no interrupted run, so there was nothing to resume.")
            return applied(context, session_id, ())
        return pipeline.resume(context, plan, unfinished, on_event)


def was_applied(context: Context, session_id: str) -> bool:
    """Whether any run got as far as the journal."""
    return bool(context.store.journal.runs(session_id))
