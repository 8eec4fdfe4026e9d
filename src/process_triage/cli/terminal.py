"""What the terminal can show, and asking the person at it."""

import os

from process_triage.cli import streams
from process_triage.cli.invocation import Invocation
from process_triage.render.page import Page

DEFAULT_WIDTH, NARROWEST = 80, 20
LONGEST_ANSWER_BYTES = 4096


def page_for(invocation: Invocation, descriptor: int = streams.STDOUT) -> Page:
    is_markdown = invocation.format == "md" and descriptor == streams.STDOUT
    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Page(
        width=max(NARROWEST, _width(descriptor)),
        has_colour=wants_colour and not is_markdown and os.isatty(descriptor),
        encoding=streams.encoding(),
        is_markdown=is_markdown,
        home=os.environ.get("HOME"),
    )


def _width(descriptor: int) -> int:
    columns = os.environ.get("COLUMNS", "")
    if columns.isascii() and columns.isdigit() and len(columns) < 5 and int(columns):
        return int(columns)
    try:
        return os.get_terminal_size(descriptor).columns or DEFAULT_WIDTH
    except OSError:
        return DEFAULT_WIDTH


def conversation_descriptor(invocation: Invocation) -> int | None:
    """Where a question would be seen by someone who can answer it, if anywhere."""
    outputs = (streams.STDOUT, streams.STDERR) if invocation.format == "table" else (streams.STDERR,)
    return next(filter(os.isatty, outputs), None) if os.isatty(streams.STDIN) else None


def confirm(question: str, descriptor: int) -> bool:
    """Only a typed yes is one."""
    streams.write_text(f"{question} [y/N] ", descriptor, end="")
    answer = os.read(streams.STDIN, LONGEST_ANSWER_BYTES)
    if not answer.endswith((b"\n", b"\r")):
        streams.write_text("", descriptor)
    return answer.strip().lower() in (b"y", b"yes")
