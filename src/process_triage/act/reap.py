"""Asks a zombie's parent to collect it. Never ends the parent."""

import signal
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from process_triage.act.jobs import Job, Stage
from process_triage.act.signals import send_all
from process_triage.host import liveness, procfs
from process_triage.model.candidate import Member
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.redact import redact_text

COLLECTING_S = 1.0
POLLS_OF_THE_OLDEST = 2


def reap(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    for job in jobs:
        job.exit_code = liveness.exit_code(job.members[0])
        job.failure = _remind_parent(stage, job)
        yield job


def _remind_parent(stage: Stage, job: Job) -> Problem | None:
    """A handler may collect one child for each signal, so it is reminded for as long as that helps."""
    left = deque(job.members)
    while left:
        if (zombie := liveness.current(left[0])) is None:
            left.popleft()
            continue
        if (parent := procfs.read_process(zombie.ppid)) is None:
            return problem(
                ErrorCode.ACTION_FAILED, f"Zombie {zombie.pid} stays.", "Restart its parent, which pt cannot see."
            )
        start_id = f"{procfs.boot_id()}:{parent.start_ticks}:{parent.pid}"
        recipient = replace(left[0], pid=parent.pid, start_id=start_id)
        if send_all(stage.recorder, [(job.id, recipient, "CHLD")]) == ["denied"]:
            return problem(
                ErrorCode.PERMISSION_DENIED, f"This user may not signal PID {parent.pid}.", "Run pt as root."
            )
        if not _wait_for_collection(stage, left):
            name = f"{redact_text(parent.comm)} (PID {parent.pid})"
            cause = "did not collect it" if parent.catches(signal.SIGCHLD) else "has no handler for SIGCHLD"
            message = f"Zombie {left[0].pid} stays: its parent {name} {cause}."
            return problem(ErrorCode.ACTION_FAILED, message, f"Restart {name}.", parent_pid=parent.pid)
    return None


def _wait_for_collection(stage: Stage, left: deque[Member]) -> bool:
    """Whether any went. `wait` takes the oldest, so the whole pile is read only when that one has stayed a while."""
    for poll, _ in enumerate(stage.polls(COLLECTING_S)):
        if liveness.current(left[0]) is None:
            return True
        if poll >= POLLS_OF_THE_OLDEST and len(staying := list(filter(liveness.current, left))) < len(left):
            left.clear()
            left.extend(staying)
            return True
    return False
