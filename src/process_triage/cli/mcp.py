"""`pt mcp`."""

import importlib.util
import os
import signal

import click

from process_triage.cli import streams
from process_triage.cli.boundary import ENDING_SIGNALS
from process_triage.cli.options import command, current, open_context
from process_triage.model.errors import bad_argument, missing_extra


@command("pt mcp", "pt mcp --allow-apply --config ~/pt-for-agents.toml")
@click.option("--allow-apply", is_flag=True, help="Add the tool that ends a plan's recommended kills.")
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
    from process_triage.mcp.server import TriageServer

    open_context().close()  # a bad config should fail here, in the client's log, and not at the first call
    server = TriageServer(current().common.get("config_path"), allow_apply=allow_apply)
    if os.isatty(streams.STDIN):
        streams.tell("pt: waiting for an MCP client on standard input. Ctrl-C ends it.")
    # An exception could not end the thread that waits on standard input. An apply that is cut short can be resumed.
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    current().has_replied = True  # standard output is the protocol's from here on
    server.run("stdio")
