"""Threads that wait on locks in memory. The kernel cannot tell a deadlock from a pool at rest, but a stack can."""

import re
from collections import Counter
from collections.abc import Sequence

from process_triage.judge.stuck import effort
from process_triage.judge.stuck.drafts import HIDDEN_CALL, Draft, look_deeper
from process_triage.judge.stuck.waits import Observed, Waiting
from process_triage.model.introspection import ThreadDump
from process_triage.model.units import count_of, format_duration

HIDDEN_TIMEOUT_S = 2.0  # a wait whose timeout is hidden counts as having none after this long
LONG_LOCK_WAIT_S = 1.0
MOST_THREADS_NAMED = 4
WAKING_SIGNALS = frozenset(("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGIO", "SIGRT"))
FEWEST_SIGNALS_OF_GO = 20  # its runtime handles nearly all, and parks spare threads on locks
THREAD_START = re.compile(r"threading\.py|Thread\.java|concurrent")
JVM_THREAD = re.compile(
    r"VM (Thread|Periodic)|GC Thread|G1 |C[12] Compiler|Signal Dispatch|Finalizer|Reference Handl|Service Thread"
    r"|Monitor Deflati|Sweeper thread|Notification Th|Common-Cleaner|Attach Listener|process reaper|Z[A-Z]|Shenandoah"
)


def deadlock(seen: Observed) -> Draft | None:
    """Proved by the runtime, or by several threads that each wait for a different lock that is taken."""
    if circle := [one for one in seen.threads_dumped if one.is_in_deadlock]:
        doing = f"is deadlocked: its runtime reports a cycle of locks among {count_of(len(circle), 'thread')}"
        steps = "Have the threads take their locks in one order.", f"Only a restart frees it: pt kill {seen.pid}"
        return Draft(seen, "deadlocked", "high", doing, _where(circle), steps, for_s=_rested_s(seen, circle))
    takers = _takers(seen)
    places = {one.wait.lock_id or one.wait.thread_id for one in takers}
    if len(places) < 2 or not _others_only_tick(seen) or _a_sleeper_may_hold_it(seen, takers):
        return None
    doing = f"is deadlocked: {len(takers)} threads each wait for a lock that another holds"
    evidence = _where(_dumps_of(seen, takers)) or [_parked(seen, takers, "a mutex that is held")]
    steps = "Have the threads take their locks in one order.", look_deeper(seen)
    return Draft(seen, "deadlocked", "high", doing, evidence, steps, for_s=min(map(seen.rested_s, takers)))


def _a_sleeper_may_hold_it(seen: Observed, takers: Sequence[Waiting]) -> bool:
    """It would release the lock when it wakes. One that runs other code than the waiters is taken not to hold it."""
    sleepers = [one for one in _own_threads(seen) if one.need != "mutex"]
    if not seen.threads_dumped:
        return bool(sleepers)

    def functions(threads: Sequence[Waiting]) -> set[str]:
        frames = (frame for dump in _dumps_of(seen, threads) for frame in dump.frames)
        return {frame.partition(" (")[0] for frame in frames if not THREAD_START.search(frame)}

    return not functions(sleepers).isdisjoint(functions(takers))


def lock_wait(seen: Observed) -> Draft | None:
    """For a process that waits for nothing else that pt can name."""
    blocked = [one for one in seen.threads_dumped if one.lock_holder]
    if (takers := _takers(seen)) or blocked:
        dumps = blocked or _dumps_of(seen, takers)
        for_s = max(map(seen.rested_s, takers), default=None)
        doing = f"has {count_of(len(blocked or takers), 'thread')} waiting for a lock in memory that is held"
        evidence = _where(dumps) or [_parked(seen, takers, "a mutex that is held")]
        is_stuck = not effort.does_real_work(seen) and (for_s or 0) >= LONG_LOCK_WAIT_S
        steps = ["Find what the lock's holder is waiting for.", look_deeper(seen)]
        return Draft(seen, "waiting_on_lock", "medium" if is_stuck else "low", doing, evidence, steps, for_s=for_s)
    return None if _all_rest(seen) else _parked_threads(seen)


def _all_rest(seen: Observed) -> bool:
    return bool(seen.threads_dumped) and all(one.doing != "acquires" for one in seen.threads_dumped)


def _parked_threads(seen: Observed) -> Draft | None:
    own = _own_threads(seen)
    parked = [one for one in own if _is_parked(seen, one)]
    if (
        not own
        or own[0] not in parked
        or not _others_only_tick(seen)
        or seen.process.caught_signals.bit_count() >= FEWEST_SIGNALS_OF_GO
    ):
        return None
    if effort.reports_progress(seen) or (seen.listens and len(parked) < len(own)):
        return None
    is_java = len(own) < len(seen.waits)
    awaits_signal = not WAKING_SIGNALS.isdisjoint(seen.details.handled_signals or ()) and not is_java
    # A pool's threads share one lock. Java's threads wake now and then to try a monitor again.
    sharing = Counter(one.wait.lock_id for one in parked)
    apart = [one for one in (own if is_java else parked) if not one.wait.is_shared]
    apart = [one for one in apart if not one.wait.lock_id or sharing[one.wait.lock_id] <= 1]
    if (awaits_signal and len(apart) < 2) or (is_java and len(apart) < 3):
        return None
    for_s, evidence = min(map(seen.rested_s, parked)), [_parked(seen, parked, "a lock or condition")]
    is_sure = all(one.wait.has_timeout is False for one in parked) and any(one.wait.is_private for one in parked)
    is_sure &= not any(one.wait.is_shared for one in parked)  # another process can release that
    if is_sure and len(parked) == len(own) > 1 and not (awaits_signal or seen.children or is_java):
        doing = f"is deadlocked: all {len(own)} threads wait on locks or conditions, with no timeout"
        evidence.append("No thread is left to wake another, and it handles no signal that would.")
        steps = look_deeper(seen), f"Only a restart frees it: pt kill {seen.pid}"
        return Draft(seen, "deadlocked", "high", doing, evidence, steps, for_s=for_s)
    if len(parked) < len(own):
        evidence.append("Its other threads only wake on a timer, or to try a lock again.")
    unseen = [
        "Whether the locks are held. A program that waits for work or a signal looks the same; a stack would tell."
    ]
    unseen += [HIDDEN_CALL] * any(one.wait.call_is_hidden for one in parked)
    doing = "waits on a lock or condition in memory"
    is_suspect = len(apart) >= 2 and not awaits_signal and for_s >= HIDDEN_TIMEOUT_S
    return Draft(
        seen, "waiting_on_lock", "low", doing, evidence, [look_deeper(seen)], unseen, for_s, is_suspect=is_suspect
    )


def doubts(seen: Observed) -> list[str]:
    """What a calm answer leaves open."""
    own = _own_threads(seen)
    parked = [one for one in own if _is_parked(seen, one)]
    # An event loop's runtime always has spare threads.
    if seen.threads_dumped or not parked or own[0].wait.is_event_loop:
        return []
    return [
        f"{_parked(seen, parked, 'a lock or condition')} That is rest or a deadlock: pt why {seen.pid} --deep tells."
    ]


def _own_threads(seen: Observed) -> list[Waiting]:
    """Without a JVM's own, and its launcher, which only waits for the main thread."""
    if not any(one.wait.thread_name == "VM Thread" for one in seen.waits):
        return seen.waits
    return [one for one in seen.waits[1:] if not JVM_THREAD.match(one.wait.thread_name or "")]


def _is_parked(seen: Observed, waiting: Waiting) -> bool:
    if waiting.need != "mutex" or waiting.wait.has_timeout or not seen.lasted(waiting):
        return False
    all_rest = waiting.wait.has_timeout is False or not seen.view.ran(seen.pid)
    return all_rest or seen.rested_s(waiting) >= HIDDEN_TIMEOUT_S


def _takers(seen: Observed) -> list[Waiting]:
    acquiring = {one.thread_id for one in seen.threads_dumped if one.doing == "acquires"}
    takers = (one for one in seen.waits if one.wait.is_taken_lock or one.wait.thread_id in acquiring - {None})
    return [one for one in takers if one.need == "mutex" and seen.lasted(one)]


def _others_only_tick(seen: Observed) -> bool:
    """No thread is at work, or waits for anything from outside."""

    def ticks(one: Waiting) -> bool:
        return one.need == "mutex" or one.wait.kind in ("timer", "running") or one.wait.polls_only == "nothing"

    return not effort.does_real_work(seen) and all(map(ticks, _own_threads(seen)))


def _dumps_of(seen: Observed, threads: Sequence[Waiting]) -> list[ThreadDump]:
    ids = {one.wait.thread_id for one in threads}
    return [one for one in seen.threads_dumped if one.thread_id in ids]


def _rested_s(seen: Observed, dumps: Sequence[ThreadDump]) -> float | None:
    ids = {one.thread_id for one in dumps}
    return max((seen.rested_s(one) for one in seen.waits if one.wait.thread_id in ids), default=None)


def _where(dumps: Sequence[ThreadDump]) -> list[str]:
    return [
        f"Thread {one.name} waits for a lock"
        + (f" that {one.lock_holder} holds" if one.lock_holder else "")
        + (f", in {' <- '.join(one.frames[:2])}." if one.frames else ".")
        for one in dumps[:MOST_THREADS_NAMED]
    ]


def _parked(seen: Observed, threads: Sequence[Waiting], what: str) -> str:
    duration = format_duration(min(map(seen.rested_s, threads)))
    return f"{len(threads)} of its {count_of(seen.process.threads, 'thread')} slept on {what} for the last {duration}."
