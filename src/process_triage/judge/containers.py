"""Which container a process is in, going by its cgroup."""

from collections.abc import Mapping, Sequence
from itertools import islice

from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.containers import Container, ContainerAddress, container_in

SHIMS = ("containerd-shim", "conmon")  # as `comm` has them


def is_entry(view: View, pid: int) -> bool:
    """The engine started it: it is a container's main process, or one that was added with `exec`."""
    its, outer = container_in(view.identity(pid).cgroup), view.identity(view.table[pid].ppid).cgroup
    return its is not None and outer is not None and container_in(outer) != its


def entry_of(view: View, pid: int) -> int | None:
    """None outside a container, and in the one that pt sees from within."""
    if container_in(view.identity(pid).cgroup) is None:
        return None
    return next((each for each in (pid, *islice(view.ancestors(pid), MOST_ANCESTORS)) if is_entry(view, each)), None)


def under_shims(view: View) -> list[int]:
    """The processes that may be entries, going by the table alone."""
    shims = (pid for pid in view.rows.reapers if pid in view.table and view.table[pid].comm in SHIMS)
    return [child for shim in shims for child in view.living_children(shim)]


def address_of(view: View, pid: int) -> ContainerAddress | None:
    entry = entry_of(view, pid)
    its = container_in(view.identity(entry).cgroup) if entry else None
    return ContainerAddress(*its, view.identity(view.table[entry].ppid).uid) if entry and its else None


def container_of(view: View, pid: int) -> Container | None:
    address = address_of(view, pid)
    return Container(address.engine, address.id, view.container_facts(pid).name) if address else None


def is_main(view: View, pid: int) -> bool:
    """Its container ends with it. Without the engine's word, that is the first process of a PID namespace."""
    named = view.container_facts(pid).main_pid
    return (named == pid if named else view.identity(pid).is_namespace_init) and is_entry(view, pid)


def guests_of(view: View, pid: int) -> list[int]:
    """For a main process: what `exec` has added to its container, with the descendants."""
    if not is_main(view, pid):
        return []
    its = container_in(view.identity(pid).cgroup)
    added = (each for each in under_shims(view) if each != pid and container_in(view.identity(each).cgroup) == its)
    return [member for each in added for member in view.tree(each)]


def published_ports(view: View, pid: int) -> tuple[int, ...]:
    """The host's ports that lead into the container of which this is the main process."""
    ports = view.container_facts(pid).published_ports
    return ports if ports and is_main(view, pid) else ()


def ports_to_show(view: View, top: int, by_listener: Mapping[int, Sequence[int]]) -> tuple[tuple[int, ...], bool]:
    """A family's ports on this host; or, if it has none, those in a network of its own, and True."""
    here = {port for pid, ports in by_listener.items() if not view.identity(pid).has_own_network for port in ports}
    here.update(published_ports(view, top))
    shown = here or {port for ports in by_listener.values() for port in ports}
    return tuple(sorted(shown)), bool(shown) and not here
