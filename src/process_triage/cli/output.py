"""The one way that a reply reaches standard output, and sets the exit code."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from process_triage.cli import streams
from process_triage.cli.invocation import Invocation, current, is_switched_on
from process_triage.cli.terminal import page_for
from process_triage.model.errors import ExitCode, Problem, bad_argument
from process_triage.model.replies import Envelope, make_stamp
from process_triage.render.schema import reply_type, schema_name_of
from process_triage.render.shaping import Shape, check_fields, render_json
from process_triage.render.text import printable

if TYPE_CHECKING:
    from process_triage.render.page import Page

SUCCESSES = (ExitCode.OK_CANDIDATES, ExitCode.OK_APPLIED)


def emit(reply: Envelope, text: Callable[["Page"], str] | None = None) -> bool:
    """Prints a reply under the output flags, and makes its exit code the command's. False if the reader has left.

    `text` renders it for `--format table` and `md`; without it, render.views chooses.
    """
    invocation = current()
    invocation.exit_code = _exit_code(invocation, reply)
    invocation.session_id = reply.session_id or invocation.session_id
    shape = shape_of(invocation)
    if invocation.format in ("json", "jsonl") or shape.estimate_tokens:
        data = render_json(reply, shape)
    else:
        from process_triage.render.views import render_text, warnings_beside_text  # noqa: PLC0415 - needs rich

        data = render_text(reply, shape, page_for(invocation), text).encode(streams.encoding(), "replace")
        for warning in warnings_beside_text(reply, shape):
            streams.tell(f"pt: warning: {printable(warning)}")
    invocation.has_replied = True
    is_read = streams.write_bytes(data)
    if reply.error:
        streams.tell(problem_line(reply.error))
    return is_read


def emit_failure(invocation: Invocation, problem: Problem) -> None:
    """For the error boundary. Commands raise TriageError."""
    invocation.exit_code = problem.exit_code
    stamp = make_stamp(_schema_name(invocation), invocation.session_id, time.time(), os.uname().nodename)
    is_json = invocation.format in ("json", "jsonl")
    data = render_json(Envelope(**stamp, error=problem), Shape(max_tokens=invocation.common.get("max_tokens")))
    streams.tell(problem_line(problem))
    if is_json and (not invocation.has_replied or invocation.verb == "tail"):
        try:
            streams.write_bytes(data)
        except OSError:
            return  # the line and the exit code have said it


def problem_line(problem: Problem) -> str:
    return printable(f"pt: {problem.message} {problem.recovery_action}".strip())


def shape_of(invocation: Invocation) -> Shape:
    given = {name: value for name, value in invocation.common.items() if name in Shape.__struct_fields__}
    return Shape(**given, as_lines=invocation.format == "jsonl")


def check_output_flags(invocation: Invocation) -> None:
    """Before the command runs: a mistyped field must not cost the record of what `apply` did."""
    if invocation.common.get("compact") and invocation.common.get("verbose"):
        raise bad_argument("--compact and --verbose contradict each other.", "Give one of them.")
    if (fields := invocation.common.get("fields")) and (name := _schema_name(invocation)) != "error":
        check_fields(reply_type(name), fields)


def _schema_name(invocation: Invocation) -> str:
    is_known = invocation.verb or invocation.path == ()
    return schema_name_of(invocation.verb) if is_known else "error"


def _exit_code(invocation: Invocation, reply: Envelope) -> int:
    is_plain = is_switched_on("PT_EXIT_ZERO") or invocation.common.get("exit_zero") or not invocation.is_for_programs
    return ExitCode.OK_CLEAN if is_plain and reply.exit_code in SUCCESSES else reply.exit_code
