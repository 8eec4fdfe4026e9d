"""Splits the end of a log into lines, each with its time and its errors, and says which are of the last minute."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from process_triage.judge.logs.cleaning import clean_line, last_raw_lines, quoted
from process_triage.judge.logs.error_lines import error_kinds
from process_triage.judge.logs.timestamps import find_stamp, likeliest_offset_s
from process_triage.judge.logs.traces import TraceCounter
from process_triage.model.logs import RawOutput, Writer
from process_triage.redact import MASK

WINDOW_S = 60
START_SLACK_S = 2
# These two keep a look under a second, however fast the log grows.
RATE_LINES = 4000
RATE_BYTES = 768 * 1024
VERDICT_LINES = 60
DEATH_LINES = 400  # enough for two long traces
_STEADY_LINES = 3


class ParsedLine(NamedTuple):
    text: str  # without its timestamp, and not masked
    kinds: frozenset[str]
    at: float | None
    bytes_after: int
    to_quote: str = ""  # in place of the text: with a time that stands in mid-line, or masked inside a key


class Line(NamedTuple):
    text: str
    kinds: frozenset[str]
    at: float | None
    is_recent: bool | None  # of the last minute; None when nothing settles that
    seems_recent: bool  # the same, or else what the log's average pace suggests
    to_quote: str = ""

    @property
    def quote(self) -> str:
        return quoted(self.to_quote or self.text)


def parse_lines(output: RawOutput, now: float, shown: int, local_offset_s: int, rate_lines: int) -> list[ParsedLine]:
    """The lines that are shown, and as many before them as may belong to the last minute."""
    traces, parsed, is_in_a_key = TraceCounter(), [], False
    known: dict[str, frozenset[str]] = {}
    shared: dict[frozenset[str], frozenset[str]] = {}  # a set for each of 4,000 lines would outweigh the text
    rows = list(_newest_first(output, now, shown, local_offset_s, rate_lines))
    for lines_after, (text, at, bytes_after, whole) in reversed(list(enumerate(rows))):
        if text not in known:
            found = frozenset(error_kinds(text))
            known[text] = shared.setdefault(found, found)
        kinds = known[text] | {"traceback"} if traces.starts_trace(text) else known[text]
        is_in_a_key = is_in_a_key and "-----END " not in text
        to_quote = MASK if is_in_a_key else whole
        is_in_a_key |= "PRIVATE KEY" in text and "-----BEGIN " in text and "-----END " not in text
        parsed.append(ParsedLine(text if lines_after < DEATH_LINES else "", kinds, at, bytes_after, to_quote))
    return parsed


def _newest_first(
    output: RawOutput, now: float, shown: int, local_offset_s: int, rate_lines: int
) -> Iterator[tuple[str, float | None, int, str]]:
    written_by = now if output.modified_at is None else output.modified_at
    is_stale = written_by < now - WINDOW_S
    fewest = max(shown, VERDICT_LINES if is_stale else DEATH_LINES)
    given_times = list(output.line_times)
    offset_s: int | None = None
    bytes_after = cleaned_bytes = 0
    is_over = False
    for count, raw in enumerate(reversed(last_raw_lines(output.data or b"", max(fewest, rate_lines * (not is_stale))))):
        if (count >= fewest and is_over) or (count >= max(shown, VERDICT_LINES) and cleaned_bytes > RATE_BYTES):
            return
        text, at, whole = clean_line(raw), given_times.pop() if given_times else None, ""
        if stamp := find_stamp(text, written_by, offset_s or 0):
            if offset_s is None and count < DEATH_LINES:
                offset_s = likeliest_offset_s(text, written_by, local_offset_s, is_last=count == 0)
                stamp = find_stamp(text, written_by, offset_s or 0) or stamp
            at = stamp.at if at is None else at
            whole = text if count < DEATH_LINES and text[: stamp.start].strip("[ ") else ""
            text = _without_stamp(text[: stamp.start], text[stamp.end :])
        yield text, at, bytes_after, whole
        is_over = is_over if at is None else at < now - 2 * WINDOW_S
        bytes_after += len(raw) + 1
        cleaned_bytes += len(text)


def _without_stamp(before: str, after: str) -> str:
    if before.startswith("{"):  # it must stay valid JSON
        return before + ("" if before.endswith('"') else "0") + after
    if before.endswith("[") and after.startswith("]"):
        before, after = before[:-1], after[1:]
    return before + after.removeprefix(" ")


def dated(parsed: Sequence[ParsedLine], output: RawOutput, writer: Writer, now: float) -> list[Line]:
    """A line without a time goes with the one above. At the log's end it may be newer, and at its start anything."""
    is_stale = output.modified_at is not None and output.modified_at < now - WINDOW_S
    is_young = now - writer.started_at <= WINDOW_S
    sure_bytes, likely_bytes = _bytes_of_last_minute(parsed, output, writer, now)
    times = [(index, line.at) for index, line in enumerate(parsed) if line.at is not None]
    starts_old = bool(times) and times[0][1] < now - WINDOW_S
    last_dated = times[-1][0] if times else -1
    lines: list[Line] = []
    at: float | None = None
    for index, (text, kinds, own_time, bytes_after, whole) in enumerate(parsed):
        at = at if own_time is None else own_time
        by_clock = at is not None and abs(now - at) <= WINDOW_S
        is_adrift = not by_clock and (index > last_dated or (at is None and not starts_old))
        if is_stale or not is_adrift:
            lines.append(Line(text, kinds, at, by_clock and not is_stale, by_clock and not is_stale, whole))
        elif bytes_after < sure_bytes:
            lines.append(Line(text, kinds, None, is_recent=True, seems_recent=True, to_quote=whole))
        else:  # for a young process, what is left is an earlier run's
            lines.append(Line(text, kinds, None, False if is_young else None, bytes_after < likely_bytes, whole))
    return lines


def _bytes_of_last_minute(
    parsed: Sequence[ParsedLine], output: RawOutput, writer: Writer, now: float
) -> tuple[float, float]:
    """How much of the end was surely written in the last minute, and how much at the log's pace."""
    if output.modified_at is None or output.modified_at < writer.started_at - START_SLACK_S:
        return 0, 0
    # What an earlier run left in the file is not this process's, and it cannot have put in more than it wrote.
    own_bytes = min(output.size_bytes or float("inf"), writer.written_bytes or float("inf"))
    if now - writer.started_at <= WINDOW_S:
        return own_bytes, own_bytes
    sure_bytes = max(1, output.grown_bytes)
    if len(parsed) >= _STEADY_LINES and parsed[-_STEADY_LINES].bytes_after < output.grown_bytes:
        return sure_bytes, min(own_bytes, output.grown_bytes / writer.sample_s * WINDOW_S)
    quiet_s = max(0.0, now - output.modified_at)
    active_s = max(1.0, output.modified_at - writer.started_at)
    own_bytes = min(own_bytes, output.size_bytes or sum(len(line.text) + 1 for line in parsed))
    return sure_bytes, own_bytes * (WINDOW_S - quiet_s) / active_s
