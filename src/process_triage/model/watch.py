"""What one round of `pt watch` reports, and what it carries to the next."""

from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Target
from process_triage.model.replies import Envelope, Summary
from process_triage.model.settings import Classification
from process_triage.options import Recommendation

WATCH_FORMAT_VERSION = 1


class Change(Struct, frozen=True):
    change: Literal["new", "changed", "resolved", "killed", "refused", "failed"]
    target: Target
    recommended_action: Recommendation
    detail: str


class Tally(Struct, frozen=True):
    classification: Classification
    recommended_action: Recommendation
    families: int


class WatchRound(Envelope, frozen=True, kw_only=True):
    """`session_id` is set when the round signalled something."""

    changes: tuple[Change, ...]
    summary: Summary | None  # None: the round could not plan
    tallies: tuple[Tally, ...]
    kills_total: int | None
    budget_left: float | None


class SeenCandidate(Struct, frozen=True):
    """A candidate of the last plan."""

    target: Target
    classification: Classification
    recommended_action: Recommendation
    obstacle: str | None = None  # why it could not be killed, once that has been logged


class WatchMemory(Struct, frozen=True):
    marks: dict[str, SeenCandidate] = {}  # by start id
    kills_total: int = 0
    format_version: int = WATCH_FORMAT_VERSION
