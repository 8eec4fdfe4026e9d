"""Requests to act, their journal, and the replies of `apply` and `verify`."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Candidate, Member, Target
from process_triage.model.errors import ExitCode, Problem, bad_argument
from process_triage.model.replies import Envelope, Gate, PlannedAction
from process_triage.model.settings import Action
from process_triage.model.snapshot import pid_of
from process_triage.options import Limits, Selection

SETTLE_S = 2.0  # for which `verify` watches for a restart, by default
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
    """What the caller agreed to for one run. A resumed run keeps it."""

    limits: Limits
    include_root: bool
    confirmed_at_terminal: bool = False
    asked_beforehand: bool = False  # by `pt run`
    skips_term: bool = False  # for what answers TERM by starting itself again

    @property
    def is_personal(self) -> bool:
        """The risk budget and the default cap are for automation."""
        return self.confirmed_at_terminal or self.asked_beforehand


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


def summary_of(results: Sequence[Result]) -> ApplySummary:
    count = [result.outcome for result in results].count
    freed_mb = round(sum(result.verification.memory_freed_mb or 0.0 for result in results), 1)
    return ApplySummary(len(results), count("success"), count("skipped"), count("failed"), freed_mb)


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


def memory_mb(members: Sequence[Member]) -> float | None:
    """Of those that were measured; None if there are members and none was."""
    sizes = [member.memory_mb for member in members if member.memory_mb is not None]
    return round(sum(sizes), 1) if sizes or not members else None


class ApplyRequest(Struct, frozen=True, kw_only=True):
    session_id: str | None = None
    selection: Selection | None = None  # for planning afresh, when there is no session or it has no plan
    narrow: Selection | None = None  # the selection flags that were given with a stored plan
    recommended: bool = False
    pids: tuple[int, ...] = ()
    start_ids: tuple[str, ...] = ()
    without_siblings: tuple[int, ...] = ()  # named PIDs that stand for their descendants alone, not for their row
    only_start_ids: Collection[str] | None = None  # narrows `recommended`
    action: Action = "kill"
    dry_run: bool = False
    limits: Limits | None = None
    include_root: bool | None = None  # None: as the plan was made
    confirmed_at_terminal: bool = False
    asked_beforehand: bool = False
    skips_term: bool = False

    def includes_root(self, planned: Selection) -> bool:
        return planned.include_root if self.include_root is None else self.include_root

    @property
    def has_targets(self) -> bool:
        return bool(self.recommended or self.pids or self.start_ids)

    @property
    def named(self) -> dict[int, str | None]:
        """Each named PID, with the start id that it must have if one was given."""
        given = {pid_of(start_id): start_id for start_id in self.start_ids}
        if clash := next((pid_of(each) for each in self.start_ids if given[pid_of(each)] != each), None):
            raise bad_argument(f"Two different start ids name PID {clash}.", "Make a new plan, and take its one.")
        return dict.fromkeys(self.pids) | given


class Cleaned(Applied, frozen=True, kw_only=True):
    """The fields of `apply`, then those of `verify`, which are null or empty when nothing was done."""

    verification: VerificationStatus | None = None
    action_outcomes: tuple[ActionOutcome, ...] = ()
    resource_summary: ResourceSummary | None = None
