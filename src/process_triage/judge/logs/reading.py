"""Puts together all that one log says."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.judge.logs import answers, deaths, meters, repetition
from process_triage.judge.logs.cleaning import shown_tail, without_cut_start
from process_triage.judge.logs.error_lines import ERROR_KINDS, SHORTAGE_PHRASES, own_words
from process_triage.judge.logs.lines import RATE_LINES, VERDICT_LINES, Line, dated, parse_lines
from process_triage.model.logs import LogReading, RawOutput, Shortage, Writer

STARTUP_S, BRIEF_PAUSE_S = 1, 5
_LINES_AFTER_SHORTAGE = 10  # not counting the frames of a trace
_SHORTAGE_KINDS = {"disk_full", "resource_limit", "out_of_memory", "database"}
_PROMPT = re.compile(r"(?i)(?:[?:>]|[\[(](?:y|yes)/(?:n|no)[^\])]{0,20}[\])])$")


class Log:
    """Parsed once, for all who write to it. Errors are found before masking, which could hide their words."""

    def __init__(
        self, output: RawOutput, now: float, shown: int, local_offset_s: int = 0, rate_lines: int = RATE_LINES
    ) -> None:
        data = without_cut_start(output.data or b"") if output.is_cut else output.data or b""
        self._now, self._is_readable = now, output.data is not None
        self._parsed = parse_lines(replace(output, data=data), now, shown, local_offset_s, rate_lines)
        self.parsed_lines = len(self._parsed)
        self._output = replace(output, data=None, line_times=())  # one command may keep hundreds of logs
        self._tail = shown_tail(data, shown)
        self._counts = Counter(kind for line in self._parsed[-shown:] if shown for kind in line.kinds)
        self._ends_in_redraw, self._ends_in_newline = meters.ends_in_redraw(data), data.endswith(b"\n")

    def reading(self, writer: Writer) -> LogReading:
        output, now = self._output, self._now
        if not self._is_readable:
            return LogReading(source=output.source, unavailable=output.unavailable)
        lines = dated(self._parsed, output, writer, now)
        signals = Counter(kind for line in lines if line.is_recent for kind in line.kinds)
        spoken = [line for line in lines if line.text]
        latest = spoken[-2 * VERDICT_LINES :]  # the trace that the verdict's lines start in is read from its head
        # A server that refuses its clients has errors to count, but it is not the one that retries or loops.
        own = answers.without_answers(latest)
        retry, due_in_s = repetition.retry_under_way(own[-VERDICT_LINES:], output.modified_at, writer.started_at, now)
        loop, repeats = repetition.loop(own[-VERDICT_LINES:])
        last = spoken[-1].text if spoken else ""
        return LogReading(
            tail=self._tail,
            source=output.source,
            counts={kind: self._counts[kind] for kind in ERROR_KINDS},
            signals={kind: signals[kind] for kind in ERROR_KINDS},
            undated_kinds=frozenset(kind for line in lines if line.is_recent is None for kind in line.kinds),
            quiet_s=None if output.modified_at is None or not spoken else max(0.0, now - output.modified_at),
            is_startup_only=(output.modified_at or now) < writer.started_at + STARTUP_S,
            grew=output.grown_bytes > 0,
            recent_lines=sum(line.seems_recent for line in lines),
            last_line=(spoken[-1].quote or None) if spoken else None,
            ends_in_prompt=bool(_PROMPT.search(last[-40:])) and not self._ends_in_newline,
            retry_line=retry,
            retry_due_in_s=due_in_s,
            retry_is_occasional=bool(retry) and (due_in_s or 0) < BRIEF_PAUSE_S and repetition.follows_progress(own),
            loop_line=loop,
            loop_repeats=repeats,
            is_meter=self._ends_in_redraw or meters.repeats_a_status(latest),
            crash=deaths.repeated_death(spoken),
            shortage=_shortage(latest),
            refuses_clients=answers.refuses_clients(latest, own),
            fails_clients=answers.fails_clients(spoken),
            network_line=next((line.quote for line in reversed(latest) if "network" in line.kinds), None),
            serves_clients=answers.serves_clients(latest),
        )


def _shortage(lines: Sequence[Line]) -> Shortage | None:
    unindented = [index for index, line in enumerate(lines) if not line.text[0].isspace()]
    for index in reversed(unindented[-1 - _LINES_AFTER_SHORTAGE :]):
        if lines[index].kinds & _SHORTAGE_KINDS and repetition.is_current(lines, index):
            words = own_words(lines[index].text)
            for resource, phrases in SHORTAGE_PHRASES.items():
                if re.search(phrases, words):
                    return Shortage(resource, lines[index].quote)
    return None
