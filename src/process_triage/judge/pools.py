"""Each limit that processes share, how full it is, and how much of it each holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from process_triage.model.pressure import NEARLY_FULL, ResourceName
from process_triage.model.snapshot import Process
from process_triage.model.units import BYTES_PER_MB
from process_triage.model.usage import Amount, Capacity, DeletedFile, Usage

MACHINE = "the machine"
LOWEST_REAL_LIMIT = 16  # a sandboxed program lowers its own to about what it has, on purpose


class Pool(Struct, frozen=True):
    """Amounts are in the resource's unit."""

    name: ResourceName
    used: float | None
    limit: float | None
    scope: str
    held: Mapping[int, float]  # by PID
    files: Mapping[DeletedFile, Collection[int]] = {}  # each with its holders, who share it

    @property
    def share(self) -> float:
        return (self.used or 0) / self.limit if self.limit else 0.0

    def freed_by_ending(self, pids: Collection[int]) -> float:
        if self.files:
            return (
                sum(file.size_bytes for file, holders in self.files.items() if all(p in pids for p in holders))
                / BYTES_PER_MB
            )
        return sum(amount for pid, amount in self.held.items() if pid in pids)


class Pools:
    """`usage` may cover only some of the table, and sums over it are then too low."""

    def __init__(
        self,
        capacity: Capacity,
        table: Mapping[int, Process],
        usage: Mapping[int, Usage],
        observer_pid: int,
        shares_kb: Mapping[int, int | None],
    ) -> None:
        self.usage = {pid: held for pid, held in usage.items() if pid != observer_pid}
        self._capacity, self._own, self._shares_kb = capacity, usage.get(observer_pid), shares_kb
        self._table = {pid: row for pid, row in table.items() if pid != observer_pid and not row.is_kernel_thread}
        self.by_name: dict[ResourceName, list[Pool]] = {
            "memory": list(self._memory()),
            "swap": list(self._swap()),
            "deleted_files": list(self._deleted_files()),
            "inotify_watches": list(self._inotify("inotify_watches", capacity.most_watches, sum)),
            "inotify_instances": list(self._inotify("inotify_instances", capacity.most_watchers, len)),
            "descriptors": list(self._descriptors()),
            "processes": list(self._processes()),
        }

    def headlines(self) -> list[Pool]:
        """One for each resource: the fullest."""
        return [max(pools, key=lambda pool: (pool.share, pool.used or 0)) for pools in self.by_name.values() if pools]

    def credited(self, pool: Pool) -> Mapping[int, float]:
        """Whom to name for how much of it."""
        return _with_broods(self._table, pool.held) if pool.name == "processes" else pool.held

    def _memory(self) -> Iterator[Pool]:
        held_mb = {
            pid: share_kb / 1024 if (share_kb := self._shares_kb.get(pid)) is not None else row.rss_bytes / BYTES_PER_MB
            for pid, row in self._table.items()
        }
        yield _in_mb("memory", self._capacity.memory_bytes, MACHINE, held_mb)
        own = {_group_scope(limit.scope) for limit in self._own.group_limits} if self._own else ()
        for scope, amount, members in self._groups("memory"):
            pool = _in_mb("memory", amount, scope, {pid: held_mb[pid] for pid in members})
            if scope in own or pool.share > NEARLY_FULL:  # a half-full service must not stand for the machine
                yield pool

    def _swap(self) -> Iterator[Pool]:
        if self._capacity.swap_bytes.limit:
            held_mb = {pid: usage.swap_bytes / BYTES_PER_MB for pid, usage in self.usage.items()}
            yield _in_mb("swap", self._capacity.swap_bytes, MACHINE, held_mb)

    def _groups(self, resource: str) -> Iterator[tuple[str, Amount, list[int]]]:
        amounts: dict[str, Amount] = {}
        members: dict[str, list[int]] = defaultdict(list)
        for pid, usage in (*self.usage.items(), *([(None, self._own)] if self._own else [])):
            for limit in usage.group_limits:
                if limit.resource == resource:
                    amounts[limit.scope] = Amount(int(limit.used or 0), int(limit.limit))
                    members[limit.scope] += [pid] if pid else []
        return ((_group_scope(scope), amount, members[scope]) for scope, amount in amounts.items())

    def _deleted_files(self) -> Iterator[Pool]:
        first: dict[tuple[int, int], DeletedFile] = {}
        by_system: dict[str, dict[DeletedFile, set[int]]] = defaultdict(lambda: defaultdict(set))
        for pid, usage in self.usage.items():
            for seen in usage.deleted_files:
                file = first.setdefault(seen.key, seen)
                by_system[file.file_system][file].add(pid)
        pools = [_deleted_on({name: files}) for name, files in by_system.items()]
        yield from (pool for pool in pools if pool.share > NEARLY_FULL and len(pools) > 1)
        yield _deleted_on(by_system) if self.usage or self._own else Pool("deleted_files", None, None, MACHINE, {})

    def _inotify(
        self, name: ResourceName, limit: int | None, measure: Callable[[Sequence[int]], int]
    ) -> Iterator[Pool]:
        by_user: dict[int | None, dict[int, float]] = defaultdict(dict, {self._own.uid: {}} if self._own else {})
        for pid, usage in self.usage.items():
            if usage.watches:
                by_user[usage.uid][pid] = measure(usage.watches)
        return (Pool(name, sum(held.values()), limit, _user_scope(uid), held) for uid, held in by_user.items())

    def _descriptors(self) -> Iterator[Pool]:
        counts = {pid: usage.descriptors for pid, usage in self.usage.items() if usage.descriptors is not None}
        yield Pool("descriptors", *self._capacity.open_files, MACHINE, counts)
        for pid, count in counts.items():
            if (limit := self.usage[pid].most_descriptors or 0) >= LOWEST_REAL_LIMIT:
                yield Pool("descriptors", count, limit, f"PID {pid}", {pid: count})

    def _processes(self) -> Iterator[Pool]:
        """The kernel counts threads, and zombies too."""
        yield Pool("processes", *self._capacity.threads, MACHINE, self._threads_of(self._table))
        for scope, amount, members in self._groups("processes"):
            yield Pool("processes", *amount, scope, self._threads_of(members))
        by_user = defaultdict(list)
        for pid, usage in self.usage.items():
            by_user[usage.uid].append(pid)
        for uid in by_user.keys() - {0, None}:  # the limit does not bind root
            held = self._threads_of(by_user[uid])
            busiest = self.usage[max(_with_broods(self._table, held).items(), key=lambda item: item[1])[0]]
            limits = (each.most_processes for each in (busiest, self._own) if each and each.uid == uid)
            if limit := min((each for each in limits if each and each >= LOWEST_REAL_LIMIT), default=None):
                yield Pool("processes", sum(held.values()), limit, _user_scope(uid), held)

    def _threads_of(self, pids: Iterable[int]) -> dict[int, float]:
        return {pid: self._table[pid].threads for pid in pids}


def _with_broods(table: Mapping[int, Process], threads: Mapping[int, float]) -> dict[int, float]:
    """A child with one thread and no children counts towards its parent: that is who keeps making them."""
    parents = {table[pid].ppid for pid in threads}
    totals: dict[int, float] = defaultdict(int)
    for pid, count in threads.items():
        parent = table[pid].ppid
        totals[parent if count == 1 and pid not in parents and parent in threads and parent != 1 else pid] += count
    return totals


def _in_mb(name: ResourceName, amount_bytes: Amount, scope: str, held_mb: Mapping[int, float]) -> Pool:
    used_mb, limit_mb = (None if each is None else each / BYTES_PER_MB for each in amount_bytes)
    return Pool(name, used_mb, limit_mb, scope, held_mb)


def _deleted_on(by_system: Mapping[str, Mapping[DeletedFile, Collection[int]]]) -> Pool:
    files = {file: holders for some in by_system.values() for file, holders in some.items()}
    held_bytes: Counter[int] = Counter()
    for file, holders in files.items():
        held_bytes.update(dict.fromkeys(holders, file.size_bytes))
    used_bytes = sum(file.size_bytes for file in files)
    free_bytes = sum(next(iter(some)).free_bytes for some in by_system.values())
    scope = f"the file system at {next(iter(by_system))}" if len(by_system) == 1 else "local file systems"
    held_mb = {pid: size_bytes / BYTES_PER_MB for pid, size_bytes in held_bytes.items()}
    return Pool(
        "deleted_files",
        used_bytes / BYTES_PER_MB,
        (used_bytes + free_bytes) / BYTES_PER_MB or None,
        scope,
        held_mb,
        files,
    )


def _group_scope(path: str) -> str:
    return "this container" if path == "/" else f"cgroup {path}"


def _user_scope(uid: int | None) -> str:
    return f"user {uid}"
