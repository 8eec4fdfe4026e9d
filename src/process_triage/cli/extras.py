"""`pt tui` and `pt mcp`, which hand over to a front end that is an optional extra."""

import importlib.util
import os
import signal
import threading

import click

from process_triage.cli import flags, streams
from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.invocation import current
from process_triage.cli.tree import command
from process_triage.host.watchdog import started
from process_triage.interruption import ENDING_SIGNALS, noting_signals
from process_triage.model.errors import ErrorCode, TriageError, bad_argument, missing_extra, no_spare_thread
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, limits_for_call
from process_triage.workflow.review import ReviewCalls

THREADS_NEEDED = 4  # for input, output, a call and its reads


@command(
    "pt tui", "pt tui --cwd ~/src/shop --min-age 10m", "pt tui --max-risk high", settings=SELECTION_FLAGS + LIMIT_FLAGS
)
@flags.settle_option
def tui(settle_s: float) -> None:
    """Browse the suspect families on a full screen, and pick which to kill.

    Press ? for the keys. Nothing is signalled until you confirm it.
    """
    if importlib.util.find_spec("textual") is None:
        raise missing_extra("tui", "pt tui")
    _require_terminal()
    _require_threads("pt tui")
    from process_triage.tui.app import ReviewApp  # noqa: PLC0415 - an optional extra

    with configured() as context:
        limits = limits_for_call(context.config.limits, current().given)
        app = ReviewApp(ReviewCalls(chosen_selection(context), limits, current().config_path, settle_s))
    # The usual handlers raise, which would leave the terminal raw.
    with noting_signals((*ENDING_SIGNALS, signal.SIGALRM), app.leave_soon) as received:
        app.run()
    for session_id in app.acted_in:
        streams.tell(f"What was done: pt report --session {session_id}")
    if received:
        signal.raise_signal(received[0])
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


def _require_threads(purpose: str) -> None:
    """Their libraries would fail half way, with the terminal raw or the client waiting."""
    counted = threading.Event()
    threads = [started(counted.wait) for _ in range(THREADS_NEEDED)]
    counted.set()
    for thread in filter(None, threads):
        thread.join()
    if not all(threads):
        raise no_spare_thread(purpose)


@command("pt mcp", "pt mcp --allow-apply --config ~/pt-for-agents.toml")
@click.option("--allow-apply", is_flag=True, help="Also offer the tool that kills what a plan marks kill.")
def mcp(allow_apply: bool) -> None:
    """Serve pt's tools to an MCP client, over standard input and output.

    Without --allow-apply, no tool touches a process.
    """
    if "timeout_s" in current().common:
        raise bad_argument("pt mcp runs until its client leaves.", "Leave out --timeout.")
    try:
        has_sdk = importlib.util.find_spec("mcp.server.mcpserver") is not None  # an SDK before 2 lacks it
    except ImportError:
        has_sdk = False
    if not has_sdk:
        raise missing_extra("mcp", "pt mcp")
    _require_threads("pt mcp")
    from process_triage.mcp.server import TriageServer  # noqa: PLC0415 - an optional extra

    configured().close()  # a bad config should fail here, in the client's log, and not at the first call
    server = TriageServer(current().config_path, allow_apply=allow_apply)
    if os.isatty(streams.STDIN):
        streams.tell("pt: waiting for an MCP client on standard input. Ctrl-C ends it.")
    # An exception could not end the thread that waits on standard input. An apply that is cut short can be resumed.
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    current().has_replied = True  # standard output is the protocol's from here on
    server.run("stdio")
