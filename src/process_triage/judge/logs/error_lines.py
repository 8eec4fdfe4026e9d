"""Says which kinds of error one log line reports, and tells them from their look-alikes."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from process_triage.model.logs import Resource

ERROR_KINDS = (
    "rate_limit",
    "http_5xx",
    "tool_failure",
    "traceback",
    "retry",
    "auth",
    "network",
    "out_of_memory",
    "context_length",
    "address_in_use",
    "disk_full",
    "resource_limit",
    "database",
)

# Every expression here is for lower-cased text, and repeats only a bounded number of times or possessively.
_UNIT = r"(?:ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|milliseconds?)\b"
_COUNTED = rf"{_UNIT}|(?:[kmg]i?b|b|bytes?|tokens?|lines?|rows?|items?|files?|records?|requests?|errors|times)\b|%"
_STATUS = re.compile(rf"(?<![\w.,/#+$-])(?:429|401|5\d\d)(?![\w/-]|[.,:]\d| ?(?:{_COUNTED})(?![=:]))")
_MOST_STATUSES = 12  # a line with more is a table of numbers
_BEFORE_STATUS = re.compile(
    r"(?:(?<![a-z])(?:https?(?:/[\d.]{1,3}\"?)?|status|status[ _]?code|(?<!exit )(?<!exit_)code|response"
    r"|responded(?: with)?|(?P<may_count>returned|got|received)|failed with)|error|exception)"
    r"(?: an?)?[ :=(\[\"']{1,4}$"
)
_REQUEST = re.compile(r"(?:get|post|put|patch|delete) \S++(?: -+>| -)?[ :=(\[\"']{1,4}$")
_PLURAL = re.compile(r" [a-z]{2,20}[^\Wsu]s\b")  # received 500 messages
_MARKED_STATUS = re.compile(r"(?:code e|\[gin\][ |-]{1,6}+|<-- )(429|401|5\d\d)\b")  # npm, Gin, OkHttp
# The words of a path or a URL are chosen by whoever asks for it.
_PATH = re.compile(r"(?<![\w.])/[^\s\"'\\]{0,2000}[^\s\"'\\:,.)]")
_AFTER_ACCESS_RECORD = re.compile(r'( http/[\d.]{1,3}" \d{3} [\d-]++) ".*')  # the referrer and the user agent
_AFTER_STATUS = re.compile(
    r"[ :(\"'-]{1,4}(?:too many|unauthori[sz]ed|internal server|server error|client error|bad gateway|overloaded"
    r"|service (?:temporarily )?unavailable|gateway time|not implemented"
    r"|rate.?limit|status code|error(?: from|\W*+$)|response\b|error responses|type=error)"
)
_ADDRESS_IN_USE = (
    r"address (?:already |is |is already )?in use|port \d++ (?:is|was) (?:already )?in use|\beaddrinuse\b"
    r"|connection in use: |port is already (?:allocated|in use)"
)
SHORTAGE_PHRASES: dict[Resource, str] = {
    "descriptors": r"too many open files|\be[mn]file\b|out of file descriptors|no file descriptors available",
    "processes": r"(?:can(?:no|')t|could not|unable to|failed to) (?:fork|(?:start|create|spawn) (?:a |new |native |os "
    r"|worker ){0,3}thread)\b(?!: cannot allocate)|\bv?fork\b[^\n]{0,40}?resource temporarily unavailable"
    r"|pthread_create\b[^\n]{0,20}?(?:failed|resource temporarily)|\bspawn\w*+ (?:\S++ )?eagain",
    "disk": r"no space left on device|\benospc\b(?!: system limit)|disk quota exceeded|\bedquot\b|\bdisk (?:is )?full",
    "memory": r"out of memory|(?<!dumponoutof)memoryerror|cannot allocate memory|\benomem\b|bad_alloc"
    r"|oom[ -]?kill(?:ed|er)?\b|memory allocation of \d++ bytes failed|oom command not allowed",
    "connections": r"too many (?:clients|connections)|remaining connection slots are reserved"
    r"|max number of clients reached|worker_connections are not enough|queuepool limit of size"
    r"|connection pool (?:is )?exhausted|connection is not available, request timed out",
}
_PHRASES = {
    "rate_limit": r"rate_?limit_?(?:error|exceeded|reached)|too ?many ?requests|resource_?exhausted|throttlingexception"
    r"|(?:rate|usage|hour|weekly)[ -]limit (?:error|exceeded|reached|hit)|quota exceeded for|insufficient_quota"
    r"|limiting requests, excess"
    r"|(?:^\W*+|(?:error|warn|warning|being|got|was|been)\W{1,4})rate[ -]?limited\b"
    r"|(?:hit|exceeded|reached) (?:\w++ ){0,3}(?:rate|usage)[ -]limit\b|rate[ -]limited[,.;:] ",
    "http_5xx": r"overloaded_?error|internal ?server ?error|bad gateway|service ?unavailable|gateway time-?out"
    r"|error\W{1,4}overloaded|(?:api|server|model) is (?:\w++ )?overloaded",
    "tool_failure": r"\btool(?:[ _](?:call|use|execution|result|run))?(?:[ :=]{1,2}[\w'\"`.()/-]{1,60}+)?:? (?:has )?"
    r"(?:failed|errored|timed out|raised|returned an error|exited with (?:exit )?(?:code |status )?[1-9])"
    r"|\btool[ _]?(?:use[ _]?|call[ _]?|execution[ _]?)?(?:error|failure|exception)\b|is_?error[\"']?[:=] ?true"
    r"|(?:error|failed) (?:executing|calling|running|invoking|in|to (?:execute|call|run)) (?:the |mcp )?tool\b"
    r"|\btool(?:\b|_)[^\n]{0,120}?(?:exit[ _]?(?:code|status)|returncode)[ :=]{1,2}-?[1-9]"
    r"|\bmcp error -\d| exited [1-9]\d*+ in [\d.]++m?s:",
    "retry": r"\bretrying\b(?![=<>-]=|-\d)|\b(?:will|to) retry\b|\bretry (?:in|after|#|attempt )\s?\d"
    r"|\bretry \d++ ?(?:/|of)"
    r"|\battempt[ :=#]{1,2}(?:[2-9]|\d\d++) ?(?:/|of) ?\d|\battempt[ :=#]{1,2}\d++(?: ?(?:/|of) ?\d++)?\W{1,3}failed"
    r"|\bbacking[ -]off\b|\bback-?off(?: for|:)? \d|back-off restarting|before (?:retry|next attempt)"
    r"|\b(?:re)?tries remaining|(?<!please wait before )\btrying again\b|\breconnecting\b"
    r"|\bapi_retry\b|(?:event|type|msg|message)=retry\b",
    "auth": r"authentication_?(?:error| failed| error)|(?:invalid|incorrect|expired|missing)[ _](?:x-)?(?:api[ _-]?key"
    r"|(?:access|auth|bearer)[ _]token|credentials)|(?:api[ _-]?key|token) (?:is |has )?(?:not valid|expired|revoked)"
    r"|api[ _-]?key (?:is )?invalid|bad credentials|error\W{1,4}unauthori[sz]ed|permission denied \(publickey"
    r"|\bexpired_?token|code ?= ?unauthenticated|access denied for user"
    r"|\(unauthorized\)|\bnoauth authentication|\bwrongpass\b|http basic: access denied"
    r"|could not read (?:username|password) for|(?:invalid|wrong|incorrect) (?:username or )?(?:password|token)\b"
    r"|password mismatch|failed (?:password|login|publickey)\b|log ?in failed|authentication failure",
    "network": r"\be(?:connrefused|connreset|connaborted|timedout|hostunreach|netunreach|notfound|ai_again)\b"
    r"|connection (?:was )?(?:refused|reset|timed out|aborted|error)|connect(?:ion)?(?:refused|reset)?error"
    rf"|{_ADDRESS_IN_USE}"
    r"|(?:read|request|connect|operation) timed out|(?:server|stream) disconnected|empty reply from server"
    r"|timeout of \d++ms exceeded|client\.timeout exceeded|handshake timeout|error: fetch failed"
    r"|no such host|(?:unknownhost|\bconnect)exception|\bhttp(?:x|core)\.(?:readerror|pooltimeout)"
    r"|(?:read|connect|api)timeout(?:error)?\b(?![=\"'])|i/o timeout|urlopen error|socket hang up|socket\.timeout"
    r"|timeouterror: timed out|(?:could not|couldn't|failed to) (?:resolve host|connect to)|no route to host"
    r"|network is unreachable|name or service not known|failure in name resolution|remote end closed connection"
    r"|\d - no response$",
    "out_of_memory": SHORTAGE_PHRASES["memory"],
    "context_length": r"context_?(?:length|window)_?exceeded|maximum context length|(?:prompt|input) is too long"
    r"|context (?:length|window|limit) (?:was |is )?(?:exceeded|overflow)"
    r"|exceed(?:s|ed)? (?:[\w']++ ){0,3}context (?:length|window|limit|size)"
    r"|exceeds the maximum number of tokens",
    "address_in_use": _ADDRESS_IN_USE,
    "disk_full": SHORTAGE_PHRASES["disk"],
    "resource_limit": f"{SHORTAGE_PHRASES['descriptors']}|{SHORTAGE_PHRASES['processes']}|worker_connections are not",
    "database": r"deadlock (?:detected|found when)|deadlockdetected|due to (?:statement|lock|idle-[\w-]++) timeout"
    r"|lock wait timeout exceeded|database (?:table )?is locked|\bsqlite_busy\b|could not serialize access"
    rf"|could not obtain lock on|(?!worker_)(?:{SHORTAGE_PHRASES['connections']})",
}
# A plain substring test is several times faster than an expression, and nearly every line fails it.
_HINTS = {
    "rate_limit": ("limit", "many", "exhausted", "throttl", "quota"),
    "http_5xx": ("overloaded", "internal", "gateway", "unavailable"),
    "tool_failure": ("tool", "is_error", "iserror", "mcp ", "exited"),
    "retry": ("try", "tries", "attempt", "back", "reconnecting"),
    "auth": ("auth", "key", "token", "credentials", "denied", "pass", "username", "login", "log in"),
    "network": (
        "conn",
        "time",
        "use",
        "reach",
        "found",
        "again",
        "urlopen",
        "socket",
        "host",
        "name ",
        "reply",
        "fetch",
        "httpx",
        "httpcore",
        "response",
    ),
    "out_of_memory": ("mem", "alloc", "oom"),
    "context_length": ("context", "too long", "maximum"),
    "address_in_use": ("in use", "inuse", "allocated"),
    "disk_full": ("space", "enospc", "quot", "full"),
    "resource_limit": ("file", "fork", "thread", "eagain", "worker_"),
    "database": ("lock", "timeout", "busy", "serialize", "clients", "connection", "pool"),
}
_PATTERNS = {kind: re.compile(phrases) for kind, phrases in _PHRASES.items()}
_ZERO_COUNT = re.compile(
    r"\b(?:0|no|zero|without) (?:[\w-]++ ){0,3}(?:errors?|failures?|retries)\b|\b0 tools?\b"
    r"|\b[\w-]{1,40}+\"?[=:] ?(?:0|false)(?![\w.])"
)
_PROSE = re.compile(
    r"(?<![\w./=-])(?:if|when(?! \w+ing\b)|whenever|in case|should|would|how to|to avoid|to handle|handles?"
    r"|handling (?:of|for)|i'll|let me|let's|i will|i need|explains?|docs?|documentation"
    r"|implement(?:s|ed|ing)?|add(?:s|ed|ing)?|fix(?:es|ed)?|passed)(?![^\s,])"
)
# Source code, also in a diff or from grep; a test that passed; a metric's sample; PostgreSQL's copy of a query.
_NOT_AN_EVENT = re.compile(
    r"(?:[+-]|[\w./-]++:\d++:)?\s*+(?:# |// |(?:except|catch|class|import|from \S++ import|def|raise|throw) )"
    r"|\s*+(?:[✓✔] |ok \d++ - |--- pass: |\w++\{[^}]*+\} [\d.e+]++$)|[^:]{0,80}?\bstatement:  ?\w"
)
_NOTHING_TO_DO = re.compile(
    r"\bno (?:new|pending|jobs?|work|tasks?|messages?)\b|nothing (?:to|new)|queue (?:is )?empty"
)
# An agent's record of a call, a thought or its answer quotes files and pages: it reports nothing unless it failed.
_AGENT_RECORD = re.compile(
    r'"type": ?"(?:tool_use|tool_result|command_execution|mcp_tool_call|function_call|thinking|reasoning)"'
    r'|"subtype": ?"success"'
)
_CALL_FAILED = re.compile(
    r'"(?:is_error|isError)": ?true|"(?:success|ok)": ?false|"status": ?"(?:error|failed)"|"exit_code": ?-?[1-9]'
    r'|"error": ?(?:\{"|"[^"])'
)
_REPORTS_FAULT = re.compile(
    r"(?:error|exception)(?::|\]| code| occurred)|\b(?:warn|warning|fatal|failed)\b|^\W*+error\b|level=(?:error|[456]0)"
)
_DELAY = re.compile(
    r"(?:retry\w*+|again|reconnecting|back(?:ing)?[ -]?off|sleeping|waiting)\b[^\n]{0,120}?"
    rf"(?<![\w./])(?P<amounts>(?:\d{{1,9}}+(?:\.\d++)? ?(?:{_UNIT}|[hm](?=\d)) ?){{1,3}})"
    r"|(?:retry[_-]?(?:in|after|delay)|delay|backoff)_?(?P<unit>ms|s|seconds)?[=:] ?(?P<number>\d{1,9}+(?:\.\d++)?)"
)
_AMOUNT = re.compile(r"([\d.]++) ?(ms|mil|[smh])")
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}


def error_kinds(line: str) -> set[str]:
    """The kinds that this line reports, apart from `traceback`, which takes a `TraceCounter`."""
    if only_quotes(line):
        return set()
    kinds = _kinds_in(own_words(line))
    return kinds | {"tool_failure"} if _AGENT_RECORD.search(line) else kinds


def own_words(line: str) -> str:
    """The line in lower case, without what it only quotes from a request."""
    text = _flattened(line).lower()
    return _AFTER_ACCESS_RECORD.sub(r"\1", _PATH.sub("/", text)) if "/" in text else text


def only_quotes(line: str) -> bool:
    """An agent's record that reports no failure. It is read as text, since a long one has lost its middle."""
    return bool(_AGENT_RECORD.search(line)) and not _CALL_FAILED.search(line)


def _kinds_in(text: str) -> set[str]:
    kinds = {{"429": "rate_limit", "401": "auth"}.get(status, "http_5xx") for status in _statuses(text)}
    hinted = [kind for kind, hints in _HINTS.items() if any(map(text.__contains__, hints))]
    if hinted := [kind for kind in hinted if _PATTERNS[kind].search(text)]:
        without_zeros = _ZERO_COUNT.sub(" ", text)
        kinds.update(kind for kind in hinted if without_zeros == text or _PATTERNS[kind].search(without_zeros))
    if kinds and (_NOT_AN_EVENT.match(text) or (_PROSE.search(text) and not _REPORTS_FAULT.search(text))):
        return set()
    return set() if kinds == {"retry"} and _NOTHING_TO_DO.search(text) else kinds


def _statuses(text: str) -> Iterator[str]:
    """The numbers that stand where an HTTP status does."""
    yield from _MARKED_STATUS.findall(text)
    for found in islice(_STATUS.finditer(text), _MOST_STATUSES):
        start, end = found.span()
        before = _BEFORE_STATUS.search(text, max(0, start - 24), start)
        if (
            _AFTER_STATUS.match(text, end)
            or (before and not (before["may_count"] and _PLURAL.match(text, end)))
            or _REQUEST.search(text, max(0, start - 220), start)
        ):
            yield found[0]


def announced_delay_s(line: str) -> float | None:
    """How long a retry notice says that it will wait."""
    found = _DELAY.search(_flattened(line).lower())
    if not found:
        return None
    if found["number"]:
        return float(found["number"]) / (1000 if found["unit"] == "ms" else 1)
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in _AMOUNT.findall(found["amounts"]))


def _flattened(line: str) -> str:
    """A JSON record as `key=value` pairs, without the fields that say "no": false, null, zero and empty."""
    start = line.find('{"')
    if start < 0 or not line.endswith("}"):
        return line
    try:
        return line[:start] + " ".join(_pairs("", json.loads(line[start:])))
    except (ValueError, RecursionError):
        return line


def _pairs(key: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if str(value.get("status", "")).startswith("allowed"):
            return
        if value.get("status") == "rejected" and "limit" in f"{key} {value.get('type')}".lower():
            yield "rate_limit_exceeded"
        for inner_key, inner in value.items():
            yield from _pairs(inner_key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _pairs(key, inner)
    elif value:
        yield f"{key}={int(value) if isinstance(value, float) and value.is_integer() else value}"
