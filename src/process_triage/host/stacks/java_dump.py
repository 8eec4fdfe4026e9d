"""Parses `jcmd PID Thread.print -l`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from process_triage.host.stacks.frames import innermost, masked
from process_triage.model.introspection import Doing, ThreadDump
from process_triage.model.runtime import SystemThread

DEADLOCK_TITLE = "\nFound one Java-level deadlock:\n"
HEADER = re.compile(r'"(.*)" [^"]*\bnid=(0x[0-9a-f]{1,16}|[1-9]\d{0,18}) ')  # decimal since Java 19
FRAME = re.compile(r"(?m)^\tat ([^(\n]+)\((?:[^/()\n]*/)*(.*)\)$")  # without the module's name
HELD = re.compile(r"(?m)^\t- (?:locked )?<(0x[0-9a-f]+)>")
RELEASED = re.compile(r"(?m)^\t- waiting (?:on|to re-lock in wait\(\)) <(0x[0-9a-f]+)>")
WANTED = re.compile(r"(?m)^\t- (?:waiting to lock|waiting to re-lock in wait\(\)|parking to wait for) +<(0x[0-9a-f]+)>")
# These have no owner on record while readers hold them.
PARKS_ON_LOCK = re.compile(r"parking to wait for .*\.locks\.(ReentrantLock|ReentrantReadWriteLock|StampedLock)")
STATE = re.compile(r"java\.lang\.Thread\.State: (\w+)")
# The JVM calls a thread RUNNABLE while it sleeps in native code.
RESTING_NATIVE = re.compile(r"\.(wait|epollWait|poll0?|accept0?|socketAccept|waitFor\w+) \(Native Method\)")


class _JavaThread(NamedTuple):
    name: str
    native_id: int
    text: str


def parse_thread_print(text: str, system: Mapping[int, SystemThread]) -> tuple[ThreadDump, ...]:
    listing, *deadlocks = text.split(DEADLOCK_TITLE)
    cycles = (each.partition("\nJava stack information")[0] for each in deadlocks)
    deadlocked = {name for cycle in cycles for name in re.findall(r'(?m)^"(.*)":$', cycle)}
    threads = [
        _JavaThread(header[1], int(header[2], 0), block)
        for block in re.split(r'\n(?=")', listing)
        if (header := HEADER.match(block))
    ]
    # A thread in Object.wait() is listed as having locked the monitor that it gave up.
    holders = {
        lock: thread for thread in threads for lock in {*HELD.findall(thread.text)} - {*RELEASED.findall(thread.text)}
    }
    dumps = []
    for thread in threads:
        # A lambda's generated frame is named after an address, which would tell like stacks apart.
        frames = innermost(f"{name} ({place})" for name, place in FRAME.findall(thread.text) if "$$Lambda" not in name)
        holder = holders.get(wanted[1]) if (wanted := WANTED.search(thread.text)) else None
        doing = "acquires" if holder else _doing(thread.text, frames)
        dumps.append(
            ThreadDump(
                masked(thread.name),
                frames,
                system[thread.native_id].thread_id if thread.native_id in system else None,
                doing,
                is_in_deadlock=doing == "acquires" and thread.name in deadlocked,  # names need not be unique
                lock_holder=masked(holder.name) if holder else None,
            )
        )
    return tuple(dumps)


def _doing(text: str, frames: tuple[str, ...]) -> Doing:
    state = found[1] if (found := STATE.search(text)) else None
    if state == "BLOCKED" or PARKS_ON_LOCK.search(text):
        return "acquires"
    return (
        "rests" if state in ("WAITING", "TIMED_WAITING") or (frames and RESTING_NATIVE.search(frames[0])) else "other"
    )
