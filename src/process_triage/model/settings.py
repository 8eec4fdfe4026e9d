"""The config, and the data that judgement rests on: signatures, launchers and likelihoods."""

from typing import Literal, get_args

from msgspec import Struct

from process_triage.options import Budget, Limits, Patience, Selection

Classification = Literal["useful", "useful_bad", "abandoned", "zombie"]
Action = Literal["kill", "pause", "resume", "throttle", "stop", "reap"]
Level = Literal["low", "medium", "high"]
LauncherKind = Literal["agent", "ci", "test", "run"]
Role = Literal[
    "wrapper",  # only starts another program
    "shell",
    "worker",  # of a test runner
    "pool",  # a worker that may be running any code
    "stdio_server",
    "browser",
    "dev_server",
    "watcher",  # rebuilds or restarts something when files change
    "test_runner",
    "filter",  # its only product is its output
    "helper",  # part of another program
    "shim",
    "kernel",
    "daemon",  # detaches on purpose, and tends to pile up
    "service",
    "multiplexer",
    "terminal",
    "interactive",  # an editor or pager
    "agent",
]

CLASSES: tuple[Classification, ...] = get_args(Classification)
ACTIONS: tuple[Action, ...] = get_args(Action)


class Signature(Struct, frozen=True, forbid_unknown_fields=True):
    """How to recognise a program, and what is known about it."""

    name: str
    role: Role = "service"
    programs: tuple[str, ...] = ()  # globs over its name, executable, script or module; one must match
    arguments: tuple[str, ...] = ()  # globs over its other arguments; each must match one
    prior: float | None = None  # of being abandoned, in place of the fitted one
    protected: bool = False
    holds_unsaved_state: bool = False
    scratch: tuple[str, ...] = ()  # globs of its own cache or profile, which are not output
    restart: str | None = None
    holds: tuple[str, ...] = ()  # globs of files; it matches only a process that has such a file open
    flags: tuple[str, ...] = ()  # like `arguments`, but only an interpreter's own, before its script
    is_built_in: bool = False


class Launcher(Struct, frozen=True, forbid_unknown_fields=True):
    """What a program that starts other programs leaves on them, and how to tell that it has ended."""

    name: str
    markers: tuple[str, ...]  # environment variables, as NAME or NAME=VALUE; any one marks a process
    kind: LauncherKind = "agent"
    id_variables: tuple[str, ...] = ()  # the first that is set names the session or job
    pid_variables: tuple[str, ...] = ()  # the last number in each is the launcher's PID
    programs: tuple[str, ...] = ()  # globs over its own process's names; with neither, its end is never known
    keep_when: tuple[str, ...] = ()  # NAME=VALUE, by which a job says that a process is to outlive it
    runs_beside: tuple[str, ...] = ()  # programs that show, inside a container, that the launcher ran in there too
    task_outputs: tuple[str, ...] = ()  # where its own tasks write: globs of a file, "pipe" or "terminal"
    starts_stdio_servers: bool = False
    command_variables: tuple[str, ...] = ()  # set on its shell commands, and not on its stdio servers
    ends_leftovers: bool = False  # when it finishes, it ends all that bears its marker
    command_pattern: str | None = None  # finds the command inside the shell text that it wraps around one
    folders: tuple[str, ...] = ()  # of its own files, as $VARIABLE/rest; the first whose variable is set counts
    session_file: str | None = None  # in that folder; {pid} is its PID
    handover_files: str | None = None  # a glob in that folder, of jobs that took over an ended session's tasks
    resume_arguments: tuple[str, ...] = ()  # with one of these, a new process takes up an earlier session
    daemon_arguments: tuple[str, ...] = ()  # with one of these first, it is the daemon that carries on its sessions


class Config(Struct, frozen=True):
    selection: Selection = Selection()
    limits: Limits = Limits()
    budget: Budget = Budget()
    patience: Patience = Patience()
    protected_patterns: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()
    launchers: tuple[Launcher, ...] = ()
    retention_days: float = 14.0
    protected_programs: tuple[Signature, ...] = ()  # of the user who called sudo: they protect, and decide nothing else


class Likelihoods(Struct, frozen=True):
    origin: str
    prior: dict[Classification, float]
    factors: dict[str, dict[str, dict[Classification, float]]]  # factor -> value -> P(value | class)


class Policy(Struct, frozen=True):
    """All that judgement needs besides a snapshot."""

    likelihoods: Likelihoods
    signatures: tuple[Signature, ...]
    patience: Patience = Patience()
    protected_patterns: tuple[str, ...] = ()
    pinned: frozenset[str] = frozenset()  # start ids
    include_root: bool = False
    launchers: tuple[Launcher, ...] = ()
    job_over: bool = False
    protected_programs: tuple[Signature, ...] = ()
    mine: bool = False
