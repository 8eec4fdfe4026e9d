"""What the user's systemd must be told about the timer, or what to tell it where it does not answer."""

import os
import shlex

from process_triage.workflow.setup.catalog import TIMER_NAME, Installation, units_folder
from process_triage.workflow.setup.edits import Edit
from process_triage.workflow.setup.user_manager import TIMER_IS_OFF, Orders, ask

SYSTEMCTL = ("systemctl", "--user")
RELOAD = (*SYSTEMCTL, "daemon-reload")
ENABLE = (*SYSTEMCTL, "enable", "--now", TIMER_NAME)
DISABLE = (*SYSTEMCTL, "disable", "--now", TIMER_NAME)
NO_MANAGER = "No systemd user manager answers"


def to_set_up(edit: Edit, ours: Installation, *, may_start: bool) -> Orders:
    is_on = _timer_is_on()
    if is_on is None:
        commands = f"{shlex.join(RELOAD)} && {shlex.join(ENABLE)}"
        return Orders(note=f"{NO_MANAGER}, so pt cannot start the timer. In a login session, run: {commands}")
    if may_start and not is_on:
        return Orders(after=(RELOAD, ENABLE))
    return Orders(after=(RELOAD,) * bool(edit.rewrites), note=None if is_on else TIMER_IS_OFF)


def to_undo(edit: Edit, ours: Installation) -> Orders:
    answers = _timer_is_on() is not None
    if not any(step.what == "timer" and step.action == "remove" for step in edit.steps):
        return Orders(after=(RELOAD,) * answers)
    link = os.path.join(units_folder(ours), "timers.target.wants", TIMER_NAME)
    if answers:
        return Orders((DISABLE,), (RELOAD,), stale_link=link)
    return Orders(note=f"{NO_MANAGER}. If one runs the timer: systemctl --user stop {TIMER_NAME}", stale_link=link)


def _timer_is_on() -> bool | None:
    """None when no manager answers."""
    shown = ask((*SYSTEMCTL, "show", "--property=ActiveState,UnitFileState", TIMER_NAME))
    if shown.failure or not shown.stdout:
        return None
    return {b"ActiveState=active", b"UnitFileState=enabled"} <= set(shown.stdout.split())
