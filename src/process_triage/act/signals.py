"""Sends a signal to one process, and never to whoever inherited its number."""

import errno
import os
import signal
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from process_triage.host import liveness, pidfd
from process_triage.model.candidate import Member

Delivery = Literal["sent", "gone", "denied"]
UNAVAILABLE = (errno.ENOSYS, errno.EPERM, errno.EINVAL, errno.ENODEV)  # an old kernel, or a seccomp profile


class Recorder(Protocol):
    """The journal, as an action sees it. When a method raises, nothing more is sent."""

    def intend(self, steps: Sequence[tuple[int, Member, str]]) -> list[int]:
        """Each step is a job's id, a member, and what will be done to it. Returns a receipt for each."""

    def confirm(self, results: Sequence[tuple[str, int]]) -> None:
        """Each is a result and a receipt."""

    def enrol(self, job_id: int, members: Sequence[Member]) -> None:
        """A job's members, after some were born."""


def _send(member: Member, number: int) -> Delivery:
    try:
        try:
            return _send_through_pidfd(member, number)
        except OSError as error:
            if error.errno not in UNAVAILABLE:
                raise
        # Without pidfds, the PID could be reused in the microseconds between this check and the call.
        if liveness.current(member) is None:
            return "gone"
        os.kill(member.pid, number)
    except ProcessLookupError:
        return "gone"
    except PermissionError:
        return "denied"
    return "sent"


def _send_through_pidfd(member: Member, number: int) -> Delivery:
    try:
        handle = pidfd.open_pidfd(member.pid)
    except FileNotFoundError:  # the number now belongs to a thread
        return "gone"
    try:
        if liveness.current(member) is None:  # checked after opening, so the handle is this very process's
            return "gone"
        if hasattr(signal, "pidfd_send_signal"):
            signal.pidfd_send_signal(handle, number)
        else:
            pidfd.system_call(pidfd.SEND_SIGNAL_CALL, handle, number, 0, 0)
    finally:
        os.close(handle)
    return "sent"


def may_signal(member: Member) -> bool:
    """Signal 0 checks the permission and delivers nothing."""
    return _send(member, 0) != "denied"


def journalled(
    recorder: Recorder, steps: Sequence[tuple[int, Member, str]], do: Callable[[Member, str], str]
) -> list[str]:
    """Records the intent of all steps, takes them, and records their results."""
    if not steps:
        return []
    receipts = recorder.intend(steps)
    results = [do(member, name) for _, member, name in steps]
    recorder.confirm(list(zip(results, receipts, strict=True)))
    return results


def send_all(recorder: Recorder, steps: Sequence[tuple[int, Member, str]]) -> list[str]:
    """Each step names a signal, such as TERM."""
    return journalled(recorder, steps, lambda member, name: _send(member, signal.Signals[f"SIG{name}"]))
