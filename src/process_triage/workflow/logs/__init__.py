"""Reads the logs of processes."""

import math
import os
import re
import time
import zoneinfo
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.host.watchdog import read_each
from process_triage.judge.logs.lines import RATE_LINES
from process_triage.judge.logs.reading import Log
from process_triage.judge.logs.totals import in_context
from process_triage.judge.stuck.waits import with_descendants
from process_triage.judge.view import View
from process_triage.model.logs import LogReading, OutputPlace, RawOutput, Stream, Writer
from process_triage.model.snapshot import TIME_ZONE
from process_triage.workflow.logs.files import started_at
from process_triage.workflow.logs.places import NO_ANSWER, Places

LOG_PATIENCE_S = 5.0  # longer than tmux or journalctl are given
LOGS_TO_A_RATE_BUDGET, SEARCHES_PER_LOG = 10, 4  # these keep one diagnosis under a second


class LogReader:
    """Create it at the start of the sample, so that it can tell which logs grow. It reads each log once."""

    def __init__(self, view: View, watched: Sequence[int], lines: int, most_logs: int) -> None:
        """`watched` has the most important first."""
        self._lines, self._most_logs = lines, most_logs
        self._rate_lines_left = RATE_LINES * math.ceil(most_logs / LOGS_TO_A_RATE_BUDGET)
        watched, self._unsearched = (
            watched[: SEARCHES_PER_LOG * most_logs],
            set(watched[SEARCHES_PER_LOG * most_logs :]),
        )
        at_start = Places()
        self._first_sizes = {place.key: place.size_bytes for pid in watched for _, place in at_start.of(view, pid)}
        self._places = Places()
        self._own: dict[int, list[tuple[Stream, OutputPlace]]] = {}
        self._logs: dict[tuple[object, ...], Log] = {}
        self._readings: dict[tuple[int, tuple[object, ...]], LogReading] = {}

    def read(self, view: View, pid: int) -> list[LogReading]:
        """Its stdout, its stderr if that goes elsewhere, and its own log files."""
        return in_context([self._reading(view, pid, *each) for each in self._own_places(view, pid)])

    def read_apart(self, view: View, pid: int, parent: int | None) -> list[LogReading]:
        """Those that it does not share with `parent`, and only while few enough logs have been read."""
        if pid in self._unsearched:
            return []
        shared = {place.key for stream, place in self._own_places(view, parent) if stream != "kept"} if parent else ()
        has_room = len(self._logs) < self._most_logs
        own = (each for each in self._own_places(view, pid) if each[1].key not in shared)
        return in_context([self._reading(view, pid, *each) for each in own if has_room or each[1].key in self._logs])

    def _own_places(self, view: View, pid: int) -> list[tuple[Stream, OutputPlace]]:
        if pid in self._own:
            return self._own[pid]
        own = self._places.of(view, pid)
        below = with_descendants(view, pid)[1:] if own[-1][0] == "other" else ()
        theirs = (found for each in below if each not in self._unsearched for found in self._places.of(view, each))
        outputs = {place.key for stream, place in theirs if stream != "other" and not place.is_guess}
        self._own[pid] = [("kept" if kind == "other" and place.key in outputs else kind, place) for kind, place in own]
        return self._own[pid]

    def _reading(self, view: View, pid: int, stream: Stream, place: OutputPlace) -> LogReading:
        if place.kind == "none":
            return LogReading(unavailable=place.label, stream=stream)
        if (pid, place.key) not in self._readings:
            totals = (view.details(member).counters[-1:] for member in with_descendants(view, pid))
            written_bytes = sum(last.written_bytes or 0 for counters in totals for last in counters)
            writer = Writer(started_at(view, pid), view.snapshot.sample_s, written_bytes)
            log = self._log(view, pid, place).reading(writer)
            if place.kind == "file":  # processes reach one file by different routes
                log = replace(log, source=log.source and place.label)
            if place.kind == "file" and place.key not in self._first_sizes:  # not watched, so its time must tell
                log = replace(log, grew=log.quiet_s is not None and log.quiet_s < view.snapshot.sample_s)
            self._readings[pid, place.key] = _no_newer_than_its_writer(view, pid, log) if place.is_guess else log
        return replace(self._readings[pid, place.key], stream=stream)

    def _log(self, view: View, pid: int, place: OutputPlace) -> Log:
        if place.key not in self._logs:
            output = _read_output(place, started_at(view, pid))
            if (first_size := self._first_sizes.get(place.key)) is not None and output.size_bytes is not None:
                output = replace(output, grown_bytes=max(0, output.size_bytes - first_size))
            offset_s = _utc_offset_s((view.identity(pid).environment or {}).get(TIME_ZONE, "").lstrip(":"))
            rate_lines = min(RATE_LINES, self._rate_lines_left)
            log = Log(output, time.time(), self._lines, offset_s, rate_lines)
            if output.may_open_elsewhere:
                return log
            self._logs[place.key] = log
            self._rate_lines_left -= log.parsed_lines
        return self._logs[place.key]


def _read_output(place: OutputPlace, writer_started_at: float) -> RawOutput:
    if place.container:
        from process_triage.host import engines  # noqa: PLC0415 - most machines run no container

        return engines.read_log(place.container, place.label)
    outputs = read_each([place], lambda _: HOST.read_output(place, writer_started_at), LOG_PATIENCE_S)
    return outputs.get(place, RawOutput(unavailable=NO_ANSWER.label))


def _no_newer_than_its_writer(view: View, pid: int, log: LogReading) -> LogReading:
    """A file that may be another's shows no work by a family that slept."""
    members = with_descendants(view, pid)
    if any(map(view.ran, members)):
        return log
    rested_s = min(view.details(member).since_last_run_s or 0 for member in members)
    return replace(log, grew=False, quiet_s=None if log.quiet_s is None else max(log.quiet_s, rested_s))


def _utc_offset_s(zone: str) -> int:
    """Of a process's local time, by its own TZ."""
    if not zone or zone == os.environ.get(TIME_ZONE):
        return time.localtime().tm_gmtoff
    if posix := re.fullmatch(r"(?:[A-Za-z]{3,8}|<[^>]{3,8}>)([+-]?)(\d\d?)(?::(\d\d))?", zone):
        return (1 if posix[1] == "-" else -1) * (int(posix[2]) * 3600 + int(posix[3] or 0) * 60)  # POSIX counts west
    try:
        offset = datetime.now(zoneinfo.ZoneInfo(zone)).utcoffset()
    except (KeyError, ValueError, OSError):
        offset = None
    return time.localtime().tm_gmtoff if offset is None else int(offset.total_seconds())
