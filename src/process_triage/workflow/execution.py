"""Carries out the actions that passed the gates, with the journal written around every step."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from process_triage.act import kill, pause, reap
from process_triage.act.jobs import Job, Stage
from process_triage.context import Context, this_moment
from process_triage.host import liveness
from process_triage.host.descriptors import find_holders
from process_triage.host.identity import read_identity
from process_triage.host.watchdog import read_each
from process_triage.judge.candidates import member_of
from process_triage.judge.gates import ENDING_ACTIONS, survivors
from process_triage.judge.protection import protection_of
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.view import View
from process_triage.model.candidate import Member, target_of
from process_triage.model.outcomes import Consent, Result, Verification
from process_triage.model.settings import Action
from process_triage.model.snapshot import Process
from process_triage.store.journal import Journal
from process_triage.workflow.clearance import Clearance
from process_triage.workflow.results import memory_mb

Report = Callable[..., None]  # an event's name, and its details as keywords


def since_boot_s() -> float:
    """On the clock that start times count on."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class JournalRecorder:
    def __init__(self, journal: Journal, report: Report) -> None:
        self._journal, self._report = journal, report

    def intend(self, steps: Sequence[tuple[int, Member, str]]) -> list[int]:
        receipts = self._journal.intend_signals([(job_id, member.start_id, name) for job_id, member, name in steps])
        for name in dict.fromkeys(name for _, _, name in steps):
            self._report("signalling", signal=name, pids=[member.pid for _, member, each in steps if each == name])
        return receipts

    def confirm(self, results: Sequence[tuple[str, int]]) -> None:
        self._journal.record_signal_results(results)

    def enrol(self, job_id: int, members: Sequence[Member]) -> None:
        self._journal.set_members(job_id, members)


def execute(
    context: Context,
    view: View,
    cleared: Sequence[Clearance],
    terms: Consent,
    report: Report,
    check_interruption: Callable[[], None],
) -> None:
    """All orders of a run have one action. Each result is in the journal when this returns."""
    store, action = context.store, cleared[0].entry.order.action
    by_id, begun_s = {each.entry.id: each for each in cleared}, since_boot_s()
    with store.database.transaction():
        for entry, verdict, _ in cleared:
            if verdict.charge:
                store.ledger.charge(verdict.charge, this_moment())
            store.journal.set_order(entry.id, entry.order)
            store.journal.begin(
                entry.id, verdict.members, entry.charge + verdict.charge, entry.begun_uptime_s or begun_s
            )
    for entry, verdict, _ in cleared:
        report("action_started", pid=entry.order.candidate.pid, action=action, members=len(verdict.members))

    def admit(job: Job, process: Process) -> Member | None:
        return _admit(view, job, process, include_root=terms.include_root or by_id[job.id].entry.order.named)

    stage = Stage(JournalRecorder(store.journal, report), view.table, admit, check_interruption, terms.limits.grace_s)
    for job in _perform(action, stage, _jobs(view, cleared), view):
        result = _result(job, by_id[job.id], since_boot_s() - begun_s)
        store.journal.finish(job.id, result, since_boot_s())
        report("action_finished", pid=result.target.pid, action=action, outcome=result.outcome)


def _perform(action: Action, stage: Stage, jobs: list[Job], view: View) -> Iterator[Job]:
    if action == "throttle":
        from process_triage.act.throttle import throttle

        yield from throttle(stage, jobs)
    elif action == "stop":
        from process_triage.act.stop import stop

        tops = {job.id: job.members[0].pid for job in jobs if liveness.is_alive(job.members[0])}
        supervisions = {job_id: found for job_id, pid in tops.items() if (found := supervision_of(view, pid))}
        yield from (job for job in jobs if job.id not in supervisions)  # stopped before an interruption
        yield from stop(stage, [job for job in jobs if job.id in supervisions], supervisions)
    else:
        yield from {"kill": kill.kill, "pause": pause.pause, "resume": pause.resume, "reap": reap.reap}[action](
            stage, jobs
        )


def _jobs(view: View, cleared: Sequence[Clearance]) -> list[Job]:
    families = [survivors(view, each.verdict.members) for each in cleared]
    outputs = [_dead_outputs(view, pids) for pids in families]
    # The look does not trace dead ends, and whoever started a family may have given others the same output.
    inodes = {inode for links in outputs for inode in links.values()}
    shared = find_holders(view.table.keys() - set().union(*families), inodes) if inodes else {}
    group_sizes = Counter(process.pgid for process in view.table.values())
    return [
        Job(
            each.entry.id,
            list(each.verdict.members),
            own_groups={
                group: view.table[group].start_ticks if group in view.table else None
                for group, size in Counter(view.table[pid].pgid for pid in pids).items()
                if group and size == group_sizes[group]
            },
            own_outputs=frozenset(link for link, inode in links.items() if inode not in shared),
            warnings=list(each.verdict.warnings),
        )
        for each, pids, links in zip(cleared, families, outputs, strict=True)
    ]


def _dead_outputs(view: View, pids: Sequence[int]) -> dict[str, int]:
    """The inode of each, by its /proc link."""
    ends = (end for pid in pids for fd in (1, 2) if (end := view.stdio(pid, fd)) and end.far_end == "dead")
    kinds = {"pipe": "pipe", "unix": "socket"}
    return {f"{kinds[end.kind]}:[{end.inode}]": end.inode for end in ends if end.kind in kinds}


def _admit(view: View, job: Job, newborn: Process, *, include_root: bool) -> Member | None:
    """A child born after the gates still faces the one that protects."""
    patterns = view.policy.protected_patterns
    identities = read_each([newborn.pid], lambda _: read_identity(newborn, patterns))
    alone = View(replace(view.snapshot, processes=[newborn], identities=identities, closeups={}), view.policy)
    member = member_of(alone, newborn.pid)
    protection = protection_of(alone, [newborn.pid], include_root=include_root)
    if protection and liveness.is_alive(member):
        job.warnings.append(f"A new child was left alone: {protection.reason}.")
    return None if protection else member


def _result(job: Job, cleared: Clearance, duration_s: float) -> Result:
    order = cleared.entry.order
    ends = order.action in (*ENDING_ACTIONS, "reap")
    ended = [member for member in job.members if not liveness.is_alive(member)] if ends else []
    has_exited = not job.failure if order.action == "reap" else len(ended) == len(job.members)
    return Result(
        target=target_of(order.candidate),
        action=order.action,
        outcome="failed" if job.failure else "success",
        duration_ms=round(duration_s * 1000),
        warnings=tuple(dict.fromkeys(job.warnings)),
        gate=None,
        error=job.failure,
        verification=Verification(has_exited, job.exit_code, memory_mb(ended)),
    )
