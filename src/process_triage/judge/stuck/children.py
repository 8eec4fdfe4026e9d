"""Which of its children a process waits for, and whether one of them holds it up."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.judge.stuck import effort
from process_triage.judge.stuck.drafts import CALM_STATES, Draft, taken_over, worst
from process_triage.judge.stuck.servers import held_queue
from process_triage.judge.stuck.waits import Observed

# These read stdin to ask a question. Any other child that reads its parent's pipe may be a server at rest.
ASKERS = frozenset({"sh", "bash", "dash", "zsh", "git", "ssh", "sudo", "apt", "apt-get", "dpkg", "rm", "cp", "mv"})
MOST_CHILDREN_MENTIONED = 3
SPAWN_S = 0.5


def awaited(seen: Observed, below: Sequence[Draft]) -> list[Draft]:
    """In `wait`, or on a pipe that they write. Working ones come first."""
    waits, peers = seen.waits, seen.view.peers
    pids = set(seen.children) if any(one.need == "child" for one in waits) else set()
    if waits and waits[0].need == "input" and waits[0].on:
        pids |= set(peers(waits[0].on))
    elif waits and waits[0].wait.kind == "events" and held_queue(seen):
        # A handler runs a command, and the server has not woken since it started that.
        rested_s = seen.rested_s(waits[0])
        pids |= {pid for pid in seen.children if abs(seen.view.age_s(pid) - rested_s) < SPAWN_S}
    elif waits and waits[0].need == "events" and not seen.listens:
        # It collects a command's output. A child that it also writes to is a server or a pool's worker.
        fed = {pid for one in seen.held if not one.readable for pid in peers(one)}
        drains = (one for one in seen.held if one.kind == "pipe" and one.readable and one.fd > 0)
        pids |= {pid for one in drains for pid in peers(one)} - fed
    if not (seen.listens or seen.is_agent or seen.is_personal):  # it runs a command on a terminal of its own making
        kept = {one.keeps_tty for one in seen.held} - {0}
        pids |= {child.pid for child in below if child.seen.process.tty in kept}
    alive = [child for child in below if child.pid in pids and child.state != "zombie"]
    # The stages of a pipeline that wait on their pipes only follow the others.
    return sorted(
        alive, key=lambda child: (child.state != "working", child.state in ("waiting_for_input", "blocked_on_output"))
    )


def stuck_child(seen: Observed, below: Sequence[Draft], waited_for: Sequence[Draft]) -> Draft | None:
    """The worst-off child that holds it up. An event loop names none, so any that is plainly stuck counts."""
    stuck, awaited_pids = [], {child.pid for child in waited_for}
    is_at_work = effort.does_real_work(seen) or effort.reports_progress(seen)
    for child in below:
        is_awaited = child.pid in awaited_pids
        if (child.state in CALM_STATES and not child.is_at_least("medium")) or child.state == "zombie":
            continue
        if child.state == "waiting_for_input" and child.severity != "none":
            # A spinner or a heartbeat does not answer a prompt. A shell at its own prompt asks nothing.
            if is_awaited or child.severity != "low":
                stuck.append(replace(child, severity="high") if child.severity == "medium" else child)
        elif is_at_work and child.state != "deadlocked":
            continue
        elif child.state == "waiting_for_input":
            stuck += _starved(seen, child, is_awaited)
        elif child.state == "blocked_on_output" and not child.is_at_least("medium"):
            continue  # a pipeline whose reader is slow
        elif child.is_at_least("medium") or (is_awaited and not any(each.state == "working" for each in waited_for)):
            stuck.append(child)
    return worst(stuck)


def _starved(seen: Observed, child: Draft, is_awaited: bool) -> list[Draft]:
    """A descendant that reads a pipe which nobody writes to."""
    *_, leaf = (link.seen for link in child.links())
    is_asking = leaf.process.comm in ASKERS or seen.shows_prompt or leaf.shows_prompt
    stdin = seen.view.stdio(leaf.pid, 0)
    in_pipeline = stdin and set(seen.view.peers(stdin)) & set(seen.children) - {leaf.pid}
    if in_pipeline or not (is_asking or is_awaited) or effort.is_active(seen):
        return []
    return [replace(child, severity="high" if is_asking else "none")]


def as_its_writers(logged: Draft, waited_for: Sequence[Draft]) -> Draft | None:
    """A wrapper that has long slept in `wait` did not write the latest lines of the log that it shares."""
    seen = logged.seen
    if len(waited_for) != 1 or [one.need for one in seen.waits] != ["child"] or seen.all_rested_s < effort.JUST_NOW_S:
        return None
    *_, writer = (link.seen for link in waited_for[0].links() if seen.pid in seen.view.ancestors(link.pid))
    if not (writer.details.counters and writer.details.counters[-1].written_bytes):
        return None
    summary = logged.summary and logged.summary.replace(seen.name, writer.name, 1)
    return taken_over(seen, replace(logged, seen=writer, summary=summary))


def waiting_on(seen: Observed, child: Draft) -> Draft:
    if child.state == "waiting_on_child":
        return taken_over(seen, child)
    doing = f"waits for its child {child.seen.name}"
    doing += f", which is {child.state}" if child.state in ("working", "idle") else ""
    is_a_pause = [one.wait.kind for one in child.seen.waits] == ["timer"]
    steps = [] if is_a_pause else [f"Look at the child: pt why {child.pid}"]
    polls = ["Whether it pauses between two steps, or polls for something that never comes. Read its script."]
    unseen = polls if is_a_pause and seen.details.has_reaped else child.unseen
    return Draft(seen, "waiting_on_child", "none", doing, child.evidence, steps, unseen, None, child.pid, child)


def idle_above(idle: Draft, below: Sequence[Draft]) -> Draft:
    """An event loop, a pool or a wait with a timeout does not say whether it waits for a child."""
    seen, below = idle.seen, [child for child in below if child.state != "zombie"]
    if not (seen.listens or seen.is_agent or seen.is_personal):
        if busy := next(filter(_is_at_work, below), None):
            doing = f"leaves the work to its child {busy.seen.name}"
            return Draft(seen, "working", "none", doing, busy.evidence, then=busy)
        if caller := next((child for child in below if _blocks_on_a_call(child, is_only_child=len(below) == 1)), None):
            return taken_over(seen, caller)
    waiting = [child for child in below if _is_worth_a_mention(child)][:MOST_CHILDREN_MENTIONED]
    steps = [f"If that child should have finished, look at it: pt why {child.pid}" for child in waiting[:1]]
    return idle.adding(*(f"Below it, {child.sentence}" for child in waiting), steps=steps)


def _is_at_work(child: Draft) -> bool:
    return not child.is_at_least("medium") and any(link.state in ("working", "spinning") for link in child.links())


def _blocks_on_a_call(child: Draft, *, is_only_child: bool) -> bool:
    """One with an event loop may be a helper that keeps a connection alive."""
    caller = child.origin or child
    is_owed = caller.is_suspect or (is_only_child and not any(one.wait.is_event_loop for one in caller.seen.waits))
    return child.state == "waiting_on_network" and is_owed


def _is_worth_a_mention(child: Draft) -> bool:
    is_a_guess = child.state == "waiting_on_lock" and not (child.is_suspect or child.culprit)
    return (child.is_held or child.state == "waiting_for_input") and not (is_a_guess or child.seen.is_personal)
