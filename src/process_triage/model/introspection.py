"""What introspection sees of a process, and what it says about it. None means unknown."""

from typing import Literal

from msgspec import Struct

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
    "unknown",
]
Severity = Literal["high", "medium", "low", "none"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "none")


class OutputPlace(Struct, frozen=True):
    """Where a stream can be read. Two streams with one key go to the same place."""

    key: tuple[object, ...]
    kind: Literal["file", "tmux", "journald", "none"]
    label: str  # the source; for none, the reason
    link: str = ""  # the host's way to the file, or to the tmux server
    address: str = ""  # a terminal's path, or the PID that the journal knows
    size_bytes: int | None = None  # of a file


class RawOutput(Struct, frozen=True):
    """The raw end of one stream. It still holds secrets, so it is never stored or shown."""

    data: bytes | None = None
    source: str | None = None
    unavailable: str | None = None
    modified_at: float | None = None  # seconds since the epoch
    size_bytes: int | None = None
    grown_bytes: int = 0  # during the sample
    is_cut: bool = False  # the data starts in the middle of the stream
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


class Holding(Struct, frozen=True):
    pid: int
    how: str  # such as "listens on :3000"


class Why(Explanation, frozen=True, kw_only=True):
    holders: tuple[Holding, ...]  # of a port or path; only the first few are among the candidates
    introspections: tuple[Introspection, ...]  # of the process named, or of those first holders
    diagnosis: Diagnosis  # the first again
