"""`pt tui`."""

import importlib.util
import os
import signal
from types import FrameType
from typing import TYPE_CHECKING

from process_triage.cli import streams
from process_triage.cli.apply import settle_option
from process_triage.cli.boundary import ENDING_SIGNALS
from process_triage.cli.options import (
    chosen_limits,
    chosen_selection,
    command,
    current,
    limit_options,
    open_context,
    selection_options,
)
from process_triage.model.errors import ErrorCode, TriageError, bad_argument, missing_extra

if TYPE_CHECKING:
    from process_triage.tui.app import ReviewApp


@command("pt tui", "pt tui --cwd ~/src/shop --min-age 10m", "pt tui --max-risk high")
@settle_option
@selection_options
@limit_options
def tui(settle_s: float) -> None:
    """Review the families interactively, and act on some.

    Press ? for the keys. Nothing is signalled until you confirm it.
    """
    if importlib.util.find_spec("textual") is None:
        raise missing_extra("tui", "pt tui")
    _require_terminal()
    from process_triage.tui.app import ReviewApp
    from process_triage.workflow.review import Calls

    with open_context() as context:
        calls = Calls(chosen_selection(context), chosen_limits(context), current().common.get("config_path"), settle_s)
    app = ReviewApp(calls)
    ending_signal = _run_until_signalled(app)
    for session_id in app.acted_in:
        streams.tell(f"What was done: pt report --session {session_id}")
    if ending_signal:
        signal.raise_signal(ending_signal)
    if app.crash:
        raise app.crash


def _require_terminal() -> None:
    instead = "Use `pt` for a table and `pt clean` to act."
    if current().format != "table":
        raise bad_argument("pt tui has no output to format.", "Use `pt --format` or `pt report`.")
    # Textual draws on standard error.
    if not (os.isatty(streams.STDIN) and os.isatty(streams.STDERR)) or os.environ.get("TERM") == "dumb":
        raise TriageError(ErrorCode.CAPABILITY_MISSING, "pt tui needs an interactive terminal.", instead)
    if not streams.encoding().lower().startswith("utf"):
        raise TriageError(ErrorCode.CAPABILITY_MISSING, "pt tui needs a UTF-8 locale, such as LANG=C.UTF-8.", instead)


def _run_until_signalled(app: "ReviewApp") -> int | None:
    """Returns the signal that ended it, if one did. The usual handlers raise, which would leave the terminal raw."""
    received: list[int] = []

    def leave(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        app.leave_soon()

    handled = [number for number in (*ENDING_SIGNALS, signal.SIGALRM) if callable(signal.getsignal(number))]
    usual = {number: signal.signal(number, leave) for number in handled}
    try:
        app.run()
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    return received[0] if received else None
