"""What one scan saw. Raw facts only, so that a stored snapshot replays to the same plan. None means unknown."""

from typing import Literal

from msgspec import Struct

from process_triage.model.containers import ContainerFacts
from process_triage.model.errors import bad_argument
from process_triage.model.limits import Limit
from process_triage.model.mounts import MountWait
from process_triage.model.runs import Run
from process_triage.model.sockets import ClosedCalls, Sockets

# Keys in Identity.environment: the folder that a process started in, and the zone of the times that it logs.
FIRST_FOLDER, TIME_ZONE = "PWD", "TZ"
GROWTH_MEASURED_FOR_S = 0.1  # at least, or a file's growth is unknown

DescriptorKind = Literal[
    "null",  # /dev/null and the other harmless character devices
    "pipe",
    "fifo",
    "unix",
    "tcp",
    "udp",
    "netlink",
    "terminal",
    "file",
    "directory",
    "event",  # an event loop, timer or watch; see EventSource
    "gpu",
    "device",
    "unknown",
]
FarEnd = Literal["live", "dead"]
LostName = Literal["removed", "replaced"]
EventSource = Literal["loop", "wakeup", "timer", "signal", "file_changes", "process", "queued_io"]
WaitKind = Literal[
    "running",
    "timer",
    "any_signal",  # until a handler runs
    "chosen_signal",  # until one of the signals that it asked for arrives
    "child",
    "pipe",
    "socket",  # a local one
    "network",
    "stream",  # a terminal or a network connection: the system does not say which
    "mutex",  # any lock, condition or semaphore in memory
    "events",  # on several descriptors at once
    "fifo",  # until someone opens the other end
    "file_lock",
    "message_queue",
    "system_semaphore",
    "vfork",  # until its child starts a program
    "other",
    "pipe_or_fifo",  # the system does not say whether it uses a pipe or is still opening one
    "ended",  # this thread has, and others go on
    "unknown",
]
HiddenFact = Literal[
    "waits",  # what threads wait for
    "signals",  # which ones a process ignores or handles
    "pipes",  # where pipes, terminals and local sockets lead, and who has visited a listener
]
UNCLEAR_WAITS: tuple[WaitKind, ...] = ("pipe_or_fifo", "ended", "unknown")


class Process(Struct, frozen=True, array_like=True, gc=False):
    """One row of the process table. Stored by position, so new fields go last, with a default."""

    pid: int
    ppid: int
    pgid: int
    sid: int
    comm: str
    state: str  # a letter, as ps shows it; Z only when every thread has ended
    threads: int
    start_stamp: int  # when it started, exactly, in the host's own unit: only compare it
    started_uptime_s: float
    cpu_s: float
    reaped_cpu_s: float
    rss_bytes: int
    ignored_signals: int
    caught_signals: int
    tty: int
    foreground_pgid: int  # -1 with no terminal, or where that is hidden
    is_kernel_thread: bool
    forked_without_exec: bool
    is_exiting: bool

    @property
    def is_zombie(self) -> bool:
        return self.state in ("Z", "X")

    @property
    def leads_session(self) -> bool:
        return self.sid == self.pid

    def ignores(self, signal_number: int) -> bool:
        return bool(self.ignored_signals >> (signal_number - 1) & 1)

    def catches(self, signal_number: int) -> bool:
        return bool(self.caught_signals >> (signal_number - 1) & 1)


def start_id_of(process: Process, boot_id: str) -> str:
    """Names one process for good: a PID is used again, and so is a start time after a reboot."""
    return f"{boot_id}:{process.start_stamp}:{process.pid}"


def pid_of(start_id: str) -> int:
    parts = start_id.split(":")
    if len(parts) != 3 or not all(part.isascii() and part.isdigit() and len(part) < 20 for part in parts[1:]):
        raise bad_argument(f"{start_id[:80]!r} is not a start id.", "Copy a candidate's start_id from a plan.")
    return int(parts[2])


class Descriptor(Struct, frozen=True, omit_defaults=True, gc=False):
    fd: int
    kind: DescriptorKind
    inode: int = 0
    path: str = ""  # a file's or device's path, or a socket's address
    readable: bool = False
    writable: bool = False
    far_end: FarEnd | None = None  # for a file or terminal, "dead" means deleted or hung up
    peer_inode: int = 0  # of a connected socket, when the peer is on this machine
    listening: bool = False
    was_accepted: bool = False  # of a connection: the other end seems to have called this one
    port: int = 0
    client_inodes: tuple[int, ...] = ()  # of a listener; 0 is a client that is remote or cannot be named
    recent_visits: int = 0  # connections to a listener that came and went during the sample
    remembered_visits: int = 0  # those of about the last minute, which the kernel still lists
    has_unread_input: bool = False
    input_has_ended: bool = False  # of a local socket whose other end may still read
    locked: bool = False
    close_on_exec: bool = False
    modified_ago_s: float | None = None
    size_bytes: int | None = None
    growth_bytes_per_s: float | None = None  # of a file that was seen twice during the sample
    lost_name: LostName | None = None  # of a listener whose path no longer leads to it
    event_source: EventSource | None = None
    is_watching: bool = False  # it reports changes to a path that exists
    is_system_file: bool = False  # a view of the system's state, which can wake whoever polls it
    keeps_tty: int = 0  # the terminal that hangs up when this and its copies are closed, as in Process.tty

    @property
    def far_inode(self) -> int:
        """What the holders of its other end hold; 0 if that is unknown."""
        return self.inode if self.kind == "pipe" else self.peer_inode


class Identity(Struct, frozen=True, omit_defaults=True):
    """Who a process is. Its text is masked."""

    uid: int | None = None
    argv: tuple[str, ...] | None = None
    argv_is_cut: bool = False
    exe: str | None = None
    cwd: str | None = None
    cwd_is_deleted: bool = False
    cwd_was_remade: bool = False  # deleted, and another folder has its name now
    cgroup: str | None = None
    is_namespace_init: bool = False
    inner_pids: tuple[int, ...] = ()  # its numbers in PID namespaces below pt's
    environment: dict[str, str] | None = None  # only the launchers' keys, and a few that the host adds
    matches_protected_pattern: bool = False  # decided at scan time: only then is the command line unmasked
    patterns_checked: int | None = None  # where argv is cut: a checksum of the patterns tried on the whole of it
    run_id: str | None = None  # of the nearest `pt run` that it descends from
    has_own_network: bool = False  # so its ports are not this host's
    has_own_mounts: bool = False
    outer_cwd: str | None = None  # with mounts of its own: what pt calls its folder, if that has a name here

    @property
    def cwd_here(self) -> str | None:
        """For comparing with a folder that the user names, or with another process's."""
        return self.outer_cwd if self.has_own_mounts else self.cwd


class Wait(Struct, frozen=True, omit_defaults=True):
    """What one thread waits for."""

    channel: str  # the system's own name for it, only for showing; empty when it runs or that is hidden
    fd: int | None = None
    has_timeout: bool | None = None
    kind: WaitKind = "other"
    is_writing: bool = False
    is_shared: bool | None = None  # of a mutex: other processes can reach its memory
    is_private: bool = False  # of a mutex: only a thread of the same process can release it
    is_event_loop: bool = False  # of events: Details can list the descriptors that it watches
    polls_only: Literal["nothing", "stdin"] | None = None  # of other events
    call_is_hidden: bool = False  # so its descriptor and timeout are unknown
    # Known only for a process that is being diagnosed:
    lasted: bool = False  # the thread neither woke nor went to sleep during the sample
    is_uninterruptible: bool = False
    thread_id: int | None = None
    thread_name: str | None = None
    rested_s: float | None = None  # since the thread last ran
    wakes: int | None = None  # during the sample
    lock_id: int | None = None  # of a mutex: the same for all who wait on it
    is_taken_lock: bool = False  # of a mutex: another thread holds it, so this is no wait for a condition
    polled_count: int | None = None  # of other events: how many descriptors


class Counters(Struct, frozen=True, array_like=True, gc=False):
    """Running totals at one moment. Stored by position."""

    at_s: float
    cpu_s: float
    rss_bytes: int
    descriptor_count: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    read_calls: int | None = None
    write_calls: int | None = None


class FileLock(Struct, frozen=True, omit_defaults=True):
    """One that was held all through the sample, by any process, on a file that the diagnosed one has open."""

    fd: int
    holder: int
    is_exclusive: bool
    first_byte: int = 0
    last_byte: int | None = None  # None is the end of the file


class Details(Struct, frozen=True, omit_defaults=True):
    """The facts that are costly to read, gathered only for processes that may be listed or are diagnosed."""

    pss_kb: int | None = None
    since_last_run_s: float | None = None
    waits: tuple[Wait, ...] | None = None  # the distinct ones among its threads
    shared_mappings: tuple[str, ...] | None = None  # writable, of files that still exist
    maps_semaphore: bool = False
    silent_cpu_share: float | None = None  # of all its CPU time, the most that one thread used with hardly a call
    handled_signals: tuple[str, ...] | None = None  # by name, without those that the C library keeps for itself
    has_timer: bool | None = None
    holds_for_others: tuple[str, ...] = ()  # what lasts only while it lives, such as "a network namespace"
    pid_file: str | None = None  # one that names it
    pid_file_search_was_cut: bool = False
    counters: tuple[Counters, ...] = ()  # oldest first
    # Read only for a process that is being diagnosed:
    watched_for_input: tuple[int, ...] = ()  # descriptors, by its event loops
    watched_for_output: tuple[int, ...] = ()
    awaited_lock: str | None = None  # the file's path
    file_locks: tuple[FileLock, ...] = ()
    sockets: Sockets | None = None
    closed_calls: tuple[ClosedCalls, ...] = ()  # in its network namespace
    limits: tuple[Limit, ...] = ()
    has_reaped: bool | None = None  # it has collected a child that ended
    mount_wait: MountWait | None = None


class Holder(Struct, frozen=True, array_like=True, gc=False):
    pid: int
    readable: bool
    writable: bool


class LauncherFiles(Struct, frozen=True, omit_defaults=True):
    """What a launcher's own files say of the session that started a process."""

    owns_its_pid: bool | None = None  # the process under the launcher's PID is the one that they record
    handed_on: bool | None = None  # another job took over the session's tasks
    resumed_by: int | None = None  # a living process that has the same session


class Baseline(Struct, frozen=True):
    """What an earlier scan saw of a process, for proving long idleness and slow progress."""

    start_stamp: int
    ppid: int
    uptime_s: float
    quiet_since_uptime_s: float
    counters: Counters


class Machine(Struct, frozen=True):
    host_id: str
    boot_id: str
    memory_bytes: int
    observer_pid: int
    observer_uid: int
    is_sandboxed: bool = False  # pt runs in a private PID namespace, such as a container's
    hides_other_users: bool = False  # their processes are missing from the table
    hidden_facts: tuple[HiddenFact, ...] = ()  # what the system shows of no process, or shows as zero


class Snapshot(Struct, frozen=True):
    machine: Machine
    taken_at: float  # seconds since the epoch
    uptime_s: float
    sample_s: float
    processes: list[Process]
    cpu_used_s: dict[int, float]  # during the sample, reaped children included; absent means that it never ran
    identities: dict[int, Identity]
    descriptors: dict[int, tuple[Descriptor, ...] | None]  # None when they could not be read
    details: dict[int, Details]
    holders: dict[int, tuple[Holder, ...]] = {}  # by inode, from a pass over every readable process
    lock_waits: dict[int, tuple[int, ...]] = {}  # waiter -> holders
    unit_main_pids: dict[str, int] = {}  # by cgroup, as systemd reports them
    baselines: dict[int, Baseline] = {}
    unreadable_pids: tuple[int, ...] = ()
    launcher_files: dict[int, dict[str, LauncherFiles]] = {}  # by marked process, then by launcher
    launchers_sought: tuple[str, ...] = ()  # every process that might be one of these has been identified
    words_sought: tuple[str, ...] = ()  # and so has every one with one of these in its command line
    listening_ports: tuple[int, ...] = ()  # read only for a goal or a snapshot
    # The owners of listeners that have a client and no holder in sight. Read only where a kill depends on it.
    uids_serving_unseen: tuple[int | None, ...] | None = None
    runs: tuple[Run, ...] = ()  # the records that `pt run` has stored
    containers: dict[str, ContainerFacts] = {}  # by id, of those that were asked about
    # For a process that an engine started for a client: who is connected to that engine. 0 cannot be named.
    engine_clients: dict[int, tuple[int, ...]] = {}
