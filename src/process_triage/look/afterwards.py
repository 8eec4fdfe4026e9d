"""Reads more of some processes, once a look has ended."""

from collections.abc import Collection, Iterable
from itertools import islice

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.judge.markers import variables_of
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.look.engines import described
from process_triage.model.containers import container_in


def with_identities(view: View, pids: Iterable[int]) -> View:
    """The same view, in which these are identified too."""
    known = view.snapshot.identities
    unread = (view.table[pid] for pid in pids if pid not in known)
    identities = HOST.identities(unread, variables=variables_of(view.policy.launchers)) | known
    return View(replace(view.snapshot, identities=identities), view.policy, view.rows)


def shares_kb(view: View, pids: Collection[int]) -> dict[int, int | None]:
    """Each one's share of memory, read only where the look has not."""
    known = {pid: share_kb for pid in pids if (share_kb := view.details(pid).pss_kb) is not None}
    return HOST.shares_kb(view.table[pid] for pid in pids if pid not in known) | known


def with_containers(view: View, pids: Iterable[int]) -> View:
    """The same view, in which the containers of these identified processes are described too."""
    inside = [pid for pid in pids if pid in view.table and container_in(view.identity(pid).cgroup)]
    if not inside:
        return view
    view = with_identities(view, {each for pid in inside for each in islice(view.ancestors(pid), MOST_ANCESTORS)})
    return View(replace(view.snapshot, containers=described(view, inside)), view.policy, view.rows)
