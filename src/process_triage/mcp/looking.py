"""The tools that touch no process. A docstring here is what the model reads."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from process_triage.context import open_context
from process_triage.mcp.results import DEFAULT_TOKENS, MaxTokens, tool_result
from process_triage.model.errors import bad_argument
from process_triage.options import Recommendation, Selection, parse_duration_s
from process_triage.workflow import api, keywords
from process_triage.workflow.introspect import HIGHEST_PID, MOST_LINES, introspect_reply
from process_triage.workflow.investigate import investigate as investigate_processes

LONGEST_SETTLE_S = 30  # clients give up on a call after about a minute

Pid = Annotated[int, Field(strict=True, ge=1, le=HIGHEST_PID)]
Lines = Annotated[int, Field(ge=0, le=MOST_LINES, description="How many lines of output to return.")]
SessionId = Annotated[str, Field(description="The session_id of a plan.")]
Patterns = Annotated[
    list[str] | None, Field(description="Only these programs: substrings or globs of a name, script or module.")
]


class Looking:
    def __init__(self, config_path: str | None) -> None:
        self.config_path = config_path

    def local_process_introspect(
        self,
        pid: Pid,
        lines: Lines = 50,
        deep: Annotated[bool, Field(description="Sample for 3 s, and add Python stacks.")] = False,
        max_tokens: MaxTokens = DEFAULT_TOKENS,
    ) -> CallToolResult:
        """Say why one process on this Linux host is stuck or misbehaving. Gives its vitals, the end of its output with
        secrets masked, its errors in the last minute, and a diagnosis: a state such as retrying, waiting_for_input or
        deadlocked, the culprit's PID and next steps. A missing process gives the state gone, not an error.
        """
        return tool_result(introspect_reply(pid, lines=lines, deep=deep), max_tokens)

    def investigate(
        self, patterns: Patterns = None, lines: Lines = 10, max_tokens: MaxTokens = DEFAULT_TOKENS
    ) -> CallToolResult:
        """Start here when something is stuck and no PID is known. Finds the running AI coding agents (or what the
        patterns match) and the misbehaving processes on this Linux host, and diagnoses each, worst first.
        """
        wanted = keywords.checked("patterns", keywords.texts, patterns or ())
        with open_context(self.config_path) as context:
            return tool_result(investigate_processes(context, patterns=wanted, lines=lines), max_tokens)

    def plan(
        self,
        session_id: Annotated[str | None, Field(description="Filter this stored plan; do not look again.")] = None,
        min_age: Annotated[
            float | str | None, Field(description="Leave out younger processes: seconds, or 10m, 2h. Default: 60.")
        ] = None,
        min_idle_minutes: float | None = None,
        patterns: Patterns = None,
        exclude_patterns: list[str] | None = None,
        cwd: Annotated[str | None, Field(description="Only families working under this absolute path.")] = None,
        port: Annotated[int | None, Field(description="Only families listening on this port.")] = None,
        user: str | None = None,
        started_by: Annotated[
            str | None, Field(description="Only what this launcher started: a name such as claude, or a session id.")
        ] = None,
        only: Recommendation | None = None,
        max_candidates: int | None = None,
        goal: Annotated[str | None, Field(description="Just enough kills for memory=2GB or port=3000.")] = None,
        deep: Annotated[bool | None, Field(description="Sample for 3 s, and gather slower evidence.")] = None,
        max_tokens: MaxTokens = DEFAULT_TOKENS,
    ) -> CallToolResult:
        """Find abandoned, misbehaving and zombie processes on this Linux host. Each candidate is one process family,
        marked kill (a clear leak), review (for a person to decide) or spare. Its started_by names the coding agent, CI
        job or test run that started it, and says whether that has ended. The plan is stored under its session_id.
        """
        if cwd is not None and not cwd.startswith(("/", "~")):
            raise bad_argument("cwd is relative, and the server's own folder may be anywhere.", "Give a full path.")
        if min_age is not None and session_id is None:
            self._hold_to_configured_age(keywords.checked("min_age", parse_duration_s, min_age))
        reply = api.plan(
            session=session_id,
            config=self.config_path,
            min_age=min_age,
            min_idle_minutes=min_idle_minutes,
            patterns=patterns,
            exclude_patterns=exclude_patterns,
            cwd=cwd,
            port=port,
            user=user,
            started_by=started_by,
            only=only,
            max_candidates=max_candidates,
            goal=goal,
            deep=deep,
        )
        return tool_result(reply, max_tokens)

    def explain(
        self,
        pids: Annotated[list[Pid], Field(min_length=1)],
        session_id: Annotated[str | None, Field(description="Use this plan's snapshot, not a fresh look.")] = None,
        derivation: Annotated[bool, Field(description="Add the prior, each term and the loss table.")] = False,
        max_tokens: MaxTokens = DEFAULT_TOKENS,
    ) -> CallToolResult:
        """Give the evidence for and against ending these processes, and what ending them would take with it. Works for
        any process, healthy or young.
        """
        reply = api.explain(pids, session=session_id, config=self.config_path)
        return tool_result(reply, max_tokens, with_derivation=derivation)

    def verify(
        self,
        session_id: SessionId,
        settle: Annotated[float, Field(ge=0, le=LONGEST_SETTLE_S, description="Seconds to watch for a respawn.")] = 2,
        max_tokens: MaxTokens = DEFAULT_TOKENS,
    ) -> CallToolResult:
        """Tell what became of each process that a session acted on: dead, still running, or started again."""
        return tool_result(api.verify(session_id, settle=settle, config=self.config_path), max_tokens)

    def _hold_to_configured_age(self, asked_s: float) -> None:
        with open_context(self.config_path) as context:
            configured_s = context.config.selection.min_age_s
        if asked_s < configured_s != Selection().min_age_s:
            raise bad_argument(
                f"The config sets min_age to {configured_s:g} s, and a tool call cannot lower it.",
                "Leave min_age out. explain works for a process of any age.",
            )
