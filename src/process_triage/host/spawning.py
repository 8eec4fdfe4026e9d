"""What both hosts' keepers do so that a command runs as if pt were not there."""

import ctypes
import errno
import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

CANNOT_RUN, NOT_FOUND = 126, 127
ALL_SIGNALS = signal.valid_signals()
STOP_SIGNALS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}

libc = ctypes.CDLL(None, use_errno=True)


class HeldCommand:
    """Making one blocks every signal in pt, and forks the command, which waits. Raises OSError if it cannot fork."""

    def __init__(self, command: tuple[str, ...], prepare: Callable[[], None]) -> None:
        self._first_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, there would be no status to read
        held, self._gate = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._gate)
            self._become(command, held, prepare)
        os.close(held)

    def _become(self, command: tuple[str, ...], held: int, prepare: Callable[[], None]) -> NoReturn:
        code = errno.ENOEXEC
        try:
            os.read(held, 1)
            prepare()
            for number in ALL_SIGNALS:  # Python ignores two from its start, and handles some
                if number in (signal.SIGPIPE, signal.SIGXFSZ) or callable(signal.getsignal(number)):
                    signal.signal(number, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, self._on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._first_mask)
            # Unlike Python's, the C library's execvp runs a script that has no #! line, as a shell or env does.
            words = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
            libc.execvp(words[0], words)
            code = ctypes.get_errno()
            remedy = "Check its name, and PATH." if code == errno.ENOENT else "Check that it is an executable file."
            os.write(2, os.fsencode(f"pt: Cannot run {command[0]!r}: {os.strerror(code)}. {remedy}\n"))
        finally:
            os._exit(NOT_FOUND if code == errno.ENOENT else CANNOT_RUN)

    def close_inherited(self) -> None:
        """A reader sees the end of a pipe only when every copy is closed."""
        os.closerange(3, self._gate)
        os.closerange(self._gate + 1, _highest_descriptor() + 1)

    def release(self) -> None:
        """Lets it start. Of the standard streams pt keeps only stderr, for the report."""
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):
            os.dup2(null, descriptor)
        os.close(null)
        os.close(self._gate)


def restore_locale(first_value: bytes | str | None) -> None:
    """Python may set LC_CTYPE as it starts."""
    if first_value is None:
        os.unsetenv("LC_CTYPE")
    else:
        os.putenv("LC_CTYPE", first_value)


def exit_as(status: int) -> int:
    """A shell tells death by a signal from an exit code, so pt dies of the same one. Else it gives the code."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # pt's core must not replace the command's
    if -status in ALL_SIGNALS:
        raise_by_default(-status)
    return 128 - status  # PID 1 cannot signal itself, and the C library keeps two signals


def raise_by_default(number: int) -> None:
    with suppress(OSError):  # KILL and STOP have no other action
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, {number}))


def _highest_descriptor() -> int:
    """Closing up to the limit can take minutes on an older kernel."""
    try:
        return max(map(int, os.listdir("/dev/fd")))
    except OSError:
        return 0
