"""Crashes, meters, shortages and refused clients. The deaths are the programs' own words; the rest is model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage.judge.logs import mentions
from process_triage.judge.logs.reading import Log
from process_triage.model.logs import RawOutput, Writer
from tests.unit.test_log_reading import NOW, read, stamped

TRACE = ["Traceback (most recent call last):", '  File "a.py", line 4721, in run', "    call()"]
BIND = "nginx: [emerg] bind() to 127.0.0.1:8123 failed (98: Address already in use)"
DEATHS = {  # one run's output, the cause, and the ports
    "python": (["serving on 8123, pid 4567", *TRACE, "OSError: [Errno 98] Address already in use"], "OSError", (8123,)),
    "python, chained": (
        [*TRACE, "KeyError: 1", "During handling of the above exception:", *TRACE, "ValueError: token=abc123"],
        "ValueError: token=[REDACTED]",
        (),
    ),
    "node": (
        [
            *("node:events:502", "      throw er; // Unhandled 'error' event", "      ^", ""),
            "Error: listen EADDRINUSE: address already in use 127.0.0.1:8123",
            "    at Server.setupListenHandle [as _listen2] (node:net:1908:16)",
            *("Emitted 'error' event on Server instance at:", "    at emitErrorNT (node:net:1944:8) {"),
            *("  code: 'EADDRINUSE',", "  errno: -98,", "  port: 8123", "}", "", "Node.js v20.20.2"),
        ],
        "Error: listen EADDRINUSE",
        (8123,),
    ),
    "node, a missing module": (
        ["Error: Cannot find module 'nope'", "Require stack:", "- /a.js", "    at f (node:internal/a:1207:15)", "}"],
        "Cannot find module",
        (),
    ),
    "java": (
        ['Exception in thread "main" java.lang.IllegalStateException: no key', "\tat A.main(A.java:1)"],
        "no key",
        (),
    ),
    "go": (["panic: boom", "", "goroutine 1 [running]:", "main.main()", "\t/a.go:4 +0x25"], "panic: boom", ()),
    "nginx": ([*[BIND] * 5, "nginx: [emerg] still could not bind()"], "bind() to", (8123,)),
    "redis": (
        [
            "64:M # Warning: Could not create server TCP listening socket 127.0.0.1:8123: bind: Address already in use",
            "64:M # Failed listening on port 8123 (TCP), aborting.",
        ],
        "Could not create",
        (8123,),
    ),
    "gunicorn": (
        [*TRACE, "ModuleNotFoundError: No module named 'nope'", "[7] [ERROR] Worker (pid:8123) exited with code 3"],
        "ModuleNotFoundError",
        (),
    ),
    "a timeout": (["[7] [CRITICAL] WORKER TIMEOUT (pid:8123)", "[9] [INFO] Booting worker with pid: 9123"], "TIME", ()),
    "postgres": (['postgres: could not access directory "d": No such file', "Run initdb"], "could not access", ()),
    "a shell": (["Segmentation fault"], "Segmentation fault", ()),
}


@pytest.mark.parametrize("name", DEATHS)
def test_the_same_death_again_is_a_crash(name):
    run, cause, ports = DEATHS[name]
    once, again = read(run), read([*run * 3, "starting"])
    assert once.crash is None
    assert cause in again.crash.cause
    assert (again.crash.repeats, again.crash.port_hints) == (3, ports)
    assert read(run * 3, quiet_s=120).crash is None
    assert read([*run * 3, *["handled a job"] * 40]).crash is None


def test_a_crash_has_a_period_and_must_be_recent():
    assert read([stamped(ago_s, "panic: x") for ago_s in (5, 3, 1)]).crash.period_s == 2
    assert read([*(stamped(ago_s, "panic: x") for ago_s in (500, 498)), stamped(0, "starting")]).crash is None


@pytest.mark.parametrize(
    ("data", "is_meter"),
    [
        (b"  Dload  Upload\n\r  0     0  --:--:--     0\r  0     0  0:00:01     0", True),
        (b"Receiving objects:  12% (3/25)\r", True),
        (b"\x1b[2K\x1b[1A\x1b[2Kthinking\n", True),
        (b"working |\x08/\x08-", True),
        (b"started\nmetrics tick 16\nmetrics tick 17\n", True),
        (b"10:00:01 still alive\nheartbeat 1\n10:00:02 still alive\n", True),
        (b"copied file 16\ncopied file 17\n", False),
        (b"heartbeat\nheartbeat\nsaved the report\n", False),
        (b"one\r\ntwo\r\n", False),
        (b"10%\r100%\ndone\n", False),
        (b"", False),
    ],
)
def test_meters(data, is_meter):
    assert Log(RawOutput(data, "file", None, NOW, len(data)), NOW, 5).reading(Writer(NOW, 0.25)).is_meter == is_meter


@pytest.mark.parametrize(
    ("line", "resource"),
    [
        ("OSError: [Errno 24] Too many open files", "descriptors"),
        ("RuntimeError: can't start new thread", "processes"),
        ("Write error saving DB on disk: No space left on device", "disk"),
        ("MemoryError", "memory"),
        ("[56] FATAL:  sorry, too many clients already", "connections"),
    ],
)
def test_a_shortage_is_recent_and_near_the_end(line, resource):
    assert read([line]).shortage.resource == read([stamped(9, line), stamped(1, "next")]).shortage.resource == resource
    assert read([stamped(90, line), stamped(1, "next")]).shortage is None
    assert read([line, "next"]).shortage is None
    assert read([line, *["next"] * 20], age_s=5).shortage is None


@pytest.mark.parametrize(
    ("lines", "is_answer"),
    [
        (['UTC [56] ann@db FATAL:  password authentication failed for user "ann"'], True),
        (["sshd[7]: Failed password for ann from 10.0.0.9 port 50122 ssh2"], True),
        (["WARN authentication failed for user ann from 10.0.0.9"], True),
        (["WARN login failed for user ann: invalid credentials"], True),
        (['INFO:     127.0.0.1:5012 - "GET /a HTTP/1.1" 500 Internal Server Error'], True),
        (["ERROR in app: Exception on /a [GET]", *TRACE, "ConnectionRefusedError: Connection refused"], True),
        (['psql: error: connection to server failed: FATAL:  password authentication failed for user "a"'], False),
        (["fatal: Authentication failed for 'http://10.0.0.9/a.git/'"], False),
        (['http://api:80 "GET /a HTTP/1.1" 429 12'], False),
        (["HTTP 401 Unauthorized from 10.0.0.9"], False),
    ],
)
def test_answers_to_clients_are_neither_retries_nor_loops(lines, is_answer):
    log = read(lines * 8, age_s=5)
    assert (log.refuses_clients, bool(log.retry_line or log.loop_line)) == (is_answer, not is_answer)


@pytest.mark.parametrize("failure", [["/b failed: HTTP 503"], [*TRACE, "KeyError: 1"]])
@pytest.mark.parametrize("successes", [1, 3, 9])
def test_failures_between_successes_are_no_loop(failure, successes):
    log = read([*["handled /a 200"] * successes, *failure] * 8, age_s=5)
    assert (log.retry_line, log.loop_line) == (None, None)


def test_old_undated_errors_are_no_retry_now():
    notice = "HTTP 429, retrying in 30 s"
    assert read([*[notice] * 9, "heartbeat"]).retry_line is None
    assert read([*["HTTP 503"] * 9, "heartbeat"]).retry_line is None
    assert (read(["HTTP 503"] * 9).retry_line, read(["HTTP 503"] * 9).loop_line) == (None, None)  # over two weeks
    assert read(["HTTP 503"] * 90, age_s=300).retry_line
    assert read([notice, "connecting"] * 3).retry_line == notice


@pytest.mark.parametrize("zone", ["", "PST "])
@pytest.mark.parametrize("offset_h", [-12, -8, 5.5, 5.75, 14])
@pytest.mark.parametrize("has_date", [True, False])
def test_the_last_write_gives_the_zone(zone, offset_h, has_date):
    lines = [stamped(ago_s, f"{zone}HTTP 429", offset_h * 3600)[0 if has_date else 11 :] for ago_s in (3600, 40, 20)]
    assert read(lines, quiet_s=20).signals["rate_limit"] == 2


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("while :; do ./server >> 'my app.log' 2>&1; sleep 2; done; echo > after", ["my app.log"]),
        ('D=/tmp; until x; do\n  y &>"${D}/y.log"\n  z 2>&1 | tee -a z.log\ndone', ["/tmp/y.log", "z.log"]),
        ("for n in 1 2; do x > $n.log 2> /dev/null < input; done", []),
        ("x > once.log", []),
    ],
)
def test_where_a_loop_sends_output(script, paths):
    assert [mention.path for mention in mentions.in_loops(script)] == paths


@given(st.lists(st.sampled_from([*"'\"\\$>{}=;#\n [", "do ", "tee ", "a", "program:a]", "%(", "stdout_logfile"])))
def test_any_script_or_configuration_can_be_read(parts):
    text = "".join(parts)
    assert all(mention.path for mention in mentions.in_loops(f"do {text}"))
    assert mentions.supervised_log_glob(mentions.parse_sections(text), "a", "a", "stdout")


@pytest.mark.parametrize(("line", "quote"), [("{} synced", "synced"), ("4:S {} # synced", "4:S {} # synced")])
def test_a_quote_loses_only_a_leading_time(line, quote):
    time = stamped(1, "").strip()
    assert read([line.format(time)]).last_line == quote.format(time)


@pytest.mark.parametrize(("statuses", "is_outage"), [([502] * 6, True), ([502] * 3, False), ([500] * 9 + [200], False)])
def test_an_outage_is_a_run_of_nothing_but_server_errors(statuses, is_outage):
    records = [f'10.0.0.1 - - "GET / HTTP/1.1" {status} 157' for status in statuses]
    assert read(records, age_s=10).fails_clients is is_outage


@pytest.mark.parametrize(
    ("lines", "is_occasional"),
    [
        (["saved page 1", "saved page 2", "saved page 3", "HTTP 429, retrying"], True),
        (["saved page 1", "saved page 2", "saved page 3", "HTTP 429, retrying", "HTTP 429, retrying"], False),
        (["saved page 1", "saved page 2", "saved page 3", "HTTP 429, retrying in 48 minutes"], False),
        (["saved page 1", "saved page 2", "saved page 3", "HTTP 429, retrying (attempt 4/10)"], False),
        (["resolving", "connecting", "sending", "HTTP 429, retrying"], False),
    ],
)
def test_one_brief_retry_after_progress_is_occasional(lines, is_occasional):
    found = read(lines, age_s=10)
    assert found.retry_line and found.retry_is_occasional is is_occasional


def test_no_line_of_a_private_key_is_quoted():
    key = ["-----BEGIN RSA PRIVATE KEY-----", "MIIEowIBAAKCAQEA", "x4UbaDzY5xjW6hc9"]
    assert read(key).last_line == "[REDACTED]"
    assert read([*key, "-----END RSA PRIVATE KEY-----", "loaded"]).last_line == "loaded"
