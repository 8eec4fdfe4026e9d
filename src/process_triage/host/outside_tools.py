"""What outside tools say of one process, on any system: psutil's vitals, and py-spy's stacks."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import psutil

from process_triage.host.commands import run_bounded
from process_triage.model.errors import missing_extra
from process_triage.model.introspection import Stack, Vitals
from process_triage.model.replies import iso_time
from process_triage.redact import redact_text

Value = TypeVar("Value")


def read_vitals(pid: int, cpu_percent: float) -> Vitals | None:
    if (process := _or_none(lambda: psutil.Process(pid))) is None:
        return None
    memory, connections = _or_none(process.memory_info), _or_none(process.net_connections)
    descriptor_count, status = _or_none(process.num_fds), _or_none(process.status)
    if status is None or (started_at := _or_none(process.create_time)) is None or not process.is_running():
        return None
    return Vitals(
        pid=pid,
        status=status,
        started_at=iso_time(started_at),
        cpu_percent=round(cpu_percent, 1),
        rss_mb=round(memory.rss / 2**20, 2) if memory else None,
        num_fds=descriptor_count,
        num_connections=None if connections is None else len(connections),
    )


def _or_none(read: Callable[[], Value]) -> Value | None:
    try:
        return read()
    except (psutil.Error, OSError):
        return None


TIMEOUT_S = 10.0
MOST_THREADS, MOST_FRAMES = 32, 30


def find_py_spy() -> str | None:
    search_path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)))
    return shutil.which("py-spy", path=search_path)


def read_stacks(pid: int) -> tuple[tuple[Stack, ...] | None, str | None]:
    """A Python process's stacks, read without pausing it; or the reason that there are none."""
    if (program := find_py_spy()) is None:
        return None, str(missing_extra("stacks", "A Python stack"))
    argv = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    listing, failure = run_bounded(argv, timeout_s=TIMEOUT_S, limit_bytes=4 << 20)
    try:
        threads = json.loads(listing)[:MOST_THREADS]
        return tuple(_stack(pid, thread) for thread in threads), None
    except (ValueError, KeyError, TypeError):
        reason = redact_text(failure or "its answer could not be read").rstrip(".")
        return None, f"py-spy failed on PID {pid}: {reason}. Where Yama restricts ptrace, run pt as root."


def _stack(pid: int, thread: dict[str, Any]) -> Stack:
    frames = (f"{frame['name']} ({frame['filename']}:{frame['line']})" for frame in thread["frames"][:MOST_FRAMES])
    name = thread.get("thread_name") or thread["thread_id"]
    return Stack(pid, redact_text(str(name)), tuple(map(redact_text, frames)))
