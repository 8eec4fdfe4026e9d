"""What threads wait for, and since when."""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal

from msgspec.structs import replace

from process_triage.host.linux import procfs
from process_triage.host.linux.privileges import yama_denies
from process_triage.model.snapshot import Descriptor, Process, Wait, WaitKind
from process_triage.redact import redact_text

MOST_CPUS_COMPARED = 64
LAST_CPU_FIELD = 36  # of stat, counted from the state
MOST_THREADS_WATCHED = 512
EPOLLIN, EPOLLOUT = 0x1, 0x4
# Parts of the kernel's names.
KIND_BY_CHANNEL: dict[str, WaitKind] = {
    "nanosleep": "timer",
    "sys_pause": "any_signal",
    "sigsuspend": "any_signal",
    "sigtimedwait": "chosen_signal",
    "pipe_read": "pipe",
    "pipe_write": "pipe",
    "unix_stream": "socket",
    "sock_alloc_send": "socket",
    "unix_wait_for_peer": "socket",
    "sk_wait": "network",
    "sk_stream_wait": "network",
    "inet_wait_for_connect": "network",
    "inet_stream_connect": "network",
    "tcp_recv": "network",
    "wait_woken": "stream",
    "n_tty": "stream",
    "futex": "mutex",
    "poll": "events",
    "select": "events",
    "io_cqring_wait": "events",
    "wait_for_partner": "fifo",
    "fifo_open": "fifo",
    "lock_inode_wait": "file_lock",
    "fcntl_setlk": "file_lock",
    "msgrcv": "message_queue",
    "msgsnd": "message_queue",
    "wq_sleep": "message_queue",
    "semtimedop": "system_semaphore",
    "kernel_wait": "child",
    "clone": "vfork",
    "fork": "vfork",
}
# On older kernels "pipe_wait" means reading a pipe, writing to one, or opening a FIFO. Its system call tells which.
KIND_BY_WHOLE_CHANNEL: dict[str, WaitKind] = {"do_wait": "child", "pause": "any_signal", "pipe_wait": "pipe_or_fifo"}
WRITING_CHANNELS = ("pipe_write", "sock_alloc_send", "unix_wait_for_peer")
ON_ONE_DESCRIPTOR = ("pipe", "pipe_or_fifo", "socket", "network", "stream", "file_lock")
POLLS_ONLY: dict[int, Literal["nothing", "stdin"]] = {0: "nothing", 1: "stdin"}  # by select's or poll's first argument
TIMED_BY_KIND: dict[WaitKind, bool] = {"timer": True, "any_signal": False, "child": False, "pipe": False}
POLL_CALLS = {"x86_64": (7, 271), "aarch64": (73,)}.get(os.uname().machine, ())
FUTEX_WAIT, TAKEN_AND_WANTED = 0, 2  # how glibc waits for a mutex; musl waits so for a condition too
NO_POINTER, NO_MILLISECONDS, FUTEX_PRIVATE, AT_FDCWD = 0, 0xFFFFFFFF, 128, 0xFFFFFF9C
# For each call that waits for events: which argument is its timeout, and that one's value when there is none.
_SELECT, _PPOLL, _EPOLL_PWAIT2 = (5, NO_POINTER), (3, NO_POINTER), (4, NO_POINTER)
_POLL, _EPOLL = (3, NO_MILLISECONDS), (4, NO_MILLISECONDS)
TIMEOUT_ARGUMENTS = {
    "x86_64": {7: _POLL, 23: _SELECT, 232: _EPOLL, 270: _SELECT, 271: _PPOLL, 281: _EPOLL, 441: _EPOLL_PWAIT2},
    "aarch64": {22: _EPOLL, 72: _SELECT, 73: _PPOLL, 441: _EPOLL_PWAIT2},
}.get(os.uname().machine, {})
# Other 64-bit architectures share the kernel's generic numbers.
FUTEX_CALL = {"x86_64": 202, "ppc64le": 221, "s390x": 238, "armv7l": 240, "i686": 240}.get(os.uname().machine, 98)
CREAT_CALL = {"x86_64": 85, **dict.fromkeys(("ppc64le", "s390x", "armv7l", "i686"), 8)}.get(os.uname().machine)
WRITE_CALLS = {"x86_64": (1, 20), **dict.fromkeys(("ppc64le", "s390x", "armv7l", "i686"), (4, 146))}.get(
    os.uname().machine, (64, 66)
)
READ_CALLS = {"x86_64": (0, 19), **dict.fromkeys(("ppc64le", "s390x", "armv7l", "i686"), (3, 145))}.get(
    os.uname().machine, (63, 65)
)

ThreadMark = tuple[bytes, int | None]  # its state, and how often it has gone to sleep
ThreadMarks = dict[str, ThreadMark]  # by thread id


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


@cache
def kind_of(channel: str) -> WaitKind:
    by_part = (kind for part, kind in KIND_BY_CHANNEL.items() if part in channel)
    return KIND_BY_WHOLE_CHANNEL.get(channel) or next(by_part, "other")


@cache
def is_write_or_stream(channel: str) -> bool:
    return kind_of(channel) == "stream" or any(name in channel for name in WRITING_CHANNELS)


def in_a_write_or_stream(pids: Iterable[int]) -> list[int]:
    channels = {pid: procfs.read_small(f"{pid}/wchan") or b"0" for pid in pids}
    wanted = {raw for raw in set(channels.values()) if is_write_or_stream(procfs.decode(raw))}
    return [pid for pid, raw in channels.items() if raw in wanted]


def has_timeout(call: list[int]) -> bool | None:
    """None for a call that pt does not know, such as the one that resumes a timed wait after a stop."""
    if call[0] not in TIMEOUT_ARGUMENTS:
        return None
    position, none = TIMEOUT_ARGUMENTS[call[0]]
    return (call[position] & none if none else call[position]) != none


def wait_in(channel: str, call: list[int], shared_memory: Sequence[range] | None) -> Wait:
    """What a thread waits for, by the kernel function that it sleeps in and its system call."""
    kind, is_event_loop = kind_of(channel), "ep_poll" in channel or "epoll" in channel
    if kind == "pipe_or_fifo" and call:
        kind = _pipe_or_fifo(call)
    is_writing = kind != "stream" and is_write_or_stream(channel)
    wait = Wait(channel, None, TIMED_BY_KIND.get(kind), kind, is_writing, is_event_loop=is_event_loop)
    if not call:
        return replace(wait, call_is_hidden=_call_tells_more(kind))
    if kind == "mutex" and call[0] != FUTEX_CALL:
        # futex_waitv has other arguments. A timed wait that was resumed after a stop still has its timeout here.
        return replace(wait, has_timeout=call[4] != NO_POINTER or None)
    if kind == "mutex":
        is_private = bool(call[2] & FUTEX_PRIVATE)
        is_shared = None if shared_memory is None else not is_private and any(call[1] in each for each in shared_memory)
        return replace(wait, has_timeout=call[4] != NO_POINTER, is_shared=is_shared, is_private=is_private)
    if kind == "events":
        polls_only = None if is_event_loop else POLLS_ONLY.get(call[1])
        return replace(wait, has_timeout=has_timeout(call), polls_only=polls_only)
    if kind == "fifo":  # openat starts with a descriptor or AT_FDCWD, and open with the path's address
        is_openat = call[1] < 4096 or call[1] & 0xFFFFFFFF == AT_FDCWD
        return replace(wait, is_writing=call[0] == CREAT_CALL or bool(call[3 if is_openat else 2] & os.O_WRONLY))
    return replace(wait, fd=call[1] & 0x7FFFFFFF, is_writing=is_writing or call[0] in WRITE_CALLS)


def _pipe_or_fifo(call: list[int]) -> WaitKind:
    if call[0] in (*READ_CALLS, *WRITE_CALLS):
        return "pipe"
    return "fifo" if call[1] & 0xFFFFFFFF == AT_FDCWD else "pipe_or_fifo"


def _call_tells_more(kind: WaitKind) -> bool:
    return kind in (*ON_ONE_DESCRIPTOR, "mutex", "events", "fifo")


def read_call(folder: str) -> list[int]:
    """The number and arguments of the system call that a thread is in. Empty if that is hidden."""
    is_denied = yama_denies(int(folder.partition("/")[0]))
    return [] if is_denied else parse_syscall(procfs.read_small(f"{folder}/syscall") or b"")


def _read_wait(folder: str, shared_memory: Sequence[range] | None) -> tuple[Wait, list[int]]:
    if not (channel := read_channel(folder)):
        state = b"".join(procfs.stat_fields(folder)[:1])
        return Wait("", kind="running" if state == b"R" else "ended" if state in (b"Z", b"X") else "unknown"), []
    call = read_call(folder) if _call_tells_more(kind_of(channel)) else []
    return wait_in(channel, call, shared_memory), call


def read_waits(process: Process, shared_memory: Sequence[range] | None) -> tuple[Wait, ...]:
    """The distinct waits of a process's threads, the main thread's first."""
    return tuple(dict.fromkeys(_read_wait(folder, shared_memory)[0] for folder in procfs.thread_folders(process)))


def _read_mark(folder: str) -> ThreadMark | None:
    if not (status := procfs.read(f"{folder}/status")):
        return None
    return status.partition(b"\nState:")[2].lstrip()[:1], procfs.number_after(status, b"voluntary_ctxt_switches")


def read_thread_marks(process: Process) -> ThreadMarks:
    folders = procfs.thread_folders(process)[:MOST_THREADS_WATCHED]
    return {folder.rpartition("/")[2]: mark for folder in folders if (mark := _read_mark(folder))}


def read_threads(process: Process, earlier: ThreadMarks, epochs: dict[int, float]) -> tuple[Wait, ...]:
    """For a diagnosis: each thread's wait, the main thread's first. `earlier` is from the sample's start."""
    found = []
    maps = cache(lambda: procfs.read(f"{procfs.live_folder(process)}/maps") or b"")
    has_glibc, shared_memory = (
        cache(lambda: b"/libc.so.6" in maps()),
        cache(lambda: procfs.parse_shared_addresses(maps())),
    )
    for folder in procfs.thread_folders(process)[:MOST_THREADS_WATCHED]:
        thread_id, (wait, call) = folder.rpartition("/")[2], _read_wait(folder, None)
        head, _, tail = (procfs.read_small(f"{folder}/stat") or b"").rpartition(b")")
        ran_at, mark, first = _last_run_time(folder, tail.split(), epochs), _read_mark(folder), earlier.get(thread_id)
        is_futex = wait.kind == "mutex" and call[:1] == [FUTEX_CALL]
        if is_futex and not wait.is_private:
            wait = wait_in(wait.channel, call, shared_memory())
        found.append(
            replace(
                wait,
                lasted=mark is not None and first == mark,
                is_uninterruptible=mark is not None and mark[0] == b"D",
                thread_id=int(thread_id),
                thread_name=redact_text(procfs.decode(head.partition(b"(")[2])),
                rested_s=ran_at and round(max(0.0, time.time() - ran_at), 3),
                wakes=(mark[1] or 0) - (first[1] or 0) if mark and first else None,
                lock_id=call[1] if is_futex else None,
                is_taken_lock=is_futex and call[2:4] == [FUTEX_WAIT | FUTEX_PRIVATE, TAKEN_AND_WANTED] and has_glibc(),
                polled_count=call[2] if call and call[0] in POLL_CALLS else None,
            )
        )
    return tuple(found)


def read_watched(folder: str, held: Sequence[Descriptor]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The descriptors that its epoll sets watch for input, and for room to write."""
    events: dict[int, int] = {}
    for loop in (one for one in held if one.event_source == "loop"):
        for words in map(bytes.split, (procfs.read(f"{folder}/fdinfo/{loop.fd}") or b"").splitlines()):
            if len(words) >= 4 and words[0] == b"tfd:":
                events[int(words[1])] = events.get(int(words[1]), 0) | int(words[3], 16)
    return tuple(fd for fd in events if events[fd] & EPOLLIN), tuple(fd for fd in events if events[fd] & EPOLLOUT)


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


def _last_run_time(folder: str, stat_fields: Sequence[bytes], epochs: dict[int, float]) -> float | None:
    """The time of day at which a thread last ran, by the clock of the CPU that it ran on."""
    ran_s = procfs.parse_sched(procfs.read_small(f"{folder}/sched") or b"")
    epoch = epochs.get(int(stat_fields[LAST_CPU_FIELD])) if len(stat_fields) > LAST_CPU_FIELD else None
    return epoch + ran_s if epoch and ran_s else None


def since_last_run_s(process: Process, epochs: dict[int, float]) -> float | None:
    """How long ago any of its threads last ran; None if one of them does not say."""
    scheduler_now = scheduler_now_s(epochs)
    times = [
        procfs.parse_sched(procfs.read_small(f"{folder}/sched") or b"") for folder in procfs.thread_folders(process)
    ]
    if scheduler_now is None or not times or None in times:
        return None
    rested_s = scheduler_now - max(filter(None, times))
    # The drift between CPUs can swallow a short rest, and only then is each thread's CPU worth a read.
    if rested_s < max(epochs.values()) - min(epochs.values()):
        now, folders = time.time(), procfs.thread_folders(process)
        exact = [at for folder in folders if (at := _last_run_time(folder, procfs.stat_fields(folder), epochs))]
        rested_s = now - max(exact) if len(exact) == len(times) else rested_s
    return round(max(0.0, rested_s), 3)
