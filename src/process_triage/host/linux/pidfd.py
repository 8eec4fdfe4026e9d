"""The pidfd system calls, made directly where this Python build lacks them."""

import errno
import functools
import os
from typing import Any

from process_triage.host.linux.privileges import yama_denies

SEND_SIGNAL_CALL, OPEN_CALL, GETFD_CALL = 424, 434, 438  # the same on every common architecture


@functools.cache
def ctypes_and_libc() -> tuple[Any, Any]:
    try:
        import ctypes  # noqa: PLC0415 - slow to import, and some builds of Python lack it
    except ImportError:
        raise OSError(errno.ENOSYS, "this Python has no ctypes") from None
    return ctypes, ctypes.CDLL(None, use_errno=True)


def system_call(number: int, *arguments: int) -> int:
    ctypes, libc = ctypes_and_libc()
    result: int = libc.syscall(*map(ctypes.c_long, (number, *arguments)))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def open_pidfd(pid: int) -> int:
    return os.pidfd_open(pid) if hasattr(os, "pidfd_open") else system_call(OPEN_CALL, pid, 0)


def copy_descriptor(pid: int, fd: int) -> int:
    """A copy that shares the target's flags: only poll it."""
    if yama_denies(pid):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
    pidfd = open_pidfd(pid)
    try:
        return system_call(GETFD_CALL, pidfd, fd, 0)
    finally:
        os.close(pidfd)
