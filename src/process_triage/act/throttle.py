"""Lowers the CPU and I/O priority of every thread."""

import os
import resource
from collections.abc import Iterator

import psutil

from process_triage.act.jobs import Job, Stage, steps
from process_triage.act.signals import journalled
from process_triage.host import liveness, procfs
from process_triage.model.candidate import Member
from process_triage.model.errors import ErrorCode, problem

LOWEST_PRIORITY = 19


def throttle(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    stage.take_in_newborns(jobs)
    for job in jobs:
        if "denied" in journalled(stage.recorder, steps("renice", [job]), lambda member, _: _lower(member)):
            message = f"This user may not change the priority of all of PID {job.members[0].pid}'s family."
            job.failure = problem(ErrorCode.PERMISSION_DENIED, message, "Run pt as its owner, or as root.")
        elif os.geteuid() != 0 and 0 <= resource.getrlimit(resource.RLIMIT_NICE)[0] < 20:
            job.warnings.append("This user cannot undo the lower CPU priority; root can, with renice on each thread.")
        yield job


def _lower(member: Member) -> str:
    """Priorities belong to threads. A new thread inherits its maker's, so a second round catches the stragglers."""
    done: set[int] = set()
    for _ in range(2):
        thread_ids = set(procfs.list_numbers(f"{member.pid}/task") or ()) - done
        if not liveness.is_alive(member):
            return "gone"
        for thread_id in thread_ids:
            try:
                os.setpriority(os.PRIO_PROCESS, thread_id, LOWEST_PRIORITY)
                psutil.Process(thread_id).ionice(psutil.IOPRIO_CLASS_IDLE)
            except (ProcessLookupError, psutil.NoSuchProcess):
                continue
            except (PermissionError, psutil.AccessDenied):
                return "denied"
        done |= thread_ids
    return "done"


def is_throttled(member: Member) -> bool:
    try:
        thread_ids = procfs.list_numbers(f"{member.pid}/task") or ()
        return all(os.getpriority(os.PRIO_PROCESS, thread_id) == LOWEST_PRIORITY for thread_id in thread_ids)
    except ProcessLookupError:
        return is_throttled(member) if liveness.is_alive(member) else True
