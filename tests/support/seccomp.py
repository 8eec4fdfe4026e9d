"""Imitates Yama, old kernels and strict container profiles by refusing system calls."""

import ctypes
import errno
import platform
import struct

from tests.support.sandbox import check_call, libc

PIDFD_SEND_SIGNAL, PIDFD_OPEN, PIDFD_GETFD = 424, 434, 438
SOCKET, KILL = {"x86_64": (41, 62)}.get(platform.machine(), (198, 129))  # newer architectures share one table
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
NUMBER_OFFSET, FIRST_ARGUMENT_OFFSET = 0, 16


def deny(call, error=errno.EPERM, first_argument=None):
    """Makes a system call fail in this process and in all that it starts from now on."""
    program = [(LOAD, 0, 0, NUMBER_OFFSET), (JUMP_IF_EQUAL, 0, 1 if first_argument is None else 3, call)]
    if first_argument is not None:
        program += [(LOAD, 0, 0, FIRST_ARGUMENT_OFFSET), (JUMP_IF_EQUAL, 0, 1, first_argument)]
    program += [(RETURN, 0, 0, FAIL_WITH | error), (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    check_call(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    check_call(libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, header, 0, 0), "seccomp")
