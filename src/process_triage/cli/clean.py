"""The everyday commands that change something: `pt clean`, `pt kill` and `pt keep`."""

from collections.abc import Sequence

import click
from msgspec.structs import replace

from process_triage.cli import flags, streams, terminal
from process_triage.cli.apply import action_option, session_tracker
from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import LOOKING, progress
from process_triage.cli.tree import command
from process_triage.context import Context
from process_triage.model.candidate import Candidate
from process_triage.model.errors import bad_argument
from process_triage.model.outcomes import Applied
from process_triage.model.settings import Action
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, parse_pid, parse_ports, valid_text
from process_triage.render.table import consent_list, consent_question, plan_text
from process_triage.workflow import cleanup, locate
from process_triage.workflow.apply import apply, apply_request
from process_triage.workflow.keep import keep as change_pins
from process_triage.workflow.plan import make_plan, narrowing_of

yes_option = click.option(
    "--yes", "-y", is_flag=True, help="Do not ask. The kills then count against the daily risk budget."
)


@command(
    "pt clean",
    "pt clean --cwd . --min-age 0 --yes",
    "pt clean --after 4242 --cwd . --min-age 0 --yes",
    settings=SELECTION_FLAGS + LIMIT_FLAGS,
)
@yes_option
@flags.dry_run_option
@click.option("--after", "after_pid", type=flags.PID, help="First wait for this process to end.")
@flags.settle_option
def clean(yes: bool, dry_run: bool, after_pid: int | None, settle_s: float) -> None:
    """Kill the families that are clearly abandoned, after showing them and asking.

    Afterwards it checks that they are gone. With no terminal and no --yes, it refuses.
    """
    asks_on = None if yes or dry_run else _terminal_or_refuse()
    if after_pid:
        configured().close()  # a broken config is reported now, and an edit made during the wait still counts
        with progress(f"Waiting for PID {after_pid} to end"):
            cleanup.wait_for_end(after_pid)
    with configured() as context:
        with progress(LOOKING):
            plan = make_plan(context, chosen_selection(context))
        if plan.error:
            emit(plan)
            return
        request = apply_request(context, current().given, plan.session_id, recommended=True, dry_run=dry_run)
        request = replace(request, narrow=None)  # the plan was made under these flags
        if kills := plan.kills:
            _confirm_and_act(context, cleanup.Aim(request, kills), asks_on, settle_s)
        else:
            nothing = cleanup.verified(context, apply(context, replace(request, dry_run=True)), settle_s)
            warnings = tuple(dict.fromkeys((*plan.warnings, *nothing.warnings)))
            emit(replace(nothing, dry_run=dry_run, warnings=warnings), lambda page: plan_text(plan, page))


def _parse_subject(text: str) -> locate.Subject:
    if text.startswith(":"):
        return locate.Subject(ports=parse_ports(text[1:]))
    is_pid = not text.strip() or text.strip().isdigit()
    return locate.Subject(pid=parse_pid(text)) if is_pid else locate.Subject(name=valid_text(text))


@command(
    "pt kill 4242",
    "pt kill :3000",
    "pt kill :3000-3010",
    "pt kill vite 'python -m http.server'",
    "pt kill --started-by claude",
    "pt kill 4242 --action pause --yes",
    settings=SELECTION_FLAGS + LIMIT_FLAGS,
)
@click.argument("subjects", type=flags.Parsed("process", _parse_subject), nargs=-1, metavar="[PID|:PORT|NAME]...")
@flags.session_option("Act only on the very processes that this session recorded.")
@action_option
@yes_option
@flags.dry_run_option
@flags.settle_option
def kill(
    subjects: tuple[locate.Subject, ...],
    session_id: str | None,
    action: Action,
    yes: bool,
    dry_run: bool,
    settle_s: float,
) -> None:
    """Kill the families that you name by PID, port or program, after showing them and asking.

    :PORT names the family that listens on it, never its clients, and :FIRST-LAST each that listens in that range. A
    port that a container publishes stops that container. NAME, or --started-by alone, reaches only what pt lists as
    kill or review under the same flags; NAME is a container's name, a whole word of a program's, or a glob. The safety
    checks still apply.
    """
    asks_on = None if yes or dry_run else _terminal_or_refuse()
    with configured() as context:
        with progress(LOOKING):
            request = apply_request(context, current().given, session_id, action=action, dry_run=dry_run)
            aimed = cleanup.aim(context, replace(request, narrow=narrowing_of(current().given)), subjects)
        _confirm_and_act(context, aimed, asks_on, settle_s)


@command("pt keep 4242", "pt keep --list", "pt keep --remove 4242")
@click.argument("pids", type=flags.PID, nargs=-1, metavar="[PID]...")
@click.option("--list", "lists", is_flag=True, help="List the pinned families. The default without a PID.")
@click.option("--remove", is_flag=True, help="Unpin these families.")
def keep(pids: tuple[int, ...], lists: bool, remove: bool) -> None:
    """Pin a family, so that pt never kills it.

    A pin ends with its processes, and never passes to another process that reuses the PID.
    """
    if lists and (pids or remove):
        raise bad_argument("--list takes no PID.", "Use one of: pt keep PID, pt keep --list, pt keep --remove PID")
    if remove and not pids:
        raise bad_argument("--remove needs a PID.", "See what is pinned: pt keep --list")
    with configured() as context:
        reply = change_pins(context, remove=pids) if remove else change_pins(context, add=pids)
    emit(reply)


def _terminal_or_refuse() -> int:
    descriptor = terminal.conversation_descriptor(current())
    if descriptor is None:
        raise bad_argument(
            "There is no terminal to ask on.", "Add --yes to act, or --dry-run to see what would happen."
        )
    return descriptor


def _confirm_and_act(context: Context, aimed: cleanup.Aim, asks_on: int | None, settle_s: float) -> None:
    if asks_on is not None:
        with progress("Running the safety checks"):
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
    is_in_view = streams.write_text(
        consent_list(families, preview, terminal.page_for(current(), descriptor)), descriptor
    )
    return is_in_view and terminal.confirm(f"\n{consent_question(families, preview)}", descriptor)
