"""The replies of `pt clean`, `kill`, `why`, `keep` and `doctor`."""

from typing import Literal

from msgspec import Struct

from process_triage.model.introspection import Diagnosis, Introspection
from process_triage.model.outcomes import ActionOutcome, Applied, ResourceSummary, VerificationStatus
from process_triage.model.replies import Envelope, Explanation


class Cleaned(Applied, frozen=True, kw_only=True):
    """The fields of `apply`, then those of `verify`, which are null or empty when nothing was done."""

    verification: VerificationStatus | None = None
    action_outcomes: tuple[ActionOutcome, ...] = ()
    resource_summary: ResourceSummary | None = None


class Holding(Struct, frozen=True):
    pid: int
    how: str  # such as "listens on :3000"


class Why(Explanation, frozen=True, kw_only=True):
    holders: tuple[Holding, ...]  # of a port or path; only the first few are among the candidates
    introspections: tuple[Introspection, ...]  # of the process named, or of those first holders
    diagnosis: Diagnosis  # the first again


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
    kills_left: int | None  # at the lowest charge; None when that is 0


class Capabilities(Envelope, frozen=True, kw_only=True):
    version: str
    kernel: str
    python: str
    uid: int
    budget: BudgetBalance | None  # None when the state cannot be opened
    capabilities: tuple[Capability, ...]
