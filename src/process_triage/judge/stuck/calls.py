"""Which connection a process waits on, and what is wrong with it."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from process_triage.judge.stuck import effort
from process_triage.judge.stuck.drafts import HIDDEN_CALL, Draft, Follow, behind, sleeps
from process_triage.judge.stuck.locks import waits_in_postgres
from process_triage.judge.stuck.waits import Observed, Waiting
from process_triage.model.introspection import Severity
from process_triage.model.sockets import Connection, Exchange
from process_triage.model.units import count_of, format_duration

# The likeliest to hold a process up comes first. `local` is a Unix socket, of which the kernel keeps no times.
Fault = Literal["connecting", "dns", "unanswered", "not_taken", "silent", "local"]
DNS_PORT = 53
MOST_RETRIES_COUNTED = 7
SHORTEST_PAUSE_S, LONGEST_PAUSE_S, PAUSES_IN_A_STALL = 1.5, 30.0, 3  # between two parts of an answer
LONGEST_POLL_S = 60.0  # a long poll is a call that is meant to hang
LONGEST_UPSTREAM_WAIT_S = 10.0
CLIENTS_IN_AN_OUTAGE = 3
HANDLER_START_S = 1.0  # from a client's request to the call that it causes
ONE_WAY_PACKETS, ONE_WAY_PACKET_BYTES = 4, 512
# A worker waits on these for as long as there is no job.
BROKER_PORTS = frozenset((1883, 4150, 4222, 5671, 5672, 6379, 8883, 9092, 11300, 61613, 61616))
BROKERS = frozenset(("redis-server", "valkey-server", "beanstalkd", "nats-server", "mosquitto"))


class Call(NamedTuple):
    fault: Fault
    connection: Connection
    waiting: Waiting
    silent_s: float
    blocks: bool  # a thread waits for nothing else
    server: int | None
    is_to_a_broker: bool


class _Clients(NamedTuple):
    owed_answers_s: list[float]  # in order
    are_waiting: bool


@lru_cache(maxsize=1)  # several rules ask in a row, and a proxy has thousands of connections
def awaited_call(seen: Observed) -> Call | None:
    def rank(call: Call) -> tuple[bool, int, bool, float]:
        # Of connections that merely fell silent, the one in use is the one that was used last.
        by_time = call.silent_s if call.fault == "silent" else -call.silent_s
        return call.is_to_a_broker, get_args(Fault).index(call.fault), not call.blocks, by_time

    clients = _Clients(sorted(owed_answers_s(seen)), _has_clients_waiting(seen))
    return min((call for call in _calls(seen) if _may_hold_it_up(seen, call, clients)), key=rank, default=None)


def outgoing(seen: Observed) -> list[Connection]:
    """For an agent, without those to itself or its descendants, which are diagnosed as its own parts."""
    made = [one for one in seen.sockets.connections if one.is_outgoing and one.state != "closing"]
    return [one for one in made if not _is_inside(seen, one)] if seen.is_agent else made


def _is_inside(seen: Observed, connection: Connection) -> bool:
    server = server_of(seen, connection)
    return server is not None and (server == seen.pid or seen.pid in seen.view.ancestors(server))


def server_of(seen: Observed, connection: Connection) -> int | None:
    """Of several that hold a listener, the master."""
    holders = seen.view.holders.get(connection.server_inode, ()) if connection.server_inode else ()
    return min((each.pid for each in holders if each.pid in seen.view.table), key=seen.view.seniority, default=None)


def _calls(seen: Observed) -> Iterator[Call]:
    made = outgoing(seen)
    watched = {*seen.details.watched_for_input, *seen.details.watched_for_output}
    by_fd, kinds_tried = {one.fd: [one] for one in made}, set()
    for waiting in seen.waits if made else ():
        wait = waiting.wait
        if (kind := (waiting.need, wait.channel, wait.fd, wait.polled_count, wait.polls_only)) in kinds_tried:
            continue  # a pool's threads wait alike
        kinds_tried.add(kind)
        if waiting.need in ("network", "output") and wait.fd is not None:
            blocks, candidates = True, by_fd.get(wait.fd, [])
        elif wait.is_event_loop:
            blocks, candidates = False, [one for one in made if one.fd in watched]
        elif waiting.need == "network" or (wait.kind in ("events", "socket") and wait.polls_only is None):
            blocks, candidates = wait.kind != "events" or wait.polled_count == 1, made
        else:
            continue
        for connection in candidates:
            if found := _fault_of(seen, connection, waiting):
                server = server_of(seen, connection)
                is_broker = connection.remote_port in BROKER_PORTS or (
                    server and seen.view.table[server].comm in BROKERS
                )
                is_at_rest = bool(is_broker) and found[0] in ("unanswered", "silent", "local")
                yield Call(found[0], connection, waiting, found[1], blocks, server, is_at_rest)


def _fault_of(seen: Observed, connection: Connection, waiting: Waiting) -> tuple[Fault, float] | None:
    exchange, rested_s = connection.exchange, seen.rested_s(waiting)
    if connection.state == "connecting":
        retried_s = float(min(connection.retransmits, MOST_RETRIES_COUNTED))  # each took a second or more
        return ("connecting", max(rested_s, retried_s)) if _lasted(connection) else None
    if connection.transport == "udp":
        is_lookup = connection.remote_port == DNS_PORT and not connection.unread_bytes
        return ("dns", rested_s) if is_lookup and (_lasted(connection) or seen.lasted(waiting)) else None
    if connection.unread_bytes and not connection.unsent_bytes:
        return None
    if exchange is None:
        if connection.transport == "unix":
            return "local", rested_s
        is_waiting = seen.lasted(waiting) or (_lasted(connection) and connection.unsent_bytes > 0)
        return ("silent", rested_s) if is_waiting else None
    silent_s = min(exchange.since_sent_s, exchange.since_received_s)
    if connection.unsent_bytes and exchange.since_sent_s >= seen.sample_s:
        return "not_taken", exchange.since_sent_s
    if silent_s < seen.sample_s or _is_one_way(exchange):
        return None
    if exchange.sent_last:
        return "unanswered", silent_s
    return None if is_flowing(exchange) else ("silent", silent_s)


def _lasted(connection: Connection) -> bool:
    return connection.is_new is False or connection.retransmits > 0


def _is_one_way(exchange: Exchange) -> bool:
    """Many short messages and never an answer, as when it ships its log."""
    is_chatter = exchange.sent_bytes < ONE_WAY_PACKET_BYTES * exchange.sent_packets
    return not exchange.received_packets and exchange.sent_packets >= ONE_WAY_PACKETS and is_chatter


def is_flowing(exchange: Exchange) -> bool:
    """An answer is coming in, at the pace that it has had so far."""
    if exchange.sent_last or not exchange.received_packets:
        return False
    usual_pause_s = (exchange.since_sent_s - exchange.since_received_s) / max(1, exchange.received_packets - 1)
    return exchange.since_received_s < min(max(SHORTEST_PAUSE_S, PAUSES_IN_A_STALL * usual_pause_s), LONGEST_PAUSE_S)


def receiving(seen: Observed) -> Connection | None:
    """A download or stream that it is waiting for more of."""
    if any(one.need == "network" for one in seen.waits):
        return next((one for one in outgoing(seen) if one.exchange and is_flowing(one.exchange)), None)
    return None


def owed_answers_s(seen: Observed) -> list[float]:
    """How long each of its own clients has waited since it asked."""
    owed = (
        each for each in seen.client_exchanges if each.since_received_s < each.since_sent_s or not each.sent_packets
    )
    return [each.since_received_s for each in owed if each.received_packets]


def _has_clients_waiting(seen: Observed) -> bool:
    is_local_client = (one.transport == "unix" and not one.is_outgoing for one in seen.sockets.connections)
    return bool(owed_answers_s(seen)) or any(is_local_client) or any(one.queued for one in seen.sockets.listeners)


def _may_hold_it_up(seen: Observed, call: Call, clients: _Clients) -> bool:
    """An open connection is no wait: servers keep pools, and every client keeps one alive."""
    is_named = call.blocks and not call.waiting.is_inferred
    if is_named and call.waiting is seen.waits[0]:
        return True
    if call.fault in ("connecting", "dns", "not_taken"):
        return True
    if seen.listens and not seen.is_agent:
        if call.fault == "unanswered" and not call.is_to_a_broker:
            return clients.are_waiting or not is_named
        first, last = (bisect_left(clients.owed_answers_s, call.silent_s + late_s) for late_s in (0, HANDLER_START_S))
        is_for_a_client = last > first
        return is_for_a_client or (clients.are_waiting and (is_named or call.fault == "local"))
    if call.fault == "unanswered" or is_named:
        return True
    return call.fault == "local" or not any(one.need == "terminal" for one in seen.waits)


def network_wait(seen: Observed, follow: Follow) -> Draft | None:
    call = awaited_call(seen)
    if call is None or (effort.does_real_work(seen) and not seen.is_agent):
        return None
    server = follow(call.server) if call.server and call.server != seen.pid else None
    is_server_stuck = bool(server and server.is_held and (server.is_at_least("medium") or server.state != "retrying"))
    if not _is_telling(seen, call, server if is_server_stuck else None):
        return None
    return described(seen, call, server)


def _is_telling(seen: Observed, call: Call, stuck_server: Draft | None) -> bool:
    """A wait that is only inferred counts while the process does nothing else, or where its server is stuck."""
    is_sure = call.blocks and not call.waiting.is_inferred
    if call.fault == "local" and not is_sure:
        is_all_it_has = len(seen.waits) == len(seen.sockets.connections) == 1 and not call.waiting.wait.is_event_loop
        is_in_use = call.blocks or is_all_it_has or call.connection.unsent_bytes > 0 or _has_clients_waiting(seen)
        return bool(stuck_server) and is_in_use
    if is_sure and call.waiting is seen.waits[0]:
        return True
    if call.fault == "silent" or call.is_to_a_broker:
        return not (seen.is_agent or effort.reports_progress(seen) or receiving(seen))
    return True


def described(seen: Observed, call: Call, server: Draft | None) -> Draft:
    remote = call.connection.remote + (f", served by {seen.name_of(call.server)}" if call.server else "")
    doing, step = _words(call, remote)
    steps = [f"Look at the server: pt why {call.server}" if call.server else step]
    steps += ["If it should not wait this long, give the call a timeout."] * _is_overdue(seen, call)
    evidence = [*_facts(call), *(sleeps(seen, call.waiting) if call.blocks else ())]
    if effort.is_active(seen) or effort.moved_bytes(seen) > effort.WAKEUP_BYTES:
        evidence.append("What it does meanwhile is no more than a spinner, a meter or a heartbeat would.")
    duration = f" It has waited for at least {format_duration(call.silent_s)}." if call.silent_s >= 1 else ""
    summary, severity = f"{seen.name} {doing}.{duration}", _severity(seen, call)
    found = Draft(seen, "waiting_on_network", severity, doing, evidence, steps, _doubts(call), call.silent_s)
    found = replace(found, summary=summary, is_suspect=_is_overdue(seen, call))
    if server is None or (call.is_to_a_broker and not server.is_held):
        return found
    if effort.is_busy(server.seen) and not server.is_at_least("medium"):
        found = replace(found, severity="low", is_suspect=False)
        server = replace(server, state="working", doing="is computing")
    if not server.is_held:
        holding = replace(server, doing=f"has not answered, and {server.doing}", severity="none")
        return replace(behind(found, holding), culprit=server.pid)
    found = replace(behind(replace(found, unseen=()), server), culprit=server.culprit or server.pid)
    is_its_own_backend = server.state == "waiting_on_lock" and waits_in_postgres(seen.view, server.pid)
    return replace(found, state=server.state if is_its_own_backend else found.state).at_least(server.severity)


def calls_itself(seen: Observed) -> bool:
    """Its only thread waits on a connection that is still in its own accept queue."""
    call, own = awaited_call(seen), {one.inode for one in seen.sockets.listeners if one.queued}
    return call is not None and call.blocks and len(seen.waits) == 1 and call.connection.server_inode in own


def _words(call: Call, remote: str) -> tuple[str, str]:
    check = "Check that server, and the route to it."
    match call.fault:
        case "connecting":
            step = "Check the address, a firewall that drops packets, and whether that server's queue is full."
            return f"cannot complete its connect to {remote}", step
        case "dns":
            return f"waits for a DNS answer from {remote}", "Check that name server, and /etc/resolv.conf."
        case "not_taken":
            return f"cannot send to {remote}, which takes no more data", check
        case "unanswered":
            return f"waits for an answer from {remote}", check
    return f"waits for data from {remote}", check


def _facts(call: Call) -> list[str]:
    connection, exchange = call.connection, call.connection.exchange
    subject = f"Descriptor {connection.fd}, {connection.transport.upper()} to {connection.remote}"
    if call.fault == "connecting":
        return [f"{subject}, is in SYN-SENT, and was tried again {count_of(connection.retransmits, 'time')}."]
    if exchange is None:
        return [f"{subject}, has nothing to read."]
    sent = f"sent {count_of(exchange.sent_bytes, 'byte')}, the last {exchange.since_sent_s:.1f} s ago"
    got = f"received {count_of(exchange.received_bytes, 'byte')}, the last {exchange.since_received_s:.1f} s ago"
    unsent = f" {connection.unsent_bytes} bytes wait to be sent." if connection.unsent_bytes else ""
    sent, got = (
        sent if exchange.sent_packets else "sent nothing",
        got if exchange.received_packets else "received nothing",
    )
    return [f"{subject}, has {sent}, and {got}.{unsent}"]


def _doubts(call: Call) -> list[str]:
    doubts = [HIDDEN_CALL] if call.waiting.wait.call_is_hidden and not call.waiting.wait.is_event_loop else []
    if call.connection.transport == "tcp" and call.connection.state == "open" and call.connection.exchange is None:
        doubts.append("When this connection last moved a byte cannot be read. Run pt as root.")
    if call.is_to_a_broker:
        doubts.append("A worker that waits for a job looks the same. The server's list of clients would tell.")
    elif call.fault == "silent" and not call.blocks:
        doubts.append("An idle keep-alive connection looks like an answer that broke off. Its log would tell.")
    elif call.fault == "unanswered":
        doubts.append("A long poll or a slow request looks the same. The server's log would tell.")
    return doubts


def _is_overdue(seen: Observed, call: Call) -> bool:
    """Something is owed to it, as opposed to a connection on which news may come."""
    is_transfer = any(log.is_meter for log in seen.logs)
    is_owed = not call.is_to_a_broker and (call.fault not in ("silent", "local") or is_transfer)
    return is_owed and call.silent_s >= SHORTEST_PAUSE_S


def _severity(seen: Observed, call: Call) -> Severity:
    if call.fault in ("connecting", "dns"):
        return "medium" if call.silent_s >= 1 else "low"
    if not _is_overdue(seen, call):
        return "low"
    if call.blocks and sum(owed_s >= SHORTEST_PAUSE_S for owed_s in owed_answers_s(seen)) >= CLIENTS_IN_AN_OUTAGE:
        return "high"
    patience_s = LONGEST_UPSTREAM_WAIT_S if seen.is_agent or owed_answers_s(seen) else LONGEST_POLL_S
    return "medium" if call.silent_s >= patience_s else "low"
