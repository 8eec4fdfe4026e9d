"""The tightest limits on processes, memory and CPU among a process's cgroups, and whether a sample hit them."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from process_triage.host.linux.cgroup_files import (
    Cgroup,
    lineage,
    parse_cgroup_paths,
    parse_cpu_max,
    parse_full_stall_s,
)
from process_triage.host.linux.mounts import Mount
from process_triage.model.limits import Limit
from process_triage.redact import redact_text

CONTROLLERS = ("pids", "memory", "cpu")
SHORTEST_SAMPLE_S = 0.1  # one period of a CPU quota


class Totals(NamedTuple):
    """One controller's running totals in one cgroup."""

    at_s: float
    hits: int | None
    stalled_s: float | None = None
    cpu_s: float | None = None
    is_out_of_memory: bool = False


class Change(NamedTuple):
    was_hit: bool = False
    stalled_share: float | None = None
    cores: float | None = None


class CgroupLimits:
    """Each cgroup is read once at the start of the sample, and once at its end. `membership` is /proc/PID/cgroup."""

    def __init__(self, mounts: Iterable[Mount], clock_s: Callable[[], float] = time.monotonic) -> None:
        self._clock_s = clock_s
        self._lineages = cache(partial(_lineages, [mount for mount in mounts if mount.kind.startswith("cgroup")]))
        self._first_totals: dict[tuple[str, Cgroup], Totals] = {}
        self._ceiling, self._limit_in = cache(_read_ceiling), cache(self._read_limit_in)
        self._change_in = cache(self._read_change_in)

    def mark(self, membership: bytes) -> None:
        for controller, line in self._lineages(membership).items():
            limited = [group for group in line if self._ceiling(controller, group) is not None]
            for group in (*line[:1], *limited) if limited else ():
                if (controller, group) not in self._first_totals:
                    self._first_totals[controller, group] = _read_totals(controller, group, self._clock_s())

    def read(self, membership: bytes) -> Iterator[Limit]:
        for controller, line in self._lineages(membership).items():
            if limits := [limit for group in line if (limit := self._limit_in(controller, group, line[0]))]:
                yield min(limits, key=_slack)

    def _read_limit_in(self, controller: str, group: Cgroup, own: Cgroup) -> Limit | None:
        if (ceiling := self._ceiling(controller, group)) is None:
            return None
        was_hit, stalled_share, cores = self._change_in(controller, group)
        scope = redact_text(group.path)
        if controller == "cpu":
            return Limit("cpu", cores, ceiling, scope, "group", was_hit, stalled_share)
        if controller == "pids":
            # Before Linux 6.11, and in v1, a refused fork is counted where it was tried.
            was_hit = was_hit or self._change_in(controller, own).was_hit
            tasks = group.amount("pids.current")
            return None if tasks is None else Limit("processes", tasks, ceiling, scope, "group", was_hit)
        if (used_bytes := _read_unreclaimable_bytes(group)) is None:
            return None
        return Limit("memory", used_bytes, ceiling, scope, "group", was_hit, stalled_share, _read_oom_kills(group, own))

    def _read_change_in(self, controller: str, group: Cgroup) -> Change:
        last = _read_totals(controller, group, self._clock_s())
        first = self._first_totals.get((controller, group), last)
        was_hit = last.is_out_of_memory or (first.hits is not None and (last.hits or 0) > first.hits)
        if (sample_s := last.at_s - first.at_s) < SHORTEST_SAMPLE_S:
            return Change(was_hit)
        stalled_share = _rate(first.stalled_s, last.stalled_s, sample_s)
        # Throttled time is summed over the CPUs, so it can exceed the sample.
        return Change(was_hit, stalled_share and min(stalled_share, 1.0), _rate(first.cpu_s, last.cpu_s, sample_s))


def _lineages(mounts: list[Mount], membership: bytes) -> dict[str, list[Cgroup]]:
    paths = parse_cgroup_paths(membership)
    return {controller: lineage(controller, paths, mounts) for controller in CONTROLLERS}


def _slack(limit: Limit) -> tuple[float, float]:
    if limit.resource == "cpu":  # a wide quota that many share can throttle more than a narrow one
        return -(limit.stalled_share or 0), limit.limit
    return limit.limit - (limit.used or 0), limit.limit


def _rate(first_s: float | None, last_s: float | None, sample_s: float) -> float | None:
    return None if first_s is None or last_s is None else round(max(0, last_s - first_s) / sample_s, 3)


def _known_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _seconds(ticks: int | None, ticks_per_s: float) -> float | None:
    return None if ticks is None else ticks / ticks_per_s


def _read_ceiling(controller: str, group: Cgroup) -> float | None:
    if controller == "pids":
        return group.amount("pids.max")
    if controller == "memory":
        names = ("memory.max", "memory.high") if group.is_v2 else ("memory.limit_in_bytes",)
        return min((amount for amount in map(group.amount, names) if amount is not None), default=None)
    if group.is_v2:
        return parse_cpu_max(group.read("cpu.max"))
    return parse_cpu_max(group.read("cpu.cfs_quota_us") + b" " + group.read("cpu.cfs_period_us"))


def _read_totals(controller: str, group: Cgroup, at_s: float) -> Totals:
    if controller == "pids":
        return Totals(at_s, _read_own_events(controller, group).get("max"))
    if controller == "memory" and group.is_v2:
        hits = _known_sum(map(_read_own_events(controller, group).get, ("high", "max", "oom")))
        return Totals(at_s, hits, parse_full_stall_s(group.read("memory.pressure")))
    if controller == "memory":
        hits = _known_sum(map(group.amount, ("memory.failcnt", "memory.memsw.failcnt")))
        return Totals(at_s, hits, is_out_of_memory=bool(group.counts("memory.oom_control").get("under_oom")))
    stat = group.counts("cpu.stat")
    if group.is_v2:
        throttled_s, cpu_s = _seconds(stat.get("throttled_usec"), 1e6), _seconds(stat.get("usage_usec"), 1e6)
    else:  # cpuacct is here only where the two controllers are mounted together
        throttled_s, cpu_s = _seconds(stat.get("throttled_time"), 1e9), _seconds(group.amount("cpuacct.usage"), 1e9)
    return Totals(at_s, stat.get("nr_throttled"), throttled_s, cpu_s)


def _read_own_events(controller: str, group: Cgroup) -> dict[str, int]:
    """Where the kernel can, without the hits of descendants on limits of their own."""
    return group.counts(f"{controller}.events.local") or group.counts(f"{controller}.events")


def _read_unreclaimable_bytes(group: Cgroup) -> int | None:
    stat = group.counts("memory.stat")
    if not group.is_v2:  # its usage includes the kernel's caches, and it does not say how large they are
        return _known_sum(map(stat.get, ("total_active_anon", "total_inactive_anon", "total_unevictable")))
    all_bytes = group.amount("memory.current")
    cached_bytes = _known_sum(map(stat.get, ("active_file", "inactive_file", "slab_reclaimable")))
    return None if all_bytes is None or cached_bytes is None else max(0, all_bytes - cached_bytes)


def _read_oom_kills(group: Cgroup, own: Cgroup) -> int | None:
    if group.is_v2:
        return group.counts("memory.events").get("oom_kill")
    # v1 counts a kill only in the victim's cgroup.
    return _known_sum(each.counts("memory.oom_control").get("oom_kill") for each in {group, own})
