"""The marker on all that a run starts: the value of a resource limit that Linux has not enforced since 2.4.

Unlike a variable, it survives `env -i` and a program that overwrites its own environment, and only descendants get it.
"""

import os
import resource
from contextlib import suppress

from process_triage.model.runs import run_id_of

RLIMIT_LOCKS = 10  # Python has no name for it
PID_BITS, STAMP_BITS, TAG = 22, 36, 0b10111  # the tag keeps the limit huge, and unlike any that a person would set


def set_marker(keeper_pid: int, keeper_start_stamp: int) -> None:
    """Under a low hard limit there is none, and a process is the run's only while pt run is its ancestor."""
    value = (TAG << STAMP_BITS | keeper_start_stamp) << PID_BITS | keeper_pid
    with suppress(OSError, ValueError):
        resource.setrlimit(RLIMIT_LOCKS, (value, resource.getrlimit(RLIMIT_LOCKS)[1]))


def read_marker(pid: int) -> str | None:
    """The id of the nearest run."""
    try:
        rest, keeper_pid = divmod(resource.prlimit(pid, RLIMIT_LOCKS)[0], 1 << PID_BITS)
    except OSError:
        return None
    tag, start_stamp = divmod(rest, 1 << STAMP_BITS)
    return run_id_of(keeper_pid, start_stamp) if tag == TAG else None


def process_table_id() -> str:
    """A run's id means something only within one boot and one PID namespace. Raises OSError."""
    with open("/proc/sys/kernel/random/boot_id") as boot_id:
        return f"{boot_id.read().strip()}-{os.stat('/proc/self/ns/pid').st_ino}"
