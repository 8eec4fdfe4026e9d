"""`pt agent diff`, `sessions` and `tail`."""

import click

from process_triage.cli import flags
from process_triage.cli.flags import configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import command
from process_triage.workflow.diff import diff as compare_sessions
from process_triage.workflow.sessions import sessions as list_sessions
from process_triage.workflow.sessions import tail as read_events


@command("pt agent diff --base SESSION", "pt agent diff --base SESSION --compare LATER_SESSION")
@click.option("--base", type=flags.SESSION, required=True, help="The earlier session.")
@click.option("--compare", type=flags.SESSION, help="The later session. Default: a new scan, with the same filters.")
def diff(base: str, compare: str | None) -> None:
    """Compare two plans: which families are new, resolved, changed or still there.

    If the earlier session has only a snapshot, its processes are judged whatever their age.
    """
    with configured() as context, progress("Comparing"):
        reply = compare_sessions(context, base, compare)
    emit(reply)


@command("pt agent sessions", "pt agent sessions --session SESSION", "pt agent sessions --prune")
@flags.session_option("Show only this session.")
@click.option("--prune", is_flag=True, help="Delete the sessions older than the config's retention_days.")
def sessions(session_id: str | None, prune: bool) -> None:
    """List sessions, with each one's state and what is left to do."""
    with configured() as context, progress("Reading sessions"):
        reply = list_sessions(context, session_id, prune=prune)
    emit(reply)


@command("pt agent tail --session SESSION", "pt agent tail --session SESSION --follow")
@flags.session_option("The session whose events to print.", required=True)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until no command is running on the session.")
def tail(session_id: str, follow: bool) -> None:
    """Print a session's progress events as JSON Lines."""
    if current().format == "json":
        current().common["format"] = "jsonl"  # one line each, even with --verbose
    with configured() as context:
        for event in read_events(context, session_id, follow=follow):
            if not emit(event):
                return
