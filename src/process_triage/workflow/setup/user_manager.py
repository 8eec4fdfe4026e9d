"""Asks the user's systemd to start or stop the timer."""

import shlex

from process_triage.host.commands import CommandOutput, own_variables, run_bounded
from process_triage.model.errors import ErrorCode, TriageError
from process_triage.workflow.setup.catalog import TIMER_NAME

Command = tuple[str, ...]

SYSTEMCTL = ("systemctl", "--user")
RELOAD = (*SYSTEMCTL, "daemon-reload")
ENABLE = (*SYSTEMCTL, "enable", "--now", TIMER_NAME)
DISABLE = (*SYSTEMCTL, "disable", "--now", TIMER_NAME)
VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
TIMEOUT_S = 20


def _ask(command: Command) -> CommandOutput:
    return run_bounded(command, timeout_s=TIMEOUT_S, limit_bytes=1 << 16, settings=own_variables(VARIABLES))


def timer_is_on() -> bool | None:
    """None when no manager answers."""
    shown = _ask((*SYSTEMCTL, "show", "--property=ActiveState,UnitFileState", TIMER_NAME))
    if shown.failure or not shown.stdout:
        return None
    return {b"ActiveState=active", b"UnitFileState=enabled"} <= set(shown.stdout.split())


def run(command: Command) -> None:
    if failure := _ask(command).failure:
        message = f"{shlex.join(command)} failed: {failure.rstrip('.')}."
        raise TriageError(ErrorCode.ACTION_FAILED, message, "Mend that, and run this again.")
