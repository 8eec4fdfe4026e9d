"""A coding agent's screen turns whatever it waits for, so its connections and its tools must tell."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.judge.activity import EVENTFD_WRITE_BYTES
from process_triage.judge.stuck import calls, effort
from process_triage.judge.stuck.drafts import Draft, Follow, taken_over, worst
from process_triage.judge.stuck.waits import Observed
from process_triage.model.sockets import Connection, Exchange
from process_triage.model.units import count_of, format_duration

DRAWING_BYTES_PER_S, DRAWING_WAKES_PER_S = 400, 40
FEWEST_FRAMES = 2
QUICK_ANSWER_S = 1.0  # a refusal comes at once, and a model takes longer
LONGEST_BACKOFF_S = 64.0
KEEP_ALIVE_S = 6.0  # for which a connection may stay open after its answer
PACKETS_OF_ONE_REQUEST = 3
TO_SEE_THE_SCREEN = "What its screen says cannot be read. Look at its terminal, or run it in tmux."


def through_its_parts(seen: Observed, own: Draft, below: Sequence[Draft]) -> Draft:
    """An agent may be a start script, a screen and a daemon. The part that is worst off speaks for all."""
    parts = [child for child in below if child.seen.is_agent and child.state != "zombie"]
    held = [part for part in parts if part.is_held]
    # A start script shares its screen with the part that draws it.
    only_starts = own.state in ("idle", "unknown", "waiting_on_child") or (
        own.state == "working" and not (_is_drawing(seen) or effort.is_busy(seen))
    )
    if own.is_held or not (part := worst(held) or (parts[0] if only_starts and parts else None)):
        return own
    if part.is_held:
        return taken_over(seen, part)
    return replace(part, seen=seen, summary=None)


def despite(child: Draft, seen: Observed, awaited: Sequence[Draft], follow: Follow) -> Draft | None:
    """Its servers and background jobs can be in trouble while it rests, or waits for its model."""
    if child.seen.is_agent or child.state == "waiting_for_input" or any(each.pid == child.pid for each in awaited):
        return None
    call = calls.network_wait(seen, follow)
    return call or (_at_its_prompt(seen) if not _is_drawing(seen) and _is_its_server(seen, child) else None)


def _is_its_server(seen: Observed, child: Draft) -> bool:
    stdin = seen.view.stdio(child.pid, 0)
    return stdin is not None and seen.pid in seen.view.peers(stdin)


def between_requests(seen: Observed, below: Sequence[Draft], follow: Follow) -> Draft | None:
    """For an agent with no request in flight."""
    if not _is_drawing(seen) and not _is_headless(seen, below):
        return _at_its_prompt(seen)
    if daemon := _stuck_daemon(seen, follow):
        return taken_over(seen, daemon, "waits for its daemon")
    spoken = [(one, one.exchange) for one in calls.outgoing(seen) if one.exchange and one.exchange.received_packets]
    latest = min(spoken, key=lambda pair: pair[1].since_received_s, default=None)
    closed = _closed_calls(seen, latest[0].remote if latest else None)
    newest_s = latest[1].since_received_s if latest else min((age_s for _, age_s in closed), default=None)
    if newest_s is None:
        return None
    if tool := _running_tool(seen, below, newest_s + KEEP_ALIVE_S):
        return replace(taken_over(seen, tool), state=tool.state if tool.is_held else "waiting_on_child")
    if latest is None:
        return _backing_off(seen, closed) if len(closed) > _is_headless(seen, below) else None
    found = _after_an_answer(seen, *latest, closed)
    # A garbage collection wakes it too, and one that waits for more of an answer really draws.
    is_only_awake = not _is_drawing(seen, counts_wakes=False) and not _is_headless(seen, below)
    return (_at_its_prompt(seen) or found) if is_only_awake and found.state == "waiting_on_network" else found


def _is_drawing(seen: Observed, *, counts_wakes: bool = True) -> bool:
    if not seen.traffic or not any(one.kind == "terminal" for one in seen.held):
        return False
    if not any(one.event_source == "wakeup" for one in seen.held):
        return seen.traffic.write_calls >= FEWEST_FRAMES  # it does not write just to wake itself
    drawn_bytes = seen.traffic.written_bytes - EVENTFD_WRITE_BYTES * seen.traffic.write_calls
    # A countdown is drawn once a second, which a sample can miss, but its animation timer runs all the time.
    wakes = (seen.waits[0].wait.wakes or 0) if seen.waits and counts_wakes else 0
    return drawn_bytes >= DRAWING_BYTES_PER_S * seen.sample_s or wakes >= DRAWING_WAKES_PER_S * seen.sample_s


def _reads_its_terminal(seen: Observed) -> bool:
    watched = seen.details.watched_for_input
    return any(one.need == "terminal" for one in seen.waits) or any(
        one.kind == "terminal" and one.fd in watched for one in seen.held
    )


def _is_headless(seen: Observed, below: Sequence[Draft]) -> bool:
    """It has one task and nobody to ask for another, so it is never at rest."""
    daemon_words = {word for launcher in seen.view.policy.launchers for word in launcher.daemon_arguments}
    is_daemon = not daemon_words.isdisjoint(seen.view.program(seen.pid).arguments[:2])
    takes_orders = 0 in seen.details.watched_for_input or bool(seen.ports)
    takes_orders |= any(one.need == "input" and one.on is not None and one.on.fd == 0 for one in seen.waits)
    is_wrapper = any(child.seen.is_agent for child in below)
    return not (is_daemon or takes_orders or is_wrapper or _reads_its_terminal(seen))


def _at_its_prompt(seen: Observed) -> Draft | None:
    if not _reads_its_terminal(seen):
        return None
    evidence = ["It reads its terminal, its screen is still, and no request is in flight."]
    has_screen = any(log.tail is not None and log.stream == "stdout" for log in seen.logs)
    unseen = [] if has_screen else [f"It may have finished, or be asking for permission. {TO_SEE_THE_SCREEN}"]
    return Draft(seen, "waiting_for_input", "low", "rests at its prompt", evidence, (), unseen)


def _stuck_daemon(seen: Observed, follow: Follow) -> Draft | None:
    servers = (calls.server_of(seen, one) for one in calls.outgoing(seen) if one.transport == "unix")
    daemons = (follow(pid) for pid in servers if pid and seen.view.program(pid).role == "agent")
    return next((daemon for daemon in daemons if daemon and daemon.is_held), None)


def _closed_calls(seen: Observed, remote: str | None) -> list[tuple[str, float]]:
    """To that address, or else to the one that was called most."""
    age_s = seen.view.age_s(seen.pid)
    by_remote = [
        [(each.remote, ago_s) for ago_s in each.ages_s if ago_s < age_s]
        for each in seen.details.closed_calls
        if remote in (None, each.remote)
    ]
    return max(by_remote, key=len, default=[])


def _running_tool(seen: Observed, below: Sequence[Draft], within_s: float) -> Draft | None:
    """A command that it started on the last answer, or a server of its own that is at work."""

    def is_tool(child: Draft) -> bool:
        if child.state == "zombie" or child.seen.is_agent:
            return False
        return child.is_at_least("medium") if _is_its_server(seen, child) else seen.view.age_s(child.pid) < within_s

    return next(filter(is_tool, reversed(below)), None)


def _after_an_answer(
    seen: Observed, connection: Connection, exchange: Exchange, closed: list[tuple[str, float]]
) -> Draft:
    silent_s = exchange.since_received_s
    was_quick = exchange.since_sent_s - silent_s < QUICK_ANSWER_S
    if was_quick and silent_s < LONGEST_BACKOFF_S and (closed or exchange.sent_packets > PACKETS_OF_ONE_REQUEST):
        return _backing_off(seen, [(connection.remote, silent_s), *closed])
    if calls.is_flowing(exchange):
        return Draft(seen, "working", "none", f"is receiving an answer from {connection.remote}")
    doing = f"waits for the rest of an answer from {connection.remote}"
    evidence = [f"Its turn is not over, and the last byte came {silent_s:.1f} s ago."]
    steps = ["Check that service. Interrupt the agent, and it will ask again."]
    is_late = silent_s >= calls.LONGEST_UPSTREAM_WAIT_S
    doubt = f"It may instead be waiting to retry a refused request. {TO_SEE_THE_SCREEN}"
    return Draft(seen, "waiting_on_network", "medium" if is_late else "low", doing, evidence, steps, [doubt], silent_s)


def _backing_off(seen: Observed, recent: list[tuple[str, float]]) -> Draft:
    remote, newest_s = min(recent, key=lambda each: each[1])
    evidence = [
        "Its turn is not over, yet no request is in flight and no tool runs.",
        f"The last minute saw {count_of(len(recent), 'short connection')} to {remote}, "
        f"in use until {format_duration(newest_s)} ago.",
    ]
    steps = ["Read its screen for the error. It is most often a rate limit (429) or an overloaded service."]
    unseen = [f"The answers themselves are hidden, and a slow MCP tool looks the same. {TO_SEE_THE_SCREEN}"]
    return Draft(
        seen, "retrying", "medium", f"seems to be waiting to retry a request to {remote}", evidence, steps, unseen
    )
