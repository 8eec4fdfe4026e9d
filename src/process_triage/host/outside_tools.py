"""What psutil says of one process, on any system."""

import psutil

from process_triage.host.portable.table import or_none
from process_triage.model.introspection import Vitals
from process_triage.model.replies import iso_time


def read_vitals(pid: int, cpu_percent: float) -> Vitals | None:
    if (process := or_none(lambda: psutil.Process(pid))) is None:
        return None
    memory, connections = or_none(process.memory_info), or_none(process.net_connections)
    descriptor_count, status = or_none(process.num_fds), or_none(process.status)
    if status is None or (started_at := or_none(process.create_time)) is None or not process.is_running():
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
