"""From what a caller asked for to a call of `apply`: the checks that every front end shares, and a model's bounds."""

from collections.abc import Callable, Sequence
from typing import Any

from process_triage.apply.pipeline import OnEvent
from process_triage.context import Context
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.model.replies import Plan
from process_triage.options import Given, Selection, laid_over, limits_for_call
from process_triage.workflow.apply import apply, resume, was_applied
from process_triage.workflow.narrowing import narrowing_of
from process_triage.workflow.plan import plan_as_asked
from process_triage.workflow.sessions import preview_resume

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
    session_id, has_targets = request.session_id, request.recommended or request.pids or request.start_ids
    if resumes:
        if session_id is None:
            remedy = f"Add {spell('session')}; `pt agent sessions` lists the interrupted ones."
            raise bad_argument("Resuming needs a session.", remedy)
        # A run cut off before its consent was journalled left nothing to resume; the same arguments start it again.
        if not (yes and has_targets) or was_applied(context, session_id):
            return preview_resume(context, session_id) if request.dry_run else resume(context, session_id, on_event)
    require_consent(yes or request.dry_run, spell)
    if not has_targets:
        raise bad_argument(
            "No target is named.", f"Give {spell('recommended')}, {spell('pids')} or {spell('targets')}."
        )
    if request.only_start_ids is not None and not request.recommended:
        raise bad_argument("only_targets picks among the recommended kills.", f"Add {spell('recommended')}.")
    return apply(context, request, on_event)


def plan_for_model(context: Context, session_id: str | None, given: Given) -> Plan:
    """A language model may lower pt's default minimum age, but not one that the user has configured."""
    configured_s = context.config.selection.min_age_s
    if session_id is None and given.get("min_age_s", configured_s) < configured_s != Selection().min_age_s:
        raise bad_argument(
            f"The config sets min_age to {configured_s:g} s, and a tool call cannot lower it.",
            "Leave min_age out. explain works for a process of any age.",
        )
    return plan_as_asked(context, session_id, given)


def kills_open_to_model(context: Context, session_id: str, pids: Sequence[int] | None) -> list[Candidate]:
    """The stored plan's recommended kills, or those of them in `pids`. Any other PID refuses the whole call."""
    plan = context.store.sessions.plan(session_id)
    if plan is None:
        raise bad_argument(f"Session {session_id} has no plan.", "Call plan, and pass its session_id.")
    if plan.selection.include_root and not context.config.selection.include_root:  # a run inherits its plan's setting
        message = "This plan allows killing root's processes, and the server's config does not."
        raise TriageError(ErrorCode.PROTECTED_PROCESS, message, "Call plan for a new one.", session_id=session_id)
    listed, recommended = {each.pid for each in plan.candidates}, set(plan.recommended.preselected_pids)
    for pid in pids or ():
        if pid not in listed:
            raise bad_argument(f"PID {pid} is not in this plan.", "Pass the pid of a candidate marked kill.")
        if pid not in recommended:
            message = f"The plan does not recommend killing PID {pid}, so nothing was signalled."
            remedy = f"That is for a person to decide, at a terminal: pt why {pid}"
            raise TriageError(ErrorCode.GATE_FAILED, message, remedy, session_id=session_id)
    return [each for each in plan.candidates if each.pid in (recommended if pids is None else pids)]


def apply_for_model(context: Context, session_id: str, kills: Sequence[Candidate], *, dry_run: bool) -> Applied:
    """Never names a target: a named one is not judged again, and may be root's."""
    start_ids = {each.start_id for each in kills}
    request = ApplyRequest(session_id=session_id, recommended=True, only_start_ids=start_ids, dry_run=dry_run)
    return apply(context, request)
