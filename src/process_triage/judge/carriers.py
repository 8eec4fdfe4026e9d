"""Markers are inherited without end: a person's job in a tmux or an editor that an agent once opened bears them too."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from signal import SIGHUP

from process_triage.judge.markers import Mark, Markers
from process_triage.judge.view import View

# What a multiplexer, editor or terminal sets for all that is started in it.
PID_IN_VARIABLE = {"TMUX": r",(\d{1,9}),\d+$", "STY": r"^(\d{1,9})\.", "VSCODE_PID": r"^(\d{1,9})$"}
VARIABLES = frozenset(PID_IN_VARIABLE).union(
    ("ZELLIJ_PANE_ID", "VIMRUNTIME", "NVIM", "INSIDE_EMACS", "VSCODE_IPC_HOOK_CLI", "VSCODE_GIT_IPC_HANDLE"),
    ("TERM_PROGRAM", "TERMINAL_EMULATOR", "WINDOWID", "KITTY_PID", "GNOME_TERMINAL_SCREEN", "JPY_PARENT_PID"),
)
ONE_COMMAND_S = 60  # the jobs of one shell command start closer together than this
MOST_ELDERS = 64


def signs_of(view: View, pid: int) -> dict[str, str]:
    environment = view.identity(pid).environment or {}
    signs = {name: value for name, value in environment.items() if name in VARIABLES}
    return {name: value for name, value in signs.items() if (name, value) != ("TERM_PROGRAM", "tmux")}


def elders_of(view: View, pid: int) -> Iterator[int]:
    """The programs that may have started it, through a shell that has since exited."""
    group = islice(view.groups.get(view.table[pid].pgid, ()), MOST_ELDERS)
    elders = takewhile(lambda other: view.seniority(other) < view.seniority(pid), group)
    return (elder for elder in elders if view.program(elder).role is None or view.program(elder).script)


def is_second_hand(markers: Markers, mark: Mark) -> bool:
    return _came_from_a_daemon(markers, mark) or _came_through_a_carrier(markers, mark)


def _came_from_a_daemon(markers: Markers, mark: Mark) -> bool:
    """One that the launcher detached, and that started this much later."""
    view = markers.view
    return not mark.launcher.ends_leftovers and any(
        (view.table[elder].leads_session or view.table[elder].ignores(SIGHUP))
        and view.age_s(elder) - view.age_s(mark.bearer) > ONE_COMMAND_S
        and markers.bears(elder, mark)
        for elder in elders_of(view, mark.bearer)
    )


def _came_through_a_carrier(markers: Markers, mark: Mark) -> bool:
    """An agent may also just run inside one."""
    view, pid, launcher_pid = markers.view, mark.bearer, next(iter(mark.pids), None)
    if not (signs := signs_of(view, pid)):
        return False
    older = [carrier for carrier in view.personal_programs if view.seniority(carrier) < view.seniority(pid)]
    # What the launcher started itself has the same signs as the carrier that it started.
    if any(markers.bears(carrier, mark) and signs_of(view, carrier) != signs for carrier in older):
        return True
    for name, value in signs.items():
        match = re.search(PID_IN_VARIABLE[name], value) if name in PID_IN_VARIABLE else None
        carrier = int(match[1]) if match else None
        if carrier in older and view.identity(carrier).environment is not None:
            continue  # it can be read, and did not pass the marker on
        if (carrier and launcher_pid and carrier > launcher_pid) or _was_typed_at_a_prompt(view, pid):
            return True
    return False


def _was_typed_at_a_prompt(view: View, pid: int) -> bool:
    """Only an interactive shell gives each job a process group of its own."""
    process, stdin = view.table[pid], view.stdio(pid, 0)
    return process.pgid != process.sid and not (stdin and stdin.kind == "unix")
