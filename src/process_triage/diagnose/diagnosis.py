"""Why a process is stuck: a pure function of one observation.

Each process gets a verdict of its own, leaves first. One that waits for a stuck descendant takes over its verdict.
"""

from msgspec.structs import replace

from process_triage.diagnose import verdicts
from process_triage.diagnose.waits import Waiting, is_private_mutex, waiting_of, waits_without_end
from process_triage.model.introspection import SEVERITIES, Diagnosis, Observation, Observed

BUSY_PERCENT = 50
WORKING_PERCENT = 5
FUTILE_CALLS_PER_S = 2000
JUST_WROTE_S = 2
LATELY_WROTE_S = 10
STEADY_LINES = 4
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
    say = verdicts.Verdicts(seen, observation)
    if seen.process.is_zombie:
        return say.zombie()
    if seen.process.state in ("T", "t"):
        return say.stopped()
    waits = [waiting_of(thread, seen) for thread in seen.threads]
    asleep = [wait for wait in waits if wait.thread.slept_through]
    is_busy = seen.activity.cpu_percent >= BUSY_PERCENT or seen.activity.was_runnable
    log_grew = any(log.grew for log in seen.logs)
    is_talking = log_grew or _wrote_within(seen, JUST_WROTE_S, STEADY_LINES)

    if stuck := _first(asleep, "lock"):
        cycle = _lock_cycle(seen.process.pid, observation)
        return say.lock_cycle(cycle) if cycle else say.file_lock(stuck)
    if stuck := _first(asleep if seen.activity.moved_bytes else waits, "output"):
        return say.blocked_output(stuck)
    if stuck := next((wait for wait in asleep if wait.thread.state == "D"), None):
        return say.disk_wait(stuck)
    awaited = _awaited_children(seen, waits, below)
    held_up = None if is_busy or log_grew else _stuck_child(seen, below, awaited, is_talking, observation)
    if held_up and (held_up.severity == "high" or not any(log.retry_line or log.loop_line for log in seen.logs)):
        return say.held_up_by(held_up)
    prompt = None if is_busy or log_grew else _first(waits, "terminal")
    if prompt and prompt is waits[0] and not prompt.is_inferred and "poll" not in prompt.thread.channel:
        return say.terminal_input(prompt)
    for log in seen.logs:
        if log.retry_line:
            return say.retrying(log)
    for log in seen.logs:
        if log.loop_line and not prompt and (log.quiet_s or 0) < LATELY_WROTE_S * 3:
            return say.looping(log)
    if is_busy:
        return _busy(seen, say, is_talking, observation.sample_s)
    if prompt and (not is_talking or (prompt.thread.slept_through and any(log.ends_in_prompt for log in seen.logs))):
        return say.terminal_input(prompt)
    is_moving = seen.activity.cpu_percent >= WORKING_PERCENT or (seen.activity.moved_bytes or 0) > 64
    if not is_moving and not is_talking and (stuck := _first(waits, "network")):
        return say.network(stuck)
    if awaited and not is_talking:
        return say.waiting_on_child(min(awaited, key=lambda child: (child.state != "working", child.chain)))
    is_parked = len(asleep) == len(waits) > 0 and all(wait.kind == "mutex" for wait in waits)
    if is_parked and (verdict := _all_on_mutexes(seen, say)):
        return verdict
    if not is_moving and not is_talking and (stuck := _first(asleep[:1], "input")) and stuck is waits[0]:
        return say.piped_input(stuck)
    if is_moving or is_talking or _wrote_within(seen, LATELY_WROTE_S, 2):
        return say.working()
    if seen.descriptors is None or (waits and waits[0].kind == "hidden" and waits[0].thread.slept_through):
        return say.unknown()
    return say.idle(waits[0] if waits else None)


def _first(waits: list[Waiting], kind: str) -> Waiting | None:
    return next((wait for wait in waits if wait.kind == kind), None)


def _wrote_within(seen: Observed, seconds: float, lines: int) -> bool:
    return any(log.quiet_s is not None and log.quiet_s < seconds and log.recent_lines >= lines for log in seen.logs)


def _busy(seen: Observed, say: verdicts.Verdicts, is_talking: bool, sample_s: float) -> Diagnosis:
    calls, moved = seen.activity.io_calls, seen.activity.moved_bytes
    if calls is None or moved is None:
        return say.working()
    if calls / sample_s >= FUTILE_CALLS_PER_S and moved < calls / 2:
        return say.futile_spin()
    if moved or is_talking or seen.activity.memory_changed or _wrote_within(seen, LATELY_WROTE_S, 2):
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
    """The children that it certainly waits for: in `wait`, or on a pipe that they write."""
    if _first(waits, "child"):
        return [child for child in below if child.state != "zombie"]
    writers = {pid for wait in waits if wait.kind == "input" and wait.on for pid in seen.peers.get(wait.on.fd, ())}
    if waits and waits[0].kind == "events" and not any(one.listening for one in seen.descriptors or ()):
        # An event loop that collects a command's output. A helper that it also writes to is a server, not a command.
        feeds = {pid for one in seen.descriptors or () if not one.readable for pid in seen.peers.get(one.fd, ())}
        drains = (one for one in seen.descriptors or () if one.kind == "pipe" and one.readable and one.fd > 0)
        writers |= {pid for one in drains for pid in seen.peers.get(one.fd, ())} - feeds
    return [child for child in below if child.chain[0] in writers]


def _stuck_child(
    seen: Observed, below: list[Diagnosis], awaited: list[Diagnosis], is_talking: bool, observation: Observation
) -> Diagnosis | None:
    """The worst-off child that holds this process up. An event loop names none, so any that is plainly stuck counts."""
    has_working_child = any(child.state == "working" for child in awaited)
    stuck = []
    for child in below:
        leaf = observation.processes.get(child.chain[-1])
        if child.state in ("working", "idle", "waiting_on_child", "zombie", "unknown"):
            continue
        if child.state == "waiting_for_input" and leaf and leaf.is_interactive_shell and child not in awaited:
            continue
        if child.state == "waiting_for_input" and child.severity == "none" and leaf:
            feeders = set(leaf.peers.get(0, ())) - {leaf.process.pid}
            is_asking = leaf.process.comm in ASKERS or any(log.ends_in_prompt for log in (*seen.logs, *leaf.logs))
            in_pipeline = bool(feeders & set(seen.children))
            if not in_pipeline and not is_talking and (is_asking or child in awaited):
                stuck.append(replace(child, severity="medium" if is_asking else "none"))
        elif child.state == "blocked_on_output" and has_working_child:
            continue  # a pipeline whose reader is slow
        elif child.severity == "high" or (not is_talking and (child in awaited or child.state == "waiting_for_input")):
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
