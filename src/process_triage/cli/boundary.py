"""The one place where anything that goes wrong becomes an exit code, a line, and a JSON envelope.

Python exits 1 on a crash and click exits 2 on a typo, and to our callers both mean success. So even a broken click or
msgspec is caught here: this module imports neither until it is inside its `try`.
"""
# ruff: noqa: PLC0415

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from process_triage.cli import EXIT_RUN_FAILED, streams
from process_triage.cli.invocation import Invocation, is_switched_on
from process_triage.interruption import ENDING_SIGNALS, Interrupted, TimedOut, interrupt
from process_triage.model.version import SCHEMA_VERSION

if TYPE_CHECKING:
    from process_triage.model.errors import Problem

EXIT_INTERNAL = 20
EXIT_CHECK_UNKNOWN = 2  # a monitor reads any failure of `pt check` from this, and one line on standard output
MONITOR_LINE_BYTES = 79  # with its newline, all that node-problem-detector keeps


def run(arguments: list[str]) -> int:
    invocation = Invocation(arguments)
    try:
        try:
            streams.prepare()
            invocation.ignored_signals = [each for each in ENDING_SIGNALS if signal.getsignal(each) == signal.SIG_IGN]
            for number in ENDING_SIGNALS:
                if number != signal.SIGHUP or number not in invocation.ignored_signals:  # nohup is obeyed
                    signal.signal(number, interrupt)
            if is_switched_on("PT_DEBUG"):
                from process_triage.workflow.crashes import log_to_standard_error

                log_to_standard_error()
            _dispatch(invocation)
        finally:
            _ignore_signals()
    except BrokenPipeError:  # the reader left, which is its right
        pass
    except BaseException as failure:
        _ignore_signals()  # again, as a signal may have cut the first attempt short
        try:
            _report(invocation, failure)
        except BaseException:
            _report_without_libraries(invocation, failure)
        if invocation.first_word == "run":
            invocation.exit_code = EXIT_RUN_FAILED
    streams.flush()
    return invocation.exit_code


def _dispatch(invocation: Invocation) -> None:
    from process_triage.host import check_choice

    check_choice()
    if invocation.arguments[1:2] == ["plan"]:
        from process_triage.cli.plain_plan import plain_settings, show_plain_plan

        if (given := plain_settings(invocation.arguments)) is not None:
            show_plain_plan(invocation, given)
            return
    from process_triage.cli.tree import dispatch

    dispatch(invocation)


def _ignore_signals() -> None:
    for number in (*ENDING_SIGNALS, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)


def _report(invocation: Invocation, failure: BaseException) -> None:
    from process_triage.cli.flags import parse_leniently
    from process_triage.cli.output import emit_failure, problem_line

    if not invocation.is_parsed:
        invocation.take_second_parse(*parse_leniently(invocation.arguments))
    invocation.session_id = getattr(failure, "session_id", None) or invocation.session_id
    problem = _problem_of(failure, invocation)
    if invocation.first_word == "check":
        _report_to_monitor(invocation, problem_line(problem))
    else:
        emit_failure(invocation, problem)


def _report_to_monitor(invocation: Invocation, line: str) -> None:
    invocation.exit_code = EXIT_CHECK_UNKNOWN
    short_line = line.encode(errors="replace")[:MONITOR_LINE_BYTES].decode(errors="ignore")
    with suppress(OSError):
        streams.write_text(short_line)
    if short_line != line:  # the next step is at the end
        streams.tell(line)


def _problem_of(failure: BaseException, invocation: Invocation) -> "Problem":
    import sqlite3

    import click

    from process_triage.model.errors import ErrorCode, TriageError, no_spare_thread, problem
    from process_triage.workflow.crashes import CRASH_ADVICE, crash_message, crash_site
    from process_triage.workflow.own_command import resume_command

    again = "Run it again."
    if invocation.session_id and invocation.verb in ("apply", "clean", "kill"):
        again = f"If it had begun to act, finish with: {resume_command(invocation.config_path, invocation.session_id)}"
    match failure:
        case TriageError():
            return failure.problem
        case TimedOut():
            return problem(ErrorCode.TIMEOUT, f"Not finished within --timeout {failure} s.", again)
        case Interrupted():
            return problem(ErrorCode.INTERRUPTED, f"Interrupted by {failure}.", again)
        case KeyboardInterrupt() | click.Abort():
            return problem(ErrorCode.INTERRUPTED, "Interrupted.", again)
        case click.ClickException():
            command = " ".join(("pt", *(invocation.path or ())))
            return problem(ErrorCode.INVALID_ARGUMENTS, _sentence(failure.format_message()), f"See: {command} --help")
        case RuntimeError() if "can't start new thread" in str(failure):
            return no_spare_thread("This").problem
        case OSError() | sqlite3.DatabaseError():
            remedy = "Check free space and permissions; PT_DATA_DIR moves pt's state."
            return problem(ErrorCode.IO_ERROR, _sentence(f"Cannot read or write: {failure}"), remedy)
    return problem(ErrorCode.INTERNAL_ERROR, crash_message(failure), CRASH_ADVICE, where=crash_site(failure))


def _sentence(text: str) -> str:
    text = " ".join(text.split())
    return text if text.endswith((".", "?", "?)")) else f"{text}."


def _report_without_libraries(invocation: Invocation, failure: BaseException) -> None:
    """The last resort, for an installation so damaged that the usual report cannot be imported."""
    message, advice = f"Internal error: {type(failure).__name__}.", "Install pt again."  # its text may hold a secret
    with suppress(Exception):
        from process_triage.workflow.crashes import CRASH_ADVICE, crash_message

        message, advice = crash_message(failure), CRASH_ADVICE
    with suppress(Exception):
        import argparse

        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--format", nargs="?")
        known, other_words = parser.parse_known_args(invocation.arguments)
        invocation.take_second_parse(known.format, other_words)
    if invocation.first_word == "check":
        _report_to_monitor(invocation, f"pt: {message} {advice}")
        return
    invocation.exit_code = EXIT_INTERNAL
    streams.tell(f"pt: {message} {advice}")
    if invocation.has_replied or invocation.format not in ("json", "jsonl"):
        return
    with suppress(Exception):  # the line and the exit code have said it
        import json

        error = {"code": "INTERNAL_ERROR", "message": message, "details": {}, "recoverable": False}
        envelope: dict[str, object] = {
            "schema_version": SCHEMA_VERSION,
            "command": "error",
            "session_id": None,
            "generated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "host_id": os.uname().nodename,
            "warnings": [],
            "error": {**error, "recovery_action": advice},
        }
        streams.write_text(json.dumps(envelope))
