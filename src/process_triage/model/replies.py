"""The envelope of every JSON reply, and the replies of the commands that only look."""

import time
from typing import Any, Literal, TypedDict

from msgspec import UNSET, Struct, UnsetType

from process_triage.model.candidate import Candidate, Target
from process_triage.model.errors import ExitCode, Problem
from process_triage.model.settings import Action
from process_triage.model.version import SCHEMA_VERSION
from process_triage.options import Selection

Gate = Literal[
    "identity_valid", "not_protected", "supervisor_check", "posterior_threshold", "blast_radius_limit", "fdr_budget"
]
GATES: tuple[Gate, ...] = (
    "identity_valid",
    "not_protected",
    "supervisor_check",
    "posterior_threshold",
    "blast_radius_limit",
    "fdr_budget",
)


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
    """Subclass with kw_only=True, and build with `workflow.context.stamp`."""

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
