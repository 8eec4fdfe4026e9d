"""Which of the kernel's facilities pt can use here. Each is tried on pt itself, never on another process."""

import os
import socket
from collections.abc import Callable

from process_triage.host import pidfd, procfs, sockets, waits

CAP_KILL, CAP_SYS_PTRACE = 5, 19


def _works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


def can_signal_through_pidfd() -> bool:
    def attempt() -> None:
        handle = pidfd.open_pidfd(os.getpid())
        try:
            pidfd.system_call(pidfd.SEND_SIGNAL_CALL, handle, 0, 0, 0)  # signal 0 only checks
        finally:
            os.close(handle)

    return _works(attempt)


def can_copy_descriptors() -> bool:
    with open(os.devnull, "rb") as file:
        return _works(lambda: os.close(pidfd.copy_descriptor(os.getpid(), file.fileno())))


def can_dump_unix_sockets() -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.bind("")  # the kernel picks an abstract name; the dump leaves out no bound socket
            return os.fstat(probe.fileno()).st_ino in sockets.dump_unix_sockets()
    except OSError:
        return False


def can_read(own_file: str) -> bool:
    return bool(procfs.read_small(f"self/{own_file}"))


def has_scheduler_times() -> bool:
    return waits.scheduler_now_s() is not None


def has_capability(number: int) -> bool:
    _, _, rest = (procfs.read_small("self/status") or b"").partition(b"\nCapEff:")
    return bool(int(rest.split()[0], 16) >> number & 1) if rest else False


def yama_scope() -> int:
    raw = (procfs.read_small("sys/kernel/yama/ptrace_scope") or b"").strip()
    return int(raw) if raw.isdigit() else 0
