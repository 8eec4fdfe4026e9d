"""Converts what format 1 stored of a scan. It held Linux's own units: clock ticks, pages and the kernel's flags."""

from typing import Any

import msgspec

from process_triage.model.snapshot import Baseline, Snapshot

# The bits of a process's flags, in the order of Process's last fields: kernel thread, forked without exec, exiting.
FLAGS = (0x200000, 0x40, 0x4)
WAITS = {
    "pipe_write": {"kind": "pipe", "is_writing": True},
    "sock_alloc_send": {"kind": "socket", "is_writing": True},
    "wait_woken": {"kind": "stream"},
    "n_tty": {"kind": "stream"},
}


class _Units(msgspec.Struct):
    ticks_per_s: int = 0
    page_bytes: int = 0


class _Stored(msgspec.Struct):
    machine: _Units


def upgraded(data: bytes, kind: object) -> bytes:
    """The JSON of a stored record of any format, in today's. Raises msgspec.DecodeError."""
    if kind == dict[int, Baseline]:  # only their times and I/O totals are read
        return data.replace(b'"start_ticks"', b'"start_stamp"')
    if kind is not Snapshot or not (units := msgspec.json.decode(data, type=_Stored).machine).ticks_per_s:
        return data
    try:
        return msgspec.json.encode(_from_format_1(msgspec.json.decode(data), units))
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise msgspec.DecodeError(f"it is not a snapshot ({error!r})") from error


def _from_format_1(snapshot: dict[str, Any], units: _Units) -> dict[str, Any]:
    page_bytes = units.page_bytes
    for row in snapshot["processes"]:
        flags, threads, start, cpu, reaped_cpu, pages, *rest = row[6:]
        seconds = (ticks / units.ticks_per_s for ticks in (start, cpu, reaped_cpu))
        row[6:] = threads, start, *seconds, int(pages) * page_bytes, *rest, *(bool(flags & bit) for bit in FLAGS)
    snapshot["details"] = snapshot.pop("closeups")
    for details in snapshot["details"].values():
        for counters in details.get("counters", ()):
            counters[2] = int(counters[2]) * page_bytes
        for wait in details.get("waits") or ():
            wait.update(next((facts for name, facts in WAITS.items() if name in wait["channel"]), {}))
    for held in (held for each in snapshot["descriptors"].values() for held in each or ()):
        held["is_system_file"] = held["kind"] == "file" and held.get("path", "").startswith(("/proc/", "/sys/"))
    for baseline in snapshot.get("baselines", {}).values():
        baseline["start_stamp"] = baseline.pop("start_ticks")
    return snapshot
