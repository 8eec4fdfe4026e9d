"""The envelope of every JSON reply, and the replies of the commands that signal nothing."""

import time
from typing import Any, Literal, TypedDict, get_args

from msgspec import UNSET, Struct, UnsetType

from process_triage.model.candidate import Candidate, Target
from process_triage.model.errors import ExitCode, Problem
from process_triage.model.settings import Action
from process_triage.model.version import SCHEMA_VERSION
from process_triage.options import Selection

Gate = Literal[
    "identity_valid", "not_protected", "supervisor_check", "posterior_threshold", "blast_radius_limit", "fdr_budget"
]
GATES: tuple[Gate, ...] = get_args(Gate)


def dry_run_note(action: Action) -> str:
    """The warning on each result that a dry run would act on. A fleet's hosts may run 1.0.0, so its words are fixed."""
    return f"Dry run: would {action}."


def iso_time(epoch_s: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_s))


class Stamp(TypedDict):
    """The envelope's own fields, for `Reply(**stamp, ...)`."""

    schema_version: str
    command: str
    session_id: str | None
    generated_at: str
    host_id: str


def make_stamp(command: str, session_id: str | None, epoch_s: float, host_id: str) -> Stamp:
    return Stamp(
        schema_version=SCHEMA_VERSION,
        command=command,
        session_id=session_id,
        generated_at=iso_time(epoch_s),
        host_id=host_id,
    )


class Envelope(Struct, frozen=True, kw_only=True):
    """Subclass with kw_only=True, and build with `context.stamp`."""

    schema_version: str
    command: str  # also the name of its schema
    session_id: str | None
    generated_at: str
    host_id: str
    warnings: tuple[str, ...] = ()
    error: Problem | None = None  # left out of JSON when there is none

    @property
    def exit_code(self) -> ExitCode:
        return self.error.exit_code if self.error else ExitCode.OK_CLEAN


STAMP_FIELDS, ENVELOPE_FIELDS = tuple(Stamp.__annotations__), Envelope.__struct_fields__
Document = dict[str, Any]  # a reply in plain JSON types


class Summary(Struct, frozen=True):
    total_scanned: int
    candidates_found: int
    kill_recommended: int
    review_recommended: int
    spare_count: int
    total_recoverable_mb: float
    total_recoverable_cpu_pct: float
    too_young: int
    unreadable: int
    expected_false_discovery_rate: float
    # Either means that part of the machine was out of view. Null in a plan that pt 1.0.0 stored.
    sandboxed: bool | None = None
    other_users_hidden: bool | None = None


class Coverage(Struct, frozen=True):
    """How much of the machine was in view."""

    total_scanned: int
    unreadable: int
    sandboxed: bool
    other_users_hidden: bool


class PlannedAction(Struct, frozen=True):
    target: Target
    action: Action
    stage: int
    gates: tuple[Gate, ...]


class Recommended(Struct, frozen=True):
    preselected_pids: tuple[int, ...]
    total_actions: int
    estimated_recovery_mb: float
    actions: tuple[PlannedAction, ...]


class GoalProgress(Struct, frozen=True):
    achievable: bool
    memory_wanted_mb: float | None
    memory_reached_mb: float
    ports_wanted: tuple[int, ...]
    ports_still_held: tuple[int, ...]


class Plan(Envelope, frozen=True, kw_only=True):
    summary: Summary
    candidates: tuple[Candidate, ...]
    recommended: Recommended
    selection: Selection
    goal: GoalProgress | None = None
    running_out: tuple[str, ...] | UnsetType = UNSET  # only from plain `pt`: a sentence for each nearly full resource

    @property
    def kills(self) -> list[Candidate]:
        return [each for each in self.candidates if each.recommended_action == "kill"]

    @property
    def exit_code(self) -> ExitCode:
        if self.error:
            return self.error.exit_code
        return ExitCode(bool(self.summary.kill_recommended or self.summary.review_recommended))


class Explanation(Envelope, frozen=True, kw_only=True):
    candidates: tuple[Candidate, ...]
    candidate: Candidate


class SnapshotSummary(Struct, frozen=True):
    total_scanned: int
    examined: int
    unreadable: int
    sample_s: float


class SnapshotReply(Envelope, frozen=True, kw_only=True):
    summary: SnapshotSummary


class Event(Envelope, frozen=True, kw_only=True):
    """One line of a session's event log."""

    event: str
    details: dict[str, Any]


class ProseSummary(Struct, frozen=True):
    executive: str  # one line, without double quotes or backslashes
    actions: str
    rationale: str


class Truncated(Struct, frozen=True):
    """What --max-tokens left out."""

    omitted_fields: tuple[str, ...]
    omitted_rows: int
    note: str


class Extras(Struct, frozen=True):
    prose_summary: ProseSummary | UnsetType = UNSET
    fields: tuple[str, ...] | UnsetType = UNSET  # the ones that --fields kept
    truncated: Truncated | UnsetType = UNSET
    estimated_tokens: int | UnsetType = UNSET
    row_counts: dict[str, int] | UnsetType = UNSET  # on the first line of --format jsonl: the rows that follow
    row_of: str | UnsetType = UNSET  # on each later line: the list that this row belongs to


SessionState = Literal["snapshot", "planned", "running", "interrupted", "applied", "verified"]


class Unfinished(Struct, frozen=True):
    target: Target
    action: Action
    started: bool  # its intent is journalled, so it may have been signalled


class SessionStatus(Struct, frozen=True):
    session_id: str
    state: SessionState
    created_at: str
    expires_at: str
    candidates_found: int | None  # null before it has a plan
    kill_recommended: int | None
    successful: int
    skipped: int
    failed: int
    remaining: tuple[Unfinished, ...]
    resumable: bool
    next_command: str | None


class Sessions(Envelope, frozen=True, kw_only=True):
    sessions: tuple[SessionStatus, ...]  # newest first
    session: SessionStatus | None = None  # with --session
    pruned: int | None = None  # with --prune


class Difference(Struct, frozen=True):
    target: Target
    field: str
    before: str
    after: str


class DiffSummary(Struct, frozen=True):
    new: int
    resolved: int
    changed: int
    persisting: int


class Diff(Envelope, frozen=True, kw_only=True):
    """Each candidate is in one list. `resolved` shows it as it was, the others as it is."""

    base_session_id: str
    compare_session_id: str | None  # null: now
    summary: DiffSummary
    new: tuple[Candidate, ...]
    resolved: tuple[Candidate, ...]
    changed: tuple[Candidate, ...]
    persisting: tuple[Candidate, ...]
    changes: tuple[Difference, ...]  # what changed in `changed`


class PinnedFamily(Struct, frozen=True):
    pid: int
    start_id: str
    cmd_short: str


class Kept(Envelope, frozen=True, kw_only=True):
    added: tuple[PinnedFamily, ...]
    removed: tuple[PinnedFamily, ...]
    pins: tuple[PinnedFamily, ...]  # all that now hold


class Capability(Struct, frozen=True):
    name: str
    status: Literal["ok", "limited", "missing"]
    detail: str
    remedy: str | None = None


class BudgetBalance(Struct, frozen=True):
    balance: float
    capacity: float
    refill_per_day: float
    min_charge: float
    kills_left: int | None  # at the lowest charge


class Capabilities(Envelope, frozen=True, kw_only=True):
    version: str
    kernel: str
    python: str
    uid: int
    budget: BudgetBalance | None  # None when the state cannot be opened
    capabilities: tuple[Capability, ...]
