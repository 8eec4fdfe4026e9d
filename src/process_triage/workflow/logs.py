"""Finds and reads the logs of a process and its descendants."""

import os
import re
import time
import zoneinfo
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.host.watchdog import read_each
from process_triage.judge.logs.reading import read_log
from process_triage.judge.stuck.waits import with_descendants
from process_triage.judge.view import View
from process_triage.model.logs import LogReading, OutputPlace, Writer
from process_triage.model.snapshot import TIME_ZONE

MOST_DESCENDANT_LOGS = 6
LOG_PATIENCE_S = 5.0  # longer than tmux or journalctl are given
NO_ANSWER = OutputPlace((), "none", "The file system that holds its output does not answer. Check its mounts.")


class LogReader:
    """Create it at the start of the sample, so that it can tell which logs grow."""

    def __init__(self, view: View, watched: Iterable[int], lines: int) -> None:
        self._lines = lines
        self._first_sizes = {place.key: place.size_bytes for pid in watched for place in _places(view, pid)}

    def read(self, view: View, pid: int) -> dict[int, list[LogReading]]:
        """Its stdout, its stderr if that goes elsewhere, and the first few other logs of its descendants."""
        own = _places(view, pid)
        logs = {pid: [self._read_log(view, pid, place, self._lines) for place in own]}
        known = {(), *(place.key for place in own)}
        most_known = len(known) + MOST_DESCENDANT_LOGS
        for member in with_descendants(view, pid)[1:]:
            for place in _places(view, member) if len(known) < most_known else ():
                if place.key not in known:
                    known.add(place.key)
                    logs.setdefault(member, []).append(self._read_log(view, member, place, 0))
        return logs

    def _read_log(self, view: View, pid: int, place: OutputPlace, lines: int) -> LogReading:
        started_at = time.time() - (HOST.precise_uptime_s() - view.table[pid].started_uptime_s)
        output = read_each([place], lambda _: HOST.read_output(place, started_at), LOG_PATIENCE_S).get(place)
        if output is None:
            return LogReading(unavailable=NO_ANSWER.label)
        if (first_size := self._first_sizes.get(place.key)) is not None and output.size_bytes is not None:
            output = replace(output, grown_bytes=max(0, output.size_bytes - first_size))
        totals = (view.details(member).counters[-1:] for member in with_descendants(view, pid))
        written_bytes = sum(last.written_bytes or 0 for counters in totals for last in counters)
        offset_s = _utc_offset_s((view.identity(pid).environment or {}).get(TIME_ZONE, "").lstrip(":"))
        log = read_log(output, Writer(started_at, view.snapshot.sample_s, written_bytes, offset_s), time.time(), lines)
        if first_size is None and place.kind == "file":  # it was not watched from the start, so its time must tell
            return replace(log, grew=log.quiet_s is not None and log.quiet_s < view.snapshot.sample_s)
        return log


def _places(view: View, pid: int) -> list[OutputPlace]:
    """Where its stdout and its stderr end up."""
    if view.table[pid].is_zombie:
        return [OutputPlace((), "none", "It has exited, and its descriptors are closed.")]
    if not view.can_see(pid):
        return [OutputPlace((), "none", "Its descriptors cannot be read. Run pt as its owner, or as root.")]

    def locate(fd: int) -> OutputPlace:
        stream = view.stdio(pid, fd)
        return HOST.locate_output(view.table[pid], stream, view.peers(stream) if stream else (), view.table)

    found = read_each((1, 2), locate)
    stdout, stderr = found.get(1, NO_ANSWER), found.get(2, NO_ANSWER)
    return [stdout] if stderr.key == stdout.key else [stdout, stderr]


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
