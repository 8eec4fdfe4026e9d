"""The replies of `pt fleet`, and what a fleet session remembers."""

from typing import Literal

from msgspec import Struct, field

from process_triage.model.candidate import Target
from process_triage.model.errors import Problem
from process_triage.model.outcomes import Applied, Verified
from process_triage.model.replies import Envelope, Plan
from process_triage.model.settings import Classification
from process_triage.options import Recommendation

FLEET_FORMAT_VERSION = 1

HostStatus = Literal["ok", "unreachable", "failed"]
Fate = Literal[
    "pending",  # never signalled
    "sent",  # handed to the host, and it may have been signalled
    "killed",
    "gone",  # ended by itself
]


class HostPlan(Struct, frozen=True):
    host: str  # its name in the inventory
    status: HostStatus
    plan: Plan | None = None
    error: Problem | None = None


class Group(Struct, frozen=True):
    """One program with one verdict, wherever it was found."""

    program: str
    classification: Classification
    recommended_action: Recommendation
    families: int
    memory_mb: float | None
    hosts: tuple[str, ...]
    reason: str  # of the first family


class HostCounts(Struct, frozen=True):
    hosts_total: int
    hosts_ok: int
    hosts_unreachable: int
    hosts_failed: int


class FleetPlanSummary(HostCounts, frozen=True):
    total_scanned: int
    candidates_found: int
    kill_recommended: int
    review_recommended: int
    total_recoverable_mb: float


class FleetPlan(Envelope, frozen=True, kw_only=True):
    summary: FleetPlanSummary
    groups: tuple[Group, ...]
    hosts: tuple[HostPlan, ...]


class HostApplied(Struct, frozen=True):
    host: str
    status: HostStatus
    apply: Applied | None = None  # None: it was asked for nothing, or gave no answer
    error: Problem | None = None
    held_back: int = 0  # recommended kills that the limit or the canary kept from it


class Canary(Struct, frozen=True):
    host: str
    verified: bool


class FleetApplySummary(HostCounts, frozen=True):
    successful: int
    skipped: int
    failed: int
    held_back: int
    memory_freed_mb: float
    max_kills: int
    kills_counted: int  # against max_kills, by every run on this session


class FleetApplied(Envelope, frozen=True, kw_only=True):
    dry_run: bool
    canary: Canary | None
    summary: FleetApplySummary
    hosts: tuple[HostApplied, ...]


class HostVerified(Struct, frozen=True):
    host: str
    status: HostStatus
    verify: Verified | None = None
    error: Problem | None = None


class FleetVerifySummary(HostCounts, frozen=True):
    overall_status: Literal["success", "partial", "failed"]
    outcomes: dict[str, int]
    memory_freed_mb: float


class FleetVerified(Envelope, frozen=True, kw_only=True):
    summary: FleetVerifySummary
    hosts: tuple[HostVerified, ...]


class HostAccess(Struct, frozen=True):
    """How to get at the hosts."""

    inventories: tuple[str, ...]
    directory: str  # Ansible finds ansible.cfg and relative paths from here
    remote_command: str = "pt"
    forks: int = 20
    host_timeout_s: float = 60.0


class PlannedKill(Struct):
    target: Target
    fate: Fate = "pending"


class HostRecord(Struct):
    status: HostStatus  # when it was planned
    error: Problem | None = None
    session_id: str | None = None  # on the host
    kills: list[PlannedKill] = []  # in the order of its plan


class FleetSession(Struct):
    session_id: str
    created_at: float
    access: HostAccess = field(name="reach")  # its name in stored sessions
    hosts: dict[str, HostRecord]
    max_kills: int | None = None
    canary: Canary | None = None
    format_version: int = FLEET_FORMAT_VERSION
