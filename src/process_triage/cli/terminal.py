"""The person's terminal: what it can show, asking a question on it, and a spinner during a wait."""

# rich is slow to import, and a short command that prints JSON needs none of it.
# ruff: noqa: PLC0415

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from process_triage.cli import streams
from process_triage.cli.invocation import Invocation
from process_triage.host.watchdog import started

if TYPE_CHECKING:
    from process_triage.render.page import Page

LOOKING = "Looking at processes"
QUIET_S, FRAME_S = 1.0, 0.1
DEFAULT_WIDTH, NARROWEST = 80, 20
LONGEST_ANSWER_BYTES = 4096


def page_for(invocation: Invocation, descriptor: int = streams.STDOUT) -> "Page":
    from process_triage.render.page import Page

    is_markdown = invocation.format == "md" and descriptor == streams.STDOUT
    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Page(
        width=max(NARROWEST, _width(descriptor)),
        has_colour=wants_colour and not is_markdown and os.isatty(descriptor),
        encoding=streams.encoding(),
        is_markdown=is_markdown,
        home=os.environ.get("HOME"),
        height=(os.isatty(descriptor) and os.get_terminal_size(descriptor).lines) or Page().height,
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


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows the activity and its duration on standard error, and erases it afterwards. Print nothing meanwhile."""
    if not _is_in_view():
        yield
        return
    finished = threading.Event()
    spinner = started(lambda: _spin(activity, finished))
    try:
        yield
    finally:
        finished.set()
        if spinner:
            spinner.join(QUIET_S)


def _is_in_view() -> bool:
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(streams.STDERR) == os.getpgrp()
    except OSError:
        return False


def _spin(activity: str, finished: threading.Event) -> None:
    started_s = time.monotonic()
    if finished.wait(QUIET_S):
        return
    # A closed terminal is no reason to fail. With a file of its own, a stalled one holds no lock of sys.stderr.
    with suppress(OSError), open(streams.STDERR, "w", closefd=False) as terminal:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console, spinner = Console(file=terminal, color_system=None, force_terminal=True), Spinner("line")
        with Live(
            console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        ) as live:
            console.show_cursor()  # at once: a pt that is killed or suspended could not give it back
            while not finished.is_set():
                spinner.update(text=Text(f"{activity} ({time.monotonic() - started_s:.0f}s)"))
                live.update(spinner, refresh=True)
                finished.wait(FRAME_S)
