"""Exit codes, and the one exception that carries them."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Any

from msgspec import Struct


class ExitCode(IntEnum):
    OK_CLEAN = 0
    OK_CANDIDATES = 1
    OK_APPLIED = 2
    ERR_PARTIAL = 3
    ERR_BLOCKED = 4
    ERR_GOAL_UNREACHABLE = 5
    ERR_INTERRUPTED = 6
    ERR_ARGS = 10
    ERR_CAPABILITY = 11
    ERR_PERMISSION = 12
    ERR_VERSION = 13
    ERR_LOCK = 14
    ERR_SESSION = 15
    ERR_INTERNAL = 20
    ERR_IO = 21
    ERR_TIMEOUT = 22


class ErrorCode(StrEnum):
    ACTION_FAILED = "ACTION_FAILED"
    IDENTITY_MISMATCH = "IDENTITY_MISMATCH"
    PROTECTED_PROCESS = "PROTECTED_PROCESS"
    GATE_FAILED = "GATE_FAILED"
    BUDGET_EXHAUSTED = "BUDGET_EXHAUSTED"
    GOAL_UNREACHABLE = "GOAL_UNREACHABLE"
    INTERRUPTED = "INTERRUPTED"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    CAPABILITY_MISSING = "CAPABILITY_MISSING"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    VERSION_MISMATCH = "VERSION_MISMATCH"
    LOCK_HELD = "LOCK_HELD"
    SESSION_NOT_FOUND = "SESSION_NOT_FOUND"
    SESSION_EXPIRED = "SESSION_EXPIRED"
    INTERNAL_ERROR = "INTERNAL_ERROR"
    IO_ERROR = "IO_ERROR"
    TIMEOUT = "TIMEOUT"


EXIT_CODES = {
    ErrorCode.ACTION_FAILED: ExitCode.ERR_PARTIAL,
    ErrorCode.IDENTITY_MISMATCH: ExitCode.ERR_BLOCKED,
    ErrorCode.PROTECTED_PROCESS: ExitCode.ERR_BLOCKED,
    ErrorCode.GATE_FAILED: ExitCode.ERR_BLOCKED,
    ErrorCode.BUDGET_EXHAUSTED: ExitCode.ERR_BLOCKED,
    ErrorCode.GOAL_UNREACHABLE: ExitCode.ERR_GOAL_UNREACHABLE,
    ErrorCode.INTERRUPTED: ExitCode.ERR_INTERRUPTED,
    ErrorCode.INVALID_ARGUMENTS: ExitCode.ERR_ARGS,
    ErrorCode.CAPABILITY_MISSING: ExitCode.ERR_CAPABILITY,
    ErrorCode.PERMISSION_DENIED: ExitCode.ERR_PERMISSION,
    ErrorCode.VERSION_MISMATCH: ExitCode.ERR_VERSION,
    ErrorCode.LOCK_HELD: ExitCode.ERR_LOCK,
    ErrorCode.SESSION_NOT_FOUND: ExitCode.ERR_SESSION,
    ErrorCode.SESSION_EXPIRED: ExitCode.ERR_SESSION,
    ErrorCode.INTERNAL_ERROR: ExitCode.ERR_INTERNAL,
    ErrorCode.IO_ERROR: ExitCode.ERR_IO,
    ErrorCode.TIMEOUT: ExitCode.ERR_TIMEOUT,
}


class Problem(Struct, frozen=True):
    """What went wrong, and what to do next."""

    code: ErrorCode
    message: str
    details: dict[str, Any]
    recoverable: bool
    recovery_action: str

    @property
    def exit_code(self) -> ExitCode:
        return EXIT_CODES[self.code]


def problem(code: ErrorCode, message: str, recovery_action: str, **details: Any) -> Problem:
    return Problem(code, message, details, code is not ErrorCode.INTERNAL_ERROR, recovery_action)


class TriageError(Exception):
    """A failure that the caller can be told about in one line."""

    def __init__(
        self, code: ErrorCode, message: str, recovery_action: str, *, session_id: str | None = None, **details: Any
    ) -> None:
        super().__init__(f"{message} {recovery_action}")
        self.problem = problem(code, message, recovery_action, **details)
        self.session_id = session_id


def bad_argument(message: str, recovery_action: str) -> TriageError:
    return TriageError(ErrorCode.INVALID_ARGUMENTS, message, recovery_action)


def missing_extra(extra: str, purpose: str) -> TriageError:
    return TriageError(
        ErrorCode.CAPABILITY_MISSING,
        f"{purpose} needs the '{extra}' extra.",
        f"In pt's checkout, run pip install '.[{extra}]', or for pipx: pipx install --force '.[all]'",
        extra=extra,
    )


def no_spare_thread(purpose: str) -> TriageError:
    return TriageError(
        ErrorCode.CAPABILITY_MISSING,
        f"{purpose} needs threads, and the process limit leaves too few.",
        "`pt pressure` shows what fills it, and `pt clean` ends leaks. Neither needs one.",
    )


def nearest(word: str, choices: Iterable[str], least_likeness: float = 0.6) -> str | None:
    """What a mistyped word may have meant."""
    import difflib  # noqa: PLC0415 - slow to import, and needed only after a typo

    return next(iter(difflib.get_close_matches(word.lower(), choices, n=1, cutoff=least_likeness)), None)
