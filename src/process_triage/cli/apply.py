"""`pt agent apply` and `pt agent verify`."""

from collections.abc import Callable
from typing import Any

import click

from process_triage.cli import flags
from process_triage.cli.flags import configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import command
from process_triage.model.replies import Event
from process_triage.model.settings import ACTIONS
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, flag_of
from process_triage.workflow.apply import apply_as_asked, apply_request, must_start_again
from process_triage.workflow.verify import verify as verify_session

action_option = click.option(
    "--action",
    type=click.Choice(ACTIONS, case_sensitive=False),
    default="kill",
    help="What to do. throttle lowers the priority, stop runs the supervisor's stop command, and reap asks a zombie's "
    "parent to remove it. Default: kill.",
)


def session_tracker() -> Callable[[Event], None]:
    """Notes the session as soon as there is one, so that a timeout or crash can say what to resume."""
    invocation = current()

    def note(event: Event) -> None:
        invocation.session_id = event.session_id

    return note


@command(
    "pt agent apply --session SESSION --recommended --dry-run",
    "pt agent apply --session SESSION --recommended --yes --max-kills 5",
    "pt agent apply --pids 4242 --action pause --yes",
    "pt agent apply --session SESSION --resume",
    settings=SELECTION_FLAGS + LIMIT_FLAGS,
)
@flags.session_option("Act on this session's plan. Without it, pt makes a new plan first.")
@flags.recommended_option
@flags.pids_option(help="Act on these processes' families.")
@flags.targets_option
@action_option
@flags.consent_option
@flags.dry_run_option
@click.option("--resume", is_flag=True, help="Finish an interrupted run, with the targets and limits that it had.")
def apply(session_id: str | None, targets: tuple[str, ...], yes: bool, resume: bool, **fields: Any) -> None:
    """Kill or otherwise act on families that pass the safety checks.

    Exits 2 when it acted, 0 when there was nothing to do, 3 when an action failed and 4 when a check refused one.
    """
    with configured() as context, progress("Applying"):
        request = apply_request(context, current().given, session_id, start_ids=targets, **fields)
        resume = resume and not (yes and must_start_again(context, request))
        reply = apply_as_asked(context, request, yes=yes, resumes=resume, spell=flag_of, on_event=session_tracker())
    emit(reply)


@command("pt agent verify --session SESSION", "pt agent verify --session SESSION --settle 10s")
@flags.session_option("The session that was applied.", required=True)
@flags.settle_option
def verify(session_id: str, settle_s: float) -> None:
    """Tell what became of each process that `apply` acted on.

    Exits 3 unless every action had its effect.
    """
    with configured() as context, progress("Watching for restarts"):
        reply = verify_session(context, session_id, settle_s=settle_s)
    emit(reply)
