"""Each thread's wait, the descriptors that an event loop watches, and the true holder of a file lock."""

import os
from collections.abc import Mapping, Sequence

from process_triage.host import procfs, waits
from process_triage.model.introspection import Thread
from process_triage.model.snapshot import Descriptor, Process

MOST_THREADS = 512
EPOLLIN, EPOLLOUT = 0x1, 0x4
# write and writev. Other 64-bit architectures share the kernel's generic numbers.
WRITE_CALLS = {"x86_64": (1, 20), "ppc64le": (4, 146), "s390x": (4, 146), "armv7l": (4, 146), "i686": (4, 146)}

Wakeups = dict[str, tuple[str, int | None]]


def read_wakeups(process: Process) -> Wakeups:
    """By thread folder: its state, and how often it has gone to sleep."""
    found = {}
    for folder in waits.thread_folders(process)[:MOST_THREADS]:
        if status := procfs.read(f"{folder}/status"):
            state = procfs.decode(status.partition(b"\nState:")[2].lstrip()[:1])
            found[folder.rpartition("/")[2]] = state, procfs.number_after(status, b"voluntary_ctxt_switches")
    return found


def read_threads(process: Process, before: Wakeups, now: Wakeups) -> tuple[Thread, ...]:
    write_calls = WRITE_CALLS.get(os.uname().machine, (64, 66))
    threads = []
    for thread_id, (state, sleeps) in now.items():
        folder = f"{process.pid}/task/{thread_id}"
        if state not in ("Z", "X"):
            call = waits.parse_syscall(procfs.read_small(f"{folder}/syscall") or b"")
            slept_through = state != "R" and before.get(thread_id) == (state, sleeps)
            is_writing = bool(call) and call[0] in write_calls
            threads.append(
                Thread(state, waits.read_channel(folder), tuple(call[1:]) or None, is_writing, slept_through)
            )
    return tuple(threads)


def read_watched(folder: str, held: Sequence[Descriptor]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The descriptors that its epoll sets watch for input, and for room to write."""
    events: dict[int, int] = {}
    for one in held:
        if one.kind == "event" and one.path == "eventpoll":
            for words in map(bytes.split, (procfs.read(f"{folder}/fdinfo/{one.fd}") or b"").splitlines()):
                if len(words) >= 4 and words[0] == b"tfd:":
                    events[int(words[1])] = events.get(int(words[1]), 0) | int(words[3], 16)
    return tuple(fd for fd in events if events[fd] & EPOLLIN), tuple(fd for fd in events if events[fd] & EPOLLOUT)


def find_lock_holders(
    waiter: Process, thread: Thread, held: Sequence[Descriptor], table: Mapping[int, Process]
) -> tuple[str | None, tuple[int, ...]]:
    """The file whose lock a thread waits for, and the lock's holders."""
    files = [one for one in held if one.kind in ("file", "directory")]
    if thread.arguments:
        files = [one for one in files if one.fd == thread.arguments[0]]
    else:
        lines = (procfs.read("locks") or b"").splitlines()
        queued = b"".join(line for line in lines if b"->" in line and b" %d " % waiter.pid in line)
        files = [one for one in files if (b":%d " % one.inode in queued if queued else not one.locked)]
    if listed := tuple(pid for pid in waits.read_lock_waits().get(waiter.pid, ()) if pid in table):
        return (files[0].path if files else None), listed
    # /proc/locks credits or hides a lock whose taker has exited, as with `flock 9`. Its heirs show it in fdinfo.
    for one in files:
        link = procfs.read_link(f"{procfs.live_folder(waiter)}/fd/{one.fd}")
        heirs = [process for process in table.values() if _holds_lock(process.pid, link)]
        if heirs:
            return one.path, tuple(process.pid for process in sorted(heirs, key=lambda process: process.start_ticks))
    return (files[0].path if len(files) == 1 else None), ()


def _holds_lock(pid: int, link: str | None) -> bool:
    same_file = (fd for fd in procfs.list_numbers(f"{pid}/fd") or () if procfs.read_link(f"{pid}/fd/{fd}") == link)
    return any(b"\nlock:" in (procfs.read_small(f"{pid}/fdinfo/{fd}") or b"") for fd in same_file)
