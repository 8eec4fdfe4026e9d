"""Times, rates, cleaning, retries and loops, on recorded output."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from process_triage.judge.logs.cleaning import shown_tail, without_cut_start
from process_triage.judge.logs.reading import Log
from process_triage.judge.logs.timestamps import find_stamp
from process_triage.judge.logs.totals import error_signals
from process_triage.model.logs import RawOutput, Writer

NOW = datetime(2026, 3, 1, 9, 15, tzinfo=UTC).timestamp()
WEEK_S = 7 * 86400
FORMS = {
    "iso with zone": lambda at: f"{at.isoformat()} x",
    "iso in utc": lambda at: f"[{at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z] x",
    "python logging": lambda at: f"{at:%Y-%m-%d %H:%M:%S},000 INFO x",
    "after a level": lambda at: f"INFO [worker] {at:%Y/%m/%d %H:%M:%S} x",
    "syslog": lambda at: f"{at:%b %e %H:%M:%S} host app[1]: x",
    "date": lambda at: f"{at:%a %b %e %H:%M:%S %Y} x",
    "access log": lambda at: f'10.0.0.1 - - [{at:%d/%b/%Y:%H:%M:%S %z}] "GET /"',
    "glog": lambda at: f"E{at:%m%d %H:%M:%S}.000000 1 a.go:1] x",
    "glog with year": lambda at: f"E{at:%Y%m%d %H:%M:%S}.000000 1 a.cc:1] x",
    "gin": lambda at: f"[GIN] {at:%Y/%m/%d - %H:%M:%S} | 200 |",
    "vllm": lambda at: f"INFO {at:%m-%d %H:%M:%S} a.py:1] x",
    "spark": lambda at: f"{at:%y/%m/%d %H:%M:%S} INFO x",
    "tornado": lambda at: f"[I {at:%y%m%d %H:%M:%S} web:1] x",
    "compact": lambda at: f"{at:%Y%m%dT%H%M%S} x",
    "after a colon": lambda at: f"INFO:root:{at:%Y-%m-%d %H:%M:%S} x",
    "python dict": lambda at: str({"event": "x", "timestamp": at.isoformat()}),
    "opentelemetry": lambda at: json.dumps({"timeUnixNano": f"{int(at.timestamp())}000000000"}),
    "json that holds an older object": lambda at: json.dumps({"job": {"created": 10**9}, "time": at.isoformat()}),
    "american": lambda at: f"{at:%m/%d/%Y, %I:%M:%S %p} x",
    "european": lambda at: f"{at:%d.%m.%Y %H:%M:%S} x",
    "clock": lambda at: f"[{at:%H:%M:%S}] x",
    "epoch": lambda at: f"{at.timestamp():.3f} x",
    "logfmt": lambda at: f'level=info ts={at.isoformat()} msg="x"',
    "json text": lambda at: json.dumps({"msg": "x" * 90, "@timestamp": at.isoformat()}),
    "json seconds": lambda at: json.dumps({"level": "info", "ts": at.timestamp()}),
    "json milliseconds with a point": lambda at: json.dumps({"time": at.timestamp() * 1000}),
    "json milliseconds": lambda at: json.dumps({"level": 30, "time": int(at.timestamp()) * 1000}),
}


def stamped(ago_s, text, offset_s=0):
    return f"{datetime.fromtimestamp(NOW - ago_s + offset_s, UTC):%Y-%m-%d %H:%M:%S} {text}"


def read(lines, *, quiet_s=0, age_s=2 * WEEK_S, grown_bytes=0, utc_offset_s=0, **writer):
    data = "".join(f"{line}\n" for line in lines).encode()
    output = RawOutput(data, "file", None, NOW - quiet_s, len(data), grown_bytes)
    return Log(output, NOW, 50, utc_offset_s).reading(Writer(NOW - age_s, 0.25, **writer))


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=40)
@given(at=st.integers(1_100_000_000, 2_900_000_000), quarters=st.integers(-48, 56), later_s=st.integers(0, 40_000))
def test_every_form_gives_back_its_time(form, at, quarters, later_s):
    line = FORMS[form](datetime.fromtimestamp(at, timezone(timedelta(minutes=15 * quarters))))
    assert find_stamp(line, at + later_s, quarters * 900).at == at


@settings(max_examples=500)
@given(st.sampled_from(list(FORMS.values())), st.lists(st.tuples(st.integers(0, 45), st.sampled_from("0369:-/ +Z٣"))))
def test_a_damaged_time_is_read_or_ignored(form, damage):
    line = list(form(datetime.fromtimestamp(NOW, UTC)))
    for position, character in damage:
        line[position % len(line)] = character
    stamp = find_stamp("".join(line), NOW)
    assert stamp is None or 0 <= stamp.start < stamp.end <= len(line)


@pytest.mark.parametrize(
    "line",
    ["limit resets at 2026-03-01T09:15:00Z", "order 1772356500 shipped", "2026-02-31 09:15:00 x", "took 00:00:05"],
)
def test_a_time_that_is_only_mentioned_is_not_the_lines_own(line):
    assert find_stamp(line, NOW) is None


def test_last_weeks_errors_are_counted_but_are_no_signal():
    log = read([stamped(WEEK_S, "HTTP 429")] * 5 + [stamped(61, "HTTP 429"), stamped(59, "HTTP 429"), stamped(0, "ok")])
    assert (log.counts["rate_limit"], log.signals["rate_limit"]) == (7, 1)


def test_the_rate_looks_past_the_lines_shown():
    log = read([stamped(ago_s, "HTTP 503") for ago_s in range(200, 0, -1) for _ in range(5)])
    assert (log.counts["http_5xx"], log.signals["http_5xx"]) == (50, 300)


@pytest.mark.parametrize("written_offset_s", [0, 9 * 3600])
def test_a_time_without_a_zone_is_local_or_utc(written_offset_s):
    lines = [stamped(ago_s, "HTTP 429", written_offset_s) for ago_s in (9 * 3600, 3600, 5)]
    assert read(lines, utc_offset_s=9 * 3600).signals["rate_limit"] == 1


def test_a_trace_takes_the_time_of_the_line_above():
    trace = ["Traceback (most recent call last):", '  File "a.py", line 1', "KeyError"]
    log = read([stamped(WEEK_S, "failed"), *trace, stamped(9, "failed"), *trace, stamped(1, "ok")])
    assert (log.counts["traceback"], log.signals["traceback"]) == (2, 1)


@pytest.mark.parametrize(
    ("situation", "at_least", "signal"),
    [
        ({"quiet_s": WEEK_S}, 0, 0),
        ({"age_s": 10}, 1000, 1000),
        ({"age_s": 10, "written_bytes": 27}, 3, 3),  # the rest is an earlier run's
        ({"age_s": 600}, 1, None),
        ({"grown_bytes": 27}, 3, None),
        ({"grown_bytes": 9000}, 1000, 1000),
    ],
)
def test_lines_without_times_are_dated_by_age_and_growth(situation, at_least, signal):
    log = read(["HTTP 429"] * 1000, **situation)
    assert log.signals["rate_limit"] == at_least
    assert (error_signals([log])["rate_limit"], error_signals([log])["auth"]) == (signal, 0)


def test_an_announced_retry_lasts_until_it_is_due():
    notice = "429, retrying in 48 minutes"
    assert read([stamped(1800, notice)], quiet_s=1800).retry_due_in_s == 1080
    assert read([notice], quiet_s=1800).retry_due_in_s == 1080
    assert read([notice], quiet_s=3600).retry_line is None
    assert read([notice], quiet_s=1800, age_s=60).retry_line is None  # an earlier run said it


def test_a_retry_that_succeeded_is_over():
    assert read([stamped(5, "HTTP 429, retrying in 60s"), stamped(1, "HTTP 200 OK")]).retry_line is None


@pytest.mark.parametrize(
    ("step", "is_loop"),
    [
        ("step {0}: tool call read_file a.py", True),
        ("thinking\ntool bash failed", True),
        ("step {0}: tool call read_file part{0}.py", False),
        ("polling: no new jobs", False),
        ("GET /health 200", False),
    ],
)
def test_a_loop_repeats_a_failure_or_a_tool_call(step, is_loop):
    lines = [stamped(20 - turn, line) for turn in range(10) for line in step.format(turn).split("\n")]
    assert (read(lines).loop_line is not None) == is_loop


@pytest.mark.parametrize(
    ("data", "tail"),
    [
        (b"", ""),
        (b"a\nb\nc\n", "b\nc"),
        (b"a\r\nb\r\nName: ", "b\nName:"),
        (b"\x1b[1;31mred\x1b[0m \x1b]0;title\x07text\n", "red text"),
        (b"10%\r50%\r\x1b[K100%\n", "100%"),
        (b"\xff\x00ok\n", "\ufffdok"),
        (b"token=\x1b[1mabc\x1b[0m\n", "token=[REDACTED]"),
        (
            b"-----BEGIN PRIVATE KEY-----\nAAAA\nBBBB\nCCCC\n-----END PRIVATE KEY-----\n",
            "[REDACTED]\n-----END PRIVATE KEY-----",
        ),
    ],
)
def test_cleans_the_tail(data, tail):
    assert shown_tail(data, 2) == tail


@given(st.integers(0, 12_000), st.integers(0, 12_000))
def test_no_cut_of_a_long_line_shows_part_of_a_secret(before, after):
    line = b"x" * before + b" password=" + b"S" * 40 + b" " + b"y" * after
    assert "S" not in shown_tail(line, 5)
    assert "S" not in shown_tail(without_cut_start(line[before + 15 :]), 5)


@given(st.binary(), st.integers(0, 3))
def test_any_bytes_give_a_tail_without_control_codes(data, lines):
    tail = Log(RawOutput(data, "file", None, NOW, len(data)), NOW, lines).reading(Writer(NOW, 0.25)).tail
    assert not {"\x1b", "\r", "\0"} & set(tail)
    assert len(tail.split("\n")) <= max(1, lines)


@pytest.mark.parametrize(
    ("template", "loops"),
    [
        ("Tool bash failed: no such file (took #7ms)", True),
        ('{"type":"tool_use","id":"t#","input":{"command":"make"},"usage":{"input_tokens":#},"uuid":"a#"}', True),
        ("Action: search", True),
        ('{"type":"tool_use","id":"t#","input":{"issue_id":#}}', False),
        ("reconcile ok, action: none", False),
        ("stats tool_calls=0", False),
    ],
)
def test_a_loop_is_one_step_whatever_its_ids_and_timings(template, loops):
    lines = [template.replace("#", str(turn)) for turn in range(8)]
    assert bool(read(lines, age_s=5).loop_line) == loops


def test_a_server_that_refuses_its_clients_is_not_retrying():
    found = read(['10.0.0.9 - - "GET /admin HTTP/1.1" 401 12'] * 8, age_s=5)
    assert (found.signals["auth"], found.retry_line, found.loop_line) == (8, None, None)


def test_a_screen_drawn_below_a_retry_notice_does_not_end_it():
    screen = ["Retrying in 48 minutes", "╭────╮", "│ >  │", "╰────╯", "? for shortcuts"]
    assert read(screen, quiet_s=600).retry_due_in_s == 38 * 60
