"""A family that passed the gates, and the one place that sends it signals and takes in the children born to it."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.host.control import CONTROL
from process_triage.judge.candidates import member_of
from process_triage.judge.gates import ENDING_ACTIONS, survivors
from process_triage.judge.protection import protection_of
from process_triage.judge.view import View
from process_triage.model.candidate import Member, target_of
from process_triage.model.errors import Problem
from process_triage.model.outcomes import Consent, Result, Verification, memory_mb
from process_triage.model.snapshot import Process
from process_triage.store.journal import Entry, Journal

SHORTEST_POLL_S, LONGEST_POLL_S = 0.005, 0.1
REMOVING_ACTIONS = (*ENDING_ACTIONS, "reap")


@dataclass(eq=False)
class Job:
    entry: Entry
    members: list[Member]  # the top first
    charge: float
    warnings: list[str]
    failure: Problem | None = None
    exit_code: int | None = None
    # What only this family had. A child whose parent has already ended is known by these.
    own_groups: dict[int, int | None] = field(default_factory=dict)  # each with its leader's start, if it had one
    own_outputs: frozenset[int] = frozenset()  # the inodes of dead pipes and sockets

    def __post_init__(self) -> None:
        self.order, self.living = self.entry.order, list(self.members)
        self.groups_in_use: set[int] = set()
        self.steps_taken: list[tuple[Member, str]] = []  # kept here too, for when the journal fails

    def refresh(self) -> list[Member]:
        rows = [(member, row) for member in self.living if (row := HOST.find(member.start_id)) and not row.is_zombie]
        self.living, self.groups_in_use = [member for member, _ in rows], {row.pgid for _, row in rows}
        if self.exit_code is None and self.members[0] not in self.living[:1]:
            self.exit_code = HOST.exit_code(self.members[0].start_id)
        return self.living

    def owns_group(self, group: int) -> bool:
        """Once a group is empty its number is free, and a stranger may lead a new group under it."""
        if group not in self.own_groups:
            return False
        leader = HOST.process(group)
        return leader is None or leader.start_stamp == self.own_groups[group]

    def result(self, duration_s: float) -> Result:
        action = self.order.action
        ends = action in REMOVING_ACTIONS
        ended = [member for member in self.members if not HOST.is_alive(member.start_id)] if ends else []
        has_exited = not self.failure if action == "reap" else len(ended) == len(self.members)
        return Result(
            target=target_of(self.order.candidate),
            action=action,
            outcome="failed" if self.failure else "success",
            duration_ms=round(duration_s * 1000),
            warnings=tuple(dict.fromkeys(self.warnings)),
            gate=None,
            error=self.failure,
            verification=Verification(has_exited, self.exit_code, memory_mb(ended)),
        )


Step = tuple[Job, Member, str]  # what will be done to one member: a signal's name, such as TERM, or a command


def steps(name: str, jobs: Iterable[Job]) -> list[Step]:
    return [(job, member, name) for job in jobs for member in job.living]


def may_signal(member: Member) -> bool:
    """Signal 0 checks the permission and delivers nothing."""
    return CONTROL.signal(member.start_id, 0) != "denied"


class Signaller:
    """What every action works with. When the journal cannot be written, nothing more is sent."""

    def __init__(
        self,
        view: View,
        jobs: Sequence[Job],
        consent: Consent,
        journal: Journal,
        report: Callable[..., None],  # an event's name, and its details as keywords
        check_interruption: Callable[[], None],  # raises to stop
    ) -> None:
        self.view, self.consent, self._journal = view, consent, journal
        self._report, self._check_interruption = report, check_interruption
        self._known_pids = set(view.table)
        _note_what_is_their_own(view, jobs)

    def send(self, some_steps: Sequence[Step]) -> list[str]:
        return self.take(some_steps, lambda member, name: CONTROL.signal(member.start_id, signal.Signals[f"SIG{name}"]))

    def take(self, some_steps: Sequence[Step], do: Callable[[Member, str], str]) -> list[str]:
        """Records the intent of all steps, takes them, and records their results."""
        if not some_steps:
            return []
        receipts = self._journal.intend_signals([(job.entry.id, who.start_id, name) for job, who, name in some_steps])
        for name in dict.fromkeys(name for _, _, name in some_steps):
            self._report("signalling", signal=name, pids=[who.pid for _, who, each in some_steps if each == name])
        results = [do(member, name) for _, member, name in some_steps]
        for (job, member, name), result in zip(some_steps, results, strict=True):
            if result not in ("denied", "gone"):
                job.steps_taken.append((member, name))
        self._journal.record_signal_results(list(zip(results, receipts, strict=True)))
        return results

    def polls(self, timeout_s: float) -> Iterator[None]:
        """Yields at once, and then at growing intervals until the time is up."""
        deadline, pause_s = time.monotonic() + timeout_s, SHORTEST_POLL_S
        while True:
            self._check_interruption()
            yield
            if (left_s := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(pause_s, left_s))
            pause_s = min(pause_s * 1.5, LONGEST_POLL_S)

    def recall_births(self) -> None:
        """For a job whose turn comes after others': all that was born since the scan counts as new again."""
        self._known_pids = set(self.view.table)

    def take_in_newborns(self, jobs: Sequence[Job]) -> list[tuple[Job, Member]]:
        """Adds them to their jobs and to the journal."""
        listed = set(HOST.pids())
        born = [process for pid in listed - self._known_pids if (process := HOST.process(pid))]
        self._known_pids = listed
        job_of = {member.pid: (job, member) for job in jobs for member in job.living} if born else {}
        joined = []
        for process in sorted(born, key=lambda process: (process.start_stamp, process.pid)):
            parent = job_of.get(process.ppid)
            job = parent[0] if parent and HOST.find(parent[1].start_id) else _job_that_left(jobs, process)
            if job and not process.is_zombie and (member := self._admit(job, process)):
                job.members.append(member)
                job.living.append(member)
                job.groups_in_use.add(process.pgid)
                job_of[member.pid] = job, member
                joined.append((job, member))
        for job in jobs:
            job.own_groups = {group: stamp for group, stamp in job.own_groups.items() if group in job.groups_in_use}
        for job in dict.fromkeys(job for job, _ in joined):
            self._journal.set_members(job.entry.id, job.members)
        return joined

    def _admit(self, job: Job, newborn: Process) -> Member | None:
        """A child born after the gates still faces the one that protects."""
        identities = HOST.identities([newborn], self.view.policy.protected_patterns)
        snapshot = replace(self.view.snapshot, processes=[newborn], identities=identities, details={})
        alone = View(snapshot, self.view.policy)
        member = member_of(alone, newborn.pid)
        protection = protection_of(alone, [newborn.pid], include_root=self.consent.include_root or job.order.named)
        if protection and HOST.is_alive(member.start_id):
            job.warnings.append(f"A new child was left alone: {protection.reason}.")
        return None if protection else member


def _note_what_is_their_own(view: View, jobs: Sequence[Job]) -> None:
    pids_of = {job: survivors(view, job.members) for job in jobs}
    outputs_of = {job: _dead_outputs(view, pids) for job, pids in pids_of.items()}
    # The scan does not trace dead ends, and whoever started a family may have given others the same output.
    inodes = set().union(*outputs_of.values())
    shared = HOST.holders(view.table.keys() - set().union(*pids_of.values()), inodes) if inodes else {}
    group_sizes = Counter(process.pgid for process in view.table.values())
    for job, pids in pids_of.items():
        job.own_outputs = frozenset(outputs_of[job] - shared.keys())
        job.own_groups = {
            group: view.table[group].start_stamp if group in view.table else None
            for group, size in Counter(view.table[pid].pgid for pid in pids).items()
            if group and size == group_sizes[group]
        }
        job.groups_in_use = set(job.own_groups)


def _dead_outputs(view: View, pids: Sequence[int]) -> set[int]:
    ends = (view.stdio(pid, fd) for pid in pids for fd in (1, 2))
    return {end.inode for end in ends if end and end.far_end == "dead" and end.kind in ("pipe", "unix")}


def _job_that_left(jobs: Iterable[Job], process: Process) -> Job | None:
    outputs = HOST.output_channels(process.pid)
    for job in jobs:
        if process.ppid in (1, job.members[0].ppid) and (job.owns_group(process.pgid) or outputs & job.own_outputs):
            return job
    return None
