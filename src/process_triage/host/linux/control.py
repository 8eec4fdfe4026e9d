"""Signals, through a pidfd where the kernel has them, and priorities."""

import errno
import os
import resource
import signal
from typing import Literal

import psutil

from process_triage.host.linux import liveness, pidfd, procfs
from process_triage.model.snapshot import pid_of

UNAVAILABLE = (errno.ENOSYS, errno.EPERM, errno.EINVAL, errno.ENODEV)  # an old kernel, or a seccomp profile


class LinuxControl:
    def signal(self, start_id: str, number: int) -> Literal["sent", "gone", "denied"]:
        try:
            try:
                return _send_through_pidfd(start_id, number)
            except OSError as error:
                if error.errno not in UNAVAILABLE:
                    raise
            # Without pidfds, the PID could be reused in the microseconds between this check and the call.
            if liveness.find(start_id) is None:
                return "gone"
            os.kill(pid_of(start_id), number)
        except ProcessLookupError:
            return "gone"
        except PermissionError:
            return "denied"
        return "sent"

    def throttle(self, start_id: str) -> Literal["done", "gone", "denied"]:
        """Priorities belong to threads. A new thread inherits its maker's, so a second round catches the stragglers."""
        done: set[int] = set()
        for _ in range(2):
            thread_ids = set(procfs.thread_ids(pid_of(start_id))) - done
            if not liveness.is_alive(start_id):
                return "gone"
            for thread_id in thread_ids:
                try:
                    os.setpriority(os.PRIO_PROCESS, thread_id, liveness.LOWEST_PRIORITY)
                    psutil.Process(thread_id).ionice(psutil.IOPRIO_CLASS_IDLE)
                except (ProcessLookupError, psutil.NoSuchProcess):
                    continue
                except (PermissionError, psutil.AccessDenied):
                    return "denied"
            done |= thread_ids
        return "done"

    def can_undo_throttle(self) -> bool:
        return os.geteuid() == 0 or not 0 <= resource.getrlimit(resource.RLIMIT_NICE)[0] < 20


def _send_through_pidfd(start_id: str, number: int) -> Literal["sent", "gone"]:
    try:
        handle = pidfd.open_pidfd(pid_of(start_id))
    except FileNotFoundError:  # the number now belongs to a thread
        return "gone"
    try:
        if liveness.find(start_id) is None:  # checked after opening, so the handle is this very process's
            return "gone"
        if hasattr(signal, "pidfd_send_signal"):
            signal.pidfd_send_signal(handle, number)
        else:
            pidfd.system_call(pidfd.SEND_SIGNAL_CALL, handle, number, 0, 0)
    finally:
        os.close(handle)
    return "sent"
