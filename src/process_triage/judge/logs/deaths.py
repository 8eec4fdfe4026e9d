"""Finds where a log says that a program died, why, and whether it keeps dying in that way."""

import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from process_triage.judge.logs.answers import is_answer
from process_triage.judge.logs.lines import Line
from process_triage.judge.logs.repetition import shape_of
from process_triage.model.logs import Crash
from process_triage.redact import redact_text

_LINES_AFTER_DEATH = 12  # a farewell, and the next start's banner
_MESSAGE_LINES = 12  # between an exception's name and its first frame
_MOST_PORT_HINTS = 5

_FATAL = re.compile(
    r"\[(?:emerg|crit)\]|\b(?:FATAL|PANIC|CRITICAL)\b|(?i:^\W*+(?:[\w.-]++: )?fatal\b|level\"?[=:] ?\"?(?:fatal|60))"
    r"|^panic: |Segmentation fault|Bus error|Illegal instruction|\(core dumped\)|^(?:Killed|Aborted)$|\d Killed  "
    r"|No module named|Cannot find module|Could not find or load main class|error while loading shared libraries"
    r"|^[\w./-]++: (?:could not|cannot|can't|unable to|error:) "
    r"|: (?:command )?not found$|can't open file|^\w*(?:Syntax|Indentation)Error: |Unable to access jarfile"
    r"|(?i:(?:invalid|bad|error in|(?:failed|unable) to (?:load|parse|read)|cannot (?:load|parse|read)) (?:the )?config"
    r"|config\w*+ (?:file )?error|missing required (?:env|setting|config)|failed to start)"
)
# These say that it died, but not why.
_NOTICE = re.compile(
    r"exited: \S++ \([^)]*not expected\)|Worker (?:\(pid:\d++\) )?(?:exited with|failed to boot|was sent SIG(?!TERM))"
    r"|HaltServer|still could not bind|Can't connect to \(|, aborting\b|Main process exited, code=|app crashed"
    r"|(?i:\b(?:exited|died|crashed) with (?:exit )?(?:code|status) \[?[1-9])"
)
_TIMEOUT = "WORKER TIMEOUT"
_EXCEPTION = re.compile(r"(?:Error|Exception)\b")
_TELLING_KINDS = {"address_in_use", "disk_full", "resource_limit", "out_of_memory"}

_NAMED_PORT = re.compile(
    r"(?i)(?:\bport\W{1,3}|(?:\d\.\d{1,3}|localhost|\]|[\s:*]|//[\w.-]{1,80}+):|['\"], )(\d{2,5})(?![\w.]\w|\w)"
)
_BARE_NUMBER = re.compile(r"(?<![\w.:#/\[(=-])(\d{4,5})(?![\w:#/\])-]|\.\d| ?(?:ms|bytes|[kKMG]i?B)\b)")
_NOT_A_PORT = re.compile(r"(?i)\b(?:line|pid|errno|process|worker|code|status|thread|copyright)\W{1,3}\d++(?:: +\d++)?")
_FRAME = re.compile(r"\s++(?:at |File \")")


class _Death(NamedTuple):
    line_index: int
    says_why: bool


def repeated_death(lines: Sequence[Line]) -> Crash | None:
    """If it died just now, and in the same way before."""
    deaths = list(_deaths(lines))
    if not deaths:
        return None
    last = deaths[-1].line_index
    shape = shape_of(lines[last].text)
    alike = [death.line_index for death in deaths if shape_of(lines[death.line_index].text) == shape]
    run_start = alike[-2] + 1 if len(alike) > 1 else 0
    # A start that has written more than the run before it did has got past the fault.
    is_repeating = len(alike) > 1 and len(lines) - 1 - last <= max(_LINES_AFTER_DEATH, last - alike[-2])
    if not is_repeating or not _is_recent(lines, last):
        return None
    latest = [death for death in deaths if death.line_index >= run_start]
    if not any(death.says_why for death in latest):  # workers that die together mix their lines
        latest = [death for death in deaths if death.line_index >= min(run_start, last - _LINES_AFTER_DEATH)]
    cause = lines[_cause(latest, lines)]
    run = lines[run_start:]
    times = [at for index in alike if (at := lines[index].at) is not None]
    gaps_s = [later - earlier for earlier, later in pairwise(times)]
    return Crash(
        cause=cause.quote,
        repeats=len(alike),
        kinds=frozenset(kind for line in run for kind in line.kinds),
        period_s=(statistics.median(gaps_s) or None) if gaps_s else None,
        port_hints=_port_hints([cause, *reversed(run)]),
    )


def _is_recent(lines: Sequence[Line], index: int) -> bool:
    """Without a time of its own, a death is as new as the file. The run that follows it may not have written yet."""
    line = lines[index]
    return bool(line.is_recent) or (line.at is None and bool(lines[-1].is_recent))


def _cause(deaths: Sequence[_Death], lines: Sequence[Line]) -> int:
    def rank(death: _Death) -> tuple[bool, bool, int]:
        return death.says_why, bool(lines[death.line_index].kinds & _TELLING_KINDS), death.line_index

    return max(deaths, key=rank).line_index


def _deaths(lines: Sequence[Line]) -> Iterator[_Death]:
    awaits_message = False
    for index, (text, kinds, *_) in enumerate(lines):
        if text.endswith(":") and ("Traceback (most recent call last)" in text or "panicked at" in text):
            awaits_message = True
        elif text[0].isspace():
            if "traceback" in kinds:  # the first frame of a trace whose message stands above
                above = range(index - 1, max(-1, index - 1 - _MESSAGE_LINES), -1)
                named = (place for place in above if _names_an_exception(lines[place].text))
                if (place := next(named, None)) is not None and not _is_fatal(lines[place]):
                    yield _Death(place, says_why=True)
        elif _NOTICE.search(text):
            awaits_message = False
            yield _Death(index, says_why=False)
        elif awaits_message or _is_fatal(lines[index]):
            awaits_message = False
            yield _Death(index, says_why=True)


def _names_an_exception(text: str) -> bool:
    return not text[0].isspace() and bool(_EXCEPTION.search(text))


def _is_fatal(line: Line) -> bool:
    if line.kinds & {"address_in_use", "traceback"} or line.text.startswith("Caused by: ") or _TIMEOUT in line.text:
        return True
    return bool(_FATAL.search(line.text)) and not is_answer(line.text)


def _port_hints(lines: Sequence[Line]) -> tuple[int, ...]:
    texts = [_NOT_A_PORT.sub("", redact_text(line.text)) for line in lines if not _FRAME.match(line.text)]
    numbers = (int(number) for form in (_NAMED_PORT, _BARE_NUMBER) for text in texts for number in form.findall(text))
    return tuple(dict.fromkeys(number for number in numbers if 0 < number < 65536))[:_MOST_PORT_HINTS]
