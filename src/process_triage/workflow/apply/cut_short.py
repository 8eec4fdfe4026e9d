"""What to say when a run stops part-way: what it had done, and the command that finishes it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.model.errors import TriageError
from process_triage.render.text import first_few
from process_triage.store.paths import StorageError
from process_triage.workflow.apply.jobs import Job
from process_triage.workflow.own_command import resume_command

MOST_PIDS_SHOWN = 8


def with_account(context: Context, session_id: str, failure: TriageError, jobs: Sequence[Job]) -> TriageError:
    """The account comes from memory and the machine, since the journal may be behind, or unreadable."""
    cause = failure.problem
    remedy, details = cause.recovery_action, dict(cause.details)
    if isinstance(failure, StorageError):  # its own remedy, another state folder, would leave the run behind
        details["resume_command"] = command = resume_command(context.config_path, session_id)
        remedy = f"Free some space or fix its permissions, then finish the run: {command}"
    account = f"{_steps_taken(jobs)} {_fates(jobs)}".strip()
    return TriageError(cause.code, f"{cause.message} {account}", remedy, session_id=session_id, **details)


def _steps_taken(jobs: Sequence[Job]) -> str:
    reached: dict[str, set[int]] = defaultdict(set)
    for job in jobs:
        for member, name in job.steps_taken:
            reached[name].add(member.pid)
    names_for: dict[str, list[str]] = defaultdict(list)
    for name, pids in reached.items():
        names_for[_listed(pids)].append(name)
    clauses = (
        f"sent {' and '.join(names)} to {pids}"
        if all(map(str.isupper, names))
        else f"run `{'`, `'.join(names)}` for {pids}"
        for pids, names in names_for.items()
    )
    return f"This attempt had {'; '.join(first_few(list(clauses), MOST_PIDS_SHOWN)) or 'touched no process'}."


def _fates(jobs: Sequence[Job]) -> str:
    pids_by_fate: dict[str, list[int]] = {"Ended": [], "Still exiting": [], "Left stopped": [], "Still running": []}
    for job in jobs:
        is_there = HOST.find if job.order.action == "reap" else HOST.is_alive
        last_step = {member.start_id: name for member, name in job.steps_taken}
        for member in job.members:
            step = last_step.get(member.start_id)
            if not is_there(member.start_id):
                fate = "Ended"
            elif step == "KILL" or job.order.action == "reap":
                fate = "Still exiting"
            elif step == "STOP" or HOST.is_stopped(member.start_id):  # a STOP takes a moment to show
                fate = "Left stopped"
            else:
                fate = "Still running"
            pids_by_fate[fate].append(member.pid)
    return " ".join(f"{fate}: {_listed(pids)}." for fate, pids in pids_by_fate.items() if pids)


def _listed(pids: Iterable[int]) -> str:
    numbers = [str(pid) for pid in sorted(pids)]
    return f"{'PID' if len(numbers) == 1 else 'PIDs'} {', '.join(first_few(numbers, MOST_PIDS_SHOWN))}"
