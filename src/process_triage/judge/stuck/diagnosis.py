"""Why a process is stuck, from a snapshot and from what the logs say.

Each process is diagnosed by itself, leaves first. One that waits for a stuck descendant takes over its diagnosis.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from process_triage import debug
from process_triage.judge import activity
from process_triage.judge.stuck.waits import Need, Observed, Waiting, endless_waits, with_descendants
from process_triage.judge.stuck.wording import DiagnosisWriter, Draft, finished
from process_triage.judge.view import View
from process_triage.model.introspection import SEVERITIES, Diagnosis
from process_triage.model.logs import LogReading

BUSY_CPU_PCT = 50
NOTABLE_GROWTH_BYTES = 256 * 1024
JUST_WROTE_S = 2
LATELY_WROTE_S = 10
LOOP_PAUSE_S = 30
STEADY_LINES = 4
WAKEUP_BYTES = 64  # an event loop moves a few bytes just to wake itself
# These read stdin to ask a question. Any other child that reads its parent's pipe may be a server at rest.
ASKERS = frozenset({"sh", "bash", "dash", "zsh", "git", "ssh", "sudo", "apt", "apt-get", "dpkg", "rm", "cp", "mv"})


def diagnose(view: View, pid: int, logs: Mapping[int, Sequence[LogReading]]) -> Diagnosis:
    """`logs` holds each log once, under the topmost process that writes to it."""
    endless, found = endless_waits(view), dict[int, Draft]()
    for member in reversed(with_descendants(view, pid)):
        seen = Observed(view, member, logs.get(member, ()))
        draft = found[member] = _diagnose_one(seen, [found[each] for each in seen.children if each in found], endless)
        debug.log(f"PID {member} is {draft.state}: {draft.summary} {' '.join(draft.evidence)}")
    return finished(found[pid])


def _diagnose_one(seen: Observed, below: list[Draft], endless: Mapping[int, int]) -> Draft:
    """What the kernel shows for certain comes first, then what the log says, then what can be inferred."""
    say = DiagnosisWriter(seen)
    if seen.process.is_zombie:
        return say.zombie()
    if seen.process.state in ("T", "t"):
        return say.stopped()
    if blocked := _blocked(seen, say, endless):
        return blocked
    awaited = _awaited_children(seen, below)
    held_up = _stuck_child(seen, below, awaited)
    retrying = next((log for log in seen.logs if log.retry_line), None)
    looping = next((log for log in seen.logs if log.loop_line and (log.quiet_s or 0) < LOOP_PAUSE_S), None)
    if held_up and (held_up.severity == "high" or held_up.state == "waiting_for_input" or not (retrying or looping)):
        return say.held_up_by(held_up)
    prompt = None if _is_active(seen) else _first(seen.waits, "terminal")
    # An event loop may keep an eye on its terminal all the time, so its log speaks first.
    if prompt and prompt is seen.waits[0] and not prompt.wait.is_event_loop:
        return say.terminal_input(prompt)
    if retrying:
        return say.retrying(retrying)
    if looping:
        return say.looping(looping)
    if activity.spins_without_progress(seen.view, seen.pid):
        return say.futile_spin(is_busy=_is_busy(seen))
    if _is_busy(seen):
        return say.silent_spin() if _only_computes(seen) else say.working()
    if prompt and (not _is_talking(seen) or seen.shows_prompt):
        return say.terminal_input(prompt)
    found = _at_rest(seen, awaited, say)
    return _idle_above(seen, found, below, say) if found.state == "idle" else found


def _idle_above(seen: Observed, idle: Draft, below: list[Draft], say: DiagnosisWriter) -> Draft:
    """An event loop, or a wait with a timeout, does not say whether it waits for a child."""
    is_only_child_calling = len(below) == 1 and below[0].state == "waiting_on_network" and not seen.listens
    # A child with an event loop may be a helper that keeps a connection alive.
    if is_only_child_calling and not any(waiting.wait.is_event_loop for waiting in below[0].origin.waits):
        return say.held_up_by(below[0])
    waiting = [child for child in below if child.state in ("waiting_for_input", "waiting_on_network")]
    return say.idle_above(idle, waiting[:3])


def _blocked(seen: Observed, say: DiagnosisWriter, endless: Mapping[int, int]) -> Draft | None:
    asleep = list(filter(seen.lasted, seen.waits))
    if stuck := _first(asleep, "lock"):
        return say.lock_cycle(_way_around(seen.pid, endless)) if seen.pid in endless else say.file_lock(stuck)
    # An event loop wakes for its timers while its output is stuck.
    is_quiet = _moved_bytes(seen) <= WAKEUP_BYTES
    if stuck := _first([one for one in seen.waits if one in asleep or (one.wait.is_event_loop and is_quiet)], "output"):
        return say.blocked_output(stuck)
    is_frozen = seen.process.state == "D" and not seen.view.ran(seen.pid)
    stuck = next((one for one in asleep if one.wait.is_uninterruptible or is_frozen), None)
    return say.disk_wait(stuck) if stuck else None


def _way_around(pid: int, endless: Mapping[int, int]) -> list[int]:
    """From a waiter into its circle of waits, ending with the process that closes it."""
    path: dict[int, None] = {}
    while pid not in path:
        path[pid], pid = None, endless[pid]
    return [*path, pid]


def _at_rest(seen: Observed, awaited: list[Draft], say: DiagnosisWriter) -> Draft:
    if _is_active(seen) or _moved_bytes(seen) > WAKEUP_BYTES:
        return say.working()
    waits, is_talking = seen.waits, _is_talking(seen)
    # An event loop that is still talking may only be keeping a connection alive.
    if (stuck := _first(waits, "network")) and not (is_talking and stuck.wait.is_event_loop):
        return say.network(stuck)
    if awaited and not is_talking:
        return say.waiting_on_child(awaited[0])
    is_parked = bool(waits) and all(one.need == "mutex" and seen.lasted(one) for one in waits)
    if is_parked and not any(one.wait.has_timeout for one in waits):
        return _all_on_mutexes(seen, say)
    main_need = waits[0].need if waits and seen.lasted(waits[0]) else None
    if main_need == "input":
        return say.piped_input(waits[0])
    if seen.cpu_pct >= activity.COMPUTING_CPU_PCT or _wrote_within(seen, LATELY_WROTE_S, 2):
        return say.working()
    if not seen.view.can_see(seen.pid) or main_need == "hidden":
        return say.unknown()
    return say.idle(waits[0] if waits else None)


def _all_on_mutexes(seen: Observed, say: DiagnosisWriter) -> Draft:
    is_hidden = any(one.wait.has_timeout is None for one in seen.waits)
    can_be_woken = is_hidden or seen.children or seen.process.threads == 1
    if can_be_woken or not any(one.wait.is_private for one in seen.waits):
        return say.mutex_wait(timeout_is_hidden=is_hidden)
    return say.mutex_deadlock()


def _is_busy(seen: Observed) -> bool:
    """On a crowded machine a busy thread gets little CPU, but it never goes to sleep."""
    return seen.cpu_pct >= BUSY_CPU_PCT or any(one.wait.kind == "running" and seen.lasted(one) for one in seen.waits)


def _only_computes(seen: Observed) -> bool:
    if seen.traffic is None or seen.traffic.moved_bytes or _is_talking(seen) or _wrote_within(seen, LATELY_WROTE_S, 2):
        return False
    first, last = seen.details.counters[0], seen.details.counters[-1]
    return abs(last.rss_bytes - first.rss_bytes) <= NOTABLE_GROWTH_BYTES


def _is_active(seen: Observed) -> bool:
    return _is_busy(seen) or any(log.grew for log in seen.logs)


def _is_talking(seen: Observed) -> bool:
    return any(log.grew for log in seen.logs) or _wrote_within(seen, JUST_WROTE_S, STEADY_LINES)


def _wrote_within(seen: Observed, seconds: float, lines: int) -> bool:
    steady = (log for log in seen.logs if log.recent_lines >= lines and not log.is_startup_only)
    return any(log.quiet_s is not None and log.quiet_s < seconds for log in steady)


def _moved_bytes(seen: Observed) -> int:
    """As far as is known."""
    return seen.traffic.moved_bytes if seen.traffic else 0


def _first(waits: list[Waiting], need: Need) -> Waiting | None:
    return next((waiting for waiting in waits if waiting.need == need), None)


def _awaited_children(seen: Observed, below: list[Draft]) -> list[Draft]:
    """The children that it waits for, in `wait` or on a pipe that they write. Working ones come first."""
    waits, peers = seen.waits, seen.view.peers
    awaited = set(seen.children) if _first(waits, "child") else set()
    if waits and waits[0].need == "input" and waits[0].on:
        awaited |= set(peers(waits[0].on))
    elif waits and waits[0].need == "events" and not seen.listens:
        # It collects a command's output. A child that it also writes to is a server or a pool's worker.
        fed = {pid for one in seen.held if not one.readable for pid in peers(one)}
        drains = (one for one in seen.held if one.kind == "pipe" and one.readable and one.fd > 0)
        awaited |= {pid for one in drains for pid in peers(one)} - fed
    alive = [child for child in below if child.chain[0] in awaited and child.state != "zombie"]
    return sorted(alive, key=lambda child: child.state != "working")


def _stuck_child(seen: Observed, below: list[Draft], awaited: list[Draft]) -> Draft | None:
    """The worst-off child that holds this process up. An event loop names none, so any that is plainly stuck counts."""
    stuck = []
    for child in below:
        is_awaited, leaf = child in awaited, child.origin
        if child.state in ("working", "idle", "waiting_on_child", "zombie", "unknown"):
            continue
        if child.state == "waiting_for_input" and child.severity != "none":
            # A spinner or a heartbeat does not answer a prompt. A shell at its own prompt asks nothing.
            if is_awaited or child.severity != "low":
                stuck.append(child)
        elif _is_active(seen) and child.state != "deadlocked":
            continue
        elif child.state == "waiting_for_input":
            is_asking = leaf.process.comm in ASKERS or seen.shows_prompt or leaf.shows_prompt
            stdin = seen.view.stdio(leaf.pid, 0)
            in_pipeline = stdin and set(seen.view.peers(stdin)) & set(seen.children) - {leaf.pid}
            if not in_pipeline and (is_asking or is_awaited):
                stuck.append(replace(child, severity="medium" if is_asking else "none"))
        elif child.state == "blocked_on_output" and awaited and awaited[0].state == "working":
            continue  # a pipeline whose reader is slow
        elif child.severity == "high" or (is_awaited and not _is_talking(seen)):
            stuck.append(child)
    return min(stuck, key=lambda child: SEVERITIES.index(child.severity), default=None)
