"""`pt clean` and `pt kill`: plan, confirm, apply, verify."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from process_triage.cli import streams, terminal, values
from process_triage.cli.apply import action_option, dry_run_option, request_from_flags, session_tracker, settle_option
from process_triage.cli.options import (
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
from process_triage.cli.plan import LOOKING
from process_triage.cli.terminal import progress
from process_triage.cli.why import parse_process
from process_triage.model.candidate import Candidate
from process_triage.model.errors import bad_argument
from process_triage.model.outcomes import Applied
from process_triage.model.settings import Action
from process_triage.workflow import locate

if TYPE_CHECKING:
    from process_triage.context import Context
    from process_triage.workflow.cleanup import Aim

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask. The kills then spend the risk budget.")


@command("pt clean", "pt clean --cwd . --min-age 0 --yes", "pt clean --after 4242 --cwd . --min-age 0 --yes")
@yes_option
@dry_run_option
@click.option("--after", "after_pid", type=values.PID, help="First wait for this process to end.")
@settle_option
@limit_options
@selection_options
def clean(yes: bool, dry_run: bool, after_pid: int | None, settle_s: float) -> None:
    """End the families marked kill: plan, confirm, apply, verify.

    With no terminal and no --yes, it refuses.
    """
    from process_triage.workflow import cleanup
    from process_triage.workflow.apply import apply
    from process_triage.workflow.plan import make_plan

    asks_on = None if yes or dry_run else _terminal_or_refuse()
    if after_pid:
        open_context().close()  # a broken config is reported now, and an edit made during the wait still counts
        with progress(f"Waiting for PID {after_pid} to end"):
            locate.wait_for_end(after_pid)
    with open_context() as context:
        with progress(LOOKING):
            plan = make_plan(context, chosen_selection(context))
        if plan.error:
            emit(plan)
            return
        request = replace(request_from_flags(context, plan.session_id, "kill", dry_run), recommended=True, narrow=None)
        if kills := [candidate for candidate in plan.candidates if candidate.recommended_action == "kill"]:
            _confirm_and_act(context, cleanup.Aim(request, kills), asks_on, settle_s)
        else:
            from process_triage.render.table import plan_text

            nothing = cleanup.verified(context, apply(context, replace(request, dry_run=True)), settle_s)
            warnings = tuple(dict.fromkeys((*plan.warnings, *nothing.warnings)))
            emit(replace(nothing, dry_run=dry_run, warnings=warnings), lambda page: plan_text(plan, page))


def _parse_subject(text: str) -> locate.Subject:
    if not text.strip() or text.startswith(":") or text.strip().isdigit():
        return parse_process(text)
    return locate.Subject(name=values.valid_text(text))


@command(
    "pt kill 4242",
    "pt kill :3000",
    "pt kill vite 'python -m http.server'",
    "pt kill --started-by claude",
    "pt kill 4242 --action pause --yes",
)
@click.argument("subjects", type=values.Parsed("process", _parse_subject), nargs=-1, metavar="[PID|:PORT|NAME]...")
@session_option("Take identities from this session's snapshot.")
@action_option
@yes_option
@dry_run_option
@settle_option
@limit_options
@selection_options
def kill(
    subjects: tuple[locate.Subject, ...],
    session_id: str | None,
    action: Action,
    yes: bool,
    dry_run: bool,
    settle_s: float,
) -> None:
    """End the families that you name, such as review rows: confirm, apply, verify.

    :PORT names the family that listens on it, never its clients. NAME, or --started-by alone, reaches only what pt
    lists as kill or review under the same flags; NAME is a whole word of a program's name, or a glob. The safety gates
    still apply.
    """
    from process_triage.workflow import cleanup

    asks_on = None if yes or dry_run else _terminal_or_refuse()
    with open_context() as context:
        with progress(LOOKING):
            request = request_from_flags(context, session_id, action, dry_run)
            aimed = cleanup.aim(context, replace(request, narrow=narrowing()), subjects)
        _confirm_and_act(context, aimed, asks_on, settle_s)


def _terminal_or_refuse() -> int:
    descriptor = terminal.conversation_descriptor(current())
    if descriptor is None:
        raise bad_argument(
            "There is no terminal to ask on.", "Add --yes to act, or --dry-run to see what would happen."
        )
    return descriptor


def _confirm_and_act(context: "Context", aimed: "Aim", asks_on: int | None, settle_s: float) -> None:
    from process_triage.workflow import cleanup

    if asks_on is not None:
        with progress("Checking the gates"):
            preview = cleanup.preview(context, aimed)
        if not preview.actions:
            emit(replace(cleanup.verified(context, preview, settle_s), dry_run=False))
            return
        if not _person_agrees(aimed.families, preview, asks_on):
            declined = replace(cleanup.verified(context, preview, settle_s), error=None)
            emit(declined, lambda page: "Nothing was done.")
            return
        aimed = cleanup.as_confirmed(aimed, preview)
    with progress("Acting"):
        applied = cleanup.act(context, aimed, on_event=session_tracker())
    with progress("Verifying"):
        cleaned = cleanup.verified(context, applied, settle_s)
    emit(cleaned)


def _person_agrees(families: Sequence[Candidate], preview: Applied, descriptor: int) -> bool:
    from process_triage.render.table import consent_list, consent_question

    is_in_view = streams.write_text(
        consent_list(families, preview, terminal.page_for(current(), descriptor)), descriptor
    )
    return is_in_view and terminal.confirm(f"\n{consent_question(families, preview)}", descriptor)
