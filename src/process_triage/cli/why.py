"""`pt why`."""

import re

import click

from process_triage.cli import values
from process_triage.cli.options import chosen_selection, command, open_context, some_selection_options
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.workflow.locate import Subject


def parse_process(text: str) -> Subject:
    """A PID or :PORT."""
    if text.startswith(":"):
        return Subject(port=values.parse_port(text[1:]))
    if not text.strip().isdigit():
        raise ValueError(f"{text!r} is neither a PID nor a :PORT; write 4242 or :3000")
    return Subject(pid=values.parse_pid(text))


def _parse_subject(text: str) -> Subject:
    return parse_process(text) if re.fullmatch(r"[0-9]*|:[^/]*", text) else Subject(path=text)


@command("pt why 4242", "pt why :3000", "pt why .git/index.lock")
@click.argument("subject", type=values.Parsed("subject", _parse_subject), metavar="PID|:PORT|PATH")
@click.option("--lines", type=values.COUNT, default=50, help="How many lines of its output to read. Default: 50.")
@some_selection_options("min_age_s", "include_root", "job_over", "sample_s", "deep")
def why(subject: Subject, lines: int) -> None:
    """Explain and diagnose a process, a port's listener or a file's holder.

    For a folder, finds what is open or working under it. Write ./123 for a file whose name is a number.
    """
    from process_triage.workflow.why import why as find_out

    with open_context() as context, progress("Looking"):
        reply = find_out(context, subject, chosen_selection(context), lines=lines)
    emit(reply)
