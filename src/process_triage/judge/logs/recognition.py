"""Tells a log from a data file, by its name and an excerpt."""

import os
import re

from process_triage.judge.logs.answers import ACCESS_RECORD
from process_triage.judge.logs.cleaning import clean_line
from process_triage.judge.logs.timestamps import find_stamp
from process_triage.model.logs import Excerpt
from process_triage.model.snapshot import Descriptor

_JUDGED_LINES = 20
_HEADER_BYTES = 32
_STRAY_BYTES_SHARE = 0.005  # a log may quote what a client sent
_DATA_NAME = re.compile(
    r"(?i)[.-](?:aof|wal|shm|journal|rdb|db|sqlite3?|csv|tsv|sql|dat|pid|lock|lck|idx|index|gz|xz|zst|tmp|part|swp)$"
    r"|(?:^|/)(?:\d++\.log|(?:pg_)?x?wal/[^/]*+|(?:bin|commit|redo|ib_)log[^/]*+)$"  # LevelDB numbers its data
)
_LOG_NAME = re.compile(
    r"(?i)(?:(?<![a-z])(?:logs?|logfile|(?:sys|error|access)log|stdout|stderr)(?![a-z])[^/]*+|\.(?:out|err)"
    r"|/logs?/(?:[^/]++/)?[^/.]++(?:\.txt)?)$"
)
_NOT_TEXT = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")
_REDIS_COMMANDS = re.compile(rb"(?:#TS:\d++\r\n)?\*\d++\r\n\$\d")
_LEVEL = re.compile(r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRITICAL|FATAL)\b|\blevel\"?[:=]")
_LEVEL_FIRST = re.compile(r"\W?(?:DEBUG|INFO|WARN(?:ING)?|ERROR|SEVERE|CRITICAL)[]: ]")


def may_be_log(held: Descriptor) -> bool:
    """Whether it is worth opening. A program reads its data back, but only writes its log."""
    if held.kind != "file" or not held.writable or held.is_system_file or is_data_name(held.path):
        return False
    return not held.readable or is_log_name(held.path)


def is_data_name(path: str) -> bool:
    return bool(_DATA_NAME.search(path))


def is_log_name(path: str) -> bool:
    return bool(_LOG_NAME.search(path))


def is_text(excerpt: Excerpt) -> bool:
    # A log that was truncated under its writer starts with a hole.
    start = excerpt.start.lstrip(b"\0")
    end = excerpt.end.lstrip(b"\0") if excerpt.start.startswith(b"\0") else excerpt.end
    if _NOT_TEXT.search(start[:_HEADER_BYTES]) or _REDIS_COMMANDS.match(start) or (excerpt.end and not end):
        return False
    return len(_NOT_TEXT.findall(start + end)) <= _STRAY_BYTES_SHARE * len(start + end)


def is_log(path: str, excerpt: Excerpt, now: float) -> bool:
    """Text that is named like a log, or whose lines read like one."""
    if not is_text(excerpt):
        return False
    if is_log_name(path):
        return True
    lines = [clean_line(raw) for raw in excerpt.end.splitlines()[-_JUDGED_LINES:]]
    lines = [line for line in lines if line and not line[0].isspace()]
    return bool(lines) and 2 * sum(_is_record(line, now) for line in lines) >= len(lines)


def _is_record(line: str, now: float) -> bool:
    if _LEVEL_FIRST.match(line):
        return True
    return bool((_LEVEL.search(line) or ACCESS_RECORD.search(line)) and find_stamp(line, now))


def is_signed_by(excerpt: Excerpt, pids: tuple[int, ...]) -> bool:
    """Redis starts each line with its PID and its role."""
    return any(int(pid) in pids for pid in re.findall(rb"(?m)^(\d{1,9}):[MSX] \d\d ", excerpt.end))


def is_for_errors(path: str) -> bool:
    return "err" in os.path.basename(path).lower()
