"""Finds the time that a log line gives for itself."""

import math
import re
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

HOUR_S, DAY_S = 3600, 86400
_BUFFERED_S, _CLOCK_SLACK_S = 60, 3
_ODD_ZONES_H = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_ZONE_OFFSETS_S = [int(hours * HOUR_S) for hours in (*range(-12, 15), *_ODD_ZONES_H)]
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?(?:\s?(?P<half>[ap])m\b)?"
    r"(?:(?: ?(?P<utc>z|utc|gmt)(?![a-z]))?"
    r"(?: ?(?P<sign>[+-])(?P<zone_hours>[01]\d):?(?P<zone_minutes>[0-5]\d)?(?!\d))?)"
)
_EPOCH = r"(?P<epoch>[12]\d{9})(?:\.?(?P<fraction>\d{1,9}))?(?:\.\d++)?(?![\w.])"
_FORMS = [
    re.compile(form, re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:[T_]| - |,? {{1,2}}){_CLOCK}",  # ISO 8601, Go
        rf"[IWEF]?(?P<year>(?:20)?\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)[T _-]{_CLOCK}",  # newer glog, Tornado
        r"(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)T(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?P<utc>Z)?",
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)[T ](?P<hour>\d\d):(?P<minute>\d\d)(?P<utc>Z)?",
        rf"(?P<day>\d\d?)[-/ ]{_MONTH}[-/ ](?P<year>\d{{4}}),?[: ]{_CLOCK}",  # access logs, HTTP dates, Redis
        rf"{_MONTH} {{1,2}}(?P<day>\d\d?),?(?: (?P<year>\d{{4}}),?)? {_CLOCK}(?: (?P<late_year>20\d\d)\b)?",  # syslog
        rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.](?P<year>\d{{4}}|\d\d),? (?P<either_order>){_CLOCK}",
        rf"[IWEF](?P<month>\d\d)(?P<day>\d\d) {_CLOCK}",  # glog
        rf"(?P<month>\d\d)[-/](?P<day>\d\d) {_CLOCK}",  # vLLM, logcat
        _EPOCH,
        _CLOCK,
    )
]
_TIME_FIELD = re.compile(
    r"""(?<![\w.])@?(?:timestamp|time|ts|t|asctime|datetime|time_?(?:ms|millis|local|iso8601|unix_?nano)|epochsecond"""
    r"""|\$date|(?P<may_be_data>date|created(?:_?at)?))"""
    r"""["']?[:=] ?["']?""",
    re.IGNORECASE,
)
# A line's own time comes first, or after a level, a name or an address. A later one is only being talked about,
# and a clock after a date that could not be read must not pass for today's.
_WORD_START = re.compile(r"(?<![\w:.,/+-])\w|(?<=[a-zA-Z]:)\d(?=\d{3}-)")
_TALKED_ABOUT = re.compile(
    r"(?i)\b(?:at|until|since|on|from|after|before|in|eta|elapsed|took|expires|resets?)\W*$|\d[-/]\d+ $"
)
_LATEST_START = 64


class LineTime(NamedTuple):
    at: float  # seconds since the epoch
    start: int
    end: int


def find_stamp(line: str, written_by: float, utc_offset_s: int = 0) -> LineTime | None:
    """The line's own time. A missing year or day is the latest that fits `written_by`; a missing zone is the offset."""
    fields = islice(_TIME_FIELD.finditer(line), 8) if '":' in line or "':" in line or "=" in line else ()
    for start in (field.end() for field in sorted(fields, key=lambda field: bool(field["may_be_data"]))):
        is_own = line.startswith("{") or start <= _LATEST_START // 2
        if is_own and (stamp := _stamp_at(line, start, written_by, utc_offset_s, may_be_epoch=True)):
            return stamp
    if line.startswith("{"):
        return None
    for position, word in enumerate(_WORD_START.finditer(line, 0, _LATEST_START)):
        if stamp := _stamp_at(line, word.start(), written_by, utc_offset_s, may_be_epoch=position == 0):
            return None if position and _TALKED_ABOUT.search(line, 0, stamp.start) else stamp
    return None


def likeliest_offset_s(line: str, written_by: float, local_offset_s: int, *, is_last: bool) -> int | None:
    """The zone of a log's newest dated line: the one that puts it at the last write. None if it gives its own."""

    def lag_s(offset_s: int) -> float:
        stamp = find_stamp(line, written_by, offset_s)
        return written_by - stamp.at if stamp else math.inf

    if lag_s(0) == lag_s(HOUR_S):
        return None
    expected_s = min((local_offset_s, 0), key=lambda offset_s: abs(lag_s(offset_s)))
    if abs(lag_s(expected_s)) <= _BUFFERED_S:
        return expected_s
    # Lines below it may have come much later, so then only a close fit is more than chance.
    longest_lag_s = _BUFFERED_S if is_last else _CLOCK_SLACK_S
    return next((each for each in _ZONE_OFFSETS_S if -_CLOCK_SLACK_S <= lag_s(each) <= longest_lag_s), expected_s)


def _stamp_at(line: str, start: int, written_by: float, utc_offset_s: int, *, may_be_epoch: bool) -> LineTime | None:
    if not may_be_epoch and not (":" in line[start : start + 28] or line.startswith("20", start)):
        return None
    for form in _FORMS:
        if not (found := form.match(line, start)):
            continue
        parts = {name: text for name, text in found.groupdict().items() if text is not None}
        fraction_s = float(f"0.{parts.get('fraction', 0)}")
        if "epoch" in parts:
            return LineTime(int(parts["epoch"]) + fraction_s, start, found.end()) if may_be_epoch else None
        at = _calendar_time(parts, written_by, utc_offset_s)
        return None if at is None else LineTime(at + fraction_s, start, found.end())
    return None


def _calendar_time(parts: dict[str, str], written_by: float, utc_offset_s: int) -> float | None:
    if "sign" in parts:
        utc_offset_s = (
            int(f"{parts['sign']}1") * (int(parts["zone_hours"]) * 60 + int(parts.get("zone_minutes", 0))) * 60
        )
    elif "utc" in parts:
        utc_offset_s = 0
    hour, minute, second = int(parts["hour"]), int(parts["minute"]), int(parts.get("second", 30))
    if "half" in parts:
        hour = hour % 12 + (12 if parts["half"] in "pP" else 0)
    if hour > 23 or minute > 59 or second > 60:
        return None
    into_day_s = hour * HOUR_S + minute * 60 + second - utc_offset_s
    if "day" not in parts:
        latest = written_by + 300  # clocks differ a little
        return into_day_s + (latest - into_day_s) // DAY_S * DAY_S
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"].lower()) + 1
    day, year = int(parts["day"]), parts.get("year") or parts.get("late_year")
    if year:
        years = [int(year) + (2000 if len(year) == 2 else 0)]
    else:
        this_year = (datetime.fromtimestamp(written_by, UTC) + timedelta(days=1)).year
        years = [this_year, this_year - 1]
    dates = [(one, month, day) for one in years]
    # 01/02/03 has three readings. Only "is it recent?" is ever asked, and the one nearest the write answers that.
    if "either_order" in parts:
        dates += [(years[0], day, month), (2000 + month, day, int(parts["year"]))]
    midnights = [midnight for date in dates if (midnight := _midnight(*date)) is not None]
    return min((midnight + into_day_s for midnight in midnights), key=lambda at: abs(at - written_by), default=None)


def _midnight(year: int, month: int, day: int) -> float | None:
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    except ValueError:
        return None
