"""What a language model may ask for through MCP, which is less than a person or a script may."""

from collections.abc import Sequence

from process_triage.context import Context
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.model.replies import Plan
from process_triage.options import Given, Selection
from process_triage.workflow.apply import apply
from process_triage.workflow.plan import plan_as_asked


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
