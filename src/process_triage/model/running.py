"""The reply of `pt ps`: all that is running, by who started it."""

from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import LauncherState
from process_triage.model.replies import Coverage, Envelope
from process_triage.options import Recommendation

StarterKind = Literal["agent", "ci", "test", "run", "terminal", "container"]
SHORT_ID = 8  # characters that stand for a long one


class Starter(Struct, frozen=True):
    """Like a candidate's `started_by`, but it may also be a terminal or a container."""

    name: str
    kind: StarterKind
    id: str | None  # of the session, job, run, terminal or container
    pid: int | None
    state: LauncherState
    evidence: str


class RunningFamily(Struct, frozen=True):
    """A process, with those of its descendants that have no row of their own."""

    pid: int
    start_id: str
    cmd_short: str
    memory_mb: float | None
    memory_at_most_mb: float  # where a process's share of memory is hidden, this counts all that it maps
    cpu_pct: float
    ports: tuple[int, ...]
    cwd: str | None
    age_minutes: float
    process_count: int
    recommended_action: Recommendation | None  # null: a plan does not list it
    reason: str | None
    ports_are_private: bool = False  # they are in a network of its own, and not this host's

    @property
    def is_marked(self) -> bool:
        return self.recommended_action in ("kill", "review")


class RunningGroup(Struct, frozen=True):
    started_by: Starter | None  # null: all that has no known starter
    other_ids: tuple[str, ...]  # that the same launcher also goes by
    memory_mb: float | None
    memory_at_most_mb: float
    cpu_pct: float
    ports: tuple[int, ...]
    cwd: str | None
    age_minutes: float
    process_count: int
    families: tuple[RunningFamily, ...]  # largest first


class Running(Envelope, frozen=True, kw_only=True):
    summary: Coverage
    groups: tuple[RunningGroup, ...]  # largest first
