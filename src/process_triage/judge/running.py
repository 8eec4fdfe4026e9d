"""From a snapshot to the groups and rows of `pt ps`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from process_triage.judge import containers, families
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.families import Family
from process_triage.judge.launchers import Origin, origin_of
from process_triage.judge.markers import Markers
from process_triage.judge.starters import Starters
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate
from process_triage.model.running import RunningFamily, RunningGroup, Starter
from process_triage.model.units import BYTES_PER_MB

MOST_READ = 1000
CROWD = 20  # childless siblings of one name


class Readings(Struct, frozen=True):
    shares_kb: Mapping[int, int | None]  # None: hidden. Absent: not read.
    ports: Mapping[int, Sequence[int]]


def worth_reading(view: View) -> list[int]:
    """Every process of an ordinary machine; of a crowded one, the largest, and a sample of each crowd."""
    table = view.table
    living = [pid for pid, row in table.items() if not (row.is_kernel_thread or row.is_zombie)]
    if len(living) <= MOST_READ:
        return living
    namesakes: Counter[tuple[int, str]] = Counter()
    tree_bytes: Counter[int] = Counter()
    for pid in sorted(living, key=view.seniority, reverse=True):  # children first
        row = table[pid]
        namesakes[row.ppid, row.comm] += pid not in view.children
        if pid in view.children or namesakes[row.ppid, row.comm] <= CROWD:
            tree_bytes[pid] += row.rss_bytes
            tree_bytes[row.ppid] += tree_bytes[pid]
    return [pid for pid, _ in tree_bytes.most_common(MOST_READ) if pid in table]


def groups_of(judgement: Judgement, view: View, readings: Readings) -> list[RunningGroup]:
    """The verdicts are the judgement's, and so a plan's. `view` is its view, with more processes identified."""
    listed = {found.family.top: candidate_of(found) for found in judgement.listed if not found.is_zombie}
    # A family that a person may end as one is one row.
    acted_on = [each for each in listed.values() if each.recommended_action != "spare"]
    top_of = {member.pid: each.pid for each in acted_on for member in each.members}
    piles = {found.family.top for found in judgement.listed if found.is_pile}
    undivided = {
        pid for pid, top in top_of.items() if top in piles or (pid != top and listed[top].recommended_action == "kill")
    }
    origins = _origins(judgement)
    starters = Starters(view, origins, undivided)
    starter_of, hubs = starters.by_pid, starters.heads | view.rows.reapers | view.observer_line
    row_of: dict[int, int] = {}
    members: dict[int, list[int]] = defaultdict(list)
    for pid, starter in starter_of.items():
        row = view.table[pid]
        if row.is_zombie or pid == view.snapshot.machine.observer_pid:
            continue
        if pid in top_of and starter_of.get(top_of[pid], False) is starter:
            row_of[pid] = top_of[pid]
        elif row.ppid in hubs or pid in origins or row.ppid not in row_of or starter_of[row.ppid] is not starter:
            row_of[pid] = pid
        else:
            row_of[pid] = row_of[row.ppid]
        members[row_of[pid]].append(pid)
    rows: dict[Starter | None, list[RunningFamily]] = defaultdict(list)
    sizes = _Sizes(view, readings.shares_kb)
    for top, pids in members.items():
        rows[starter_of[top]].append(_row(view, top, pids, listed.get(top), sizes, readings.ports))
    groups = (_group(starter, starters.ids_of(starter) if starter else [], some) for starter, some in rows.items())
    return sorted(groups, key=lambda each: -each.memory_at_most_mb)


def _origins(judgement: Judgement) -> dict[int, Origin]:
    markers, known = Markers(judgement.view), {found.family.top: found.origin for found in judgement.listed}
    origins: dict[int, Origin] = {}
    for family in judgement.orphans:
        if family.owner == "gone":
            origin = known.get(family.top) or origin_of(markers, family.members, judgement.claims.on(family))
            origins |= dict.fromkeys(family.roots, origin)
    return origins


class _Sizes:
    """A process that was not read is taken to share as much of its memory as its namesakes do."""

    def __init__(self, view: View, shares_kb: Mapping[int, int | None]) -> None:
        self._table, self._shares_kb = view.table, shares_kb
        own_bytes: Counter[str] = Counter()
        resident_bytes: Counter[str] = Counter()
        for pid, share_kb in shares_kb.items():
            if share_kb is not None:
                own_bytes[view.table[pid].comm] += share_kb * 1024
                resident_bytes[view.table[pid].comm] += view.table[pid].rss_bytes
        self._own_part = {comm: own_bytes[comm] / total for comm, total in resident_bytes.items() if total}

    def of(self, pids: Iterable[int]) -> tuple[float | None, float]:
        """Their memory in MB, and the most that it can be."""
        total_bytes, is_known = 0.0, True
        for pid in pids:
            row, share_kb = self._table[pid], self._shares_kb.get(pid)
            if share_kb is not None:
                total_bytes += share_kb * 1024
            elif pid not in self._shares_kb and row.comm in self._own_part:
                total_bytes += row.rss_bytes * self._own_part[row.comm]
            else:
                total_bytes, is_known = total_bytes + row.rss_bytes, False
        total_mb = round(total_bytes / BYTES_PER_MB, 1)
        return total_mb if is_known else None, total_mb


def _row(
    view: View, top: int, pids: list[int], verdict: Candidate | None, sizes: _Sizes, ports: Mapping[int, Sequence[int]]
) -> RunningFamily:
    real = families.real_program(view, Family((top,), tuple(pids), None))
    memory_mb, at_most_mb = sizes.of(pids)
    shown_ports, are_private = containers.ports_to_show(view, top, {pid: ports[pid] for pid in ports.keys() & pids})
    return RunningFamily(
        pid=top,
        start_id=view.start_id(top),
        cmd_short=verdict.cmd_short if verdict else view.short_command(real if real in pids else top),
        memory_mb=memory_mb,
        memory_at_most_mb=at_most_mb,
        cpu_pct=round(view.cpu_pct(pids), 1),
        ports=shown_ports,
        cwd=view.identity(top).cwd_here,
        age_minutes=round(view.age_s(top) / 60, 3),
        process_count=len(pids),
        recommended_action=verdict.recommended_action if verdict else None,
        reason=verdict.reason if verdict else None,
        ports_are_private=are_private,
    )


def _group(starter: Starter | None, ids: list[str], rows: list[RunningFamily]) -> RunningGroup:
    rows.sort(key=lambda row: (-row.memory_at_most_mb, row.pid))
    at_most_mb = round(sum(row.memory_at_most_mb for row in rows), 1)
    head = next((row for row in rows if starter and row.pid == starter.pid), rows[0])
    return RunningGroup(
        started_by=replace(starter, id=ids[-1]) if starter and ids else starter,
        other_ids=tuple(ids[:-1]),
        memory_mb=None if any(row.memory_mb is None for row in rows) else at_most_mb,
        memory_at_most_mb=at_most_mb,
        cpu_pct=round(sum(row.cpu_pct for row in rows), 1),
        ports=tuple(sorted({port for row in rows for port in row.ports})),
        cwd=head.cwd if starter else None,
        age_minutes=max(row.age_minutes for row in rows),
        process_count=sum(row.process_count for row in rows),
        families=tuple(rows),
    )
