"""A command under `pt run`. It starts before msgspec could be imported, so these are plain tuples."""

from typing import NamedTuple

KEEPER_NAME = "pt-run"  # in the process table, and as a launcher
RUN_VARIABLE = "PT_RUN_ID"
RUN_FORMAT_VERSION = 1
# What a multiplexer, editor or terminal sets for all that is started in it.
TERMINAL_VARIABLES = frozenset(
    (
        *("TMUX", "TMUX_PANE", "STY", "ZELLIJ_PANE_ID", "VIMRUNTIME", "NVIM", "INSIDE_EMACS", "JPY_PARENT_PID"),
        *("VSCODE_PID", "VSCODE_IPC_HOOK_CLI", "VSCODE_GIT_IPC_HANDLE"),
        *("TERM_PROGRAM", "TERMINAL_EMULATOR", "WINDOWID", "KITTY_PID", "GNOME_TERMINAL_SCREEN"),
    )
)


def run_id_of(keeper_pid: int, keeper_start_stamp: int) -> str:
    return f"{keeper_pid}-{keeper_start_stamp}"


class RunRequest(NamedTuple):
    command: tuple[str, ...]
    report_only: bool = False
    fail_on_leak: bool = False
    grace_s: float | None = None
    config_path: str | None = None


class Run(NamedTuple):
    """What is remembered of a run. Stored by position, so new fields go last, with a default."""

    format_version: int
    id: str
    outer_id: str | None  # of the run that this one is inside
    command_pid: int
    command_start_stamp: int
    ends_leftovers: bool
    had_children: bool  # a shell that execs pt hands it its own, so not all that pt adopts is the command's
    # The place where it began, by which its own jobs differ from those started in a tmux that it opened:
    sid: int
    outputs: tuple[str, ...]  # the path of a file or terminal, or the inode of a pipe or socket
    terminal_variables: dict[str, str]
    # How it ended:
    unwatched_uptime_s: float | None = None  # the command exited then, or pt run was killed
    closed_uptime_s: float | None = None  # nothing born from then on is the run's
    is_cleaned: bool = False  # pt run has dealt with its leftovers
    reaped_names: tuple[tuple[str, int], ...] = ()  # of orphans that have ended, each with a start stamp
