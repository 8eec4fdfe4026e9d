"""`pt keep`."""

import click

from process_triage.cli import values
from process_triage.cli.options import command, open_context
from process_triage.cli.output import emit
from process_triage.model.errors import bad_argument


@command("pt keep 4242", "pt keep --list", "pt keep --remove 4242")
@click.argument("pids", type=values.PID, nargs=-1, metavar="[PID]...")
@click.option("--list", "lists", is_flag=True, help="List the pinned families. The default without a PID.")
@click.option("--remove", is_flag=True, help="Unpin these families.")
def keep(pids: tuple[int, ...], lists: bool, remove: bool) -> None:
    """Pin a family, so that pt never acts on it.

    A pin holds the processes' identities, so it ends with them and never passes to a reused PID.
    """
    from process_triage.workflow.keep import keep as change_pins

    if lists and (pids or remove):
        raise bad_argument("--list takes no PID.", "Use one of: pt keep PID, pt keep --list, pt keep --remove PID")
    if remove and not pids:
        raise bad_argument("--remove needs a PID.", "See what is pinned: pt keep --list")
    with open_context() as context:
        reply = change_pins(context, remove=pids) if remove else change_pins(context, add=pids)
    emit(reply)
