"""From pools to what `pt pressure`, `pt` and `pt why` say of them."""

from collections.abc import Collection, Iterator, Mapping
from heapq import nlargest

from process_triage.judge.pools import MACHINE, Pool, Pools
from process_triage.model.containers import Container
from process_triage.model.pressure import NEARLY_FULL, UNITS, ResourceHolder, ResourceUse

MOST_HOLDERS = 5
LARGE_PART = 0.1  # of what is in use
LARGE_DELETED_MB = 100

Labels = Mapping[int, tuple[str, Container | None]]


def top_holders(pools: Pools, pool: Pool) -> list[tuple[int, float, float | None]]:
    """Each one's PID, its amount, and its own limit if it has one."""
    if pool.name == "descriptors" and pool.scope != MACHINE:
        own = (each for each in pools.by_name["descriptors"] if each.scope != MACHINE)
        fullest = nlargest(MOST_HOLDERS, own, key=lambda each: (each.share, each.used or 0))
        return [(pid, count, each.limit) for each in fullest for pid, count in each.held.items()]
    held = pools.credited(pool)
    return [(pid, held[pid], None) for pid in nlargest(MOST_HOLDERS, held, key=held.__getitem__) if held[pid]]


def use_of(
    pool: Pool, holders: list[tuple[int, float, float | None]], labels: Labels, doomed: Collection[int] | None = None
) -> ResourceUse:
    """`doomed` are the processes that `pt clean` would end, if that is known."""
    return ResourceUse(
        name=pool.name,
        used=None if pool.used is None else round(pool.used, 1),
        limit=None if pool.limit is None else round(pool.limit, 1),
        unit=UNITS[pool.name],
        scope=pool.scope,
        freed_by_clean=None if doomed is None else round(pool.freed_by_ending(doomed), 1),
        holders=tuple(
            ResourceHolder(pid, labels[pid][0], round(amount, 1), limit, _largest_file(pool, pid), labels[pid][1])
            for pid, amount, limit in holders
        ),
    )


def _largest_file(pool: Pool, pid: int) -> str | None:
    its_own = (file for file, holders in pool.files.items() if pid in holders)
    return largest.path if (largest := max(its_own, key=lambda file: file.size_bytes, default=None)) else None


def parts_played_by(pools: Pools, members: Collection[int]) -> Iterator[tuple[Pool, int, float]]:
    """Each pool that is running out through one of these processes, with that one's PID and amount."""
    for name, some in pools.by_name.items():
        for pool in sorted(some, key=lambda pool: -pool.share):
            if pool.share <= NEARLY_FULL and name != "deleted_files":
                break
            held = pools.credited(pool)
            amount, pid = max(((held[pid], pid) for pid in members if pid in held), default=(0, 0))
            is_to_blame = pool.share > NEARLY_FULL and amount >= LARGE_PART * (pool.used or 0)
            if amount and (is_to_blame or (name == "deleted_files" and amount >= LARGE_DELETED_MB)):
                yield pool, pid, amount
                break
