"""Gives orders to the user's service manager, systemd or launchd."""

import shlex

from msgspec import Struct

from process_triage.host.commands import CommandOutput, own_variables, run_bounded
from process_triage.model.errors import ErrorCode, TriageError

Command = tuple[str, ...]

VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
TIMEOUT_S = 20
TIMER_IS_OFF = "The timer is off. To start it: pt setup timer"


class Orders(Struct, frozen=True):
    """What the manager is told before and after the timer's files change."""

    before: tuple[Command, ...] = ()
    after: tuple[Command, ...] = ()
    note: str | None = None
    remedy: str = "Mend that, and run this again."  # for a command that fails
    stale_link: str | None = None  # by which the manager would start a timer that is gone


def ask(command: Command) -> CommandOutput:
    return run_bounded(command, timeout_s=TIMEOUT_S, limit_bytes=1 << 16, settings=own_variables(VARIABLES))


def run(command: Command, remedy: str) -> None:
    if failure := ask(command).failure:
        raise TriageError(ErrorCode.ACTION_FAILED, f"{shlex.join(command)} failed: {failure.rstrip('.')}.", remedy)
