"""The commands that tell why a process is stuck: `why`, `introspect` and `investigate`."""

import re
from functools import partial

import click

from process_triage.cli import flags
from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import command
from process_triage.options import ONE_PROCESS_FLAGS, parse_pid, parse_ports, valid_text
from process_triage.workflow.introspect import introspect_reply
from process_triage.workflow.investigate import investigate as investigate_processes
from process_triage.workflow.locate import Subject
from process_triage.workflow.why import why as find_out

lines_option = partial(
    click.option, "--lines", type=flags.whole_number_from(0), show_default=True, help="Lines of output to read."
)
deep_option = click.option(
    "--deep", is_flag=True, help="Measure for 3s, and read Python and Java stacks. This attaches to a JVM."
)


def _parse_subject(text: str) -> Subject:
    if re.fullmatch(r":[^/]*", text):
        return Subject(ports=parse_ports(text[1:]))
    if re.fullmatch(r"[0-9]*", text):
        return Subject(pid=parse_pid(text))
    return Subject(path=text, name=None if "/" in text or not text.strip(". ") else valid_text(text))


@command("pt why 4242", "pt why :3000", "pt why vite", "pt why .git/index.lock", settings=ONE_PROCESS_FLAGS)
@click.argument("subject", type=flags.Parsed("subject", _parse_subject), metavar="PID|:PORT|PATH|NAME")
@lines_option(default=50)
def why(subject: Subject, lines: int) -> None:
    """Tell whether a process is abandoned or stuck, given its PID, its port, its name or a file that it holds.

    NAME is a container's name, a whole word of a program's, or a glob. For a folder, it finds what is open or working
    under it. Write ./vite or ./123 for a file that could be taken for a name or a PID.
    """
    with configured() as context, progress("Looking"):
        reply = find_out(context, subject, chosen_selection(context), lines=lines)
    emit(reply)


@command("pt agent introspect --pid 4242", "pt agent introspect --pid 4242 --lines 200 --deep")
@click.option("--pid", type=flags.PID, required=True, help="The process to look at.")
@lines_option(default=50)
@deep_option
def introspect(pid: int, lines: int, deep: bool) -> None:
    """Tell why one process is stuck: its CPU and memory, its output, its errors and a diagnosis.

    A missing or unreadable process gives nulls and a reason, and exit 0.
    """
    with progress("Watching it"):
        reply = introspect_reply(pid, lines=lines, deep=deep)
    emit(reply)


@command("pt investigate", "pt agent investigate --patterns pytest,node")
@flags.list_option("--patterns", type=flags.NAMES, help="Look at these programs, instead of AI coding agents.")
@lines_option(default=20)
@deep_option
def investigate(patterns: tuple[str, ...], lines: int, deep: bool) -> None:
    """Find what is stuck: diagnose coding agents and the whole host, with one finding for each cause."""
    with configured() as context, progress("Watching"):
        reply = investigate_processes(context, patterns=patterns, lines=lines, deep=deep)
    emit(reply)
