"""From named targets to journalled signals: the only package that changes a process.

This file checks the request, takes the locks and finds the plan. `pipeline` does the rest.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from process_triage.context import Context
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.options import Given, laid_over, limits_for_call
from process_triage.store import locks
from process_triage.workflow.apply import pipeline
from process_triage.workflow.apply.pipeline import OnEvent
from process_triage.workflow.apply.results import applied
from process_triage.workflow.plan import make_plan, narrow_plan, narrowing_of, plan_session
from process_triage.workflow.sessions import preview_resume

TURN_POLL_S = 0.05


def apply(context: Context, request: ApplyRequest, on_event: OnEvent = None) -> Applied:
    named = request.named
    if not request.has_targets:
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


def apply_in_turn(context: Context, request: ApplyRequest, gives_up: Callable[[], bool] = lambda: False) -> Applied:
    """For a caller that nobody can run again: it waits while another apply holds the lock."""
    while True:
        try:
            return apply(context, request)
        except TriageError as error:
            if error.problem.code is not ErrorCode.LOCK_HELD or gives_up():
                raise
        time.sleep(TURN_POLL_S)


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


def must_start_again(context: Context, request: ApplyRequest) -> bool:
    """A run cut off before it was journalled left nothing to resume, so a script's same arguments start it again."""
    session_id = request.session_id
    return session_id is not None and request.has_targets and not context.store.journal.runs(session_id)


Spelling = Callable[[str], str]  # how the caller writes an argument: "yes" is --yes, or yes=True


def apply_request(context: Context, given: Given, session_id: str | None, **fields: Any) -> ApplyRequest:
    """The given settings, laid over the config. `fields` are the request's own: targets, action, dry run."""
    return ApplyRequest(
        session_id=session_id,
        selection=laid_over(context.config.selection, given),
        narrow=None if session_id is None else narrowing_of(given),
        limits=limits_for_call(context.config.limits, given),
        include_root=given.get("include_root"),
        **fields,
    )


def require_consent(is_given: bool, spell: Spelling) -> None:
    if not is_given:
        remedy = f"Add {spell('yes')} to act, or {spell('dry_run')} to see what would happen."
        raise bad_argument("apply does not act without consent.", remedy)


def apply_as_asked(
    context: Context, request: ApplyRequest, *, yes: bool, resumes: bool, spell: Spelling, on_event: OnEvent = None
) -> Applied:
    """`pt agent apply`, and the API's `apply`."""
    if resumes:
        if (session_id := request.session_id) is None:
            remedy = f"Add {spell('session')}; `pt agent sessions` lists the interrupted ones."
            raise bad_argument("Resuming needs a session.", remedy)
        return preview_resume(context, session_id) if request.dry_run else resume(context, session_id, on_event)
    require_consent(yes or request.dry_run, spell)
    if not request.has_targets:
        raise bad_argument(
            "No target is named.", f"Give {spell('recommended')}, {spell('pids')} or {spell('targets')}."
        )
    if request.only_start_ids is not None and not request.recommended:
        raise bad_argument("only_targets picks among the recommended kills.", f"Add {spell('recommended')}.")
    return apply(context, request, on_event)
