"""The six actions. Each works on all its jobs, and yields each job when it is done or has failed."""

import signal
from collections import deque
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.host.control import CONTROL
from process_triage.model.candidate import Member
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.settings import Action
from process_triage.model.snapshot import start_id_of
from process_triage.redact import redact_text
from process_triage.workflow.apply.jobs import Job, Signaller, steps
from process_triage.workflow.apply.stopping import kill_through_engine, needs_an_engine, stop

DYING_S = 5.0
MOST_FREEZE_ROUNDS = 200
TAKING_HOLD_S = 2.0
COLLECTING_S = 1.0
POLLS_OF_THE_OLDEST = 2


def kill(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    in_containers = [job for job in jobs if needs_an_engine(signaller.view, job.members)]
    yield from _kill_by_signals(signaller, [job for job in jobs if job not in in_containers])
    yield from (kill_through_engine(signaller, job) for job in in_containers)


def _kill_by_signals(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    """TERM, one grace period for all jobs, then KILL."""
    signaller.take_in_newborns(jobs)
    asked: set[str] = set()
    for _ in () if signaller.consent.skips_term else signaller.polls(signaller.consent.limits.grace_s):
        yield from _finished(signaller, jobs)
        if not jobs:
            return
        # A child that a TERM handler starts may be cleaning up, so it is asked only once its elders are gone.
        due = [job for job in jobs if asked.isdisjoint(member.start_id for member in job.living)]
        # TERM to a stopped process waits for CONT.
        signaller.send(steps("TERM", due) + steps("CONT", due))
        asked.update(member.start_id for job in due for member in job.living)
    killed: set[str] = set()
    for _ in signaller.polls(DYING_S):
        yield from _finished(signaller, jobs)
        if not jobs:
            return
        due = [job for job in jobs if not killed.issuperset(member.start_id for member in job.living)]
        if due:
            _freeze(signaller, due, jobs)
            signaller.send(steps("KILL", due))
            killed.update(member.start_id for job in due for member in job.living)
    for job in jobs:
        pids = [member.pid for member in job.living]
        message = f"PID {pids[0]} is still there {DYING_S:.0f} s after KILL."
        job.failure = problem(
            ErrorCode.ACTION_FAILED, message, f"See what it waits for: pt why {pids[0]}", survivors=pids
        )
        yield job


def _freeze(signaller: Signaller, due: list[Job], jobs: list[Job]) -> None:
    """Stops every member of the due jobs until no more are born, so that none can fork its way out."""
    unstopped = steps("STOP", due)
    for _ in range(MOST_FREEZE_ROUNDS):
        signaller.send(unstopped)
        unstopped = [(job, member, "STOP") for job, member in signaller.take_in_newborns(jobs)]
        if not unstopped:
            return


def _finished(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    """Takes the jobs with nobody left out of the list. Births are looked for after deaths, so none slips between."""
    for job in jobs:
        job.refresh()
    signaller.take_in_newborns(jobs)
    done = [job for job in jobs if not job.living]
    jobs[:] = [job for job in jobs if job.living]
    yield from done


def pause(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    _freeze(signaller, jobs, jobs)
    return _once_all(signaller, jobs, HOST.is_stopped, "has not stopped")


def resume(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    signaller.send(steps("CONT", jobs))
    return _once_all(signaller, jobs, lambda start_id: not HOST.is_stopped(start_id), "is still stopped")


def _once_all(signaller: Signaller, jobs: list[Job], holds: Callable[[str], bool], complaint: str) -> Iterator[Job]:
    laggards: dict[Job, Member] = {}
    for _ in signaller.polls(TAKING_HOLD_S):
        laggards = {job: member for job in jobs for member in job.refresh() if not holds(member.start_id)}
        if not laggards:
            break
    for job in jobs:
        if member := laggards.get(job):
            job.failure = problem(
                ErrorCode.ACTION_FAILED, f"PID {member.pid} {complaint}.", f"See why: pt why {member.pid}"
            )
        yield job


def reap(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    """Asks each zombie's parent to collect it. Never ends the parent."""
    for job in jobs:
        job.exit_code = HOST.exit_code(job.members[0].start_id)
        job.failure = _remind_parent(signaller, job)
        yield job


def _remind_parent(signaller: Signaller, job: Job) -> Problem | None:
    """A handler may collect one child for each signal, so it is reminded for as long as that helps."""
    left = deque(job.members)
    while left:
        if (zombie := HOST.find(left[0].start_id)) is None:
            left.popleft()
            continue
        if (parent := HOST.process(zombie.ppid)) is None:
            return problem(
                ErrorCode.ACTION_FAILED, f"Zombie {zombie.pid} stays.", "Restart its parent, which pt cannot see."
            )
        recipient = replace(left[0], pid=parent.pid, start_id=start_id_of(parent, HOST.boot_id()))
        if signaller.send([(job, recipient, "CHLD")]) == ["denied"]:
            return problem(
                ErrorCode.PERMISSION_DENIED, f"This user may not signal PID {parent.pid}.", "Run pt as root."
            )
        if not _wait_for_collection(signaller, left):
            name = f"{redact_text(parent.comm)} (PID {parent.pid})"
            cause = "did not reap it" if parent.catches(signal.SIGCHLD) else "has no handler for SIGCHLD"
            message = f"Zombie {left[0].pid} stays: its parent {name} {cause}."
            return problem(ErrorCode.ACTION_FAILED, message, f"Restart {name}.", parent_pid=parent.pid)
    return None


def _wait_for_collection(signaller: Signaller, left: deque[Member]) -> bool:
    """Whether any went. `wait` takes the oldest, so the whole pile is read only when that one has stayed a while."""
    for poll, _ in enumerate(signaller.polls(COLLECTING_S)):
        if HOST.find(left[0].start_id) is None:
            return True
        if poll >= POLLS_OF_THE_OLDEST and len(staying := [one for one in left if HOST.find(one.start_id)]) < len(left):
            left.clear()
            left.extend(staying)
            return True
    return False


def throttle(signaller: Signaller, jobs: list[Job]) -> Iterator[Job]:
    """Lowers the CPU and I/O priority of every thread."""
    signaller.take_in_newborns(jobs)
    for job in jobs:
        if "denied" in signaller.take(steps("renice", [job]), lambda member, _: CONTROL.throttle(member.start_id)):
            message = f"This user may not change the priority of all of PID {job.members[0].pid}'s family."
            job.failure = problem(ErrorCode.PERMISSION_DENIED, message, "Run pt as its owner, or as root.")
        elif not CONTROL.can_undo_throttle():
            job.warnings.append("This user cannot undo the lower CPU priority; root can, with renice on each thread.")
        yield job


PERFORM: dict[Action, Callable[[Signaller, list[Job]], Iterator[Job]]] = {
    "kill": kill,
    "pause": pause,
    "resume": resume,
    "throttle": throttle,
    "stop": stop,
    "reap": reap,
}
