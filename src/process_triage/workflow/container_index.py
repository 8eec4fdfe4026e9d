"""Finds a running container's main process by its name, or by a port that leads into it."""

from functools import cached_property

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.host.interface import Scan
from process_triage.judge import containers
from process_triage.judge.view import View
from process_triage.look.afterwards import with_containers
from process_triage.look.engines import warn_of_silent_engines
from process_triage.model.containers import SHORT_ID_CHARS, Container
from process_triage.model.patterns import match_spans
from process_triage.model.settings import Policy

# These hold a published port for the engine. `comm` is cut at 15 bytes, and "exe" is a program that ran itself again.
FORWARDERS = frozenset(
    ("docker-proxy", "dockerd", "rootlesskit", "conmon", "rootlessport", "exe", "slirp4netns", "pasta", "pasta.avx2")
)


def naming_policy(context: Context) -> Policy:
    """Pins have no bearing on what a process is called, so this needs no state folder."""
    return context.policy(pinned=frozenset())


class ContainerIndex:
    """It asks the engines once, when it is first used. It scans the machine then too, unless it is given a scan."""

    def __init__(self, context: Context, scan: Scan | None = None) -> None:
        self._context, self._scan = context, scan

    @cached_property
    def _view(self) -> View:
        scan, policy = self._scan or HOST.scan((), frozenset()), naming_policy(self._context)
        scan.read_identities(entries := containers.under_shims(View(scan.snapshot(), policy)))
        view = with_containers(View(scan.snapshot(), policy), entries)
        warn_of_silent_engines(self._context, view, entries)
        return view

    @cached_property
    def _by_main_pid(self) -> dict[int, Container]:
        view = self._view
        mains = (pid for pid in containers.under_shims(view) if containers.is_main(view, pid))
        return {pid: its for pid in mains if (its := containers.container_of(view, pid))}

    @property
    def is_whole(self) -> bool:
        return all(its.name for its in self._by_main_pid.values())

    @property
    def published_ports(self) -> set[int]:
        return {port for pid in self._by_main_pid for port in containers.published_ports(self._view, pid)}

    def publishing(self, port: int, *, or_udp: bool) -> dict[int, Container]:
        """TCP comes first, as it does among listeners."""
        view, mains = self._view, self._by_main_pid.items()
        found = {pid: its for pid, its in mains if port in containers.published_ports(view, pid)}
        by_tcp = {pid: its for pid, its in found.items() if port not in view.container_facts(pid).udp_only_ports}
        return by_tcp or (found if or_udp else {})

    def named(self, name: str) -> dict[int, Container]:
        """By its whole name, a glob, or its id as engines print it."""
        return {pid: its for pid, its in self._by_main_pid.items() if _answers_to(its, name)}


def _answers_to(container: Container, name: str) -> bool:
    is_its_name = container.name is not None and (0, len(container.name)) in match_spans(name, container.name)
    return is_its_name or (len(name) >= SHORT_ID_CHARS and container.id.startswith(name))


def are_forwarders(pids: list[int]) -> bool:
    return all((process := HOST.process(pid)) is None or process.comm in FORWARDERS for pid in pids)
