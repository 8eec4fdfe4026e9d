"""Waits for a lock that another process holds: in the kernel, by polling, or in PostgreSQL."""

import re
from collections.abc import Mapping
from itertools import pairwise

from msgspec.structs import replace

from process_triage.judge.stuck import effort
from process_triage.judge.stuck.drafts import Draft, Follow, behind, sleeps
from process_triage.judge.stuck.waits import Observed, Waiting, path_into_circle
from process_triage.judge.view import View
from process_triage.model.introspection import Severity
from process_triage.model.snapshot import FileLock

LONG_WAIT_S, SHORT_HOLD_S = 60.0, 1.0
SLOWEST_POLL_S, LONGEST_TURN_S = 5.0, 2.0
# SQLite locks these bytes of a database. Its -shm file has the writer's lock in WAL mode.
SQLITE_PENDING, SQLITE_SHARED, SQLITE_WAL_WRITER = 0x40000000, 0x40000002, 120
SQLITE_WAKES_PER_S = 6  # its busy handler sleeps for 0.1 s at most
BACKEND_TITLE = re.compile(r"postgres: (?:\S+: )?\S+ (?P<database>\S+) (?:\[local\]|\S+\(\d+\)) (?P<activity>.+)")
STANDBY_WAIT = re.compile(r" waiting for [0-9A-F]+/[0-9A-F]+$")
RELATION_FILE = re.compile(r"/base/\d+/\d{5,}$")  # the catalogs have shorter numbers


def kernel_lock(seen: Observed, waiting: Waiting, endless: Mapping[int, int], follow: Follow) -> Draft:
    if seen.pid in endless:
        return _cycle(seen, waiting, endless)
    path, holders = seen.details.awaited_lock, seen.view.snapshot.lock_waits.get(seen.pid)
    lock = f"the lock on {path}" if path else "a file lock"
    found = Draft(seen, "waiting_on_lock", "high", "", sleeps(seen, waiting), for_s=seen.rested_s(waiting))
    if not holders:
        step = "Run pt as root to find the holder."
        return replace(found, doing=f"waits for {lock}, whose holder cannot be seen", steps=[step])
    if (holder := follow(holders[0])) and _is_accept_lock(seen, holder):
        return Draft(seen, "idle", "none", "waits for its turn to accept a client", found.evidence)
    view = seen.view
    is_a_peer = holder and view.identity(holder.pid).argv == view.identity(seen.pid).argv
    if is_a_peer and (found.for_s or 0) < LONGEST_TURN_S:
        found = replace(found, severity="low").adding("The holder runs the same command, so they may take turns.")
    return _held_by(found, lock, holders[0], follow)


def _is_accept_lock(seen: Observed, holder: Draft) -> bool:
    """The workers of a pre-fork server queue for it, and the one that has it waits for a client."""
    own = {one.inode for one in seen.sockets.listeners if not one.queued}
    is_serving = any(not one.is_outgoing for one in seen.sockets.connections)
    shares = any(one.inode in own for one in holder.seen.sockets.listeners)
    return shares and not is_serving and not holder.is_held


def _held_by(found: Draft, lock: str, pid: int, follow: Follow, holds: str = "holds") -> Draft:
    seen, holder = found.seen, follow(pid)
    doing, steps = f"waits for {lock}, which {seen.name_of(pid)} {holds}", [f"Look at the holder: pt why {pid}"]
    found = replace(found, doing=doing, culprit=pid, steps=[*steps, *found.steps])
    if holder is None:
        return found
    if not holder.is_held and any(link.state == "working" for link in holder.links()):
        severity: Severity = "medium" if (found.for_s or 0) >= LONG_WAIT_S else "low"
        found = replace(found, severity=severity).adding("The holder is at work, so it may only have to wait its turn.")
    if holder.state == "waiting_for_input" and holder.is_held:
        holder = replace(holder, steps=[f"PID {pid} holds the lock at a prompt. Commit, roll back or quit there."])
    holder = holder if holder.is_held else replace(holder, doing=f"holds the lock, and {holder.doing}")
    return behind(found, holder).at_least(holder.severity if holder.is_held else "low")


def _cycle(seen: Observed, waiting: Waiting, endless: Mapping[int, int]) -> Draft:
    """From a waiter into its circle of waits, ending with the process that closes it."""
    view, path = seen.view, path_into_circle(endless, seen.pid)

    def awaited(waiter: int, holder: int) -> str:
        lock = view.details(waiter).awaited_lock
        return f"waits for {seen.name_of(holder)}" + (f", which holds {lock}" if lock else " to exit")

    then = None
    for waiter, holder in reversed(list(pairwise(path[1:]))):
        then = Draft(Observed(view, waiter), "deadlocked", "high", awaited(waiter, holder), then=then)
    evidence = [f"{seen.name_of(waiter)} {awaited(waiter, holder)}." for waiter, holder in pairwise(path)]
    summary = f"{seen.name} is deadlocked in a cycle of file locks: {' -> '.join(map(str, path))}."
    steps = [f"End one process of the cycle: pt kill {path[-2]}", "Take each lock once, and all in one order."]
    doing, for_s, unseen = awaited(*path[:2]), seen.rested_s(waiting), []
    parents = [each for each in path if each not in view.snapshot.lock_waits]
    if parent := next((each for each in parents if not endless.keys() >= set(view.living_children(each))), None):
        unseen = [f"PID {parent} may be waiting for another of its children, whose exit would break the cycle."]
        del steps[0]
    return Draft(seen, "deadlocked", "high", doing, evidence, steps, unseen, for_s, path[1], then, summary=summary)


def polled_lock(seen: Observed) -> FileLock | None:
    """Another's lock on a file that it has open, while it sleeps in short steps."""
    sleepers = [one for one in seen.waits if one.wait.kind in ("timer", "running") or one.wait.polls_only == "nothing"]
    foreign = [lock for lock in seen.details.file_locks if lock.holder != seen.pid]
    if not foreign or not sleepers or effort.is_busy(seen):
        return None
    is_quick = any((one.wait.wakes or 0) >= max(2, SQLITE_WAKES_PER_S * seen.sample_s) for one in sleepers)
    is_quick |= any(one.wait.wakes is None and seen.rested_s(one) < 1 / SQLITE_WAKES_PER_S for one in sleepers)
    is_polling = any(seen.rested_s(one) < SLOWEST_POLL_S for one in sleepers)
    return next((lock for lock in foreign if _is_in_its_way(seen, lock, is_quick, is_polling)), None)


def _is_in_its_way(seen: Observed, lock: FileLock, is_quick: bool, is_polling: bool) -> bool:
    file = next(one for one in seen.held if one.fd == lock.fd)
    if lock.first_byte == 0 and lock.last_byte is None:  # a child that inherited the lock shows it too
        return lock.is_exclusive and is_polling and not file.locked and file.writable and file.fd > 2
    own = [each for each in seen.details.file_locks if each.fd == lock.fd and each.holder == seen.pid]
    if any(each.is_exclusive and each.first_byte == SQLITE_PENDING for each in own):  # it waits to commit
        return is_quick and lock.first_byte == SQLITE_SHARED
    if file.path.endswith("-shm"):
        return is_quick and lock.is_exclusive and lock.first_byte == SQLITE_WAL_WRITER
    return is_quick and lock.is_exclusive and not own


def polling_wait(seen: Observed, follow: Follow) -> Draft | None:
    if (lock := polled_lock(seen)) is None or lock.holder not in seen.view.table:
        return None
    path = next(one.path for one in seen.held if one.fd == lock.fd).removesuffix("-shm")
    holder = follow(lock.holder)
    held_s = holder.seen.all_rested_s if holder else 0.0
    evidence = [f"It has {path} open and sleeps in short steps, and that lock was held all through the sample."]
    unseen = [
        "The kernel does not list those who poll for a lock. A program that only reads the file can look the same."
    ]
    severity: Severity = "medium" if held_s >= SHORT_HOLD_S else "low"
    found = Draft(seen, "waiting_on_lock", severity, "", evidence, (), unseen)
    return _held_by(found, f"the lock on {path}", lock.holder, follow)


def _title(view: View, pid: int) -> re.Match[str] | None:
    is_postgres = view.table[pid].comm in ("postgres", "postmaster")
    return BACKEND_TITLE.fullmatch(" ".join(view.identity(pid).argv or ()).strip()) if is_postgres else None


def waits_in_postgres(view: View, pid: int) -> bool:
    return bool((title := _title(view, pid)) and title["activity"].endswith(" waiting"))


def open_transactions(view: View, pid: int) -> list[int]:
    """The other backends of a waiting backend's database that may hold a lock, the likeliest first."""
    own = _title(view, pid)
    titles = {other: _title(view, other) for other in view.living_children(view.table[pid].ppid) if other != pid}
    activities = {
        other: title["activity"]
        for other, title in titles.items()
        if title and own and title["database"] == own["database"]
    }
    tables = {one.path for one in view.descriptors(pid) if RELATION_FILE.search(one.path)}

    def rank(other: int) -> tuple[bool, bool, float]:
        rested_s = max((wait.rested_s or 0 for wait in view.details(other).waits or ()), default=0)
        shares_a_table = any(one.path in tables for one in view.descriptors(other))
        return bool(tables) and not shares_a_table, not activities[other].startswith("idle in"), -rested_s

    busy = (other for other, doing in activities.items() if doing != "idle" and not doing.endswith(" waiting"))
    # With no transaction open, only a session's advisory lock can be in the way.
    return sorted(busy, key=rank) or sorted((other for other in activities if activities[other] == "idle"), key=rank)


def postgres_wait(seen: Observed, follow: Follow) -> Draft | None:
    view, title = seen.view, _title(seen.view, seen.pid)
    if title and STANDBY_WAIT.search(title["activity"]):
        return _standby_wait(seen, title["activity"])
    if not title or not waits_in_postgres(view, seen.pid):
        return None
    ask = f"Have PostgreSQL name the holder: SELECT pg_blocking_pids({seen.pid});"
    evidence, holders = [f"Its title says: {title['activity']}."], open_transactions(view, seen.pid)
    found = Draft(
        seen, "waiting_on_lock", "low", "waits for a lock in PostgreSQL", evidence, [ask], for_s=seen.all_rested_s
    )
    if not holders or not (holding := _title(view, holders[0])):
        return found.at_least("medium")
    found = found.adding(f"The title of PID {holders[0]}, in the same database, says: {holding['activity']}.")
    if len(holders) > 1:
        others = ", ".join(map(str, holders[1:6]))
        found = found.adding(unseen=[f"Titles do not say who holds which lock. It could also be PID {others}."])
    holder, is_unsure = follow(holders[0]), len(holders) > 1 or holding["activity"] == "idle"
    is_forgotten = holding["activity"].startswith("idle in") and holder and holder.seen.all_rested_s >= SHORT_HOLD_S
    is_long = seen.all_rested_s >= SHORT_HOLD_S
    found = found.at_least("high" if is_forgotten else "medium" if is_long else "low")
    found = found.adding(steps=["Have the holder's client commit or roll back."] if is_forgotten else [])
    return _held_by(found, "a lock in PostgreSQL", holders[0], follow, "probably holds" if is_unsure else "holds")


def _standby_wait(seen: Observed, activity: str) -> Draft:
    doing, for_s = "waits for a synchronous standby to confirm its commit", seen.all_rested_s
    steps = ["Check the standbys in pg_stat_replication against synchronous_standby_names."]
    severity: Severity = "high" if for_s >= SHORT_HOLD_S else "low"
    return Draft(seen, "waiting_on_network", severity, doing, [f"Its title says: {activity}."], steps, for_s=for_s)


def open_transaction(seen: Observed) -> Draft | None:
    if not (title := _title(seen.view, seen.pid)) or not title["activity"].startswith("idle in"):
        return None
    accepted = (one for one in seen.held if one.was_accepted)
    clients = [f"Its client is {seen.name_of(pid)}." for one in accepted for pid in seen.view.peers(one)[:1]]
    return Draft(seen, "idle", "low", "is idle in an open transaction", clients)
