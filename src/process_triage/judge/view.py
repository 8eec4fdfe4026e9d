"""A snapshot, indexed for judgement."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec.structs import replace

from process_triage.judge import scripts
from process_triage.judge.programs import LONGEST_LABEL, PERSONAL_ROLES, Program, catalog_of, is_private_bus
from process_triage.judge.signs import Sign
from process_triage.model.containers import ContainerFacts, container_in
from process_triage.model.runs import KEEPER_NAME, Run
from process_triage.model.settings import Policy, Role
from process_triage.model.snapshot import (
    Descriptor,
    Details,
    HiddenFact,
    Holder,
    Identity,
    Process,
    Snapshot,
    start_id_of,
)

NO_IDENTITY, NO_DETAILS, NOT_ASKED = Identity(), Details(), ContainerFacts()
MOST_ANCESTORS = 64
CHANNEL_KINDS = ("pipe", "unix", "tcp", "udp")
# The kernel does not say who is a subreaper. `comm` is cut at 15 bytes.
KNOWN_REAPERS = frozenset(
    ("systemd", "init", "tini", "docker-init", "dumb-init", "catatonit", "containerd-shim", "conmon", "s6-svscan")
) | {KEEPER_NAME}


class ProcessTable:
    """What follows from the rows alone. A scan shares one among its views until the rows change."""

    def __init__(self, processes: list[Process]) -> None:
        self.by_pid = {process.pid: process for process in processes}

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = defaultdict(list)
        for process in self.by_pid.values():
            children[process.ppid].append(process.pid)
        return dict(children)

    @cached_property
    def reapers(self) -> set[int]:
        """Those that adopt orphans, by their name or by having a child from another session."""
        found, parent_of = {1}, self.by_pid.get
        for process in self.by_pid.values():
            if process.comm in KNOWN_REAPERS:
                found.add(process.pid)
            if process.sid != process.pid and (parent := parent_of(process.ppid)) and parent.sid != process.sid:
                found.add(parent.pid)
        return found


class View:
    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        rows: ProcessTable | None = None,
        lost_clients: Mapping[int, tuple[Sign, ...]] | None = None,
    ) -> None:
        self.snapshot, self.policy = snapshot, policy
        self.lost_clients = lost_clients or {}  # see `attached`: each process, with what speaks against ending it
        self.rows = rows or ProcessTable(snapshot.processes)
        self.table = self.rows.by_pid
        self._catalog = catalog_of(policy.signatures)
        self._programs: dict[int, Program] = {}

    @cached_property
    def children(self) -> dict[int, list[int]]:
        return self.rows.children

    @cached_property
    def runs(self) -> dict[str, Run]:
        return {run.id: run for run in self.snapshot.runs}

    @cached_property
    def observer_line(self) -> frozenset[int]:
        """pt itself and its ancestors."""
        observer = self.snapshot.machine.observer_pid
        return frozenset((observer, *self.ancestors(observer)))

    @cached_property
    def entrances(self) -> list[int]:
        """The processes whose parent is outside pt's PID namespace."""
        return [pid for pid, row in self.table.items() if row.ppid == 0 and not row.is_kernel_thread]

    @cached_property
    def groups(self) -> dict[int, list[int]]:
        """Each process group's living members, the oldest first, without pt and its ancestors."""
        groups: dict[int, list[int]] = defaultdict(list)
        for pid in sorted(self.table.keys() - self.observer_line, key=self.seniority):
            if not self.table[pid].is_zombie:
                groups[self.table[pid].pgid].append(pid)
        return dict(groups)

    @cached_property
    def personal_programs(self) -> list[int]:
        """Terminals, multiplexers and editors."""
        return [
            pid for pid, row in self.table.items() if not row.is_zombie and self.program(pid).role in PERSONAL_ROLES
        ]

    @cached_property
    def holders(self) -> dict[int, list[Holder]]:
        """Every known holder of each pipe and socket."""
        holders = defaultdict(list, {inode: list(found) for inode, found in self.snapshot.holders.items()})
        for pid, held in self.snapshot.descriptors.items():
            for descriptor in held or ():
                if descriptor.kind in CHANNEL_KINDS:
                    holders[descriptor.inode].append(Holder(pid, descriptor.readable, descriptor.writable))
        return dict(holders)

    def hides(self, fact: HiddenFact) -> bool:
        return fact in self.snapshot.machine.hidden_facts

    def identity(self, pid: int) -> Identity:
        return self.snapshot.identities.get(pid, NO_IDENTITY)

    def details(self, pid: int) -> Details:
        return self.snapshot.details.get(pid, NO_DETAILS)

    def container_facts(self, pid: int) -> ContainerFacts:
        its = container_in(self.identity(pid).cgroup) if self.snapshot.containers else None
        return self.snapshot.containers.get(its[1], NOT_ASKED) if its else NOT_ASKED

    def descriptors(self, pid: int) -> tuple[Descriptor, ...]:
        """Empty when unknown too: `can_see` tells the two apart."""
        return self.snapshot.descriptors.get(pid) or ()

    def can_see(self, pid: int) -> bool:
        return self.snapshot.descriptors.get(pid) is not None

    def stdio(self, pid: int, fd: int) -> Descriptor | None:
        for descriptor in self.descriptors(pid)[:3]:
            if descriptor.fd == fd:
                return descriptor
        return None

    def peers(self, end: Descriptor) -> list[int]:
        """The known holders of a pipe's or socket's other end."""
        holders = self.holders.get(end.far_inode, ()) if end.far_inode else ()
        opposite = (one for one in holders if end.kind != "pipe" or (one.readable if end.writable else one.writable))
        return sorted({holder.pid for holder in opposite})

    def program(self, pid: int) -> Program:
        if pid not in self._programs:
            program = self._catalog.identify(self.table[pid].comm, self.snapshot.identities.get(pid))
            if any(signature.holds for signature in program.signatures):
                fitting = (each for each in program.signatures if not each.holds or self._holds(pid, each.holds))
                program = replace(program, signatures=tuple(fitting))
            if len(program.signatures) > 1 and is_private_bus(program, self.descriptors(pid)):
                program = replace(program, signatures=program.signatures[1:])
            self._programs[pid] = program
        return self._programs[pid]

    def _holds(self, pid: int, globs: tuple[str, ...]) -> bool:
        return any(fnmatchcase(held.path, pattern) for pattern in globs for held in self.descriptors(pid))

    def program_named(self, command: str) -> Program:
        return self._catalog.identify("", Identity(argv=(command,)))

    def role_by_name(self, comm: str) -> Role | None:
        """For a process that has not been identified."""
        return self._catalog.identify(comm, None).role

    def wrapped_command(self, pid: int) -> str | None:
        """For a shell that a coding agent started, the command without the agent's own lines around it."""
        text = self.program(pid).inline_text
        return scripts.unwrapped(text, self.policy.launchers) if text else None

    def short_command(self, pid: int) -> str:
        return " ".join((self.wrapped_command(pid) or "").split())[:LONGEST_LABEL] or self.program(pid).label

    def shell_text(self, pid: int) -> str | None:
        """All that a shell was told to run, if that is known."""
        return None if self.identity(pid).argv_is_cut else self.wrapped_command(pid) or self.program(pid).inline_text

    def living_children(self, pid: int) -> list[int]:
        return [child for child in self.children.get(pid, ()) if not self.table[child].is_zombie]

    def describe(self, pid: int) -> str:
        if pid not in self.table:
            return f"PID {pid}"
        name = self.container_facts(pid).name
        return f"{self.program(pid).label} (PID {pid}{f', in container {name}' if name else ''})"

    def parent(self, pid: int) -> Process | None:
        return self.table.get(self.table[pid].ppid)

    def age_s(self, pid: int) -> float:
        return max(0.0, self.snapshot.uptime_s - self.table[pid].started_uptime_s)

    def start_id(self, pid: int) -> str:
        return start_id_of(self.table[pid], self.snapshot.machine.boot_id)

    def seniority(self, pid: int) -> tuple[int, int]:
        return self.table[pid].start_stamp, pid

    def ran(self, pid: int) -> bool:
        return pid in self.snapshot.cpu_used_s

    def cpu_pct(self, pids: Iterable[int]) -> float:
        used_s = sum(self.snapshot.cpu_used_s.get(pid, 0.0) for pid in pids)
        return 100 * used_s / max(self.snapshot.sample_s, 0.001)

    def ancestors(self, pid: int) -> Iterator[int]:
        # A table read over time can hold a loop, through a reused PID.
        seen = {pid}
        while pid in self.table and (pid := self.table[pid].ppid) in self.table and pid not in seen:
            seen.add(pid)
            yield pid

    def tree(self, pid: int) -> list[int]:
        """The process and its descendants, parents first."""
        found = [pid]
        for member in found:
            found.extend(child for child in self.children.get(member, ()) if child != pid)
        return found
