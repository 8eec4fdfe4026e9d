"""`pt agent introspect`, and `investigate`."""

import click

from process_triage.cli import values
from process_triage.cli.options import command, open_context
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress

deep_option = click.option("--deep", is_flag=True, help="Sample for 3s, and read Python stacks.")


@command("pt agent introspect --pid 4242", "pt agent introspect --pid 4242 --lines 200 --deep")
@click.option("--pid", type=values.PID, required=True, help="The process to look at.")
@click.option("--lines", type=values.COUNT, default=50, help="How many lines of its output. Default: 50.")
@deep_option
def introspect(pid: int, lines: int, deep: bool) -> None:
    """Tell why one process is stuck: vitals, output, errors and a diagnosis.

    A missing or unreadable process gives nulls and a reason, and exit 0.
    """
    from process_triage.workflow.introspect import introspect_reply

    with progress("Watching it"):
        reply = introspect_reply(pid, lines=lines, deep=deep)
    emit(reply)


@command("pt investigate", "pt agent investigate --patterns pytest,node")
@click.option("--patterns", type=values.NAMES, multiple=True, help="Look at these programs, not at AI coding agents.")
@click.option("--lines", type=values.COUNT, default=20, help="How many lines of each one's output. Default: 20.")
@deep_option
def investigate(patterns: tuple[tuple[str, ...], ...], lines: int, deep: bool) -> None:
    """Diagnose running AI coding agents and misbehaving families, worst first."""
    from process_triage.workflow.investigate import investigate as look_around

    with open_context() as context, progress("Watching"):
        reply = look_around(context, patterns=values.joined(patterns), lines=lines, deep=deep)
    emit(reply)
