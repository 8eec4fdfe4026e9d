"""Asks engines about the containers that matter, after a look."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge import containers
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.containers import ContainerFacts, container_in
from process_triage.model.snapshot import Snapshot


def with_containers(view: View, pids: Iterable[int]) -> View:
    """The same view, in which the containers of these identified processes are described too."""
    inside = [pid for pid in pids if pid in view.table and container_in(view.identity(pid).cgroup)]
    if not inside:
        return view
    known = view.snapshot.identities
    above = {each for pid in inside for each in islice(view.ancestors(pid), MOST_ANCESTORS)} - known.keys()
    view = _changed(
        view, replace(view.snapshot, identities=HOST.identities(map(view.table.__getitem__, above)) | known)
    )
    return _changed(view, replace(view.snapshot, containers=described(view, inside)))


def _changed(view: View, snapshot: Snapshot) -> View:
    return View(snapshot, view.policy, view.rows)


def described(view: View, pids: Iterable[int]) -> dict[str, ContainerFacts]:
    """What the view knows of containers, and what the engines say of those of these processes."""
    known = view.snapshot.containers
    addresses = (containers.address_of(view, pid) for pid in pids if pid in view.table)
    if not (new := dict.fromkeys(each for each in addresses if each and each.id not in known)):
        return known
    from process_triage.host import engines  # noqa: PLC0415 - most machines run no container

    return known | engines.describe(new)


def warn_of_silent_engines(context: Context, view: View, pids: Iterable[int]) -> None:
    """Once for each engine that could not be asked about one of these processes."""
    reasons: dict[str, str] = {}
    for pid in pids if view.snapshot.containers else ():
        if (reason := containers.facts_of(view, pid).unavailable) and (its := containers.address_of(view, pid)):
            reasons.setdefault(its.engine, reason)
    for engine, reason in reasons.items():
        context.warn(f"{engine} cannot be asked, so its containers' names, ports and logs are missing: {reason}.")
