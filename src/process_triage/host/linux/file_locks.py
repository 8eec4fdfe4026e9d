"""Who waits for whose file lock."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from process_triage.host.linux import procfs
from process_triage.model.snapshot import Descriptor, FileLock, Process, Wait

MOST_LOCKS_PER_FILE = 64


class HeldLock(NamedTuple):
    inode: int
    pid: int
    is_exclusive: bool
    first_byte: int
    last_byte: int | None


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


def parse_held_locks(raw: bytes) -> set[HeldLock]:
    pattern = rb"(?m)^\d+: (?:POSIX|FLOCK) +\w+ +(READ|WRITE) (\d{1,10}) \w+:\w+:(\d{1,20}) (\d{1,20}) (\d{1,20}|EOF)$"
    return {
        HeldLock(int(inode), int(pid), mode == b"WRITE", int(first), None if last == b"EOF" else int(last))
        for mode, pid, inode, first, last in re.findall(pattern, raw)
    }


def lasting_locks(first_listing: bytes, last_listing: bytes) -> dict[int, list[HeldLock]]:
    """By inode."""
    by_inode = defaultdict(list)
    for lock in parse_held_locks(first_listing) & parse_held_locks(last_listing):
        by_inode[lock.inode].append(lock)
    return by_inode


def locks_on(folder: str, held: Sequence[Descriptor], by_inode: Mapping[int, list[HeldLock]]) -> tuple[FileLock, ...]:
    """An inode's number is unique only within its file system, so the holder must have the same path open."""
    return tuple(
        FileLock(one.fd, *lock[1:])
        for one in held
        if one.kind == "file"
        for lock in by_inode.get(one.inode, ())[:MOST_LOCKS_PER_FILE]
        if _holds_lock(lock.pid, procfs.read_link(f"{folder}/fd/{one.fd}"))
    )


def read_listing() -> bytes:
    return procfs.read("locks") or b""


def read_lock_waits() -> dict[int, tuple[int, ...]]:
    return parse_locks(read_listing())


def find_lock_holders(
    waiter: Process, wait: Wait, held: Sequence[Descriptor], table: Mapping[int, Process]
) -> tuple[str | None, tuple[int, ...]]:
    """The file whose lock a thread waits for, and the lock's holders."""
    files = [one for one in held if one.kind in ("file", "directory")]
    if wait.fd is not None:
        files = [one for one in files if one.fd == wait.fd]
    else:
        lines = read_listing().splitlines()
        queued = b"".join(line for line in lines if b"->" in line and b" %d " % waiter.pid in line)
        files = [one for one in files if (b":%d " % one.inode in queued if queued else not one.locked)]
    if listed := tuple(pid for pid in read_lock_waits().get(waiter.pid, ()) if pid in table):
        return (files[0].path if files else None), listed
    # /proc/locks credits or hides a lock whose taker has exited, as with `flock 9`. Its heirs show it in fdinfo.
    for one in files:
        link = procfs.read_link(f"{procfs.live_folder(waiter)}/fd/{one.fd}")
        heirs = [process for process in table.values() if _holds_lock(process.pid, link)]
        if heirs:
            return one.path, tuple(process.pid for process in sorted(heirs, key=lambda process: process.start_stamp))
    return (files[0].path if len(files) == 1 else None), ()


def _holds_lock(pid: int, link: str | None) -> bool:
    same_file = (fd for fd in procfs.list_numbers(f"{pid}/fd") or () if procfs.read_link(f"{pid}/fd/{fd}") == link)
    return any(b"\nlock:" in (procfs.read_small(f"{pid}/fdinfo/{fd}") or b"") for fd in same_file)
