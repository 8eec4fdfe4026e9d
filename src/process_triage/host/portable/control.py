"""Signals and priorities. The creation time is checked just before each, which leaves microseconds for a reuse."""

import os
import sys
from collections.abc import Callable
from typing import Literal

import psutil

from process_triage.host.portable import clock, table
from process_triage.model.snapshot import pid_of


class PortableControl:
    def signal(self, start_id: str, number: int) -> Literal["sent", "gone", "denied"]:
        return _failure_of(start_id, lambda handle: handle.send_signal(number)) or "sent"

    def throttle(self, start_id: str) -> Literal["done", "gone", "denied"]:
        return _failure_of(start_id, _lower_priority) or "done"

    def can_undo_throttle(self) -> bool:
        return os.geteuid() == 0


def _failure_of(start_id: str, act: Callable[[psutil.Process], object]) -> Literal["gone", "denied"] | None:
    """psutil checks the creation time once more when it acts."""
    try:
        handle = psutil.Process(pid_of(start_id))
        if f"{clock.boot_id()}:{table.start_stamp(handle)}:{handle.pid}" != start_id:
            return "gone"
        act(handle)
    except psutil.NoSuchProcess:
        return "gone"
    except psutil.AccessDenied:
        return "denied"
    return None


def _lower_priority(handle: psutil.Process) -> None:
    handle.nice(table.LOWEST_PRIORITY)
    if sys.platform == "linux":  # there each thread has its own
        for thread in handle.threads():
            table.ask(thread.id, lambda each: each.nice(table.LOWEST_PRIORITY))
