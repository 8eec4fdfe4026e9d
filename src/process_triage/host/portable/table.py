"""The process table, and what has become of a remembered process."""

import os
import time
import zlib
from collections.abc import Callable
from typing import TypeVar

import psutil

from process_triage.host.portable import clock
from process_triage.model.snapshot import Machine, Process, pid_of, start_id_of

Value = TypeVar("Value")

STAMPS_PER_S = 100
LONGEST_NAME = 15  # as on Linux; the whole name is in the command
LONGEST_PID = 2**31 - 1
LOWEST_PRIORITY = 19
POLL_S = 0.2
# macOS calls nearly every process running, so only a sample can show that one is.
STATES = {
    psutil.STATUS_ZOMBIE: "Z",
    psutil.STATUS_DEAD: "X",
    psutil.STATUS_STOPPED: "T",
    psutil.STATUS_TRACING_STOP: "t",
    psutil.STATUS_DISK_SLEEP: "D",
}


def or_none(read: Callable[[], Value]) -> Value | None:
    """None if it is denied, or the process has ended. On macOS, psutil's C code also raises the last two."""
    try:
        return read()
    except (psutil.Error, OSError, RuntimeError, SystemError):
        return None


def ask(pid: int, question: Callable[[psutil.Process], Value]) -> Value | None:
    return or_none(lambda: question(psutil.Process(pid))) if 0 < pid <= LONGEST_PID else None


def text(raw: str) -> str:
    """Neither msgspec nor sqlite3 takes the surrogates that stand for invalid UTF-8."""
    return os.fsencode(raw).decode(errors="backslashreplace")


def pids() -> list[int]:
    """Without 0, the kernel of macOS."""
    return [pid for pid in psutil.pids() if pid]


def start_stamp(handle: psutil.Process) -> int:
    """By the time that psutil itself identifies it by. `create_time` moves when the clock is set: a pin would lapse."""
    created_s: float = handle._ident[1]  # type: ignore[attr-defined]
    return round(created_s * STAMPS_PER_S)


def cpu_s(handle: psutil.Process) -> float:
    times = handle.cpu_times()
    return times.user + times.system


def read_process(pid: int) -> Process | None:
    return ask(pid, _row)


def _row(handle: psutil.Process) -> Process:
    """What is denied stands as 0 here. Its identity, descriptors and share of memory then say that it is unknown."""
    with handle.oneshot():
        state, pid, stamp = STATES.get(handle.status(), "S"), handle.pid, start_stamp(handle)
        times, memory, terminal = or_none(handle.cpu_times), or_none(handle.memory_info), or_none(handle.terminal)
        threads, ppid = or_none(handle.num_threads) or 1, handle.ppid()
        group, session = or_none(lambda: os.getpgid(pid)), or_none(lambda: os.getsid(pid))
        return Process(
            pid=pid,
            ppid=ppid,
            # macOS gives neither for a zombie. Its own number ties it to nobody, and does not make it look adopted.
            pgid=pid if group is None else group,
            sid=pid if session is None else session,
            comm=text((or_none(handle.name) or "")[:LONGEST_NAME]),
            state="S" if state == "Z" and threads > 1 else state,  # only its main thread has ended
            threads=threads,
            start_stamp=stamp,
            started_uptime_s=stamp / STAMPS_PER_S,
            cpu_s=times.user + times.system if times else 0.0,
            reaped_cpu_s=times.children_user + times.children_system if times else 0.0,
            rss_bytes=memory.rss if memory else 0,
            ignored_signals=0,
            caught_signals=0,
            tty=zlib.crc32(os.fsencode(terminal)) if terminal else 0,
            foreground_pgid=-1,
            is_kernel_thread=session == 0 and ppid in (0, 2) and memory is not None and not memory.vms,
            forked_without_exec=False,
            is_exiting=state in "ZX" and threads == 1,
        )


def host_name() -> str:
    return text(os.uname().nodename)


def read_machine() -> Machine:
    return Machine(
        host_id=host_name(),
        boot_id=clock.boot_id(),
        memory_bytes=psutil.virtual_memory().total,
        observer_pid=os.getpid(),
        observer_uid=os.geteuid(),
        hides_other_users=read_process(1) is None,
        hidden_facts=("pipes", "waits", "signals"),
    )


def find(start_id: str) -> Process | None:
    process = read_process(pid_of(start_id))
    return process if process and start_id_of(process, clock.boot_id()) == start_id else None


def is_alive(start_id: str) -> bool:
    process = find(start_id)
    return process is not None and not process.is_zombie


def is_stopped(start_id: str) -> bool:
    """Or has ended."""
    process = find(start_id)
    return process is None or process.state in "TtZX"


def is_throttled(start_id: str) -> bool:
    return ask(pid_of(start_id), psutil.Process.nice) == LOWEST_PRIORITY or not is_alive(start_id)


def wait_for_end(pid: int) -> None:
    first = read_process(pid)
    while first and is_alive(start_id_of(first, clock.boot_id())):
        time.sleep(POLL_S)
