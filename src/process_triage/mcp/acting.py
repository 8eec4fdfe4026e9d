"""The `apply` tool. It reaches a stored plan's recommended kills and nothing else.

A named target would skip the second judgement and lift root's protection, so this never names one. The question to the
user is a courtesy, not the safeguard: a client may answer it by itself.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

from mcp.server.mcpserver import AcceptedElicitation, Context, Elicit, ElicitationResult, Resolve
from mcp.types import CallToolResult
from pydantic import BaseModel, Field

from process_triage.context import open_context
from process_triage.mcp.looking import Pid, SessionId
from process_triage.mcp.results import tool_result
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.outcomes import ApplyRequest
from process_triage.model.replies import Plan
from process_triage.model.units import count_of, format_size
from process_triage.render.text import printable
from process_triage.workflow.apply import apply as apply_request

MOST_LISTED = 25
LONGEST_NAME_CHARS = 60

ChosenPids = Annotated[
    list[Pid] | None, Field(min_length=1, description="Only these candidates. Default: every recommended kill.")
]


class Confirmation(BaseModel):
    confirm: bool = Field(title="End these processes")


def apply_tool(config_path: str | None) -> Callable[..., CallToolResult]:
    def targets_of(session_id: str, pids: list[int] | None) -> list[Candidate]:
        with open_context(config_path) as context:
            plan, may_reach_root = context.store.sessions.plan(session_id), context.config.selection.include_root
        if plan is None:
            raise bad_argument(f"Session {session_id} has no plan.", "Call plan, and pass its session_id.")
        if plan.selection.include_root and not may_reach_root:  # a run inherits its plan's setting
            raise TriageError(
                ErrorCode.PROTECTED_PROCESS,
                "This plan lifts the protection of root's processes, and the server's config does not.",
                "Call plan for a new one.",
                session_id=session_id,
            )
        return chosen_kills(plan, pids)

    def ask(
        ctx: Context, dry_run: bool, targets: Annotated[list[Candidate], Resolve(targets_of)]
    ) -> Confirmation | Elicit[Confirmation]:
        if dry_run or not targets or not _can_ask(ctx):
            return Confirmation(confirm=True)
        return Elicit(question(targets), Confirmation)

    def apply(
        session_id: SessionId,
        pids: ChosenPids = None,
        dry_run: Annotated[bool, Field(description="Check every gate, and touch nothing.")] = False,
        *,
        targets: Annotated[list[Candidate], Resolve(targets_of)],
        answer: Annotated[ElicitationResult[Confirmation], Resolve(ask)],
    ) -> CallToolResult:
        """End the families that a stored plan recommends killing: TERM, then KILL. This cannot be undone, so show the
        user the plan first. Each is judged again and must pass the safety gates. A refusal is final: report it, and do
        not seek another way to end the process. Call verify afterwards.
        """
        if not (isinstance(answer, AcceptedElicitation) and answer.data.confirm):
            raise TriageError(
                ErrorCode.GATE_FAILED,
                "The user did not confirm, so nothing was signalled.",
                "Leave these processes running unless the user asks again.",
                session_id=session_id,
            )
        with open_context(config_path) as context:
            request = ApplyRequest(
                session_id=session_id,
                recommended=True,
                only_start_ids={target.start_id for target in targets},
                dry_run=dry_run,
            )
            return tool_result(apply_request(context, request))

    return apply


def chosen_kills(plan: Plan, pids: Sequence[int] | None) -> list[Candidate]:
    """In rank order. One PID that is not a recommended kill refuses the whole call."""
    listed = {candidate.pid for candidate in plan.candidates}
    recommended = set(plan.recommended.preselected_pids)
    for pid in pids or ():
        if pid not in listed:
            raise bad_argument(
                f"PID {pid} is not a candidate of this plan.", "Pass the pid of a candidate marked kill."
            )
        if pid not in recommended:
            raise TriageError(
                ErrorCode.GATE_FAILED,
                f"The plan does not recommend killing PID {pid}, so nothing was signalled.",
                f"That is for a person to decide, at a terminal: pt why {pid}",
                session_id=plan.session_id,
            )
    wanted = recommended if pids is None else set(pids)
    return [candidate for candidate in plan.candidates if candidate.pid in wanted]


def question(targets: Sequence[Candidate]) -> str:
    """Built from the stored plan alone: the protocol asks again if the wording changes between rounds."""
    lines = [f"End {count_of(len(targets), 'process family', 'process families')}? This cannot be undone."]
    for target in targets[:MOST_LISTED]:
        starter = f", started by {_quoted(target.started_by.name)}" if target.started_by else ""
        processes = count_of(1 + len(target.blast_radius.dependent_processes), "process", "processes")
        memory = format_size(target.blast_radius.memory_mb)
        lines.append(f"- PID {target.pid} {_quoted(target.cmd_short)}: {processes}, {memory}{starter}")
    if len(targets) > MOST_LISTED:
        lines.append(f"- and {len(targets) - MOST_LISTED} more")
    return "\n".join(lines)


def _quoted(name: str) -> str:
    return "`" + printable(name[:LONGEST_NAME_CHARS]).replace("`", "'") + "`"


def _can_ask(ctx: Context) -> bool:
    elicitation = ctx.client_capabilities.elicitation if ctx.client_capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)
