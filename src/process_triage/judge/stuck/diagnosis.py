"""Why a process is stuck, from a snapshot and from what logs and stacks say.

Each process is diagnosed by itself, leaves first. It takes over the state of a stuck descendant that it waits for, and
its chain goes on through a lock's holder, a pipe's reader or a local server.
"""

from collections.abc import Sequence

from process_triage import debug
from process_triage.judge.stuck import (
    agents,
    calls,
    children,
    effort,
    locks,
    mounts,
    pipes,
    repeats,
    servers,
    shortages,
    states,
    threads,
)
from process_triage.judge.stuck.drafts import Draft, taken_over
from process_triage.judge.stuck.waits import Accounts, Observed, endless_waits, with_descendants
from process_triage.judge.view import View

MOST_HOPS = 6  # from one family to another


def awaited_processes(view: View, pid: int) -> list[int]:
    """Those outside its family that it may be waiting for, and whose diagnosis would then explain its own."""
    seen = Observed(view, pid)
    call, polled, left = calls.awaited_call(seen), locks.polled_lock(seen), pipes.left_behind(seen)
    found = [
        *view.snapshot.lock_waits.get(pid, ()),
        *(pipes.other_end(seen, one.on) for one in seen.waits if one.need == "output"),
        *(calls.server_of(seen, one) for one in calls.outgoing(seen) if seen.is_agent and one.transport == "unix"),
        call and call.server,
        seen.details.mount_wait and seen.details.mount_wait.server_pid,
        polled and polled.holder,
        left and left[1][0],
        view.table[pid].ppid if locks.waits_in_postgres(view, pid) else None,
    ]
    return [other for other in found if other in view.table and other != view.snapshot.machine.observer_pid]


class Diagnostician:
    """Remembers each process's draft, so that many diagnoses of one snapshot share the work."""

    def __init__(self, view: View, accounts: Accounts) -> None:
        self._view, self._accounts = view, accounts
        self._endless = endless_waits(view)
        self._drafts: dict[int, Draft] = {}
        self._under_way: list[int] = []

    def draft(self, pid: int) -> Draft:
        for member in reversed(with_descendants(self._view, pid)):
            if member not in self._drafts and member not in self._under_way:
                self._under_way.append(member)
                draft = self._drafts[member] = self._diagnose(Observed(self._view, member, self._accounts))
                self._under_way.pop()
                debug.log(f"PID {member} is {draft.state}: {draft.sentence} {' '.join(draft.evidence)}")
        return self._drafts[pid]

    def _follow(self, pid: int) -> Draft | None:
        view = self._view
        if pid == view.snapshot.machine.observer_pid:
            return None
        if pid not in view.table or view.details(pid).waits is None or len(self._under_way) > MOST_HOPS:
            return None
        if pid in self._drafts:
            return self._drafts[pid]
        if pid in self._under_way:
            return None
        if any(pid in view.ancestors(waiter) for waiter in self._under_way):
            # Its whole diagnosis would rest on the one that is under way, so it is judged without its children.
            self._under_way.append(pid)
            alone = self._diagnose(Observed(view, pid, self._accounts), is_alone=True)
            self._under_way.pop()
            return alone
        return self.draft(pid)

    def _diagnose(self, seen: Observed, *, is_alone: bool = False) -> Draft:
        if seen.process.is_zombie:
            return states.zombie(seen)
        below = [] if is_alone else [self._drafts[child] for child in seen.children if child in self._drafts]
        workers = servers.workers_of(seen, below)
        worker_pids = {worker.pid for worker in workers}
        others = [child for child in below if child.pid not in worker_pids]
        found = self._certain(seen) or self._inferred(seen, others)
        if cycle := servers.waiting_on_itself(found, workers):
            return cycle
        if found.state == "crash_looping" and any(worker.is_held and worker.then for worker in workers):
            # It kills the workers that hang, and what they hang on is the cause.
            return servers.through_its_workers(found, workers).adding(*found.evidence).at_least("high")
        is_theirs = any(worker.state == found.state for worker in workers)  # they write to its log
        if workers and (not found.is_held or found.severity == "low" or is_theirs):
            found = servers.through_its_workers(found, workers).at_least(found.severity)
            return found if found.is_held else servers.with_its_clients(found)
        if seen.is_agent:
            return agents.through_its_parts(seen, found, below)
        return servers.with_its_clients(found)

    def _certain(self, seen: Observed) -> Draft | None:
        """What the kernel, a stack or a dying child shows outright."""
        follow = self._follow
        if seen.process.state in ("T", "t"):
            return states.stopped(seen)
        asleep = list(filter(seen.lasted, seen.waits))
        if stuck := next((one for one in asleep if one.need == "lock"), None):
            return locks.kernel_lock(seen, stuck, self._endless, follow)
        if found := mounts.mount_wait(seen, asleep, follow):
            return found
        if found := threads.deadlock(seen) or repeats.crash_loop(seen, follow) or repeats.wait_for_itself(seen):
            return found
        if (short := shortages.exhaustion(seen)) and short.is_at_least("medium"):
            return short
        # An event loop wakes for its timers while its output is stuck.
        is_quiet = effort.moved_bytes(seen) <= effort.WAKEUP_BYTES
        for one in seen.waits:
            if one.need == "output" and (seen.lasted(one) or (one.wait.is_event_loop and is_quiet)):
                return pipes.blocked_output(seen, one, follow)
        is_frozen = seen.process.state == "D" and not seen.view.ran(seen.pid)
        if stuck := next((one for one in asleep if one.wait.is_uninterruptible or is_frozen), None):
            return states.disk_wait(seen, stuck)
        return locks.postgres_wait(seen, follow) or locks.polling_wait(seen, follow) or short

    def _inferred(self, seen: Observed, below: Sequence[Draft]) -> Draft:
        """A stuck child comes first, then what the log says, then what it waits for."""
        awaited = children.awaited(seen, below)
        held_up = children.stuck_child(seen, below, awaited)
        repeating = shortages.reported(seen) or repeats.repetition(seen)
        if held_up and seen.is_agent and (found := agents.despite(held_up, seen, awaited, self._follow)):
            return (repeating or found).adding(f"Below it, {held_up.sentence}")
        if held_up and (held_up.severity == "high" or held_up.state == "waiting_for_input" or not repeating):
            return taken_over(seen, held_up)
        if repeating and (found := children.as_its_writers(repeating, awaited)):
            return found
        prompt = None if effort.is_active(seen) else next((one for one in seen.waits if one.need == "terminal"), None)
        # An event loop may keep an eye on its terminal all the time, so its log and its connections speak first.
        if prompt and prompt is seen.waits[0] and prompt.wait.kind != "events" and not seen.is_agent:
            return pipes.terminal_input(seen, prompt)
        if found := repeating or calls.network_wait(seen, self._follow):
            return found
        if seen.is_agent and (found := agents.between_requests(seen, below, self._follow)):
            return found
        if found := states.spin(seen) or pipes.held_open(seen, self._follow):
            return found
        if effort.is_busy(seen):
            return states.working(seen)
        if prompt and (not effort.is_talking(seen) or seen.shows_prompt):
            return pipes.terminal_input(seen, prompt)
        found = _at_rest(seen, awaited)
        return children.idle_above(found, below) if found.state == "idle" else found


def _at_rest(seen: Observed, awaited: Sequence[Draft]) -> Draft:
    if download := calls.receiving(seen):
        return states.working(seen, f"is receiving data from {download.remote}")
    if not awaited and (found := threads.lock_wait(seen) or locks.open_transaction(seen)):
        return found
    if effort.is_active(seen) or effort.moved_bytes(seen) > effort.WAKEUP_BYTES or effort.is_serving(seen):
        return states.working(seen)
    if not awaited and effort.has_a_fresh_request(seen):
        return states.working(seen, "is handling a request")
    if awaited and not effort.is_talking(seen):
        return children.waiting_on(seen, awaited[0])
    main = seen.waits[0] if seen.waits and seen.lasted(seen.waits[0]) else None
    if main and main.need == "input":
        return pipes.piped_input(seen, main)
    if effort.shows_work(seen):
        return states.working(seen)
    if not seen.view.can_see(seen.pid) or seen.details.waits is None or (main and main.need == "hidden"):
        return states.unknown(seen)
    return states.idle(seen)
