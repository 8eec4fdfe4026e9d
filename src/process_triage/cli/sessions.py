"""`pt agent diff`, `sessions` and `tail`."""

import click

from process_triage.cli import values
from process_triage.cli.options import command, current, open_context, session_option
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress


@command("pt agent diff --base SESSION", "pt agent diff --base SESSION --compare LATER_SESSION")
@click.option("--base", type=values.SESSION, required=True, help="The earlier session.")
@click.option("--compare", type=values.SESSION, help="The later one. Default: now, under the base's selection.")
def diff(base: str, compare: str | None) -> None:
    """Tell which candidates are new, resolved, changed or persisting.

    A base that has only a snapshot is judged whatever the age.
    """
    from process_triage.workflow.diff import diff as compare_sessions

    with open_context() as context, progress("Comparing"):
        reply = compare_sessions(context, base, compare)
    emit(reply)


@command("pt agent sessions", "pt agent sessions --session SESSION", "pt agent sessions --prune")
@session_option("Only this session.")
@click.option("--prune", is_flag=True, help="Delete the sessions older than retention_days.")
def sessions(session_id: str | None, prune: bool) -> None:
    """List sessions, with each one's state and what is left to do."""
    from process_triage.workflow.sessions import sessions as list_sessions

    with open_context() as context, progress("Reading sessions"):
        reply = list_sessions(context, session_id, prune=prune)
    emit(reply)


@command("pt agent tail --session SESSION", "pt agent tail --session SESSION --follow")
@session_option("The session whose events to print.", required=True)
@click.option("--follow", "-f", is_flag=True, help="Go on until no command is running on the session.")
def tail(session_id: str, follow: bool) -> None:
    """Print a session's progress events as JSON Lines."""
    from process_triage.workflow.sessions import tail as read_events

    if current().format == "json":
        current().common["format"] = "jsonl"  # one line each, even with --verbose
    with open_context() as context:
        for event in read_events(context, session_id, follow=follow):
            if not emit(event):
                return
