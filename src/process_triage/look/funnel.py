"""Finds the families that a plan may list: `judge` says who is worth a closer look, and the host reads only that."""

from collections.abc import Iterable

from process_triage.judge import attached, caller, containers, families, launchers, owners, piles, staying, supervisors
from process_triage.judge.families import Family
from process_triage.judge.markers import Markers, possible_launchers, terminal_variables
from process_triage.judge.stuck import misbehaviour, self_waits
from process_triage.judge.stuck.waits import endless_waits
from process_triage.judge.ties import channels_to_trace
from process_triage.judge.view import View
from process_triage.look.reader import Reader


class Funnel:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._scan, self._view = reader, reader.scan, reader.view
        self._policy, self._named = reader.policy, reader.named

    def read_candidates(self, *, name_peers: bool) -> None:
        suspects = self.read_suspects()
        if self._read_engine_clients():
            suspects = self.read_suspects()
        self._scan.read_details(members_of(suspects), with_pid_files=True)
        view = self._view()
        found = [*suspects, *self._read_the_troubled(view), *self._read_piles(view)]
        self._read_launchers(found)
        self._reader.read_containers([*(family.top for family in found), *self._named])
        self._scan.forget_the_dead()
        view = self._view()
        if view.runs or self._policy.mine:
            members = (pid for pid in members_of(suspects) if pid in view.table)
            if any(staying.hides_sockets(view, pid) for pid in members):
                self._scan.read_unseen_listeners()
        traceable = (family for family in suspects if name_peers or family.owner == "gone")
        self._scan.read_holders(
            {inode for family in traceable for inode in channels_to_trace(view, family, name_peers=name_peers)}
        )

    def read_suspects(self) -> list[Family]:
        """The families that need a close look. Reading one may tie it to another, so this goes on until none is new."""
        self._read_roots()
        agent = self._read_caller() if self._policy.mine else None
        while True:
            view = attached.with_lost_clients(self._view())
            found = families.worth_a_close_look(view, families.orphan_families(view), Markers(view))
            found += caller.tasks_of(view, agent) if agent else ()
            named = {pid for pid in self._named if pid in view.table}
            found += [families.family_below(view, pid, None) for pid in named if view.table[pid].ppid not in named]
            self._scan.read_units(supervisors.unclaimed_service_cgroups(view, [family.top for family in found]))
            if not self._reader.read_in_full(view, members_of(found), [family.top for family in found]):
                return found

    def _read_engine_clients(self) -> bool:
        """For the processes that a container engine started for a client, if that may have left. False if none is."""
        if not (entries := containers.under_shims(self._view())):
            return False
        self._scan.read_descriptors(entries)
        self._reader.read_containers(asked := attached.worth_asking_about(self._view()))
        view, by_relays = self._view(), {}
        daemons = tuple(pid for pid, row in view.table.items() if row.comm == "dockerd")
        for pid in (pid for pid in asked if attached.was_started_attached(view, pid)):
            is_docker = view.table[view.table[pid].ppid].comm != "conmon"
            relays = daemons if is_docker else (view.table[pid].ppid,)
            if relays not in by_relays:
                by_relays[relays] = self._scan.clients_of(relays, is_docker=is_docker)
            self._reader.engine_clients[pid] = by_relays[relays]
        clients = [pid for some in by_relays.values() for pid in some if pid in view.table]
        self._scan.read_identities(clients)
        self._scan.read_descriptors(pid for pid in clients if view.table[pid].comm == "docker")
        return bool(by_relays)

    def _read_caller(self) -> caller.Caller | None:
        self._scan.read_identities(self._view().observer_line)
        view = self._view()
        if agent := caller.find_caller(Markers(view)):
            self._scan.read_descriptors(set(view.living_children(agent.pid)) - view.observer_line)
        return agent

    def _read_roots(self) -> None:
        """A container's init shows as a reaper only once it is read, and its children are then suspects too."""
        view = self._view()
        while True:
            reaping = owners.reapers(view)
            roots = owners.suspects(view, reaping)
            if not self._scan.read_identities({*roots, *(view.table[root].ppid for root in roots)}):
                break
            view = self._view()
            if all(pid in reaping for pid, identity in view.snapshot.identities.items() if identity.is_namespace_init):
                break
        self._scan.read_descriptors(owners.needed_to_tell_owners(view, roots))

    def _read_the_troubled(self, view: View) -> list[Family]:
        """Owned processes that may be stuck or running away, and zombies. Returns the first."""
        view = self._reader.read_what_loops_await(view, self_waits.polling_shells(view))
        sleepers = [*self._scan.sleepers_that_may_be_stuck(self._policy.patience.stuck_after_s), *endless_waits(view)]
        if self._scan.read_descriptors(misbehaviour.gaining_descriptors(view)):
            view = self._view()
        if sleepers:
            self._reader.read_in_full(view, sleepers, sleepers)
            self._scan.read_details(sleepers)
            view = self._view()
        troubled = list(misbehaviour.find_troubles(view))
        found = [families.family_below(view, pid, None) for pid in troubled]
        members = members_of(found)
        self._reader.read_in_full(view, members, troubled)
        self._scan.read_details(members)
        zombies = families.zombie_families(view)
        self._reader.read_in_full(view, [], [family.top for family in zombies])
        self._scan.read_identities(members_of(zombies))
        self._scan.read_details(family.top for family in zombies)
        return found

    def _read_piles(self, view: View) -> list[Family]:
        """Returns the oldest copy in each."""
        if not (siblings := piles.to_identify(view)):
            return []
        self._scan.read_identities(siblings)
        view = self._view()
        found = list(piles.idle_copies(view))
        members, oldest = members_of(copy for copies in found for copy in copies), [copies[0] for copies in found]
        self._reader.read_in_full(view, [*members, *(view.table[copy.top].ppid for copy in oldest)], members_of(oldest))
        self._scan.read_details(members)
        return oldest

    def _read_launchers(self, found: list[Family]) -> None:
        """Whatever tells whether the launchers that marked these families are over."""
        view = self._view()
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
        view = self._view()
        if sought := {mark.launcher for mark in marks if launchers.needs_a_search(view, mark)}:
            self._scan.seek_launchers(sought, possible_launchers(view))


def members_of(found: Iterable[Family]) -> list[int]:
    return list(dict.fromkeys(pid for family in found for pid in family.members))
