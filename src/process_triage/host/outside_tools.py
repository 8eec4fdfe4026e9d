"""What psutil says of one process, on any system."""

from collections.abc import Callable
from typing import TypeVar

import psutil

from process_triage.model.introspection import Vitals
from process_triage.model.replies import iso_time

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
