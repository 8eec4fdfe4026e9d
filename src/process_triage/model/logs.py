"""Where a process's output can be read, and what it says. None means unknown."""

from typing import Literal

from msgspec import Struct

from process_triage.model.containers import ContainerAddress

Resource = Literal["descriptors", "processes", "disk", "memory", "connections"]
# `other` is a log that it writes beside them, and `kept` one that holds a descendant's output.
Stream = Literal["stdout", "stderr", "other", "kept"]


class OutputPlace(Struct, frozen=True):
    """Where a stream can be read. Two streams with one key go to the same place."""

    key: tuple[object, ...]
    kind: Literal["file", "tmux", "journald", "container", "none"]
    label: str  # the source; for none, the reason
    link: str = ""  # the host's way to the file, or to the tmux server
    address: str = ""  # a terminal's path, or the PID that the journal knows
    size_bytes: int | None = None  # of a file
    inode: int = 0  # of a file
    modified_at: float | None = None  # of a file, in seconds since the epoch
    is_guess: bool = False  # it may be the reader's own log, and no copy of this stream
    container: ContainerAddress | None = None


class Excerpt(Struct, frozen=True):
    """Enough of a file to tell a log from data. It still holds secrets."""

    start: bytes
    end: bytes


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
    may_open_elsewhere: bool = False  # it is unavailable through this holder, which may have ended


class Writer(Struct, frozen=True):
    """What helps to date the lines that a process wrote."""

    started_at: float
    sample_s: float
    written_bytes: int | None = None  # by it and its descendants, to anything


class Crash(Struct, frozen=True):
    """A program that has died in the same way again and again, until just now."""

    cause: str  # the line that says why
    repeats: int
    kinds: frozenset[str] = frozenset()  # of error, in its last death
    period_s: float | None = None
    port_hints: tuple[int, ...] = ()  # numbers in its last run's output that may be a port, the likeliest first


class Shortage(Struct, frozen=True):
    """A line of the last minute which says that something has run out."""

    resource: Resource
    line: str


class LogReading(Struct, frozen=True):
    """What one stream says. Its text is masked."""

    tail: str | None = None
    source: str | None = None
    unavailable: str | None = None
    counts: dict[str, int] = {}
    signals: dict[str, int] = {}  # surely of the last minute, so a lower bound
    undated_kinds: frozenset[str] = frozenset()  # those with more lines, which may or may not be of the last minute
    quiet_s: float | None = None
    is_startup_only: bool = False  # nothing was written after the process's first moments
    grew: bool = False
    recent_lines: int = 0  # of the last minute; an estimate where they have no times
    last_line: str | None = None
    ends_in_prompt: bool = False
    retry_line: str | None = None
    retry_due_in_s: float | None = None
    retry_is_occasional: bool = False  # a first, brief one after steady progress
    loop_line: str | None = None
    loop_repeats: int = 0
    is_meter: bool = False  # its latest output only redraws or repeats a status: a spinner, a meter or a heartbeat
    crash: Crash | None = None
    shortage: Shortage | None = None
    refuses_clients: bool = False  # its errors are answers that it gave, not ones that it got
    serves_clients: bool = False  # it has answered a request well in the last minute
    fails_clients: bool = False  # all its latest answers were server errors
    network_line: str | None = None  # the last about a connection that failed
    stream: Stream = "stdout"
