"""`pt agent apply` and `pt agent verify`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from process_triage.cli import values
from process_triage.cli.options import (
    chosen_limits,
    chosen_selection,
    command,
    current,
    limit_options,
    narrowing,
    open_context,
    selection_options,
    session_option,
)
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.model.errors import bad_argument
from process_triage.model.replies import Event
from process_triage.model.settings import ACTIONS, Action

if TYPE_CHECKING:
    from process_triage.context import Context
    from process_triage.workflow.orders import ApplyRequest

action_option = click.option(
    "--action", type=click.Choice(ACTIONS, case_sensitive=False), default="kill", help="What to do. Default: kill."
)
dry_run_option = click.option(
    "--dry-run",
    is_flag=True,
    # Whoever asks for a reply's size will ask again for the reply. Click handles an absent flag after the given ones.
    callback=lambda _context, _option, given: given or bool(current().common.get("estimate_tokens")),
    help="Check every gate, and touch nothing. --estimate-tokens implies it.",
)
settle_option = click.option(
    "--settle", "settle_s", type=values.DURATION, default=2.0, help="How long to watch for a respawn. Default: 2s."
)


def request_from_flags(context: "Context", session_id: str | None, action: Action, dry_run: bool) -> "ApplyRequest":
    """A request with no targets yet."""
    from process_triage.workflow.orders import ApplyRequest

    return ApplyRequest(
        session_id=session_id,
        selection=chosen_selection(context),
        narrow=None if session_id is None else narrowing(),
        action=action,
        dry_run=dry_run,
        limits=chosen_limits(context),
        include_root=current().selection.get("include_root"),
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
)
@session_option("Act on this session's plan. Without it, plan afresh.")
@click.option("--recommended", is_flag=True, help="Target the candidates marked kill.")
@click.option("--pids", "--pid", "pids", type=values.PIDS, multiple=True, help="Target these processes' families.")
@click.option("--targets", "--target", "targets", type=values.START_IDS, multiple=True, help="The same, by start id.")
@action_option
@click.option("--yes", "-y", is_flag=True, help="Consent to act.")
@dry_run_option
@click.option("--resume", is_flag=True, help="Finish an interrupted run, under its own consent and limits.")
@limit_options
@selection_options
def apply(
    session_id: str | None,
    recommended: bool,
    pids: tuple[tuple[int, ...], ...],
    targets: tuple[tuple[str, ...], ...],
    action: Action,
    yes: bool,
    dry_run: bool,
    resume: bool,
) -> None:
    """Act on families, behind the safety gates.

    Exits 2 when it acted, 0 when there was nothing to do, 3 when an action failed and 4 when a gate refused one.
    """
    from process_triage.workflow import apply as workflow

    if resume and session_id is None:
        raise bad_argument("--resume needs --session.", "`pt agent sessions` lists the interrupted ones.")
    if not (resume or yes or dry_run):
        raise bad_argument("apply needs consent.", "Add --yes to act, or --dry-run to see what would happen.")
    if not (resume or recommended or pids or targets):
        raise bad_argument("No target is named.", "Give --recommended, --pids A,B or --targets START_ID.")
    with open_context() as context, progress("Applying"):
        # A run cut off before its consent was journalled left nothing to resume; the same flags start it again.
        if resume and session_id is not None and yes and (recommended or pids or targets):
            resume = workflow.was_applied(context, session_id)
        if resume and session_id is not None and dry_run:
            from process_triage.workflow.sessions import preview_resume

            reply = preview_resume(context, session_id)
        elif resume and session_id is not None:
            reply = workflow.resume(context, session_id, on_event=session_tracker())
        else:
            request = request_from_flags(context, session_id, action, dry_run)
            named = {"pids": values.joined(pids), "start_ids": values.joined(targets)}
            request = replace(request, recommended=recommended, **named)
            reply = workflow.apply(context, request, on_event=session_tracker())
    emit(reply)


@command("pt agent verify --session SESSION", "pt agent verify --session SESSION --settle 10s")
@session_option("The session that was applied.", required=True)
@settle_option
def verify(session_id: str, settle_s: float) -> None:
    """Tell what became of each target.

    Exits 3 unless every action took hold.
    """
    from process_triage.workflow.verify import verify as verify_session

    with open_context() as context, progress("Watching for respawns"):
        reply = verify_session(context, session_id, settle_s=settle_s)
    emit(reply)
