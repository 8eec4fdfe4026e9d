"""What one scan saw. Raw facts only, so that a stored snapshot replays to the same plan. None means unknown."""

from typing import Literal

from msgspec import Struct

PF_EXITING, PF_FORKNOEXEC, PF_KTHREAD = 0x4, 0x40, 0x200000
FIRST_FOLDER = "PWD"  # the key in Identity.environment for the folder that a process started in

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
    "event",  # eventfd, epoll, timerfd and their like
    "gpu",
    "device",
    "unknown",
]
FarEnd = Literal["live", "dead"]
EventSource = Literal["loop", "wakeup", "timer", "signal", "file_changes", "process", "queued_io"]
WaitKind = Literal[
    "running",
    "timer",
    "any_signal",  # until a handler runs
    "chosen_signal",  # until one of the signals that it asked for arrives
    "child",
    "pipe",
    "mutex",  # any lock, condition or semaphore in memory
    "events",  # on several descriptors at once
    "fifo",  # until someone opens the other end
    "file_lock",
    "message_queue",
    "system_semaphore",
    "other",
    "unknown",
]


class Process(Struct, frozen=True, array_like=True, gc=False):
    """One row of the process table. Stored by position, so new fields go last, with a default."""

    pid: int
    ppid: int
    pgid: int
    sid: int
    comm: str
    state: str  # Z only when every thread has ended
    flags: int
    threads: int
    start_ticks: int
    cpu_ticks: int
    reaped_cpu_ticks: int
    rss_pages: int
    ignored_signals: int
    caught_signals: int
    tty: int
    foreground_pgid: int

    @property
    def is_zombie(self) -> bool:
        return self.state in ("Z", "X")

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & PF_KTHREAD)

    @property
    def forked_without_exec(self) -> bool:
        return bool(self.flags & PF_FORKNOEXEC)

    @property
    def leads_session(self) -> bool:
        return self.sid == self.pid

    def ignores(self, signal_number: int) -> bool:
        return bool(self.ignored_signals >> (signal_number - 1) & 1)

    def catches(self, signal_number: int) -> bool:
        return bool(self.caught_signals >> (signal_number - 1) & 1)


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
    port: int = 0
    client_inodes: tuple[int, ...] = ()  # of a listener; 0 is a client that is remote or cannot be named
    recent_visits: int = 0  # connections to a listener that came and went during the sample
    remembered_visits: int = 0  # those of about the last minute, which the kernel still lists
    has_unread_input: bool = False
    locked: bool = False
    close_on_exec: bool = False
    modified_ago_s: float | None = None
    size_bytes: int | None = None
    event_source: EventSource | None = None
    is_watching: bool = False  # it reports changes to a path that exists
    keeps_tty: int = 0  # the terminal that hangs up when this and its copies are closed, as in Process.tty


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
    environment: dict[str, str] | None = None  # only the launchers' keys, and those that host.identity names
    matches_protected_pattern: bool = False  # decided at scan time: only then is the command line unmasked
    patterns_checked: int | None = None  # where argv is cut: a checksum of the patterns tried on the whole of it


class Wait(Struct, frozen=True, omit_defaults=True):
    """Where one thread sleeps in the kernel."""

    channel: str
    fd: int | None = None
    has_timeout: bool | None = None
    kind: WaitKind = "other"  # the default is for stored snapshots that lack it
    is_shared: bool | None = None  # of a mutex: other processes can reach its memory


class Counters(Struct, frozen=True, array_like=True, gc=False):
    """Running totals at one moment. Stored by position."""

    at_s: float
    cpu_s: float
    rss_pages: int
    descriptor_count: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    read_calls: int | None = None
    write_calls: int | None = None


class Closeup(Struct, frozen=True, omit_defaults=True):
    """The dearer facts, gathered only for families that may be listed."""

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

    start_ticks: int
    ppid: int
    uptime_s: float
    quiet_since_uptime_s: float
    counters: Counters


class Machine(Struct, frozen=True):
    host_id: str
    boot_id: str
    ticks_per_s: int
    page_bytes: int
    memory_bytes: int
    observer_pid: int
    observer_uid: int
    is_sandboxed: bool = False  # pt runs in a private PID namespace, such as a container's
    hides_other_users: bool = False  # their processes are missing from the table

    def start_id(self, process: Process) -> str:
        return f"{self.boot_id}:{process.start_ticks}:{process.pid}"


class Snapshot(Struct, frozen=True):
    machine: Machine
    taken_at: float  # seconds since the epoch
    uptime_s: float
    sample_s: float
    processes: list[Process]
    cpu_used_s: dict[int, float]  # during the sample, reaped children included; absent means that it never ran
    identities: dict[int, Identity]
    descriptors: dict[int, tuple[Descriptor, ...] | None]  # None when they could not be read
    closeups: dict[int, Closeup]
    holders: dict[int, tuple[Holder, ...]] = {}  # by inode, from a pass over every readable process
    lock_waits: dict[int, tuple[int, ...]] = {}  # waiter -> holders
    unit_main_pids: dict[str, int] = {}  # by cgroup, as systemd reports them
    baselines: dict[int, Baseline] = {}
    unreadable_pids: tuple[int, ...] = ()
    launcher_files: dict[int, dict[str, LauncherFiles]] = {}  # by marked process, then by launcher
    launchers_sought: tuple[str, ...] = ()  # every process that might be one of these has been identified
    listening_ports: tuple[int, ...] = ()  # read only for a goal or a snapshot
