"""Drives a scan as a funnel: the process table for everyone, and each dearer fact only for those who need it."""

from collections.abc import Collection, Iterable
from itertools import islice

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import procfs, sockets, systemd
from process_triage.host.scan import Scan
from process_triage.judge import carriers, families, launcher_state, misbehaviour, owners, supervisors
from process_triage.judge.families import Family
from process_triage.judge.markers import Markers, variables_of
from process_triage.judge.ties import channels_to_trace
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.settings import Policy
from process_triage.model.snapshot import Baseline, Snapshot
from process_triage.options import Selection
from process_triage.store.database import DamagedError

# Growth is measured over two stretches, from the moment when the busy processes are known.
SAMPLE_MARKS = (0.2, 0.6)


def look(
    policy: Policy,
    sample_s: float,
    *,
    named: Collection[int] = (),
    baselines: dict[int, Baseline] | None = None,
    name_peers: bool = False,
    with_ports: bool = False,
) -> Snapshot:
    """`named` processes and their descendants are read in full, however healthy."""
    funnel = _Funnel(policy, named)
    scan = funnel.scan
    scan.sample_counters(_members(funnel.read_suspects()), reread=False)
    started_s = scan.elapsed_s()
    scan.wait_until(started_s + sample_s * SAMPLE_MARKS[0])
    busy = scan.pids_that_ran()
    scan.sample_counters(busy)
    scan.wait_until(started_s + sample_s * SAMPLE_MARKS[1])
    scan.sample_counters(busy)
    scan.wait_until(started_s + sample_s)
    scan.look_again()
    suspects = funnel.read_suspects()
    scan.read_closeups(_members(suspects), with_pid_files=True)
    funnel.read_launchers([*suspects, *funnel.read_the_troubled()])
    scan.forget_the_dead()
    view = funnel.view()
    traceable = (family for family in suspects if name_peers or family.owner == "gone")
    scan.read_holders(
        {inode for family in traceable for inode in channels_to_trace(view, family, name_peers=name_peers)}
    )
    snapshot = scan.snapshot()
    return replace(
        snapshot,
        unit_main_pids=funnel.unit_main_pids,
        baselines={pid: earlier for pid, earlier in (baselines or {}).items() if pid in snapshot.closeups},
        listening_ports=sockets.listening_ports() if with_ports else (),
    )


def _members(found: Iterable[Family]) -> list[int]:
    return list(dict.fromkeys(pid for family in found for pid in family.members))


class _Funnel:
    def __init__(self, policy: Policy, named: Collection[int]) -> None:
        self._policy, self._named = policy, named
        self._units_asked: set[str] = set()
        self.unit_main_pids: dict[str, int] = {}
        self.scan = Scan(policy.protected_patterns, variables_of(policy.launchers) | carriers.VARIABLES)

    def view(self) -> View:
        return View(replace(self.scan.snapshot(), unit_main_pids=self.unit_main_pids), self._policy)

    def read_suspects(self) -> list[Family]:
        """The families that need a close look. Reading one may tie it to another, so this goes on until none is new."""
        self._read_roots()
        while True:
            view = self.view()
            found = families.worth_a_close_look(view, families.orphan_families(view), Markers(view))
            named = {pid for pid in self._named if pid in view.table}
            found += [families.family_below(view, pid, None) for pid in named if view.table[pid].ppid not in named]
            self._ask_systemd(view, [family.top for family in found])
            if not self._read_in_full(view, _members(found), [family.top for family in found]):
                return found

    def _read_roots(self) -> None:
        """A container's init shows as a reaper only once it is read, and its children are then suspects too."""
        view = self.view()
        while True:
            reaping = owners.reapers(view)
            roots = owners.suspects(view, reaping)
            if not self.scan.read_identities({*roots, *(view.table[root].ppid for root in roots)}):
                break
            view = self.view()
            if all(pid in reaping for pid, identity in view.snapshot.identities.items() if identity.is_namespace_init):
                break
        self.scan.read_descriptors(owners.witnesses(view, roots))

    def _ask_systemd(self, view: View, tops: list[int]) -> None:
        cgroups = supervisors.unclaimed_service_cgroups(view, tops) - self._units_asked
        self._units_asked |= cgroups
        self.unit_main_pids.update(systemd.main_pids(cgroups))

    def _read_in_full(self, view: View, members: list[int], tops: Iterable[int]) -> bool:
        """Whether any descriptors were new."""
        ancestors = {ancestor for top in tops for ancestor in islice(view.ancestors(top), MOST_ANCESTORS)}
        self.scan.read_identities([*members, *ancestors])
        return self.scan.read_descriptors(members)

    def read_the_troubled(self) -> list[Family]:
        """Owned processes that may be stuck or running away, and zombies. Returns the first."""
        view = self.view()
        in_cycles = [pid for cycle in misbehaviour.pids_in_lock_cycles(view) for pid in cycle]
        sleepers = [*self.scan.sleepers_that_may_be_stuck(self._policy.patience.stuck_after_s), *in_cycles]
        if sleepers:
            self._read_in_full(view, sleepers, sleepers)
            self.scan.read_closeups(sleepers)
            view = self.view()
        troubled = list(misbehaviour.find_troubles(view))
        found = [families.family_below(view, pid, None) for pid in troubled]
        members = _members(found)
        self._read_in_full(view, members, troubled)
        self.scan.read_closeups(members)
        zombies = families.zombie_families(view)
        self._read_in_full(view, [], [family.top for family in zombies])
        self.scan.read_identities(_members(zombies))
        self.scan.read_closeups(family.top for family in zombies)
        return found

    def read_launchers(self, found: list[Family]) -> None:
        """Whatever tells whether the launchers that marked these families are over."""
        view = self.view()
        markers = Markers(view)
        marks = [mark for family in found if family.top in view.table for mark in markers.on_family(family.members)]
        if not marks:
            return
        related = [view.snapshot.machine.observer_pid, *view.entrances, *(pid for mark in marks for pid in mark.pids)]
        if any(carriers.signs_of(view, mark.bearer) for mark in marks):
            related += view.personal_programs
        self.scan.read_identities(related)
        self.scan.read_launcher_files(
            [
                (mark.bearer, mark.launcher, next(iter(mark.pids), None), mark.id)
                for mark in marks
                if mark.launcher.folders
            ]
        )
        view = self.view()
        self.scan.seek_launchers({mark.launcher for mark in marks if launcher_state.needs_a_search(view, mark)})


def observe(
    context: Context,
    selection: Selection,
    *,
    named: Collection[int] = (),
    needs_state: bool = False,
    with_ports: bool = False,
) -> tuple[Snapshot, Policy]:
    """A fresh look, with the pins and earlier scans that the state folder can supply."""
    procfs.read_machine()  # a missing /proc is the first thing to report
    try:
        pinned, baselines = context.store.pins.start_ids(), context.store.baselines(procfs.boot_id())
    except TriageError as error:
        if not isinstance(error, DamagedError) and (needs_state or error.problem.code is not ErrorCode.IO_ERROR):
            raise
        context.warn(f"Pins are not shown. {error}")
        context.close()
        pinned, baselines = frozenset(), {}
    policy = context.policy(selection, pinned=pinned)
    snapshot = look(
        policy,
        selection.wait_s,
        named=named,
        baselines=baselines,
        name_peers=selection.deep or bool(named),
        with_ports=with_ports or selection.goal is not None,
    )
    return snapshot, policy
