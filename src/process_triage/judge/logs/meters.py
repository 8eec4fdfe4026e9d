"""Tells output that only shows a status from output that shows work."""

import re
from collections.abc import Sequence
from itertools import takewhile

from process_triage.judge.logs.answers import ACCESS_RECORD
from process_triage.judge.logs.cleaning import last_raw_lines
from process_triage.judge.logs.lines import Line
from process_triage.judge.logs.repetition import shape_of

_SCREEN_LINES = 8
_REDRAW = re.compile(rb"\r(?!\r*+$)|\x08|\x1b\[\d{0,3}[AFGD]")
_STATUS = re.compile(
    r"(?i)heart-?beat|\btick\b|\balive\b|keep-?alive|\bmetrics?\b|\bstats\b|\buptime\b|\bp[io]ng\b|\bidle\b"
    r"|\bstill \w+|\bwaiting\b|\belapsed\b|\beta\b|\d ?%|^[\s.]++$"
)
_SPINNER = re.compile(r"^\s*+[\u2801-\u28ff◐◓◑◒]")
_AGENT_SPINNER = re.compile(r"(?i)esc to (?:interrupt|cancel)")  # with the input box drawn below it


def ends_in_redraw(data: bytes) -> bool:
    """The line that is still being written has been drawn over, is about to be, or only gains dots."""
    if not data or data.endswith(b"\n"):
        return any(_REDRAW.search(raw[-4096:]) and b"\x1b[" in raw for raw in last_raw_lines(data, 1))
    unfinished = data[-4096:].rpartition(b"\n")[2]
    return bool(_REDRAW.search(unfinished)) or unfinished.endswith((b"\r", b"....."))


def repeats_a_status(lines: Sequence[Line]) -> bool:
    """Lines such as `copied file 17` differ only in a number too, but each tells of work that was done."""
    if any(_AGENT_SPINNER.search(line.text) for line in lines[-_SCREEN_LINES:]):
        return True
    latest = takewhile(_is_status, reversed(lines))
    shapes = [shape_of(_SPINNER.sub("", line.text)) for line in latest]
    return bool(shapes) and shapes[0] in shapes[1:]


def _is_status(line: Line) -> bool:
    is_event = line.kinds or ACCESS_RECORD.search(line.text)
    return not is_event and bool(_STATUS.search(line.text) or _SPINNER.search(line.text))
