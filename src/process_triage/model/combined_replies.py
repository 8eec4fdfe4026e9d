"""Replies that join two others: `clean` and `kill` are apply and verify, and `why` is explain and introspect."""

from msgspec import Struct

from process_triage.model.introspection import Diagnosis, Introspection
from process_triage.model.outcomes import ActionOutcome, Applied, ResourceSummary, VerificationStatus
from process_triage.model.replies import Explanation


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
