"""`pt pressure`, and the same figures for `pt`, `pt why` and `pt watch`."""

import math
from collections.abc import Collection, Iterable, Mapping
from heapq import nlargest

from msgspec import UNSET
from msgspec.structs import replace

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.judge import pressure as judging
from process_triage.judge.containers import container_of
from process_triage.judge.plans import plan_from
from process_triage.judge.pools import Pools
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.look.afterwards import shares_kb, with_containers, with_identities
from process_triage.model.pressure import NEARLY_FULL, Pressure, ResourceUse
from process_triage.model.replies import Coverage, Plan
from process_triage.model.snapshot import Process, Snapshot
from process_triage.options import Selection
from process_triage.render.resources import holder_sentence, shortage_sentence
from process_triage.workflow.plan import plan_of

MOST_GLANCED_AT = 500
MOST_MEASURED = 20  # a process's share of memory is slow to read


def pressure(context: Context, selection: Selection) -> Pressure:
    view = View(*observe(context, selection))
    plan = plan_from(view.snapshot, view.policy, selection, stamp("plan"))
    doomed = {member.pid for each in plan.kills for member in each.members}
    pools = _pools_of(view.table, view.table, shares_kb(view, {*doomed, *_largest(view.table, MOST_MEASURED)}))
    holders = [(pool, judging.top_holders(pools, pool)) for pool in pools.headlines()]
    labels = _labels(view, (pid for _, some in holders for pid, _, _ in some))
    uses = [judging.use_of(pool, some, labels, doomed) for pool, some in holders]
    unreadable = sum(held.descriptors is None and not view.table[pid].is_zombie for pid, held in pools.usage.items())
    machine = view.snapshot.machine
    return Pressure(
        **stamp("pressure"),
        summary=Coverage(len(view.table), unreadable, machine.is_sandboxed, machine.hides_other_users),
        resources=tuple(use for use in uses if use.name != "swap"),
        swap=next((use for use in uses if use.name == "swap"), None),
        warnings=tuple(context.warnings),
    )


def plan_with_shortages(context: Context, selection: Selection) -> Plan:
    """For plain `pt`."""
    snapshot, policy = observe(context, selection)
    plan = plan_of(context, snapshot, policy, selection, "if_possible")
    return replace(plan, running_out=_shortages(View(snapshot, policy)) or UNSET)


def _shortages(view: View) -> tuple[str, ...]:
    """A sentence for each resource that is running out, from a glance at the largest processes."""
    pools = _pools_of(view.table, _largest(view.table, MOST_GLANCED_AT))
    full = [(pool, judging.top_holders(pools, pool)[:1]) for pool in pools.headlines() if pool.share > NEARLY_FULL]
    labels = _labels(view, (pid for _, top in full for pid, _, _ in top))
    return tuple(shortage_sentence(judging.use_of(pool, top, labels)) for pool, top in full)


def shortages_through(view: View, members: Collection[int]) -> tuple[str, ...]:
    """A sentence for each resource of which one of these processes holds too much."""
    pools = _pools_of(view.table, {*members, *_largest(view.table, MOST_GLANCED_AT)})
    parts = list(judging.parts_played_by(pools, members))
    labels = _labels(view, (pid for _, pid, _ in parts))
    return tuple(holder_sentence(judging.use_of(pool, [(pid, amount, None)], labels)) for pool, pid, amount in parts)


def resources_of(snapshot: Snapshot) -> list[ResourceUse]:
    """Without their holders."""
    table = {row.pid: row for row in snapshot.processes}
    return [judging.use_of(pool, [], {}) for pool in _pools_of(table, table).headlines()]


def _largest(table: Mapping[int, Process], count: int) -> list[int]:
    """A process whose main thread has ended shows no memory in the table."""
    return nlargest(count, table, key=lambda pid: table[pid].rss_bytes or (math.inf if table[pid].threads > 1 else 0))


def _pools_of(
    table: Mapping[int, Process], pids: Iterable[int], measured_kb: Mapping[int, int | None] | None = None
) -> Pools:
    observer_pid = HOST.machine().observer_pid
    rows = (table[pid] for pid in table.keys() & {*pids, observer_pid})
    usage = HOST.usage(row for row in rows if not row.is_kernel_thread)
    return Pools(HOST.capacity(), table, usage, observer_pid, measured_kb or {})


def _labels(view: View, pids: Iterable[int]) -> judging.Labels:
    wanted = set(pids)
    named = with_containers(with_identities(view, wanted), wanted)
    return {pid: (named.program(pid).label, container_of(named, pid)) for pid in wanted}
