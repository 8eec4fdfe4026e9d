"""Reads a process's output for errors, their rate, a retry under way and a loop."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from process_triage.judge.logs.cleaning import clean_line, last_raw_lines, quoted, shown_tail, without_cut_start
from process_triage.judge.logs.error_lines import ERROR_KINDS, TraceCounter, announced_delay_s, error_kinds
from process_triage.judge.logs.timestamps import find_stamp
from process_triage.model.logs import LogReading, RawOutput, Writer

WINDOW_S = 60
STARTUP_S = 1
# These two keep a look under a second, however fast the log grows.
RATE_LINES = 4000
RATE_BYTES = 768 * 1024
_VERDICT_LINES = 60
_LINES_AFTER_NOTICE = 3  # more than its details or a status line: the work has gone on
_LOOP_REPEATS = 4
_LONGEST_LOOP_LINES = 12
_TRANSIENT = {"rate_limit", "http_5xx", "network", "auth"}

_OVER = re.compile(
    r"(?i)\b(?:succe\w++|recovered|200 ok|(?:http|status)\W{1,3}2\d\d|connected|giving up|gave up|ok\W*+$)"
)
_ACTION = re.compile(
    r"(?i)tool[ _]?(?:call|use)(?!s\W{1,3}\d)|\b(?:calling|running|executing|invoking|using) tool|\btool[\"']?[:=]"
    r"|^\W*+action:|\"command_execution\""
)
_POLLING = re.compile(r"(?i)poll|heartbeat|health|waiting|no new")
# What differs between two runs of one step. The id of what a call works on, such as issue_id, makes it another step.
_INCIDENTAL = re.compile(
    r"(?i)(?:\b(?:step|turn|iteration)|(?:\"|(?:use|call|tool|req|request|message|event|trace|span)_?)id|uuid\""
    r"|tokens\"?(?=[:=])|(?:duration|elapsed)\w{0,8}+)\W{1,4}[\w.-]++|^\W*+\d++|\b\d++(?:\.\d++)? ?m?s\b"
)
_SERVED = re.compile(r"\d - [^\"]{0,60}+\"[A-Z]{3,7} /|^\[GIN\]")  # an access log
_WORD = re.compile(r"\w")
_PROMPT = re.compile(r"(?i)(?:[?:>]|[\[(](?:y|yes)/(?:n|no)[^\])]{0,20}[\])])$")


class _Line(NamedTuple):
    text: str
    """Without its timestamp."""
    kinds: set[str]
    at: float | None
    is_recent: bool


def read_log(output: RawOutput, writer: Writer, now: float, lines: int) -> LogReading:
    """Everything that one stream says. Errors are found before masking, which could hide the words that mark them."""
    if output.data is None:
        return LogReading(source=output.source, unavailable=output.unavailable)
    data = without_cut_start(output.data) if output.is_cut else output.data
    output = replace(output, data=data)
    parsed = _parsed(output, writer, now, lines)
    counts = Counter(kind for line in parsed[-lines:] for kind in line.kinds) if lines else Counter()
    signals = Counter(kind for line in parsed if line.is_recent for kind in line.kinds)
    # A server that refuses its clients has errors to count, but it is not the one that retries or loops.
    spoken = [
        line._replace(kinds=set()) if _SERVED.search(line.text) else line
        for line in parsed[-_VERDICT_LINES:]
        if line.text
    ]
    last = spoken[-1].text if spoken else ""
    retry, due_in_s = _retry_under_way(spoken, output, writer, now)
    loop, repeats = _loop(spoken)
    return LogReading(
        tail=shown_tail(data, lines),
        source=output.source,
        counts={kind: counts[kind] for kind in ERROR_KINDS},
        signals={kind: signals[kind] for kind in ERROR_KINDS},
        quiet_s=None if output.modified_at is None or not spoken else max(0.0, now - output.modified_at),
        is_startup_only=(output.modified_at or now) < writer.started_at + STARTUP_S,
        grew=output.grown_bytes > 0,
        recent_lines=sum(line.is_recent for line in parsed),
        last_line=quoted(last) or None,
        ends_in_prompt=bool(_PROMPT.search(last[-40:])) and not data.endswith(b"\n"),
        retry_line=retry,
        retry_due_in_s=due_in_s,
        loop_line=loop,
        loop_repeats=repeats,
    )


def _parsed(output: RawOutput, writer: Writer, now: float, lines: int) -> list[_Line]:
    """The lines that are shown, and as many before them as may belong to the last minute."""
    raw_lines = last_raw_lines(output.data or b"", max(lines, RATE_LINES))
    written_by = now if output.modified_at is None else output.modified_at
    fresh_bytes = _bytes_of_last_minute(output, writer, now)
    given_times = list(output.line_times)
    offset_s: int | None = None
    texts: list[str] = []
    times: list[float | None] = []
    fresh: list[bool] = []
    bytes_after = cleaned_bytes = 0
    later_time: float | None = None
    for raw in reversed(raw_lines):
        is_over = later_time < now - 2 * WINDOW_S if later_time is not None else bytes_after > fresh_bytes
        if len(texts) >= max(lines, _VERDICT_LINES) and (is_over or cleaned_bytes > RATE_BYTES):
            break
        text, at = clean_line(raw), given_times.pop() if given_times else None
        if stamp := find_stamp(text, written_by, offset_s or 0):
            if offset_s is None:
                offset_s = _likeliest_offset_s(text, written_by, writer.utc_offset_s)
                stamp = find_stamp(text, written_by, offset_s or 0) or stamp
            at = stamp.at if at is None else at
            if not text.startswith("{"):
                text = text[: stamp.start] + text[stamp.end :].removeprefix(" ")
            else:
                text = text[: stamp.start] + ("" if text[stamp.start - 1] == '"' else "0") + text[stamp.end :]
        texts.append(text)
        times.append(at)
        fresh.append(later_time is None and bytes_after < fresh_bytes)
        later_time = later_time if at is None else at
        bytes_after += len(raw) + 1
        cleaned_bytes += len(text)
    return _classified(texts[::-1], times[::-1], fresh[::-1], now, is_stale=written_by < now - WINDOW_S)


def _classified(
    texts: list[str], times: list[float | None], fresh: list[bool], now: float, is_stale: bool
) -> list[_Line]:
    traces, parsed = TraceCounter(), []
    known: dict[str, set[str]] = {}
    earlier_time: float | None = None
    for text, own_time, is_fresh in zip(texts, times, fresh, strict=True):
        if text not in known:
            known[text] = error_kinds(text)
        kinds = known[text] | {"traceback"} if traces.starts_trace(text) else known[text]
        # A line without a time goes with the one before it, unless the file's growth shows that it is newer.
        at = earlier_time = earlier_time if own_time is None else own_time
        by_clock = at is not None and -WINDOW_S <= now - at <= WINDOW_S
        if own_time is None and is_fresh and not by_clock:
            parsed.append(_Line(text, kinds, None, is_recent=True))
        else:
            parsed.append(_Line(text, kinds, at, is_recent=by_clock and not is_stale))
    return parsed


def _likeliest_offset_s(line: str, written_by: float, local_offset_s: int) -> int | None:
    """A time without a zone is the writer's local time or UTC: whichever puts the newest line nearer the last write."""
    local, utc = find_stamp(line, written_by, local_offset_s), find_stamp(line, written_by, 0)
    if not local or not utc or local.at == utc.at:
        return None if local_offset_s else 0
    return local_offset_s if abs(local.at - written_by) <= abs(utc.at - written_by) else 0


def _bytes_of_last_minute(output: RawOutput, writer: Writer, now: float) -> float:
    """For lines without times: how much of the end was written in the last minute, judged by age and growth."""
    data = output.data or b""
    if output.modified_at is None or (quiet_s := max(0.0, now - output.modified_at)) > WINDOW_S:
        return 0
    # What an earlier run left in the file is not this process's, and it cannot have put in more than it wrote.
    own_bytes = min(output.size_bytes or len(data), writer.written_bytes or float("inf"))
    active_s = now - writer.started_at - quiet_s
    if active_s <= WINDOW_S - quiet_s:
        return own_bytes
    if output.grown_bytes and data[-output.grown_bytes :].count(b"\n") >= 3:
        return min(own_bytes, output.grown_bytes / writer.sample_s * WINDOW_S)
    return max(1, output.grown_bytes, own_bytes * (WINDOW_S - quiet_s) / active_s)


def _retry_under_way(
    lines: Sequence[_Line], output: RawOutput, writer: Writer, now: float
) -> tuple[str | None, float | None]:
    """The line that shows it, and the time to the next attempt if one was announced."""
    lines_since = 0
    for line in reversed(lines):
        if "retry" in line.kinds:
            said_at = output.modified_at if line.at is None else line.at
            delay_s = announced_delay_s(line.text)
            if delay_s and said_at is not None and said_at >= writer.started_at - 2 and said_at + delay_s > now:
                return quoted(line.text), said_at + delay_s - now
            return (quoted(line.text) if line.is_recent else None), None
        if line.kinds & _TRANSIENT:
            # Nobody said "retry", but the same refusal keeps coming and is still the last word.
            if line.is_recent and sum(other.is_recent and bool(other.kinds & line.kinds) for other in lines[-9:]) >= 3:
                notices = (other for other in reversed(lines[-9:]) if "retry" in other.kinds)
                return quoted(next(notices, line).text), None
        elif not line.text[0].isspace() and _WORD.search(line.text):  # not part of a trace, nor a screen's border
            lines_since += not line.kinds
            if lines_since > _LINES_AFTER_NOTICE or _OVER.search(line.text):
                break
    return None, None


def _loop(lines: Sequence[_Line]) -> tuple[str | None, int]:
    """The same failure or tool call, over and over. A poller repeats itself too, but neither fails nor acts."""
    if not lines or not lines[-1].is_recent:
        return None, 0
    shapes = [_INCIDENTAL.sub("", line.text) for line in lines]
    for period in range(1, _LONGEST_LOOP_LINES + 1):
        matching = 0
        while matching + period < len(shapes) and shapes[-1 - matching] == shapes[-1 - matching - period]:
            matching += 1
        if (repeats := matching // period + 1) >= _LOOP_REPEATS:
            for line in lines[-period:]:
                if line.kinds or (_ACTION.search(line.text) and not _POLLING.search(line.text)):
                    return quoted(line.text), repeats
            break
    return None, 0
