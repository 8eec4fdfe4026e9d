"""What launchd must be told about the timer, or what to tell it where the user has no desktop session."""

import os
import shlex

from process_triage.workflow.setup.catalog import AGENT_LABEL, Installation, agent_path
from process_triage.workflow.setup.edits import Edit
from process_triage.workflow.setup.user_manager import TIMER_IS_OFF, Orders, ask

DOMAIN = f"gui/{os.getuid()}"
SERVICE = f"{DOMAIN}/{AGENT_LABEL}"
BOOTOUT = ("launchctl", "bootout", SERVICE)
OWN_DOMAIN = "gui/$(id -u)"  # for a person to type: under sudo, DOMAIN is root's
NO_DESKTOP = "launchd has no desktop session for this user, as happens over ssh and under sudo."
REMEDY = f"Run this again in a terminal on the desktop. If the timer was switched off: launchctl enable {SERVICE}"


def to_set_up(edit: Edit, ours: Installation, *, may_start: bool) -> Orders:
    if ask(("launchctl", "print", DOMAIN)).failure:
        command = f"launchctl bootstrap {OWN_DOMAIN} {shlex.quote(agent_path(ours))}"
        return Orders(note=f"{NO_DESKTOP} The timer starts at the next login, or in a desktop's terminal by: {command}")
    if _is_loaded():
        return _loading(ours, is_loaded=True) if edit.rewrites else Orders()
    return _loading(ours, is_loaded=False) if may_start else Orders(note=TIMER_IS_OFF)


def to_undo(edit: Edit, ours: Installation) -> Orders:
    if not any(step.action == "remove" for step in edit.steps):
        return _loading(ours, is_loaded=True) if _is_loaded() else Orders()
    if ask(("launchctl", "print", DOMAIN)).failure:
        return Orders(note=f"{NO_DESKTOP} If one runs the timer: launchctl bootout {OWN_DOMAIN}/{AGENT_LABEL}")
    return Orders(before=(BOOTOUT,) * _is_loaded())


def _is_loaded() -> bool:
    return not ask(("launchctl", "print", SERVICE)).failure


def _loading(ours: Installation, *, is_loaded: bool) -> Orders:
    """launchd reads the file only as it loads it, and will not load a job twice."""
    bootstrap = ("launchctl", "bootstrap", DOMAIN, agent_path(ours))
    return Orders(after=(*[BOOTOUT] * is_loaded, bootstrap), remedy=REMEDY)
