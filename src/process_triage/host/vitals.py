"""The psutil snapshot of one process."""

from collections.abc import Callable
from typing import TypeVar

import psutil

from process_triage.model.introspection import Vitals
from process_triage.model.replies import iso_time

Value = TypeVar("Value")


class VitalsMeter:
    """Measures CPU use from its creation until `read`, so that many processes can share one wait."""

    def __init__(self, pid: int) -> None:
        self._process = _or_none(lambda: psutil.Process(pid))
        if self._process:
            _or_none(self._process.cpu_percent)

    def read(self) -> Vitals | None:
        process = self._process
        if process is None:
            return None
        cpu_percent, memory = _or_none(process.cpu_percent), _or_none(process.memory_info)
        connections, descriptor_count = _or_none(process.net_connections), _or_none(process.num_fds)
        status, started_at = _or_none(process.status), _or_none(process.create_time)
        if status is None or started_at is None or not process.is_running():
            return None
        return Vitals(
            pid=process.pid,
            status=status,
            started_at=iso_time(started_at),
            cpu_percent=cpu_percent,
            rss_mb=round(memory.rss / 2**20, 2) if memory else None,
            num_fds=descriptor_count,
            num_connections=None if connections is None else len(connections),
        )


def _or_none(read: Callable[[], Value]) -> Value | None:
    try:
        return read()
    except (psutil.Error, OSError):
        return None
