"""Markers are inherited without end: a person's job in a tmux or an editor that an agent once opened bears them too."""

import re
from collections.abc import Callable

from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.view import View

# What a multiplexer, editor or terminal sets for all that is started in it.
PID_IN_VARIABLE = {"TMUX": r",(\d{1,9}),\d+$", "STY": r"^(\d{1,9})\.", "VSCODE_PID": r"^(\d{1,9})$"}
VARIABLES = frozenset(PID_IN_VARIABLE).union(
    ("ZELLIJ_PANE_ID", "VIMRUNTIME", "NVIM", "INSIDE_EMACS", "VSCODE_IPC_HOOK_CLI", "VSCODE_GIT_IPC_HANDLE"),
    ("TERM_PROGRAM", "TERMINAL_EMULATOR", "WINDOWID", "KITTY_PID", "GNOME_TERMINAL_SCREEN", "JPY_PARENT_PID"),
)


def signs_of(view: View, pid: int) -> dict[str, str]:
    environment = view.identity(pid).environment or {}
    signs = {name: value for name, value in environment.items() if name in VARIABLES}
    return {name: value for name, value in signs.items() if (name, value) != ("TERM_PROGRAM", "tmux")}


def possible_carriers(view: View) -> list[int]:
    return [pid for pid, row in view.table.items() if not row.is_zombie and view.program(pid).role in PERSONAL_ROLES]


def is_second_hand(
    view: View, pid: int, carriers: list[int], bears_marker: Callable[[int], bool], launcher_pid: int | None
) -> bool:
    """Whether the marker may have come through a carrier. An agent may also just run inside one."""
    signs = signs_of(view, pid)
    older = [carrier for carrier in carriers if view.seniority(carrier) < view.seniority(pid)]
    # What the launcher started itself has the same signs as the carrier that it started.
    if signs and any(bears_marker(carrier) and signs_of(view, carrier) != signs for carrier in older):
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
