"""A server as a whole: the clients in its queue, and its workers."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.judge.stuck.calls import calls_itself
from process_triage.judge.stuck.drafts import Draft, look_deeper
from process_triage.judge.stuck.waits import Observed
from process_triage.model.introspection import Severity
from process_triage.model.sockets import Listener
from process_triage.model.units import count_of, format_duration

LONG_QUEUE_WAIT_S = 1.0
SLOW_SERVICE_S = 2.0
LONG_REQUEST_S = 30.0
MOST_PIDS_NAMED, MOST_GROUPS = 6, 4


def _is_overflowing(listener: Listener) -> bool:
    return listener.backlog is not None and listener.queued > listener.backlog


def held_queue(seen: Observed) -> Listener | None:
    """A listener whose clients have waited, as opposed to one that a burst has just filled."""

    def is_held(listener: Listener) -> bool:
        is_ignored = _is_overflowing(listener) or not seen.view.ran(seen.pid) or not listener.address[-1].isdigit()
        return listener.longest_wait_s >= (min(seen.sample_s, LONG_QUEUE_WAIT_S) if is_ignored else LONG_QUEUE_WAIT_S)

    held = [one for one in seen.sockets.listeners if one.queued and is_held(one)]
    return max(held, key=lambda one: one.queued, default=None)


def _unread_requests_s(seen: Observed) -> list[float]:
    """A threaded server accepts more clients than it has threads for."""
    accepted = (one for one in seen.sockets.connections if not one.is_outgoing)
    unread = (one.exchange for one in accepted if one.unread_bytes > (one.state == "closing"))  # a FIN counts as a byte
    return [each.since_received_s for each in unread if each and each.since_received_s >= LONG_QUEUE_WAIT_S]


def with_its_clients(draft: Draft) -> Draft:
    """Waiting clients make any other cause urgent, and are the diagnosis where there is no other."""
    seen = draft.seen
    queue, unread_s = held_queue(seen), _unread_requests_s(seen)
    if not queue and not unread_s:
        return draft
    facts = [f"{count_of(len(unread_s), 'client')} sent a request that it has not read."] if unread_s else []
    waited_s = max([queue.longest_wait_s if queue else 0.0, *unread_s])
    if queue:
        room = "" if queue.backlog is None else f", against a backlog of {queue.backlog}"
        facts.insert(0, f"{count_of(queue.queued, 'client')} in the accept queue of {queue.address}{room}.")
    if not queue or not queue.address[-1].isdigit():  # the kernel keeps no times for a Unix socket
        waited_s = max(waited_s, draft.for_s or 0.0, seen.all_rested_s if queue else 0.0)
    is_guess = draft.state == "waiting_on_lock" and draft.culprit is None and not draft.is_at_least("medium")
    if draft.is_held and not is_guess and draft.state not in ("saturated", "retrying", "looping"):
        is_outage = waited_s >= LONG_QUEUE_WAIT_S and (draft.for_s is None or draft.for_s >= LONG_QUEUE_WAIT_S)
        found = replace(draft, evidence=(*facts, *draft.evidence), unseen=() if is_outage else draft.unseen)
        return found.at_least("high" if is_outage else "medium" if waited_s >= SLOW_SERVICE_S else "low")
    if not queue and draft.state == "working":  # it reads at its own pace, as from an upload
        return draft
    return _saturated(draft, queue, facts, waited_s)


def _saturated(draft: Draft, queue: Listener | None, facts: list[str], waited_s: float) -> Draft:
    seen = draft.seen
    is_full = queue is not None and _is_overflowing(queue)
    severity: Severity = "high" if is_full else "medium" if waited_s >= SLOW_SERVICE_S else "low"
    is_frozen = queue is not None and bool(seen.waits) and seen.rested_s(seen.waits[0]) >= LONG_QUEUE_WAIT_S
    doing = "has stopped accepting clients" if is_frozen else "does not keep up with its clients"
    summary = f"{seen.name} {doing}: {facts[0]}"
    evidence = [*facts, *["The queue is full, so further clients cannot connect."] * is_full, *draft.evidence]
    steps = look_deeper(seen), "If its requests are only slow, give it more workers or threads."
    unseen = [] if seen.threads_dumped else ["What its handler is doing. A stack would tell."]
    found = Draft(seen, "saturated", severity, doing, evidence, steps, unseen, waited_s, summary=summary)
    if client := _client_that_holds_it(seen):
        doing = f"waits for the rest of a request from {seen.name_of(client)}"
        steps = "Give its clients a read timeout.", f"Look at that client: pt why {client}"
        then = Draft(Observed(seen.view, client), "idle", "none", "has not finished its request")
        return replace(found, summary=f"{summary} It {doing}.", steps=steps, unseen=(), culprit=client, then=then)
    if draft.state != "waiting_on_child":
        return found
    return replace(
        found,
        summary=f"{summary} {draft.sentence}",
        steps=draft.steps,
        unseen=(),
        culprit=draft.culprit,
        then=draft.then,
    )


def _client_that_holds_it(seen: Observed) -> int | None:
    """One on this machine, that its main thread has been reading from."""
    accepted = {one.fd for one in seen.sockets.connections if not one.is_outgoing}
    reads = (one.on for one in seen.waits[:1] if one.on and one.wait.fd in accepted and seen.lasted(one))
    return next((pid for end in reads for pid in seen.view.peers(end) if pid in seen.view.table), None)


def waiting_on_itself(draft: Draft, workers: Sequence[Draft]) -> Draft | None:
    callers = workers or [draft]
    if not all(caller.state == "waiting_on_network" and calls_itself(caller.seen) for caller in callers):
        return None
    seen, for_s = draft.seen, min(caller.for_s or 0 for caller in callers)
    if not workers and seen.process.forked_without_exec:  # another worker may yet answer
        return None
    doing = "is deadlocked: each request that it serves calls this same server, and no worker is left to answer"
    steps = ["Call that code directly, or give the server more workers or threads."]
    return Draft(seen, "deadlocked", "high", doing, callers[0].evidence, steps, for_s=for_s)


def workers_of(seen: Observed, below: Sequence[Draft]) -> list[Draft]:
    """The children that accept its clients."""
    own = {one.inode for one in seen.sockets.listeners}

    def accepts(child: Observed) -> bool:
        theirs = {one.inode for one in child.sockets.listeners}
        return bool(theirs & own) or bool(theirs and not own and child.process.forked_without_exec)

    return [child for child in below if accepts(child.seen)]


def through_its_workers(own: Draft, workers: Sequence[Draft]) -> Draft:
    seen, groups = own.seen, defaultdict(list)
    for worker in workers:
        groups[worker.state, worker.doing].append(worker)
    alike = sorted(
        groups.values(), key=lambda group: (not group[0].is_held, group[0].state == "saturated", -len(group))
    )
    evidence = [_group_text(group) for group in alike[:MOST_GROUPS]]
    stuck = [worker for worker in workers if worker.is_held]
    if not stuck:
        state = "working" if any(worker.state == "working" for worker in workers) else own.state
        doing = f"is {state}, with {count_of(len(workers), 'worker')}" + ports_text(seen)
        return replace(own, state=state, doing=doing, summary=None).adding(*evidence)
    first = max(alike[0], key=lambda worker: worker.for_s or 0)
    is_all = len(stuck) == len(workers)
    doing = f"has {len(stuck)} of {len(workers)} workers stuck" if len(workers) > 1 else "has its only worker stuck"
    found = replace(
        first,
        seen=seen,
        doing=doing,
        summary=f"{seen.name} {doing}. {first.sentence}",
        evidence=(*evidence, *first.evidence),
        culprit=first.culprit or first.pid,
        then=first,
        origin=None,
        for_s=min(worker.for_s or 0 for worker in alike[0]) or first.for_s,
    )
    blocks_them = not any(one.wait.is_event_loop for one in first.seen.waits[:1])
    if is_all and len(workers) > 1 and blocks_them and (found.for_s or 0) >= SLOW_SERVICE_S and first.then:
        return found.at_least("medium")
    if not is_all and first.state == "waiting_on_network" and (first.for_s or 0) >= LONG_REQUEST_S:
        return found.at_least("medium")
    return found


def _group_text(group: Sequence[Draft]) -> str:
    pids = ", ".join(str(worker.pid) for worker in group[:MOST_PIDS_NAMED]) + ", ..." * (len(group) > MOST_PIDS_NAMED)
    for_s = min(worker.for_s or 0 for worker in group)
    duration = f", for {format_duration(for_s)} or more" if for_s >= 1 else ""
    if len(group) == 1:
        return f"Worker {pids} {group[0].doing}{duration}."
    return f"Each of {len(group)} workers ({pids}) {group[0].doing}{duration}."


def ports_text(seen: Observed) -> str:
    ports = sorted(seen.ports)
    return f", listening on port {', '.join(map(str, ports))}" if ports else ""
