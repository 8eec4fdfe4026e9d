"""Why a process is stuck: a pure function of one observation.

Each process gets a verdict of its own, leaves first. One that waits for a stuck descendant takes over its verdict.
"""

from msgspec.structs import replace

from process_triage.diagnose import verdicts
from process_triage.diagnose.waits import Waiting, is_epoll, is_private_mutex, waiting_of, waits_without_end
from process_triage.model.introspection import SEVERITIES, Diagnosis, Observation, Observed

BUSY_PERCENT = 50
WORKING_PERCENT = 5
FUTILE_CALLS_PER_S = 2000
JUST_WROTE_S = 2
LATELY_WROTE_S = 10
LOOP_PAUSE_S = 30
STEADY_LINES = 4
WAKEUP_BYTES = 64  # an event loop moves a few bytes just to wake itself
# These read stdin to ask a question. Any other child that reads its parent's pipe may be a server at rest.
ASKERS = frozenset({"sh", "bash", "dash", "zsh", "git", "ssh", "sudo", "apt", "apt-get", "dpkg", "rm", "cp", "mv"})


def diagnose(observation: Observation) -> Diagnosis:
    processes = observation.processes
    if observation.pid not in processes:
        return verdicts.gone(observation.pid)
    family = [observation.pid]
    for pid in family:
        family.extend(child for child in processes[pid].children if child in processes and child != observation.pid)
    found: dict[int, Diagnosis] = {}
    for pid in reversed(family):
        below = [found[child] for child in processes[pid].children if child in found]
        found[pid] = _diagnose_one(processes[pid], below, observation)
    return verdicts.with_context(found[observation.pid], observation)


def _diagnose_one(seen: Observed, below: list[Diagnosis], observation: Observation) -> Diagnosis:
    """What the kernel shows for certain comes first, then what the log says, then what can be inferred."""
    say = verdicts.Verdicts(seen, observation)
    if seen.process.is_zombie:
        return say.zombie()
    if seen.process.state in ("T", "t"):
        return say.stopped()
    waits = [waiting_of(thread, seen) for thread in seen.threads]
    if blocked := _blocked(seen, waits, say, observation):
        return blocked
    awaited = _awaited_children(seen, waits, below)
    held_up = _stuck_child(seen, below, awaited, observation)
    retrying = next((log for log in seen.logs if log.retry_line), None)
    looping = next((log for log in seen.logs if log.loop_line and (log.quiet_s or 0) < LOOP_PAUSE_S), None)
    if held_up and (held_up.severity == "high" or held_up.state == "waiting_for_input" or not (retrying or looping)):
        return say.held_up_by(held_up)
    prompt = None if _is_active(seen) else _first(waits, "terminal")
    # An event loop may keep an eye on its terminal all the time, so its log speaks first.
    if prompt and prompt is waits[0] and not is_epoll(prompt.thread):
        return say.terminal_input(prompt)
    if retrying:
        return say.retrying(retrying)
    if looping:
        return say.looping(looping)
    if _is_busy(seen):
        return _busy(seen, say, observation.sample_s)
    if prompt and (not _is_talking(seen) or any(log.ends_in_prompt for log in seen.logs)):
        return say.terminal_input(prompt)
    verdict = _at_rest(seen, waits, awaited, say)
    return _idle_above(seen, verdict, below, say, observation) if verdict.state == "idle" else verdict


def _idle_above(
    seen: Observed, idle: Diagnosis, below: list[Diagnosis], say: verdicts.Verdicts, observation: Observation
) -> Diagnosis:
    """An event loop, or a wait with a timeout, does not say whether it waits for a child."""
    if (
        len(below) == 1
        and below[0].state == "waiting_on_network"
        and not any(one.listening for one in seen.descriptors or ())
    ):
        caller = observation.processes[below[0].chain[-1]]
        if not any(map(is_epoll, caller.threads)):  # else it may be a helper that keeps a connection alive
            return say.held_up_by(below[0])
    waiting = [child for child in below if child.state in ("waiting_for_input", "waiting_on_network")]
    return say.idle_above(idle, waiting[:3])


def _blocked(
    seen: Observed, waits: list[Waiting], say: verdicts.Verdicts, observation: Observation
) -> Diagnosis | None:
    asleep = [wait for wait in waits if wait.thread.slept_through]
    if stuck := _first(asleep, "lock"):
        cycle = _lock_cycle(seen.process.pid, observation)
        return say.lock_cycle(cycle) if cycle else say.file_lock(stuck)
    # An event loop wakes for its timers while its output is stuck.
    if stuck := _first([wait for wait in waits if wait in asleep or _loops_in_vain(wait, seen)], "output"):
        return say.blocked_output(stuck)
    if stuck := next((wait for wait in asleep if wait.thread.state == "D"), None):
        return say.disk_wait(stuck)
    return None


def _loops_in_vain(wait: Waiting, seen: Observed) -> bool:
    return is_epoll(wait.thread) and (seen.activity.moved_bytes or 0) <= WAKEUP_BYTES


def _at_rest(seen: Observed, waits: list[Waiting], awaited: list[Diagnosis], say: verdicts.Verdicts) -> Diagnosis:
    if _is_active(seen) or (seen.activity.moved_bytes or 0) > WAKEUP_BYTES:
        return say.working()
    is_talking = _is_talking(seen)
    # An event loop that is still talking may only be keeping a connection alive.
    if (stuck := _first(waits, "network")) and not (is_talking and is_epoll(stuck.thread)):
        return say.network(stuck)
    if awaited and not is_talking:
        return say.waiting_on_child(awaited[0])
    is_parked = bool(waits) and all(wait.kind == "mutex" and wait.thread.slept_through for wait in waits)
    if is_parked and (verdict := _all_on_mutexes(seen, say)):
        return verdict
    if waits and waits[0].kind == "input" and waits[0].thread.slept_through:
        return say.piped_input(waits[0])
    if seen.activity.cpu_percent >= WORKING_PERCENT or _wrote_within(seen, LATELY_WROTE_S, 2):
        return say.working()
    if seen.descriptors is None or (waits and waits[0].kind == "hidden" and waits[0].thread.slept_through):
        return say.unknown()
    return say.idle(waits[0] if waits else None)


def _is_busy(seen: Observed) -> bool:
    return seen.activity.cpu_percent >= BUSY_PERCENT or seen.activity.was_runnable


def _is_active(seen: Observed) -> bool:
    return _is_busy(seen) or any(log.grew for log in seen.logs)


def _is_talking(seen: Observed) -> bool:
    return any(log.grew for log in seen.logs) or _wrote_within(seen, JUST_WROTE_S, STEADY_LINES)


def _first(waits: list[Waiting], kind: str) -> Waiting | None:
    return next((wait for wait in waits if wait.kind == kind), None)


def _wrote_within(seen: Observed, seconds: float, lines: int) -> bool:
    steady = (log for log in seen.logs if log.recent_lines >= lines and not log.is_startup_only)
    return any(log.quiet_s is not None and log.quiet_s < seconds for log in steady)


def _busy(seen: Observed, say: verdicts.Verdicts, sample_s: float) -> Diagnosis:
    calls, moved = seen.activity.io_calls, seen.activity.moved_bytes
    if calls is None or moved is None:
        return say.working()
    if calls / sample_s >= FUTILE_CALLS_PER_S and moved < calls / 2:
        return say.futile_spin()
    if moved or seen.activity.memory_changed or _is_talking(seen) or _wrote_within(seen, LATELY_WROTE_S, 2):
        return say.working()
    return say.silent_spin()


def _all_on_mutexes(seen: Observed, say: verdicts.Verdicts) -> Diagnosis | None:
    endless = [waits_without_end(thread) for thread in seen.threads]
    if False in endless:
        return None  # a timer will wake it
    can_be_woken = None in endless or seen.children or len(seen.threads) == 1
    if can_be_woken or not any(is_private_mutex(thread) for thread in seen.threads):
        return say.mutex_wait(timeout_is_hidden=None in endless)
    return say.mutex_deadlock()


def _awaited_children(seen: Observed, waits: list[Waiting], below: list[Diagnosis]) -> list[Diagnosis]:
    """The children that it waits for, in `wait` or on a pipe that they write. Working ones come first."""
    held = seen.descriptors or ()
    awaited = set(seen.children) if _first(waits, "child") else set()
    if waits and waits[0].kind == "input" and waits[0].on:
        awaited |= set(seen.peers.get(waits[0].on.fd, ()))
    elif waits and waits[0].kind == "events" and not any(one.listening for one in held):
        # It collects a command's output. A child that it also writes to is a server or a pool's worker.
        fed = {pid for one in held if not one.readable for pid in seen.peers.get(one.fd, ())}
        drains = (one for one in held if one.kind == "pipe" and one.readable and one.fd > 0)
        awaited |= {pid for one in drains for pid in seen.peers.get(one.fd, ())} - fed
    alive = [child for child in below if child.chain[0] in awaited and child.state != "zombie"]
    return sorted(alive, key=lambda child: child.state != "working")


def _stuck_child(
    seen: Observed, below: list[Diagnosis], awaited: list[Diagnosis], observation: Observation
) -> Diagnosis | None:
    """The worst-off child that holds this process up. An event loop names none, so any that is plainly stuck counts."""
    stuck = []
    for child in below:
        is_awaited, leaf = child in awaited, observation.processes.get(child.chain[-1])
        if child.state in ("working", "idle", "waiting_on_child", "zombie", "unknown"):
            continue
        if child.state == "waiting_for_input" and child.severity != "none":
            # A spinner or a heartbeat does not answer a prompt. A shell at its own prompt asks nothing.
            if is_awaited or child.severity != "low":
                stuck.append(child)
        elif _is_active(seen) and child.state != "deadlocked":
            continue
        elif child.state == "waiting_for_input" and leaf:
            is_asking = leaf.process.comm in ASKERS or any(log.ends_in_prompt for log in (*seen.logs, *leaf.logs))
            in_pipeline = bool(set(leaf.peers.get(0, ())) & set(seen.children) - {leaf.process.pid})
            if not in_pipeline and (is_asking or is_awaited):
                stuck.append(replace(child, severity="medium" if is_asking else "none"))
        elif child.state == "blocked_on_output" and awaited and awaited[0].state == "working":
            continue  # a pipeline whose reader is slow
        elif child.severity == "high" or (is_awaited and not _is_talking(seen)):
            stuck.append(child)
    return min(stuck, key=lambda child: SEVERITIES.index(child.severity), default=None)


def _lock_cycle(start: int, observation: Observation) -> list[int]:
    """The way from a lock's waiter into a circle of waits, ending with the process that closes it; else empty."""
    paths, visited = [[start]], set()
    while paths:
        path = paths.pop()
        if (seen := observation.processes.get(path[-1])) is None or path[-1] in visited:
            continue
        visited.add(path[-1])
        kinds = {waiting_of(thread, seen).kind for thread in seen.threads if thread.slept_through}
        waited_for = seen.lock_holders if "lock" in kinds else seen.children if "child" in kinds else ()
        for other in waited_for:
            # Another thread of the same process may yet release the lock.
            if other in path and (other != path[-1] or len(seen.threads) == 1):
                return [*path, other]
            paths.append([*path, other])
    return []
