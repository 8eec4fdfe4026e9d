"""Which lines count as which error. The examples are model-written, after the shapes that common libraries print."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage.judge.logs.cleaning import clean_line
from process_triage.judge.logs.error_lines import ERROR_KINDS, announced_delay_s, error_kinds
from process_triage.judge.logs.traces import TraceCounter

COUNTED = {
    "rate_limit": [
        "urllib.error.HTTPError: HTTP Error 429: Too Many Requests",
        'INFO:httpx:HTTP Request: POST https://api.example/v1/messages "HTTP/1.1 429 Too Many Requests"',
        "openai.RateLimitError: Error code: 429",
        '{"type":"error","error":{"type":"rate_limit_error"}}',
        '{"level":50,"res":{"statusCode":429},"msg":"request done"}',
        '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected"}}',
        "\x1b[31mHTTP \x1b[1m429\x1b[0m",
        "curl: (22) The requested URL returned error: 429",
        '10.0.0.1 - - "GET /v1 HTTP/1.1" 429 503',
        "WARN rate limit exceeded",
        "Error: Request failed with status code 429",
        "POST /v1/chat -> 429",
        "Rate limited by upstream",
    ],
    "http_5xx": [
        "HTTP 500",
        "status=599",
        "502 Bad Gateway",
        'API Error: 529 {"type":"error","error":{"type":"overloaded_error"}}',
        "API Error (529 Overloaded)",
        "requests.exceptions.HTTPError: 503 Server Error: for url",
        '{"level":"error","status":504}',
        "upstream returned 503.",
        '{"status":503.0}',
    ],
    "retry": [
        "attempt 3/10",
        "Retrying in 48 minutes",
        "Backing off send(...) for 0.8s",
        "attempt 1 failed",
        "Warning: Problem (retrying all errors). Will retry in 1 seconds. 3 retries left.",
        '{"type":"system","subtype":"api_retry","attempt":2,"retry_delay_ms":500}',
    ],
    "auth": ["HTTP 401", "401 Unauthorized", "Invalid API key", "AuthenticationError: invalid x-api-key"],
    "network": [
        "ConnectionRefusedError: [Errno 111] Connection refused",
        "Error: read ECONNRESET",
        "curl: (28) Operation timed out after 429 milliseconds with 0 bytes received",
        "dial tcp 10.0.0.1:503: i/o timeout",
    ],
    "context_length": [
        "This model's maximum context length is 8192 tokens",
        '{"error":{"code":"context_length_exceeded"}}',
        "prompt is too long: 210429 tokens > 200000 maximum",
    ],
    "out_of_memory": [
        "MemoryError",
        "java.lang.OutOfMemoryError: Java heap space",
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        "RuntimeError: CUDA out of memory. Tried to allocate 512 MiB",
    ],
    "tool_failure": [
        '{"type":"tool_result","is_error":true}',
        '{"message":{"content":[{"type":"tool_result","is_error": true}]}}',
        "Tool call failed: bash",
        "tool 'read_file' failed",
        "Error executing tool search: no such index",
        "tool bash exited with code 2",
        '{"event":"tool_end","exit_code":1}',
    ],
}
LOOK_ALIKES = [
    '  File "app.py", line 429, in run',
    "    at run (/srv/app.js:503:12)",
    "error at line 503",
    "src/a.c:429: error: expected ;",
    "listening on port 503",
    "connected to db:429",
    "wrote 429 bytes",
    "received 503 bytes",
    "got 500 rows",
    "response 503ms",
    "GET /v1 200 503",
    '"GET / HTTP/1.1" 200 429',
    "took 429 ms",
    "commit a429f503",
    "2026-03-01 09:15:00,429 ERROR disk is slow",
    "2026-03-01T09:15:00.503Z Error budget is fine",
    "step 500 error 0.013",
    "finished with 0 errors",
    "0 rate limit errors, 0 tool failures",
    '{"type":"tool_result","is_error": false}',
    '{"type":"rate_limit_event","rate_limit_info":{"status":"allowed","rateLimitType":"five_hour"}}',
    '{"level":30,"pid":503,"bytes":429,"rate_limited":false,"msg":"done"}',
    "tool bash exited with 0",
    "tool bash finished, exit_code=0",
    "config: max_retries=3 retry_delay=5 backoff=2 rate_limit=100 context_length=8192 connect_timeout=5",
    "x-ratelimit-remaining: 429",
    "The API has rate limits, so the client batches its requests.",
    "I'll add handling for HTTP 429 responses.",
    "If the rate limit is exceeded, the server answers 429 Too Many Requests.",
    "    except RateLimitError:",
    "attempt 1/3",
    "No new jobs; trying again in 5s",
]
TRACES = {
    "python": 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1\n\n'
    "During handling of the above exception, another exception occurred:\n\n"
    'Traceback (most recent call last):\n  File "a.py", line 3, in <module>\nValueError',
    "node": "TypeError: x\n    at f (/a.js:1:2)\n    at /a.js:3:4 {\n  [cause]: Error: y\n      at g (node:net:1:2)\n}",
    "node, an unhandled event": "Error: x\n    at f (/a.js:1:2)\nEmitted 'error' event at:\n    at g (/a.js:3:4)",
    "go": "panic: boom\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:4 +0x25",
    "java": 'Exception in thread "main" java.lang.Error: x\n\tat a.B.c(B.java:1)\n'
    "Caused by: java.io.IOException\n\tat a.B.d(B.java:2)\n\t... 1 more",
    "rust": "thread 'main' panicked at src/main.rs:2:5:\nboom\nstack backtrace:\n   0: a::main\n      at ./main.rs:2:5",
    "python in json": r'{"exc":"Traceback (most recent call last):\n  File \"a.py\"\nKeyError"}',
    "python group": "  + Exception Group Traceback (most recent call last):\n  | ExceptionGroup: x\n"
    "  +-+---- 1 ----\n    | Traceback (most recent call last):\n    | ValueError",
    "node under compose": "web-1  | Error: x\nweb-1  |     at f (/a.js:1:2)\nweb-1  |     at g (/a.js:3:4)",
    "java in logfmt": r'level=error stack="java.lang.Error: x\n\tat a.B.c(B.java:1)"',
    "one frame in json": r'{"err":{"stack":"Error: x\n    at f (/a.js:1:2)"},"msg":"no"}',
    "node in json": r'{"level":50,"err":{"stack":"Error: x\n    at f (/a.js:1:2)\n    at g (/a.js:3:4)"},"msg":"no"}',
}


@pytest.mark.parametrize(("kind", "line"), [(kind, line) for kind, lines in COUNTED.items() for line in lines])
def test_counts(kind, line):
    assert error_kinds(clean_line(line.encode())) == {kind}


def test_a_corpus_of_clients_servers_and_agents():
    """In the file, `## KINDS` says what the lines below it report."""
    wrong, expected = {}, set()
    for line in Path(__file__).with_name("log_lines.txt").read_text().splitlines():
        if line.startswith("## "):
            expected = set(line.split()[1:]) - {"none"}
        elif (found := error_kinds(line)) != expected:
            wrong[line] = found
    assert wrong == {}


@pytest.mark.parametrize("padding", [0, 50_000])
def test_a_file_that_an_agent_read_reports_nothing(padding):
    content = r"Traceback (most recent call last):\n HTTP 429, retrying in 48 minutes" + " x" * padding
    line = clean_line(f'{{"type":"user","content":[{{"type":"tool_result","content":"{content}"}}]}}'.encode())
    assert (error_kinds(line), TraceCounter().starts_trace(line)) == (set(), False)


@pytest.mark.parametrize("line", LOOK_ALIKES)
def test_does_not_count(line):
    assert error_kinds(line) == set()


@pytest.mark.parametrize("language", TRACES)
@pytest.mark.parametrize("copies", [1, 3])
def test_counts_each_trace_once(language, copies):
    counter = TraceCounter()
    assert sum(map(counter.starts_trace, TRACES[language].split("\n") * copies)) == copies


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ("Retrying in 48 minutes", 2880),
        ("Retrying in 4 seconds… (attempt 3/10)", 4),
        ("Retrying request to /v1/messages in 0.5 seconds", 0.5),
        ("backing off for 1m30s", 90),
        ("retrying in 1 hour 5 min", 3900),
        ('{"subtype":"api_retry","retry_delay_ms":1500}', 1.5),
        ("429, retrying (Retry-After: 120)", 120),
        ("attempt 3/10", None),
    ],
)
def test_reads_an_announced_delay(line, seconds):
    assert announced_delay_s(line) == seconds


@given(
    st.text()
    | st.lists(st.sampled_from(['{"', '":', "[", "}", "429", "retry in ", "9", ".", "ms", "\\n"])).map("".join)
)
def test_any_line_can_be_read(line):
    assert error_kinds(line) <= set(ERROR_KINDS)
    assert (announced_delay_s(line) or 0) >= 0
