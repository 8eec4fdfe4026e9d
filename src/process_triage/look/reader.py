"""What one look has learnt so far, and the reads that both a plan and a diagnosis make."""

from collections.abc import Collection, Iterable
from itertools import islice

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.judge import containers
from process_triage.judge.markers import variables_of
from process_triage.judge.programs import SHELLS
from process_triage.judge.stuck import self_waits
from process_triage.judge.view import MOST_ANCESTORS, ProcessTable, View
from process_triage.look.engines import described
from process_triage.model.containers import ContainerFacts, container_in
from process_triage.model.runs import Run
from process_triage.model.settings import Policy
from process_triage.model.snapshot import TIME_ZONE, Process


class Reader:
    def __init__(self, policy: Policy, named: Collection[int], runs: tuple[Run, ...]) -> None:
        self.policy, self.named, self._runs = policy, named, runs
        self.engine_clients: dict[int, tuple[int, ...]] = {}
        self._containers: dict[str, ContainerFacts] = {}
        self._processes: list[Process] = []
        self._rows = ProcessTable([])
        self.scan = HOST.scan(policy.protected_patterns, variables_of(policy.launchers) | {TIME_ZONE})

    def view(self) -> View:
        """What is known so far."""
        snapshot = replace(
            self.scan.snapshot(), runs=self._runs, containers=self._containers, engine_clients=self.engine_clients
        )
        if snapshot.processes != self._processes:  # compared by identity first, which is quick
            self._processes, self._rows = snapshot.processes, ProcessTable(snapshot.processes)
        return View(snapshot, self.policy, self._rows)

    def read_in_full(self, view: View, members: list[int], tops: Iterable[int]) -> bool:
        """Whether any descriptors were new."""
        ancestors = {ancestor for top in tops for ancestor in islice(view.ancestors(top), MOST_ANCESTORS)}
        self.scan.read_identities([*members, *ancestors])
        return self.scan.read_descriptors(members)

    def read_containers(self, pids: Collection[int]) -> None:
        view = self.view()
        if inside := [pid for pid in pids if container_in(view.identity(pid).cgroup)]:
            self.read_in_full(view, [], inside)
            self._containers = described(self.view(), inside)
            view = self.view()
            named = (pid for pid in inside if pid in self.named and pid in view.table)
            self.scan.read_identities(guest for pid in named for guest in containers.guests_of(view, pid))

    def read_what_loops_await(self, view: View, pids: Iterable[int]) -> View:
        shells = [pid for pid in pids if pid in view.table and view.table[pid].comm in SHELLS]
        if self.scan.read_identities(shells):
            view = self.view()
        searching = [pid for pid in shells if "grep" in (view.shell_text(pid) or "")]
        if not searching:
            return view
        self.scan.read_identities(child for pid in searching for child in view.children.get(pid, ()))
        view = self.view()
        searches = filter(None, (self_waits.search_for_itself(view, pid) for pid in searching))
        self.scan.seek_words({word for search in searches for word in search.words})
        return self.view()
