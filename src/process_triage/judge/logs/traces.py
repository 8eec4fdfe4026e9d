"""Finds where each stack trace in a log starts."""

import re

from process_triage.judge.logs.error_lines import only_quotes

_TRACE_HEAD = re.compile(
    r"Traceback \(most recent call last\)|^panic: |^fatal error: (?!too many errors)|\bpanic serving "
    r"|thread '[^']{0,200}'(?: \(\d++\))? panicked at"
)
_FRAME = re.compile(
    r"\s++at (?:[\w$.<>/]++\(|[^\n]{0,400}?:\d++:\d++\)?(?: \{)?$|[^\n]{0,200}?\((?:<anonymous>|native)\))"
)
# A whole trace inside one JSON or logfmt string.
_QUOTED_TRACE = re.compile(
    r"Traceback \(most recent call last\):\\n|\\n(?: ++|\\t)at [^\\]{1,400}?:\d|(?:\"|\\n)goroutine \d++ \[running\]"
)
_SERVICE_PREFIX = re.compile(r"^[\w.-]++ ++\| ")  # Compose, foreman
_INSIDE_TRACES = ("Caused by:", "stack backtrace:", "Emitted 'error' event")
_JOINS_TRACES = ("During handling of the above exception", "The above exception was the direct cause")


class TraceCounter:
    """Fed a log's lines in order, says at which of them a stack trace starts. A chain of causes is one trace."""

    def __init__(self) -> None:
        self._continues = False
        self._in_frames = False
        self._in_rust_trace = False

    def starts_trace(self, line: str) -> bool:
        if "\\n" in line and _QUOTED_TRACE.search(line):
            return not only_quotes(line)
        if "| " in line:
            if line.startswith("  ") and line.lstrip().startswith("| "):  # a member of a Python exception group
                return False
            line = _SERVICE_PREFIX.sub("", line)
        stripped = line.strip()
        if stripped.startswith(_JOINS_TRACES):
            self._continues = True
        elif ("Traceback" in line or "panic" in line or "fatal" in line) and _TRACE_HEAD.search(line):
            continued, self._continues = self._continues, False
            self._in_rust_trace = "panicked at" in line
            return not continued and not only_quotes(line)
        elif stripped.startswith("at ") and _FRAME.match(line):
            started, self._in_frames = not self._in_frames and not self._in_rust_trace, True
            return started
        elif stripped and not line[0].isspace() and not stripped.startswith(_INSIDE_TRACES):
            self._in_frames = False
            self._in_rust_trace &= "Error" not in line and "Exception" not in line
        return False
