"""Asks engines about the containers that matter."""

from collections.abc import Iterable

from process_triage.context import Context
from process_triage.judge import containers
from process_triage.judge.view import View
from process_triage.model.containers import ContainerFacts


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
        if (reason := view.container_facts(pid).unavailable) and (its := containers.address_of(view, pid)):
            reasons.setdefault(its.engine, reason)
    for engine, reason in reasons.items():
        context.warn(f"{engine} cannot be asked, so its containers' names, ports and logs are missing: {reason}.")
