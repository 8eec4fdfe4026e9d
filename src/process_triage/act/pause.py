"""`pause` and `resume`."""

from collections.abc import Callable, Iterator

from process_triage.act.jobs import Job, Stage, steps
from process_triage.act.kill import freeze
from process_triage.act.signals import send_all
from process_triage.host import liveness
from process_triage.model.candidate import Member
from process_triage.model.errors import ErrorCode, problem

TAKING_HOLD_S = 2.0


def pause(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    freeze(stage, jobs, jobs)
    return _once_all(stage, jobs, liveness.is_stopped, "has not stopped")


def resume(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    send_all(stage.recorder, steps("CONT", jobs))
    return _once_all(stage, jobs, lambda member: not liveness.is_stopped(member), "is still stopped")


def _once_all(stage: Stage, jobs: list[Job], holds: Callable[[Member], bool], complaint: str) -> Iterator[Job]:
    laggards: dict[int, Member] = {}
    for _ in stage.polls(TAKING_HOLD_S):
        laggards = {job.id: member for job in jobs for member in job.refresh() if not holds(member)}
        if not laggards:
            break
    for job in jobs:
        if member := laggards.get(job.id):
            job.failure = problem(
                ErrorCode.ACTION_FAILED, f"PID {member.pid} {complaint}.", f"See why: pt why {member.pid}"
            )
        yield job
