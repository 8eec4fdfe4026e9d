"""Tells the errors that a server gives its clients from those that a program gets."""

import re
from collections.abc import Sequence

from process_triage.judge.logs.lines import Line

_FAILURES_IN_AN_OUTAGE, _LAST_ANSWERS = 5, 20
_METHOD = r"(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)"
ACCESS_RECORD = re.compile(
    r"\d - [^\"]{0,60}+\"[A-Z]{3,7} /|^\[GIN\]"  # the common log format, uvicorn; Gin
    rf"|^\W*+\"{_METHOD} /\S*+ HTTP/|^{_METHOD} /\S*+ \d{{3}} [\d.]++ ?ms"  # Django; Express
    r"|\b(?:remote_?(?:addr|address|ip)|client_?ip)\"?[:=]|\"msg\": ?\"request (?:completed|errored)\"",
    re.IGNORECASE,
)
_FAILED_REQUEST = re.compile(
    r"Error handling request|Exception on /|Exception in ASGI application|Internal Server Error: /"
    r"|during processing of request from|panic serving |Servlet\.service\(\)|, client: [^\s,]++, server: "
)
# A client that passes PostgreSQL's message on puts its own words and a colon before it.
_POSTGRESQL_ANSWER = re.compile(r"(?:[^:]{0,60}?\[\d++(?:-\d++)?\]:?[^:]{0,80}?|[A-Z]{0,5} ?)(?:ERROR|FATAL):  \S")
_POSTGRESQL_OWN_FAULT = re.compile(r":  (?:could not (?:create|bind|open|load)|lock file|data directory|configuration)")
_FAILED_LOGIN = re.compile(
    r"(?i)failed (?:password|publickey) for|invalid user \S++ from|authentication failure;|\[Warning\] Access denied"
    r"|(?:failed log ?in|(?:log ?in|authentication) failed|(?:invalid|wrong|incorrect|bad|expired|missing) "
    r"(?:password|credentials|api[ _-]?key|token)|unauthori[sz]ed (?:request|access))\b[^\n]{0,80}?"
    r"\b(?:from (?:client|user|ip|[\d:\[])|client[ =:]|ip[=:])"
    r"|(?:failed log ?in(?: attempt)?|log ?in failed|(?:invalid|wrong|incorrect) password) for (?!https?:|')"
    r"|\b(?:rejected|rejecting|refusing|denied) (?:a |the )?(?:client|login|request from)"
    r"|\b(?:client|user) \S++ (?:failed to (?:log ?in|authenticate)|sent an? (?:invalid|expired))"
)
_SUCCESS = re.compile(
    r"(?i)(?:HTTP/[\d.]++\"?|status(?:_?code)?\"?|\bhttp|->|\||\s/\S*+)[ :=]{1,2}[23]\d\d\b"
    r"|\b200 ok\b|\bok\b(?!\"?[:=] ?false)|\bsucce(?:eded|ssful)"
)


def is_answer(text: str) -> bool:
    if _POSTGRESQL_ANSWER.match(text):
        return not _POSTGRESQL_OWN_FAULT.search(text)
    return any(form.search(text) for form in (ACCESS_RECORD, _FAILED_REQUEST, _FAILED_LOGIN))


def is_success(line: Line) -> bool:
    return not line.kinds and not line.text[:1].isspace() and bool(_SUCCESS.search(line.text))


def without_answers(lines: Sequence[Line]) -> list[Line]:
    """Clears the errors of each answer, and of the trace that stands beside one."""
    answers = [is_answer(line.text) for line in lines]
    cleared = list(answers)
    for start, end in _traces(lines):
        beside = (index for index in (start - 2, start - 1, end, end + 1) if 0 <= index < len(lines))
        if any(answers[index] for index in beside):
            cleared[start:end] = [True] * (end - start)
    return [
        line._replace(kinds=line.kinds & {"retry"}) if is_cleared else line
        for line, is_cleared in zip(lines, cleared, strict=True)
    ]


def _traces(lines: Sequence[Line]) -> list[tuple[int, int]]:
    """Where each starts and ends, with the message above or below its frames, and with its causes."""
    spans: list[tuple[int, int]] = []
    for index, line in enumerate(lines):
        if line.text[:1].isspace() or "traceback" in line.kinds:
            is_python_head = "Traceback (" in line.text
            start = index if is_python_head else max(0, index - 1)
            continues = bool(spans) and start <= spans[-1][1] + 1 and "traceback" not in line.kinds
            if continues or (spans and start < spans[-1][1]):
                start = spans.pop()[0]
            spans.append((start, min(len(lines), index + 2)))
    return spans


def refuses_clients(lines: Sequence[Line], own: Sequence[Line]) -> bool:
    """`own` is `lines` without answers. The last minute decides, if it has errors."""
    failed = [(line, mine) for line, mine in zip(lines, own, strict=True) if line.kinds]
    failed = [pair for pair in failed if pair[0].is_recent] or failed
    return 2 * sum(not mine.kinds for _, mine in failed) > len(failed)


def fails_clients(lines: Sequence[Line]) -> bool:
    records = [line for line in lines if line.seems_recent and ACCESS_RECORD.search(line.text)]
    return len(records) >= _FAILURES_IN_AN_OUTAGE and all("http_5xx" in line.kinds for line in records[-_LAST_ANSWERS:])


def serves_clients(lines: Sequence[Line]) -> bool:
    return any(line.seems_recent and ACCESS_RECORD.search(line.text) and is_success(line) for line in lines)
