"""Reads what a host printed. It is untrusted text, and nothing in it may cost us the other hosts' answers."""

from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from process_triage.fleet.transport import RemoteOutput
from process_triage.model.errors import ErrorCode, ExitCode, Problem, problem
from process_triage.model.fleet import HostStatus
from process_triage.model.replies import Envelope
from process_triage.model.version import SCHEMA_VERSION
from process_triage.redact import redact_text
from process_triage.render.text import printable

Reply = TypeVar("Reply", bound=Envelope)

LONGEST_QUOTE = 300
NOT_RUNNABLE = (126, 127)  # the shell's own exit codes
EXITS_BEFORE_ACTING = (
    ExitCode.ERR_ARGS,
    ExitCode.ERR_CAPABILITY,
    ExitCode.ERR_VERSION,
    ExitCode.ERR_LOCK,
    ExitCode.ERR_SESSION,
)
# ssh's own messages. Any other trouble may be a connection that dropped while pt was running.
NEVER_CONNECTED = (
    "ssh: connect to host",
    "Could not resolve hostname",
    "Host key verification failed",
    "Permission denied (",
)


class Answer(Struct, Generic[Reply], frozen=True):
    status: HostStatus
    reply: Reply | None = None
    error: Problem | None = None
    may_have_acted: bool = True


class _Head(Struct):
    """What every schema version has."""

    schema_version: str
    error: msgspec.Raw = msgspec.Raw(b"null")


def read_answer(output: RemoteOutput, kind: type[Reply]) -> Answer[Reply]:
    """A whole reply is an answer whatever the exit code: 1 to 5 tell what pt found, not that it broke."""
    if output.ending in ("unreachable", "unlisted"):
        reason = output.stderr.rpartition("via ssh: ")[2]
        error = problem(ErrorCode.IO_ERROR, _quote(reason), "Check that ansible can reach it: ansible HOST -m ping")
        never_connected = output.ending == "unlisted" or any(sign in reason for sign in NEVER_CONNECTED)
        return Answer("unreachable", None, error, may_have_acted=not never_connected)
    if output.ending == "timed_out":
        return _failed(
            ErrorCode.TIMEOUT, "No answer within the time limit.", "Raise --host-timeout, or check the host."
        )
    if output.ending == "broken":
        return _failed(ErrorCode.IO_ERROR, _quote(output.stderr), "Check its variables in the inventory.")
    found = _find_reply(output.stdout)
    if found is None:
        return _without_reply(output)
    text, head = found
    if head.schema_version.partition(".")[0] != SCHEMA_VERSION.partition(".")[0]:
        message = f"Its pt writes schema {_quote(head.schema_version)}; this one reads {SCHEMA_VERSION}."
        return _failed(ErrorCode.VERSION_MISMATCH, message, "Install the same version of pt on both.")
    try:
        return Answer("ok", msgspec.json.decode(text, type=kind))
    except (ValueError, RecursionError, msgspec.DecodeError) as mismatch:
        if error_there := _error_in(head):
            return Answer("failed", None, error_there, output.exit_code not in EXITS_BEFORE_ACTING)
        message = f"Its reply does not fit schema {SCHEMA_VERSION}: {_quote(str(mismatch))}"
        return _failed(ErrorCode.VERSION_MISMATCH, message, "Install the same version of pt on both.")


def _failed(code: ErrorCode, message: str, remedy: str, *, may_have_acted: bool = True) -> Answer[Reply]:
    return Answer("failed", None, problem(code, message, remedy), may_have_acted)


def _without_reply(output: RemoteOutput) -> Answer[Reply]:
    noise = ("Shared connection to ", "Connection to ")
    lines = [line for line in f"{output.stdout}\n{output.stderr}".splitlines() if not line.startswith(noise)]
    said = _quote(" ".join(lines[-5:])) or "nothing"
    remedy = "Install pt there, or give its path with --remote-command. (Debian's tcllib also has a pt.)"
    if output.exit_code in NOT_RUNNABLE:
        return _failed(ErrorCode.CAPABILITY_MISSING, f"pt cannot be run there: {said}", remedy, may_have_acted=False)
    return _failed(ErrorCode.IO_ERROR, f"Exit {output.exit_code} without a reply. It said: {said}", remedy)


def _find_reply(stdout: str) -> tuple[bytes, _Head] | None:
    """The last reply among login banners and warnings. It is one line, or indented between a { and a } line."""
    lines = stdout.encode(errors="replace").splitlines()
    end = None
    for index in reversed(range(len(lines))):
        text = lines[index]
        if text == b"}":
            end = index
        elif text == b"{" and end is not None:
            text, end = b"".join(lines[index : end + 1]), None
        if text.startswith(b"{"):
            try:
                return text, msgspec.json.decode(text, type=_Head)
            except (ValueError, RecursionError, msgspec.DecodeError):
                continue
    return None


def _error_in(head: _Head) -> Problem | None:
    try:
        error = msgspec.json.decode(head.error, type=Problem)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return problem(error.code, _quote(error.message), _quote(error.recovery_action))


def _quote(text: str) -> str:
    return printable(redact_text(" ".join(text.split()))[:LONGEST_QUOTE])
