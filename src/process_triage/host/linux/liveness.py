"""What has become of a remembered process."""

import os
import select
import time

from process_triage.host.linux import pidfd, procfs
from process_triage.model.snapshot import Process, pid_of, start_id_of

LOWEST_PRIORITY = 19
POLL_S = 0.2


def find(start_id: str) -> Process | None:
    process = procfs.read_process(pid_of(start_id))
    return process if process and start_id_of(process, procfs.boot_id()) == start_id else None


def is_alive(start_id: str) -> bool:
    process = find(start_id)
    return process is not None and not process.is_zombie


def is_stopped(start_id: str) -> bool:
    """Every thread is stopped, or it has ended."""
    process = find(start_id)
    if process is None or process.is_zombie:
        return True
    states = (procfs.stat_fields(folder)[:1] for folder in procfs.thread_folders(process))
    return all(state[0] in b"TtZX" for state in states if state)


def is_throttled(start_id: str) -> bool:
    try:
        thread_ids = procfs.thread_ids(pid_of(start_id))
        return all(os.getpriority(os.PRIO_PROCESS, thread_id) == LOWEST_PRIORITY for thread_id in thread_ids)
    except ProcessLookupError:
        return is_throttled(start_id) if is_alive(start_id) else True


def exit_code(start_id: str) -> int | None:
    """Only a parent learns it, unless the process lingers as a zombie."""
    raw, process = procfs.read_small(f"{pid_of(start_id)}/stat"), find(start_id)
    return procfs.parse_exit_code(raw) if raw and process and process.is_zombie else None


def wait_for_end(pid: int) -> None:
    """Returns once the process that has this PID now has ended, whatever takes its number afterwards."""
    first = procfs.read_process(pid)
    poller = select.poll()
    try:
        handle = pidfd.open_pidfd(pid)
        poller.register(handle, select.POLLIN)
    except OSError:
        handle = None
    try:
        while first and (now := procfs.read_process(pid)) and now.start_stamp == first.start_stamp:
            if now.is_zombie or (handle is not None and poller.poll()):
                return
            time.sleep(POLL_S)
    finally:
        if handle is not None:
            os.close(handle)
