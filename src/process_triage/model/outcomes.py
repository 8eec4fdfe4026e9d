"""Requests to act, their journal, and the replies of `apply` and `verify`."""

from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Candidate, Target
from process_triage.model.errors import ExitCode, Problem
from process_triage.model.replies import Envelope, Gate, PlannedAction
from process_triage.model.settings import Action
from process_triage.options import Limits

Outcome = Literal["success", "skipped", "failed"]
VerifyOutcome = Literal[
    "confirmed_dead",
    "confirmed_stopped",
    "confirmed",
    "still_running",
    "respawned",
    "cascaded",
    "pid_reused",
    "timeout",
]


class Order(Struct, frozen=True):
    """One action on one family, as it was consented to."""

    candidate: Candidate
    action: Action
    named: bool  # by the caller, not by the recommendation
    whole_family: bool  # else the process and its descendants


class Consent(Struct, frozen=True):
    """The consent and limits of a run. A resumed run keeps them."""

    limits: Limits
    include_root: bool
    confirmed_at_terminal: bool = False


class Verification(Struct, frozen=True):
    process_exited: bool
    exit_code: int | None  # known only for a zombie: only a parent learns it
    memory_freed_mb: float | None


class Result(Struct, frozen=True):
    target: Target
    action: Action
    outcome: Outcome
    duration_ms: int
    warnings: tuple[str, ...]
    gate: Gate | None
    error: Problem | None
    verification: Verification


class ApplySummary(Struct, frozen=True):
    total: int
    successful: int
    skipped: int
    failed: int
    memory_freed_mb: float


class Applied(Envelope, frozen=True, kw_only=True):
    dry_run: bool
    results: tuple[Result, ...]
    summary: ApplySummary
    actions: tuple[PlannedAction, ...] = ()  # what a dry run would do

    @property
    def exit_code(self) -> ExitCode:
        if self.error:
            return self.error.exit_code
        if self.dry_run:
            return ExitCode.OK_CANDIDATES if self.actions else ExitCode.OK_CLEAN
        return ExitCode.OK_APPLIED if self.summary.successful else ExitCode.OK_CLEAN


class ResourcesFreed(Struct, frozen=True):
    memory_mb: float | None
    ports: tuple[int, ...]


class ActionOutcome(Struct, frozen=True):
    target: Target
    action: Action
    outcome: VerifyOutcome
    time_to_death_ms: int | None
    resources_freed: ResourcesFreed
    note: str | None = None


class VerificationStatus(Struct, frozen=True):
    requested_at: str
    completed_at: str
    overall_status: Literal["success", "partial", "failed"]


class ResourceSummary(Struct, frozen=True):
    memory_freed_mb: float
    expected_mb: float


class Verified(Envelope, frozen=True, kw_only=True):
    verification: VerificationStatus
    action_outcomes: tuple[ActionOutcome, ...]
    resource_summary: ResourceSummary
