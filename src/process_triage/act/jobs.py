"""One family being acted on, and the children that are born to it meanwhile."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from process_triage.act.signals import Recorder
from process_triage.host import liveness, procfs
from process_triage.model.candidate import Member
from process_triage.model.errors import Problem
from process_triage.model.snapshot import Process

SHORTEST_POLL_S, LONGEST_POLL_S = 0.005, 0.1


@dataclass
class Job:
    id: int
    members: list[Member]  # the top first
    # The process groups that hold nobody else, each with its leader's start time if it still had a leader.
    own_groups: dict[int, int | None] = field(default_factory=dict)
    own_outputs: frozenset[str] = frozenset()  # dead pipes and sockets that nobody else holds, as /proc links
    warnings: list[str] = field(default_factory=list)
    failure: Problem | None = None
    exit_code: int | None = None
    living: list[Member] = field(init=False)
    groups_in_use: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.living, self.groups_in_use = list(self.members), set(self.own_groups)

    def refresh(self) -> list[Member]:
        rows = [(member, row) for member in self.living if (row := liveness.current(member)) and not row.is_zombie]
        self.living, self.groups_in_use = [member for member, _ in rows], {row.pgid for _, row in rows}
        if self.exit_code is None and self.members[0] not in self.living[:1]:
            self.exit_code = liveness.exit_code(self.members[0])
        return self.living

    def owns_group(self, group: int) -> bool:
        """Once a group is empty its number is free, and a stranger may lead a new group under it."""
        if group not in self.own_groups:
            return False
        leader = procfs.read_process(group)
        return leader is None or leader.start_ticks == self.own_groups[group]


class Stage:
    """What every action works with."""

    def __init__(
        self,
        recorder: Recorder,
        known_pids: Collection[int],
        admit: Callable[[Job, Process], Member | None],
        check_interruption: Callable[[], None],
        grace_s: float,
    ) -> None:
        """`admit` gives a newborn's identity, or None if it is protected. `check_interruption` raises to stop."""
        self.recorder, self.grace_s = recorder, grace_s
        self._known, self._admit, self._check_interruption = set(known_pids), admit, check_interruption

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

    def take_in_newborns(self, jobs: Sequence[Job]) -> list[tuple[Job, Member]]:
        """Adds them to their jobs and to the journal."""
        listed = set(procfs.list_numbers() or ())
        born = [process for pid in listed - self._known if (process := procfs.read_process(pid))]
        self._known = listed
        job_of = {member.pid: (job, member) for job in jobs for member in job.living} if born else {}
        joined = []
        for process in sorted(born, key=lambda process: (process.start_ticks, process.pid)):
            parent = job_of.get(process.ppid)
            job = parent[0] if parent and liveness.current(parent[1]) else _job_that_left(jobs, process)
            if job and not process.is_zombie and (member := self._admit(job, process)):
                job.members.append(member)
                job.living.append(member)
                job.groups_in_use.add(process.pgid)
                job_of[member.pid] = job, member
                joined.append((job, member))
        for job in jobs:
            job.own_groups = {group: ticks for group, ticks in job.own_groups.items() if group in job.groups_in_use}
        for job in {job.id: job for job, _ in joined}.values():
            self.recorder.enrol(job.id, job.members)
        return joined


def _job_that_left(jobs: Iterable[Job], process: Process) -> Job | None:
    """A child whose parent has already ended is known by something that only its family had."""
    outputs = {procfs.read_link(f"{process.pid}/fd/{fd}") for fd in (1, 2)}
    for job in jobs:
        if process.ppid in (1, job.members[0].ppid) and (job.owns_group(process.pgid) or outputs & job.own_outputs):
            return job
    return None


def steps(name: str, jobs: Iterable[Job]) -> list[tuple[int, Member, str]]:
    return [(job.id, member, name) for job in jobs for member in job.living]
