"""What introspection sees of a process, and what it says about it. None means unknown."""

from typing import Literal

from msgspec import Struct

from process_triage.model.replies import Envelope
from process_triage.model.snapshot import Descriptor, Process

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
    "unknown",
]
Severity = Literal["high", "medium", "low", "none"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "none")


class Output(Struct, frozen=True):
    """The raw end of one stream. It still holds secrets, so it is never stored or shown."""

    data: bytes | None = None
    source: str | None = None
    unavailable: str | None = None
    modified_at: float | None = None  # seconds since the epoch
    size_bytes: int | None = None
    grown_bytes: int = 0  # during the sample
    line_times: tuple[float, ...] = ()  # where the source keeps them apart from the text


class Writer(Struct, frozen=True):
    """What helps to date the lines that a process wrote."""

    started_at: float
    sample_s: float
    written_bytes: int | None = None  # by it and its descendants, to anything
    utc_offset_s: int = 0


class LogReading(Struct, frozen=True):
    """What one stream says. Its text is masked."""

    tail: str | None = None
    source: str | None = None
    unavailable: str | None = None
    counts: dict[str, int] = {}
    signals: dict[str, int] = {}
    quiet_s: float | None = None
    is_startup_only: bool = False  # nothing was written after the process's first moments
    grew: bool = False
    recent_lines: int = 0
    last_line: str | None = None
    ends_in_prompt: bool = False
    retry_line: str | None = None
    retry_due_in_s: float | None = None
    loop_line: str | None = None
    loop_repeats: int = 0


class Thread(Struct, frozen=True):
    state: str
    channel: str  # the kernel function that it sleeps in; empty when running or hidden
    arguments: tuple[int, ...] | None = None  # of its system call; Yama hides them
    is_writing: bool = False  # that call is a write
    slept_through: bool = False  # it did not wake once during the sample


class Activity(Struct, frozen=True):
    """What changed during the sample."""

    cpu_percent: float = 0.0
    moved_bytes: int | None = None
    io_calls: int | None = None
    memory_changed: bool = False
    was_runnable: bool = False  # at both looks, which tells a busy process on a crowded machine


class Observed(Struct, frozen=True):
    """One process, as the second look found it."""

    process: Process
    threads: tuple[Thread, ...] = ()  # the main one first
    activity: Activity = Activity()
    descriptors: tuple[Descriptor, ...] | None = None
    children: tuple[int, ...] = ()
    peers: dict[int, tuple[int, ...]] = {}  # by descriptor: who holds the other end of a pipe or socket
    watched_for_input: tuple[int, ...] = ()  # descriptors in its epoll sets
    watched_for_output: tuple[int, ...] = ()
    lock_path: str | None = None
    lock_holders: tuple[int, ...] = ()
    is_interactive_shell: bool = False
    logs: tuple[LogReading, ...] = ()  # only those that no observed ancestor shares


class Observation(Struct, frozen=True):
    """A process, its descendants, and the holders of the locks that they wait for."""

    pid: int
    sample_s: float
    processes: dict[int, Observed]
    names: dict[int, str]  # of those, and of their parents and peers


class Diagnosis(Struct, frozen=True):
    state: State
    summary: str
    evidence: tuple[str, ...]
    culprit_pid: int | None
    next_steps: tuple[str, ...]
    severity: Severity
    chain: tuple[int, ...] = ()  # from the process asked about to the one that holds it up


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
    error_signals: dict[str, int]
    diagnosis: Diagnosis
    stacks: tuple[Stack, ...] | None = None
    stacks_unavailable: str | None = None


class Finding(Introspection, frozen=True, kw_only=True):
    found_as: Literal["agent", "pattern", "useful_bad"]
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
    error_signals: dict[str, int]
    diagnosis: Diagnosis
    stacks: tuple[Stack, ...] | None = None
    stacks_unavailable: str | None = None


class InvestigateReply(Envelope, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
