"""Deals with what `pt run` was left with, and tells the person or the CI job."""

import os
import termios
from contextlib import suppress

from process_triage.cli import streams
from process_triage.cli.invocation import is_switched_on
from process_triage.model.errors import TriageError
from process_triage.model.leftovers import Leftovers
from process_triage.render.leftovers import github_annotations, github_summary, report_lines
from process_triage.render.text import printable
from process_triage.workflow.crashes import log_to_standard_error
from process_triage.workflow.leftovers import deal_with_leftovers
from process_triage.workflow.run import OwnedCommand

WAITING = "pt run: waiting for another pt to finish its kills. Ctrl-C gives up."
OUTPUT_FLAGS = 1  # in a terminal's attributes


def report_leftovers(owned: OwnedCommand) -> bool:
    """Whether there were any."""
    if is_switched_on("PT_DEBUG"):
        log_to_standard_error()
    try:
        leftovers = deal_with_leftovers(owned, on_wait=lambda: streams.tell(WAITING, _line_end()))
    except TriageError as error:
        streams.tell(printable(f"pt run: something was left running, and pt cannot look at it. {error}"))
        return True
    end = _line_end()
    for line in report_lines(leftovers):
        streams.tell(line, end)
    if leftovers.has_leaked and owned.request.fail_on_leak and is_switched_on("GITHUB_ACTIONS"):
        _tell_github(leftovers)
    return leftovers.has_leaked


def _line_end() -> str:
    """A full-screen program that was killed leaves its terminal raw."""
    with suppress(termios.error):
        if not termios.tcgetattr(streams.STDERR)[OUTPUT_FLAGS] & termios.OPOST:
            return "\r\n"
    return "\n"


def _tell_github(leftovers: Leftovers) -> None:
    """The runner reads annotations on standard error too, and standard output is the command's."""
    for line in github_annotations(leftovers):
        streams.tell(line)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(github_summary(leftovers))
        except OSError as error:
            streams.tell(printable(f"pt run: warning: the step summary {path} cannot be written: {error.strerror}."))
