"""What introspection sees of a process, and what it says about it. None means unknown."""

from typing import Literal

from msgspec import Struct

from process_triage.model.containers import Container
from process_triage.model.replies import Envelope, Explanation

State = Literal[
    "working",
    "idle",
    "waiting_for_input",
    "blocked_on_output",
    "waiting_on_lock",
    "deadlocked",
    "waiting_on_network",
    "waiting_on_child",
    "retrying",
    "looping",
    "spinning",
    "stopped",
    "disk_wait",
    "zombie",
    "gone",
    "saturated",
    "resource_exhausted",
    "crash_looping",
    "unknown",
]
Severity = Literal["high", "medium", "low", "none"]
Doing = Literal["acquires", "rests", "other"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "none")


class Link(Struct, frozen=True):
    """One process on the way to the culprit."""

    pid: int
    cmd_short: str
    doing: str  # such as "waits for the lock on db.lock"


class Diagnosis(Struct, frozen=True):
    state: State
    summary: str
    evidence: tuple[str, ...]
    culprit_pid: int | None
    next_steps: tuple[str, ...]
    severity: Severity
    chain: tuple[int, ...] = ()  # from the process asked about to the one that holds it up
    links: tuple[Link, ...] = ()  # the chain in words
    stuck_for_s: float | None = None  # at least
    unseen: tuple[str, ...] = ()  # what could change this answer, and how to see it


class Vitals(Struct, frozen=True):
    pid: int
    status: str
    started_at: str
    cpu_percent: float | None
    rss_mb: float | None
    num_fds: int | None
    num_connections: int | None


class Stack(Struct, frozen=True):
    pid: int
    thread: str
    frames: tuple[str, ...]  # innermost first
    alike: int = 1  # the threads that have these very frames, in this process and those of `pids`
    pids: tuple[int, ...] = ()


class ThreadDump(Struct, frozen=True):
    """What a language's own tool says of one thread."""

    name: str
    frames: tuple[str, ...]  # innermost first
    thread_id: int | None = None  # the system's
    # `acquires` is for a lock that another thread must release, and `rests` for work, a signal, a timer or a join.
    doing: Doing = "other"
    is_in_deadlock: bool = False  # the runtime says so itself
    lock_holder: str | None = None  # that thread's name


class Introspection(Struct, frozen=True, kw_only=True):
    pid: int
    start_id: str | None
    cmd_short: str | None
    snapshot: Vitals | None
    stdout_tail: str | None
    stderr_tail: str | None
    stdout_source: str | None
    stdout_unavailable: str | None
    stderr_source: str | None
    error_counts: dict[str, int]
    error_signals: dict[str, int | None]
    diagnosis: Diagnosis
    stacks: tuple[Stack, ...] | None = None
    stacks_unavailable: str | None = None
    container: Container | None = None


class Finding(Introspection, frozen=True, kw_only=True):
    found_as: Literal["agent", "pattern", "useful_bad", "stuck"]
    waiting_behind: tuple[Link, ...] = ()  # the others that the same cause holds up
    plan_rationale: str | None = None  # for a family that the plan calls useful_bad


class IntrospectReply(Envelope, frozen=True, kw_only=True):
    """An `Introspection` in the envelope. A struct can have only one base, so the fields are repeated."""

    pid: int
    start_id: str | None
    cmd_short: str | None
    snapshot: Vitals | None
    stdout_tail: str | None
    stderr_tail: str | None
    stdout_source: str | None
    stdout_unavailable: str | None
    stderr_source: str | None
    error_counts: dict[str, int]
    error_signals: dict[str, int | None]
    diagnosis: Diagnosis
    stacks: tuple[Stack, ...] | None = None
    stacks_unavailable: str | None = None
    container: Container | None = None


class InvestigateReply(Envelope, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]


class Holding(Struct, frozen=True):
    pid: int
    how: str  # such as "listens on :3000"


class Why(Explanation, frozen=True, kw_only=True):
    holders: tuple[Holding, ...]  # of a port, path or name; only the first few are among the candidates
    introspections: tuple[Introspection, ...]  # of the process named, or of those first holders
    diagnosis: Diagnosis  # the first again
    running_out: tuple[str, ...] = ()  # a sentence for each resource of which they hold too much
