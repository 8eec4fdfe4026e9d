"""Whether a remembered process is still the one under its number."""

from functools import cache

from process_triage.host import procfs
from process_triage.model.candidate import Member
from process_triage.model.snapshot import Process

_this_boot = cache(procfs.boot_id)


def current(member: Member) -> Process | None:
    """Its row, as a zombie too. A reused PID or a new boot means gone."""
    process = procfs.read_process(member.pid)
    return process if process and member.start_id == f"{_this_boot()}:{process.start_ticks}:{process.pid}" else None


def is_alive(member: Member) -> bool:
    process = current(member)
    return process is not None and not process.is_zombie


def is_stopped(member: Member) -> bool:
    """Every thread is stopped, or it has ended."""
    process = current(member)
    if process is None or process.is_zombie:
        return True
    threads = (
        procfs.read_small(f"{member.pid}/task/{tid}/stat") for tid in procfs.list_numbers(f"{member.pid}/task") or ()
    )
    return all(raw.rpartition(b") ")[2][:1] in b"TtZX" for raw in threads if raw)


def exit_code(member: Member) -> int | None:
    """Only a parent learns it, unless the process lingers as a zombie."""
    raw = procfs.read_small(f"{member.pid}/stat")
    process = current(member)
    return procfs.parse_exit_code(raw) if raw and process and process.is_zombie else None
