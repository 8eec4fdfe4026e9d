"""The one place where anything that goes wrong becomes an exit code, a line, and a JSON envelope.

Python exits 1 on a crash and click exits 2 on a typo, and to our callers both mean success. So even a broken click or
msgspec is caught here: this module imports neither until it is inside its `try`.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from process_triage.cli import streams
from process_triage.cli.invocation import Invocation
from process_triage.model.version import SCHEMA_VERSION

if TYPE_CHECKING:
    from process_triage.model.errors import Problem

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXIT_INTERNAL = 20
REPORT_A_BUG = "This is a bug in pt or a damaged installation; please report it."
# Commands whose callers read exit codes differently: any failure gives this code, and one line on standard output.
FAILURE_EXIT_CODES = {"check": 2}
MONITOR_LINE_BYTES = 79  # with its newline, all that node-problem-detector keeps


class Interrupted(BaseException):
    """INT, TERM or HUP arrived. Not an Exception, so that nothing on the way up swallows it."""


class TimedOut(BaseException):
    """`--timeout` passed."""


def run(arguments: list[str]) -> int:
    invocation = Invocation(arguments)
    try:
        try:
            streams.prepare()
            _raise_on_signals()
            from process_triage.cli.tree import dispatch

            dispatch(invocation)
        finally:
            _ignore_signals()
    except BaseException as failure:
        _ignore_signals()  # again, as a signal may have cut the first attempt short
        try:
            _report(invocation, failure)
        except Exception:
            _report_without_libraries(invocation, failure)
    streams.flush()
    return invocation.exit_code


def start_timeout(seconds: float) -> None:
    def expire(_number: int, _frame: FrameType | None) -> NoReturn:
        raise TimedOut(f"{seconds:g}")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _raise_on_signals() -> None:
    def interrupt(number: int, _frame: FrameType | None) -> NoReturn:
        raise Interrupted(signal.Signals(number).name)

    for number in ENDING_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed
            signal.signal(number, interrupt)


def _ignore_signals() -> None:
    for number in (*ENDING_SIGNALS, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)


def _report(invocation: Invocation, failure: BaseException) -> None:
    if isinstance(failure, BrokenPipeError):  # the reader left, which is its right
        return
    from process_triage.cli.output import emit_failure, problem_line

    invocation.session_id = getattr(failure, "session_id", None) or invocation.session_id
    problem = _problem_of(failure, invocation)
    if invocation.first_word in FAILURE_EXIT_CODES:
        _report_to_monitor(invocation, problem_line(problem))
    else:
        emit_failure(invocation, problem)


def _report_to_monitor(invocation: Invocation, line: str) -> None:
    invocation.exit_code = FAILURE_EXIT_CODES[str(invocation.first_word)]
    short_line = line.encode(errors="replace")[:MONITOR_LINE_BYTES].decode(errors="ignore")
    with suppress(OSError):
        streams.write_text(short_line)
    if short_line != line:  # the next step is at the end
        streams.tell(line)


def _problem_of(failure: BaseException, invocation: Invocation) -> "Problem":
    from process_triage.model.errors import ErrorCode, TriageError, problem

    click, sqlite3 = sys.modules.get("click"), sys.modules.get("sqlite3")
    again = "Run it again."
    if invocation.session_id and invocation.verb in ("apply", "clean", "kill"):
        again = f"If it had begun to act, finish with: pt agent apply --session {invocation.session_id} --resume"
    if isinstance(failure, TriageError):
        return failure.problem
    if isinstance(failure, TimedOut):
        return problem(ErrorCode.TIMEOUT, f"Not finished within --timeout {failure} s.", again)
    if isinstance(failure, Interrupted):
        return problem(ErrorCode.INTERRUPTED, f"Interrupted by {failure}.", again)
    if isinstance(failure, KeyboardInterrupt) or (click and isinstance(failure, click.Abort)):
        return problem(ErrorCode.INTERRUPTED, "Interrupted.", again)
    if click and isinstance(failure, click.ClickException):
        message = failure.format_message()
        command = " ".join(("pt", *(invocation.path or ())))
        return problem(ErrorCode.INVALID_ARGUMENTS, _as_sentence(message), f"See: {command} --help")
    if isinstance(failure, OSError) or (sqlite3 and isinstance(failure, sqlite3.DatabaseError)):
        remedy = "Check free space and permissions; PT_DATA_DIR moves pt's state."
        return problem(ErrorCode.IO_ERROR, _as_sentence(f"Cannot read or write: {failure}"), remedy)
    return problem(ErrorCode.INTERNAL_ERROR, _crash_message(failure), REPORT_A_BUG, where=_crash_site(failure))


def _as_sentence(text: str) -> str:
    text = " ".join(text.split())
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def _crash_message(failure: BaseException) -> str:
    try:
        from process_triage.redact import redact_text

        detail = redact_text(str(failure))[:300]
    except Exception:
        detail = "(no detail)"  # unmasked, it might hold a secret
    return _as_sentence(f"Internal error at {_crash_site(failure)}: {type(failure).__name__}: {detail}")


def _crash_site(failure: BaseException) -> str:
    trace = failure.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f"{os.path.basename(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno}" if trace else "?"


def _report_without_libraries(invocation: Invocation, failure: BaseException) -> None:
    """The last resort, for an installation so damaged that the usual report cannot be imported."""
    message = ascii(_crash_message(failure))[1:-1]
    if invocation.first_word in FAILURE_EXIT_CODES:
        _report_to_monitor(invocation, f"pt: {message}")
        return
    invocation.exit_code = EXIT_INTERNAL
    streams.tell(f"pt: {message} {REPORT_A_BUG}")
    if invocation.has_replied or invocation.failure_format not in ("json", "jsonl"):
        return
    try:
        import json

        error = {"code": "INTERNAL_ERROR", "message": message, "details": {}, "recoverable": False}
        envelope: dict[str, object] = {
            "schema_version": SCHEMA_VERSION,
            "command": "error",
            "session_id": None,
            "generated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "host_id": os.uname().nodename,
            "warnings": [],
            "error": {**error, "recovery_action": REPORT_A_BUG},
        }
        streams.write_text(json.dumps(envelope))
    except Exception:
        return  # the line and the exit code have said it
