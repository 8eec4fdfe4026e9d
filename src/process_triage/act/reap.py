"""Asks a zombie's parent to collect it. Never ends the parent."""

import signal
from collections.abc import Iterator

from msgspec.structs import replace

from process_triage.act.jobs import Job, Stage
from process_triage.act.signals import send_all
from process_triage.host import liveness, procfs
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.redact import redact_text

COLLECTING_S = 1.0
MOST_REMINDERS = 10_000


def reap(stage: Stage, jobs: list[Job]) -> Iterator[Job]:
    for job in jobs:
        job.exit_code = liveness.exit_code(job.members[0])
        job.failure = _remind_parent(stage, job)
        yield job


def _remind_parent(stage: Stage, job: Job) -> Problem | None:
    """A handler may collect one child for each signal, so it is reminded for as long as that helps."""
    left = [member for member in job.members if liveness.current(member)]
    for _ in range(MOST_REMINDERS):
        zombie = liveness.current(left[0]) if left else None
        parent = procfs.read_process(zombie.ppid) if zombie else None
        if not left or parent is None:
            break
        start_id = f"{procfs.boot_id()}:{parent.start_ticks}:{parent.pid}"
        recipient = replace(left[0], pid=parent.pid, start_id=start_id)
        if send_all(stage.recorder, [(job.id, recipient, "CHLD")]) == ["denied"]:
            return problem(
                ErrorCode.PERMISSION_DENIED, f"This user may not signal PID {parent.pid}.", "Run pt as root."
            )
        count_before = len(left)
        for _ in stage.polls(COLLECTING_S):
            if len(left := [member for member in left if liveness.current(member)]) < count_before:
                break
        else:
            name = f"{redact_text(parent.comm)} (PID {parent.pid})"
            cause = "did not collect it" if parent.catches(signal.SIGCHLD) else "has no handler for SIGCHLD"
            message = f"Zombie {left[0].pid} stays: its parent {name} {cause}."
            return problem(ErrorCode.ACTION_FAILED, message, f"Restart {name}.", parent_pid=parent.pid)
    if any(map(liveness.current, left)):
        return problem(
            ErrorCode.ACTION_FAILED, f"Zombie {left[0].pid} stays.", "Restart its parent, which pt cannot see."
        )
    return None
