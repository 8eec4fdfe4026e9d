"""Where threads sleep, since when, and who waits for whose file lock."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Sequence

from process_triage.host import procfs
from process_triage.model.snapshot import Process, Wait, WaitKind

MOST_CPUS_COMPARED = 64
LAST_CPU_FIELD = 36  # of stat, counted from the state
CHANNELS_ON_A_DESCRIPTOR = ("pipe_", "wait_woken", "unix_stream", "sock_alloc_send", "n_tty", "sk_wait")
# Parts of the kernel's names. Before 5.6 "pipe_wait" also meant opening a FIFO, so it is left out.
KIND_BY_CHANNEL: dict[str, WaitKind] = {
    "nanosleep": "timer",
    "sys_pause": "any_signal",
    "sigsuspend": "any_signal",
    "sigtimedwait": "chosen_signal",
    "pipe_read": "pipe",
    "pipe_write": "pipe",
    "futex": "mutex",
    "poll": "events",
    "do_select": "events",
    "wait_for_partner": "fifo",
    "fifo_open": "fifo",
    "lock_inode_wait": "file_lock",
    "fcntl_setlk": "file_lock",
    "msgrcv": "message_queue",
    "msgsnd": "message_queue",
    "wq_sleep": "message_queue",
    "semtimedop": "system_semaphore",
}
KIND_BY_WHOLE_CHANNEL: dict[str, WaitKind] = {"do_wait": "child", "pause": "any_signal", "pipe_wait": "unknown"}
NEVER_TIMED = ("any_signal", "child", "pipe")
NO_POINTER, NO_MILLISECONDS, FUTEX_PRIVATE = 0, 0xFFFFFFFF, 128
# For each call that may take a timeout: which argument that is, and its value when there is none.
_SELECT, _PPOLL, _FUTEX, _EPOLL_PWAIT2 = (5, NO_POINTER), (3, NO_POINTER), (4, NO_POINTER), (4, NO_POINTER)
_POLL, _EPOLL = (3, NO_MILLISECONDS), (4, NO_MILLISECONDS)
TIMEOUT_ARGUMENTS = {
    "x86_64": {
        7: _POLL,
        23: _SELECT,
        202: _FUTEX,
        232: _EPOLL,
        270: _SELECT,
        271: _PPOLL,
        281: _EPOLL,
        441: _EPOLL_PWAIT2,
    },
    "aarch64": {22: _EPOLL, 72: _SELECT, 73: _PPOLL, 98: _FUTEX, 441: _EPOLL_PWAIT2},
}.get(os.uname().machine, {})


def thread_folders(process: Process) -> list[str]:
    if process.threads == 1:
        return [str(process.pid)]
    return [f"{process.pid}/task/{thread_id}" for thread_id in procfs.list_numbers(f"{process.pid}/task") or ()]


def read_channel(folder: str) -> str:
    """The kernel function that a thread sleeps in; empty when it is running or that is hidden."""
    raw = procfs.read_small(f"{folder}/wchan") or b"0"
    return "" if raw == b"0" else procfs.decode(raw)


def parse_syscall(raw: bytes) -> list[int]:
    """The call's number and its six arguments; empty when the thread is in no call."""
    try:
        numbers = [int(word, 0) for word in raw.split()[:7]]
    except ValueError:
        return []
    return numbers if len(numbers) == 7 else []


def kind_of(channel: str) -> WaitKind:
    by_part = (kind for part, kind in KIND_BY_CHANNEL.items() if part in channel)
    return KIND_BY_WHOLE_CHANNEL.get(channel) or next(by_part, "other")


def has_timeout(call: list[int]) -> bool | None:
    """None for a call that pt does not know, such as the one that resumes a timed wait after a stop."""
    if call[0] not in TIMEOUT_ARGUMENTS:
        return None
    position, none = TIMEOUT_ARGUMENTS[call[0]]
    return (call[position] & none if none else call[position]) != none


def read_wait(folder: str, shared_memory: Sequence[range] | None = None) -> Wait:
    channel = read_channel(folder)
    if not channel:
        state = (procfs.read_small(f"{folder}/stat") or b"").rpartition(b") ")[2][:1]
        return Wait(channel, kind="running" if state == b"R" else "unknown")
    kind = kind_of(channel)
    on_descriptor = any(name in channel for name in CHANNELS_ON_A_DESCRIPTOR)
    needs_call = on_descriptor or kind in ("mutex", "events")
    call = parse_syscall(procfs.read_small(f"{folder}/syscall") or b"") if needs_call else []  # Yama hides this
    if not call or on_descriptor:
        is_timed = True if kind == "timer" else False if kind in NEVER_TIMED else None
        return Wait(channel, call[1] & 0x7FFFFFFF if call else None, is_timed, kind)
    is_shared = None
    if kind == "mutex" and shared_memory is not None:
        is_shared = not call[2] & FUTEX_PRIVATE and any(call[1] in addresses for addresses in shared_memory)
    return Wait(channel, None, has_timeout(call), kind, is_shared)


def read_waits(process: Process, shared_memory: Sequence[range] | None = None) -> tuple[Wait, ...]:
    """The distinct waits of a process's threads, the main thread's first."""
    return tuple(dict.fromkeys(read_wait(folder, shared_memory) for folder in thread_folders(process)))


def scheduler_epochs() -> dict[int, float]:
    """For each CPU, the time of day at which its scheduler clock stood at zero. They drift apart by seconds."""
    allowed = os.sched_getaffinity(0)
    epochs = {}
    try:
        for cpu in sorted(allowed)[:MOST_CPUS_COMPARED]:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, {cpu})
            time.thread_time()  # makes the scheduler bring this thread's time up to date
            if reading_s := procfs.parse_sched(procfs.read_small("thread-self/sched") or b""):
                epochs[cpu] = time.time() - reading_s
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, allowed)
    return epochs


def scheduler_now_s(epochs: dict[int, float] | None = None) -> float | None:
    """The scheduler's clock. The lowest of the CPUs' readings keeps idleness a lower bound."""
    epochs = scheduler_epochs() if epochs is None else epochs
    return time.time() - max(epochs.values()) if epochs else None


def last_run_times(process: Process, epochs: dict[int, float]) -> list[float]:
    """The time of day at which each of its threads last ran, by the clock of the CPU that it ran on."""
    times = []
    for folder in thread_folders(process):
        ran_s = procfs.parse_sched(procfs.read_small(f"{folder}/sched") or b"")
        fields = (procfs.read_small(f"{folder}/stat") or b"").rpartition(b")")[2].split()
        if ran_s and len(fields) > LAST_CPU_FIELD and (epoch := epochs.get(int(fields[LAST_CPU_FIELD]))):
            times.append(epoch + ran_s)
    return times


def since_last_run_s(process: Process, epochs: dict[int, float]) -> float | None:
    """How long ago any of its threads last ran; None if one of them does not say."""
    scheduler_now = scheduler_now_s(epochs)
    times = [procfs.parse_sched(procfs.read_small(f"{folder}/sched") or b"") for folder in thread_folders(process)]
    if scheduler_now is None or not times or None in times:
        return None
    rested_s = scheduler_now - max(filter(None, times))
    # The drift between CPUs can swallow a short rest, and only then is each thread's CPU worth a read.
    if rested_s < max(epochs.values()) - min(epochs.values()):
        now, exact = time.time(), last_run_times(process, epochs)
        rested_s = now - max(exact) if len(exact) == len(times) else rested_s
    return round(max(0.0, rested_s), 3)


def parse_locks(raw: bytes) -> dict[int, tuple[int, ...]]:
    """For each waiting process, the holders of the locks that it waits for."""
    holder_of: dict[bytes, int] = {}
    holders = defaultdict(list)
    for line in raw.splitlines():
        words = line.split()
        is_waiter = b"->" in words
        pid = b"".join(words[4 + is_waiter : 5 + is_waiter])
        if not pid.isdigit() or len(pid) > 10:  # an open file description's lock has no PID
            continue
        if not is_waiter:
            holder_of[words[0]] = int(pid)
        elif words[0] in holder_of:
            holders[int(pid)].append(holder_of[words[0]])
    return {waiter: tuple(pids) for waiter, pids in holders.items()}


def read_lock_waits() -> dict[int, tuple[int, ...]]:
    return parse_locks(procfs.read("locks") or b"")
