"""Takes a snapshot. The scan is a funnel: `judge` says who is worth a closer look, and the host reads only that."""

import time
from collections.abc import Collection, Iterable
from itertools import islice

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge import (
    attached,
    caller,
    containers,
    families,
    launchers,
    outlets,
    owners,
    piles,
    staying,
    supervisors,
)
from process_triage.judge.families import Family
from process_triage.judge.markers import Markers, terminal_variables, variables_of
from process_triage.judge.programs import SHELLS
from process_triage.judge.stuck import misbehaviour, self_waits
from process_triage.judge.stuck.waits import diagnosed_with, endless_waits
from process_triage.judge.ties import channels_to_trace
from process_triage.judge.view import MOST_ANCESTORS, ProcessTable, View
from process_triage.look.engines import described
from process_triage.model.containers import ContainerFacts, container_in
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.runs import Run
from process_triage.model.settings import Policy
from process_triage.model.snapshot import GROWTH_MEASURED_FOR_S, TIME_ZONE, Baseline, Process, Snapshot
from process_triage.options import Selection
from process_triage.store.database import DamagedError

# Growth is measured over two stretches, from the moment when the busy processes are known.
FIRST_MARK, SECOND_MARK = 0.2, 0.6  # shares of the sample


class Look:
    """Creating it reads the machine once, and `finish` reads it again after the sample.

    `named` processes and their descendants are read in full, however healthy. Without a selection it seeks no
    candidates, and reads only what a diagnosis asks for.
    """

    def __init__(
        self,
        policy: Policy,
        selection: Selection | None = None,
        named: Collection[int] = (),
        baselines: dict[int, Baseline] | None = None,
        runs: tuple[Run, ...] = (),
    ) -> None:
        self._runs = runs
        self._policy, self._selection, self._named, self._baselines = policy, selection, named, baselines or {}
        self._processes: list[Process] = []
        self._rows = ProcessTable([])
        self._containers: dict[str, ContainerFacts] = {}
        self._engine_clients: dict[int, tuple[int, ...]] = {}
        variables = variables_of(policy.launchers) | {TIME_ZONE}
        self._scan = HOST.scan(policy.protected_patterns, variables)
        if selection:
            self._scan.sample_counters(_members(self._read_suspects()), reread=False)

    def view(self) -> View:
        """What is known so far."""
        snapshot = replace(
            self._scan.snapshot(), runs=self._runs, containers=self._containers, engine_clients=self._engine_clients
        )
        if snapshot.processes != self._processes:  # compared by identity first, which is quick
            self._processes, self._rows = snapshot.processes, ProcessTable(snapshot.processes)
        return View(snapshot, self._policy, self._rows)

    def survey(self) -> View:
        """Who everyone is, and what each has open."""
        everyone = [row.pid for row in self._scan.snapshot().processes if not row.is_kernel_thread]
        self._scan.read_identities(everyone)
        self._scan.read_descriptors(everyone)
        return self.view()

    def watch(self, pids: Iterable[int]) -> View:
        """Before `finish`, for processes that will be diagnosed: reads what the end of the sample is compared with."""
        view = self.view()
        watched = diagnosed_with(view, pids)
        self._scan.read_descriptors(watched)
        self._scan.read_holders(_far_inodes(self.view(), watched, (1, 2)), with_observer=True)
        self._scan.watch_threads(watched)
        self._scan.sample_counters(watched)
        return self.view()

    def finish(self, sample_s: float, *, with_ports: bool = False) -> View:
        scan, started_s = self._scan, self._scan.elapsed_s()

        def wait_until(share: float) -> None:
            time.sleep(max(0.0, started_s + sample_s * share - scan.elapsed_s()))

        writers: list[int] = []  # whose files are measured twice
        if self._selection:
            wait_until(FIRST_MARK)
            busy = scan.pids_that_ran()
            scan.sample_counters(busy)
            wait_until(SECOND_MARK)
            scan.sample_counters(busy)
            scan.read_descriptors(writers := scan.pids_that_write(outlets.FLOOD_BYTES_PER_S / 2))
        if writers:  # on a busy machine, or in a short sample, too little of it may be left
            time.sleep(GROWTH_MEASURED_FOR_S)
        wait_until(1)
        scan.look_again()
        scan.read_descriptors(writers)
        if self._selection:
            self._read_candidates(name_peers=self._selection.deep or bool(self._named))
        snapshot = self.view().snapshot
        baselines = {pid: earlier for pid, earlier in self._baselines.items() if pid in snapshot.details}
        ports = HOST.listening_ports() if with_ports else ()
        return View(replace(snapshot, baselines=baselines, listening_ports=ports), self._policy, self._rows)

    def read_close_up(self, pids: Collection[int]) -> View:
        """After `finish`: what a diagnosis needs of these processes, and who is at the other end of their channels."""
        scan = self._scan
        scan.read_descriptors(pids)
        scan.read_identities(pids)
        scan.read_close_up(pids)
        view = self._read_what_loops_await(self.view(), pids)
        scan.read_closed_calls(pid for pid in pids if view.program(pid).role == "agent")
        links = (one for pid in pids if (sockets := view.details(pid).sockets) for one in sockets.connections)
        inodes = _far_inodes(view, pids) | {one.server_inode for one in links if one.server_inode}
        scan.read_holders(inodes, with_observer=True)
        view = self.view()
        peers = (holder.pid for inode in inodes for holder in view.holders.get(inode, ()))
        scan.read_identities({*peers, *(view.table[pid].ppid for pid in pids)})
        self._read_containers(pids)
        return self.view()

    def _read_candidates(self, *, name_peers: bool) -> None:
        suspects = self._read_suspects()
        if self._read_engine_clients():
            suspects = self._read_suspects()
        self._scan.read_details(_members(suspects), with_pid_files=True)
        view = self.view()
        found = [*suspects, *self._read_the_troubled(view), *self._read_piles(view)]
        self._read_launchers(found)
        self._read_containers([*(family.top for family in found), *self._named])
        self._scan.forget_the_dead()
        view = self.view()
        if view.runs or self._policy.mine:
            members = (pid for pid in _members(suspects) if pid in view.table)
            if any(staying.hides_sockets(view, pid) for pid in members):
                self._scan.read_unseen_listeners()
        traceable = (family for family in suspects if name_peers or family.owner == "gone")
        self._scan.read_holders(
            {inode for family in traceable for inode in channels_to_trace(view, family, name_peers=name_peers)}
        )

    def _read_suspects(self) -> list[Family]:
        """The families that need a close look. Reading one may tie it to another, so this goes on until none is new."""
        self._read_roots()
        agent = self._read_caller() if self._policy.mine else None
        while True:
            view = attached.with_lost_clients(self.view())
            found = families.worth_a_close_look(view, families.orphan_families(view), Markers(view))
            found += caller.tasks_of(view, agent) if agent else ()
            named = {pid for pid in self._named if pid in view.table}
            found += [families.family_below(view, pid, None) for pid in named if view.table[pid].ppid not in named]
            self._scan.read_units(supervisors.unclaimed_service_cgroups(view, [family.top for family in found]))
            if not self._read_in_full(view, _members(found), [family.top for family in found]):
                return found

    def _read_containers(self, pids: Collection[int]) -> None:
        view = self.view()
        if inside := [pid for pid in pids if container_in(view.identity(pid).cgroup)]:
            self._read_in_full(view, [], inside)
            self._containers = described(self.view(), inside)
            view = self.view()
            named = (pid for pid in inside if pid in self._named and pid in view.table)
            self._scan.read_identities(guest for pid in named for guest in containers.guests_of(view, pid))

    def _read_engine_clients(self) -> bool:
        """For the processes that a container engine started for a client, if that may have left. False if none is."""
        if not (entries := containers.under_shims(self.view())):
            return False
        self._scan.read_descriptors(entries)
        self._read_containers(asked := attached.worth_asking_about(self.view()))
        view, by_relays = self.view(), {}
        daemons = tuple(pid for pid, row in view.table.items() if row.comm == "dockerd")
        for pid in (pid for pid in asked if attached.was_started_attached(view, pid)):
            is_docker = view.table[view.table[pid].ppid].comm != "conmon"
            relays = daemons if is_docker else (view.table[pid].ppid,)
            if relays not in by_relays:
                by_relays[relays] = self._scan.clients_of(relays, is_docker=is_docker)
            self._engine_clients[pid] = by_relays[relays]
        clients = [pid for some in by_relays.values() for pid in some if pid in view.table]
        self._scan.read_identities(clients)
        self._scan.read_descriptors(pid for pid in clients if view.table[pid].comm == "docker")
        return bool(by_relays)

    def _read_caller(self) -> caller.Caller | None:
        self._scan.read_identities(self.view().observer_line)
        view = self.view()
        if agent := caller.find_caller(Markers(view)):
            self._scan.read_descriptors(set(view.living_children(agent.pid)) - view.observer_line)
        return agent

    def _read_roots(self) -> None:
        """A container's init shows as a reaper only once it is read, and its children are then suspects too."""
        view = self.view()
        while True:
            reaping = owners.reapers(view)
            roots = owners.suspects(view, reaping)
            if not self._scan.read_identities({*roots, *(view.table[root].ppid for root in roots)}):
                break
            view = self.view()
            if all(pid in reaping for pid, identity in view.snapshot.identities.items() if identity.is_namespace_init):
                break
        self._scan.read_descriptors(owners.needed_to_tell_owners(view, roots))

    def _read_in_full(self, view: View, members: list[int], tops: Iterable[int]) -> bool:
        """Whether any descriptors were new."""
        ancestors = {ancestor for top in tops for ancestor in islice(view.ancestors(top), MOST_ANCESTORS)}
        self._scan.read_identities([*members, *ancestors])
        return self._scan.read_descriptors(members)

    def _read_the_troubled(self, view: View) -> list[Family]:
        """Owned processes that may be stuck or running away, and zombies. Returns the first."""
        view = self._read_what_loops_await(view, self_waits.polling_shells(view))
        sleepers = [*self._scan.sleepers_that_may_be_stuck(self._policy.patience.stuck_after_s), *endless_waits(view)]
        if self._scan.read_descriptors(misbehaviour.gaining_descriptors(view)):
            view = self.view()
        if sleepers:
            self._read_in_full(view, sleepers, sleepers)
            self._scan.read_details(sleepers)
            view = self.view()
        troubled = list(misbehaviour.find_troubles(view))
        found = [families.family_below(view, pid, None) for pid in troubled]
        members = _members(found)
        self._read_in_full(view, members, troubled)
        self._scan.read_details(members)
        zombies = families.zombie_families(view)
        self._read_in_full(view, [], [family.top for family in zombies])
        self._scan.read_identities(_members(zombies))
        self._scan.read_details(family.top for family in zombies)
        return found

    def _read_what_loops_await(self, view: View, pids: Iterable[int]) -> View:
        shells = [pid for pid in pids if pid in view.table and view.table[pid].comm in SHELLS]
        if self._scan.read_identities(shells):
            view = self.view()
        searching = [pid for pid in shells if "grep" in (view.shell_text(pid) or "")]
        if not searching:
            return view
        self._scan.read_identities(child for pid in searching for child in view.children.get(pid, ()))
        view = self.view()
        searches = filter(None, (self_waits.search_for_itself(view, pid) for pid in searching))
        self._scan.seek_words({word for search in searches for word in search.words})
        return self.view()

    def _read_piles(self, view: View) -> list[Family]:
        """Returns the oldest copy in each."""
        if not (siblings := piles.to_identify(view)):
            return []
        self._scan.read_identities(siblings)
        view = self.view()
        found = list(piles.idle_copies(view))
        members, oldest = _members(copy for copies in found for copy in copies), [copies[0] for copies in found]
        self._read_in_full(view, [*members, *(view.table[copy.top].ppid for copy in oldest)], _members(oldest))
        self._scan.read_details(members)
        return oldest

    def _read_launchers(self, found: list[Family]) -> None:
        """Whatever tells whether the launchers that marked these families are over."""
        view = self.view()
        markers = Markers(view)
        marks = [mark for family in found if family.top in view.table for mark in markers.on_family(family.members)]
        if not marks:
            return
        related = [view.snapshot.machine.observer_pid, *view.entrances, *(pid for mark in marks for pid in mark.pids)]
        if any(terminal_variables(view, mark.bearer) for mark in marks):
            related += view.personal_programs
        self._scan.read_identities(related)
        self._scan.read_launcher_files(
            [
                (mark.bearer, mark.launcher, next(iter(mark.pids), None), mark.id)
                for mark in marks
                if mark.launcher.folders
            ]
        )
        view = self.view()
        self._scan.seek_launchers({mark.launcher for mark in marks if launchers.needs_a_search(view, mark)})


def _far_inodes(view: View, pids: Iterable[int], fds: Collection[int] | None = None) -> set[int]:
    return {end.far_inode for pid in pids for end in view.descriptors(pid) if fds is None or end.fd in fds} - {0}


def _members(found: Iterable[Family]) -> list[int]:
    return list(dict.fromkeys(pid for family in found for pid in family.members))


def begin_look(
    context: Context, selection: Selection, named: Collection[int] = (), *, needs_state: bool = False
) -> Look:
    """With the pins and the earlier scans that the state folder can supply."""
    boot_id = HOST.machine().boot_id  # a machine that cannot be read is the first thing to report
    try:
        pinned, baselines = context.store.pins.start_ids(), context.store.baselines(boot_id)
    except TriageError as error:
        if not isinstance(error, DamagedError) and (needs_state or error.problem.code is not ErrorCode.IO_ERROR):
            raise
        context.warn(f"Pins are not shown. {error}")
        context.close()
        pinned, baselines = frozenset(), {}
    return Look(context.policy(selection, pinned=pinned), selection, named, baselines, context.runs())


def observe(
    context: Context,
    selection: Selection,
    *,
    named: Collection[int] = (),
    needs_state: bool = False,
    with_ports: bool = False,
) -> tuple[Snapshot, Policy]:
    """A whole look."""
    look = begin_look(context, selection, named, needs_state=needs_state)
    view = look.finish(selection.wait_s, with_ports=with_ports or selection.goal is not None)
    return view.snapshot, view.policy


def thread_mistake(pid: int) -> TriageError | None:
    """Tools such as htop show thread ids where a PID would stand."""
    if (owner := HOST.process_of_thread(pid)) in (None, pid):
        return None
    return bad_argument(f"{pid} is a thread of PID {owner}, not a process.", f"Name the process: {owner}.")


def not_there(pid: int, session_id: str | None) -> TriageError:
    if mistake := thread_mistake(pid):
        return mistake
    if session_id:
        return bad_argument(f"PID {pid} is not in session {session_id}.", "Leave out --session to scan again.")
    return bad_argument(f"There is no process {pid}.", "Run pt to see the candidates.")
