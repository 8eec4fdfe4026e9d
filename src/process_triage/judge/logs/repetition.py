"""Finds a retry that is under way, and a loop."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile

from process_triage.judge.logs.answers import is_success
from process_triage.judge.logs.error_lines import announced_delay_s
from process_triage.judge.logs.lines import START_SLACK_S, WINDOW_S, Line

_LINES_AFTER_NOTICE = 3  # more than its details or a status line: the work has gone on
_REFUSALS, _REFUSAL_LINES = 3, 9
_LOOP_REPEATS, _STEPS_OF_PROGRESS = 4, 3
_LONGEST_LOOP_LINES = 12
_TRANSIENT = {"rate_limit", "http_5xx", "network", "auth"}

_OVER = re.compile(
    r"(?i)\b(?:succe\w++|recovered|200 ok|(?:http|status)\W{1,3}2\d\d|connected|giving up|gave up|ok\W*+$)"
)
_ACTION = re.compile(
    r"(?i)tool[ _]?(?:call|use)(?!s\W{1,3}\d)|\b(?:calling|running|executing|invoking|using) tool|\btool[\"']?[:=]"
    r"|^\W*+action:|\"command_execution\""
)
_LATER_ATTEMPT = re.compile(r"(?i)\b(?:attempt|retry|try)\W{1,3}(?:[3-9]|\d\d)")
_POLLING = re.compile(r"(?i)poll|heartbeat|health|waiting|no new")
# What differs between two runs of one step. The id of what a call works on, such as issue_id, makes it another step.
_INCIDENTAL = re.compile(
    r"(?i)(?:\b(?:step|turn|iteration)|(?:\"|(?:use|call|tool|req|request|message|event|trace|span)_?)id|uuid\""
    r"|tokens\"?(?=[:=])|(?:duration|elapsed)\w{0,8}+)\W{1,4}[\w.-]++|^\W*+\d++|\b\d++(?:\.\d++)? ?m?s\b"
)
_WORD = re.compile(r"\w")
_BORDER = re.compile("[─━═]{3}")
_NUMBER = re.compile(r"0x[0-9a-f]++|\d[\d.,:]*+")


def shape_of(text: str) -> str:
    """What is left of a line without its numbers and times."""
    return " ".join(_NUMBER.sub("0", text).split())


def is_last_word(lines: Sequence[Line], index: int) -> bool:
    """Whether the file's last write dates this line: what follows belongs to it, or has followed it before."""
    later = [line for line in lines[index + 1 :] if _is_ordinary(line)]
    if not later or any(_BORDER.search(line.text) for line in lines[index + 1 :]):  # a screen is drawn below it
        return True
    alike = [place for place in range(index) if lines[place].kinds & lines[index].kinds]
    turn = [shape_of(line.text) for line in lines[alike[0] : index]] if alike else []
    return len(later) <= _LINES_AFTER_NOTICE and all(shape_of(line.text) in turn for line in later)


def is_current(lines: Sequence[Line], index: int) -> bool:
    is_recent = lines[index].is_recent
    return is_recent or (is_recent is None and is_last_word(lines, index))


def _is_ordinary(line: Line) -> bool:
    """Not an error, part of a trace, or a screen's border."""
    return not line.kinds and not line.text[0].isspace() and bool(_WORD.search(line.text))


def retry_under_way(
    lines: Sequence[Line], modified_at: float | None, started_at: float, now: float
) -> tuple[str | None, float | None]:
    """The line that shows it, and the time to the next attempt if one was announced."""
    lines_since = 0
    for index, line in reversed(list(enumerate(lines))):
        if "retry" in line.kinds:
            said_at = line.at
            if said_at is None and (line.is_recent or _was_written_last(lines, index, modified_at, now)):
                said_at = modified_at
            delay_s = announced_delay_s(line.text)
            if delay_s and said_at is not None and said_at >= started_at - START_SLACK_S and said_at + delay_s > now:
                return line.quote, said_at + delay_s - now
            return (line.quote if is_current(lines, index) else None), None
        if line.kinds & _TRANSIENT and "address_in_use" not in line.kinds:
            # Nobody said "retry", but the same refusal keeps coming and is still the last word.
            if is_current(lines, index) and _refusals_in_a_row(lines, line) >= _REFUSALS:
                notices = (other for other in reversed(lines[-_REFUSAL_LINES:]) if "retry" in other.kinds)
                return next(notices, line).quote, None
        elif _is_ordinary(line):
            lines_since += 1
            if lines_since > _LINES_AFTER_NOTICE or _OVER.search(line.text) or is_success(line):
                break
    return None, None


def follows_progress(lines: Sequence[Line]) -> bool:
    """One failure, after several recent lines of one kind that each report something new."""
    newest_first = dropwhile(lambda line: "retry" not in line.kinds, reversed(lines))
    before = dropwhile(lambda line: "retry" not in line.kinds and not _is_ordinary(line), islice(newest_first, 1, None))
    steps = {line.text for line in takewhile(lambda line: not line.kinds and line.seems_recent, before)}
    is_first = not any(_LATER_ATTEMPT.search(line.text) for line in lines[-_LINES_AFTER_NOTICE - 1 :])
    return is_first and max(Counter(map(shape_of, steps)).values(), default=0) >= _STEPS_OF_PROGRESS


def _was_written_last(lines: Sequence[Line], index: int, modified_at: float | None, now: float) -> bool:
    is_stale = modified_at is not None and modified_at < now - WINDOW_S
    return (is_stale or lines[index].is_recent is None) and is_last_word(lines, index)


def _refusals_in_a_row(lines: Sequence[Line], refusal: Line) -> int:
    count = 0
    for line in reversed(lines[-_REFUSAL_LINES:]):
        if is_success(line):
            break
        count += line.seems_recent and bool(line.kinds & refusal.kinds)
    return count


def loop(lines: Sequence[Line]) -> tuple[str | None, int]:
    """The same failure or tool call, over and over. A poller repeats itself too, but neither fails nor acts."""
    if not lines or not lines[-1].is_recent:
        return None, 0
    shapes = [_INCIDENTAL.sub("", line.text) for line in lines]
    for period in range(1, _LONGEST_LOOP_LINES + 1):
        matching = 0
        while matching + period < len(shapes) and shapes[-1 - matching] == shapes[-1 - matching - period]:
            matching += 1
        if (repeats := matching // period + 1) >= _LOOP_REPEATS:
            turn, turn_before = lines[-period:], lines[-period - 1]
            if turn_before.at is None and not turn_before.seems_recent:  # the earlier turns may be days old
                break
            only_fails = not any(map(is_success, turn))
            for line in turn:
                is_action = _ACTION.search(line.text) and not _POLLING.search(line.text)
                if is_action or "tool_failure" in line.kinds or (line.kinds and only_fails):
                    return line.quote, repeats
            break
    return None, 0
