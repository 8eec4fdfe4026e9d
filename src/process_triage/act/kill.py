"""Ends families side by side: TERM, one grace period for all, then KILL."""

from collections.abc import Iterator

from process_triage.act.jobs import Job, Stage, steps
from process_triage.act.signals import send_all
from process_triage.model.errors import ErrorCode, problem

DYING_S = 5.0
MOST_FREEZE_ROUNDS = 200


def kill(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    """Yields each job as it ends."""
    stage.take_in_newborns(jobs)
    asked: set[str] = set()
    for _ in stage.polls(stage.grace_s):
        yield from _finished(stage, jobs)
        if not jobs:
            return
        # A child that a TERM handler starts may be cleaning up, so it is asked only once its elders are gone.
        due = [job for job in jobs if asked.isdisjoint(member.start_id for member in job.living)]
        # TERM to a stopped process waits for CONT.
        send_all(stage.recorder, steps("TERM", due) + steps("CONT", due))
        asked.update(member.start_id for job in due for member in job.living)
    killed: set[str] = set()
    for _ in stage.polls(DYING_S):
        yield from _finished(stage, jobs)
        if not jobs:
            return
        due = [job for job in jobs if not killed.issuperset(member.start_id for member in job.living)]
        if due:
            freeze(stage, due, jobs)
            send_all(stage.recorder, steps("KILL", due))
            killed.update(member.start_id for job in due for member in job.living)
    for job in jobs:
        pids = [member.pid for member in job.living]
        message = f"PID {pids[0]} is still there {DYING_S:.0f} s after KILL."
        job.failure = problem(
            ErrorCode.ACTION_FAILED, message, f"See what it waits for: pt why {pids[0]}", survivors=pids
        )
        yield job


def freeze(stage: Stage, due: list[Job], jobs: list[Job]) -> None:
    """Stops every member of the due jobs until no more are born, so that none can fork its way out."""
    unstopped = steps("STOP", due)
    for _ in range(MOST_FREEZE_ROUNDS):
        send_all(stage.recorder, unstopped)
        unstopped = [(job.id, member, "STOP") for job, member in stage.take_in_newborns(jobs)]
        if not unstopped:
            return


def _finished(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    """Takes the jobs with nobody left out of the list. Births are looked for after deaths, so none slips between."""
    for job in jobs:
        job.refresh()
    stage.take_in_newborns(jobs)
    done = [job for job in jobs if not job.living]
    jobs[:] = [job for job in jobs if job.living]
    yield from done
