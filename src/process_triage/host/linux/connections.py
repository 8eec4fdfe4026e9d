"""The state, queues and times of a process's sockets, as its own network namespace has them."""

import _socket
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from process_triage.host.linux import netlink, procfs, sockets
from process_triage.host.linux.sockets import InetSocket, InetTable, SocketTables, UnixSocket
from process_triage.model.snapshot import Descriptor
from process_triage.model.sockets import ClosedCalls, Connection, Exchange, Listener, Sockets
from process_triage.redact import redact_text

SYN_SENT, TIME_WAIT_S = 2, 60
TCP_INFO, ALL_BUT_TIME_WAIT = 2, 0xFFFFFFFF & ~(1 << sockets.TIME_WAIT)
TCP_REQUESTS = tuple(
    struct.pack("BBBxI48x", family, _socket.IPPROTO_TCP, 1 << TCP_INFO - 1, ALL_BUT_TIME_WAIT)
    for family in (_socket.AF_INET, _socket.AF_INET6)
)
DIAG_ROW = struct.Struct("=BBxx2s46x8xI4xI")  # family, state, local port, the write queue or backlog, inode
# Milliseconds since data was sent, data received and an ACK received; bytes acknowledged and received; data packets.
TCP_TIMES = struct.Struct("=44xI4xII60xQQ16xII")
DELAYED_ACK_MS = 250


class TcpRow(NamedTuple):
    state: int
    local_port: int
    backlog: int  # of a listener
    inode: int  # 0 until it is accepted
    attributes: bytes


def parse_tcp_diag(reply: bytes) -> list[TcpRow]:
    rows = []
    for _, body in netlink.messages(reply):
        if len(body) >= DIAG_ROW.size and body[0] in (_socket.AF_INET, _socket.AF_INET6):
            _, state, port, backlog, inode = DIAG_ROW.unpack_from(body)
            rows.append(TcpRow(state, int.from_bytes(port), backlog, inode, body[DIAG_ROW.size :]))
    return rows


def parse_tcp_info(raw: bytes) -> Exchange | None:
    if len(raw) < TCP_TIMES.size:
        return None
    sent_ms, received_ms, ack_ms, acknowledged, received, packets_in, packets_out = TCP_TIMES.unpack_from(raw)
    # A question often follows an answer within one tick of the clock. A bare ACK that came a little later tells.
    is_later = sent_ms < received_ms or (sent_ms == received_ms and 0 < received_ms - ack_ms <= DELAYED_ACK_MS)
    sent_last = packets_out > 0 and (is_later or packets_in == 0)
    return Exchange(acknowledged, received, packets_out, packets_in, sent_ms / 1000, received_ms / 1000, sent_last)


def address_text(address: tuple[str, int]) -> str:
    """net/tcp writes each 32-bit word in the machine's own byte order."""
    host, port = address
    packed = b"".join(int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8))
    if len(packed) == 4:
        return f"{_socket.inet_ntop(_socket.AF_INET, packed)}:{port}"
    return f"[{_socket.inet_ntop(_socket.AF_INET6, packed)}]:{port}"


def _exchange(row: TcpRow | None) -> Exchange | None:
    return row and parse_tcp_info(netlink.attributes(row.attributes).get(TCP_INFO, b""))


class _Network:
    """One namespace. Where netlink does not answer for it, times and backlogs are unknown."""

    def __init__(self, folder: str, table: InetTable, is_own: bool) -> None:
        self._folder, self.table, self._is_own = folder, table, is_own

    @cached_property
    def _rows(self) -> list[TcpRow]:
        if self._is_own:
            return parse_tcp_diag(b"".join(map(netlink.dump, TCP_REQUESTS)))
        return parse_tcp_diag(sockets.dump_network_of(self._folder, *TCP_REQUESTS))

    @cached_property
    def by_inode(self) -> dict[int, TcpRow]:
        return {row.inode: row for row in self._rows if row.inode}

    @cached_property
    def longest_waits_s(self) -> dict[int, float]:
        """By port, of the clients that have not been accepted."""
        longest: dict[int, float] = defaultdict(float)
        for row in self._rows:
            if not row.inode and row.state in (sockets.ESTABLISHED, sockets.CLOSE_WAIT) and (found := _exchange(row)):
                longest[row.local_port] = max(longest[row.local_port], found.since_sent_s)
        return longest


class SocketReader:
    """For the end of one sample. `earlier` is from its start."""

    def __init__(self, tables: SocketTables, earlier: SocketTables, sample_s: float) -> None:
        self._tables, self._earlier, self._sample_s = tables, earlier, sample_s
        self._networks: dict[str | None, _Network] = {}

    def read(self, folder: str, held: Sequence[Descriptor]) -> Sockets:
        found = [each for one in held for each in self._facts_of(folder, one)]
        connections = tuple(each for each in found if isinstance(each, Connection))
        return Sockets(connections, tuple(each for each in found if isinstance(each, Listener)))

    def may_be_full(self, one: Descriptor) -> bool:
        return one.kind != "unix" or (row := self._tables.unix.get(one.inode)) is None or row.send_queue != 0

    def closed_calls(self, folder: str) -> tuple[ClosedCalls, ...]:
        table, ages_s = self._network(folder).table, defaultdict(list)
        for row in table.closing:
            # The side that closed first remembers, and that may be a server on this machine.
            called = row.local if table.listener_for(row.local) else row.remote
            if called is row.remote or table.is_from_here(row):
                ages_s[address_text(called)].append(round(max(0.0, TIME_WAIT_S - row.timer_s), 2))
        return tuple(ClosedCalls(remote, tuple(sorted(ages))) for remote, ages in ages_s.items())

    def _network(self, folder: str) -> _Network:
        if (name := procfs.read_link(f"{folder}/ns/net")) not in self._networks:
            is_own = name == procfs.read_link("self/ns/net")
            self._networks[name] = _Network(folder, self._tables.inet(folder), is_own)
        return self._networks[name]

    def _facts_of(self, folder: str, one: Descriptor) -> Iterator[Connection | Listener]:
        if one.kind == "unix" and one.path and (unix := self._tables.unix.get(one.inode)) and not unix.is_datagram:
            yield self._unix_listener(one, unix) if one.listening else self._unix_connection(one, unix)
        elif one.kind == "unix" and (listener := self._tables.listener_by_waiting_client.get(one.inode)):
            yield Connection(one.fd, "unix", redact_text(listener.name), server_inode=listener.inode)
        elif one.kind in ("tcp", "udp") and (row := (network := self._network(folder)).table.by_inode.get(one.inode)):
            earlier = self._earlier.inet_if_read(folder)
            if row.remote[1]:
                yield self._inet_connection(one, row, network, earlier)
            elif row.state == sockets.LISTEN:
                yield self._tcp_listener(one, row, network, earlier)

    def _inet_connection(
        self, one: Descriptor, row: InetSocket, network: _Network, earlier: InetTable | None
    ) -> Connection:
        table, is_tcp = network.table, row.kind == "tcp"
        is_outgoing = not (is_tcp and table.listener_for(row.local))
        server = table.peer_inode(row) or (table.listener_for(row.remote, row.kind) if table.is_from_here(row) else 0)
        return Connection(
            one.fd,
            "tcp" if is_tcp else "udp",
            address_text(row.remote),
            row.remote[1],
            is_outgoing,
            "connecting" if row.state == SYN_SENT else "open" if row.state == sockets.ESTABLISHED else "closing",
            0 if row.state == SYN_SENT else row.send_queue,
            row.receive_queue,
            row.retransmits,
            _exchange(network.by_inode.get(row.inode)) if is_tcp and row.state != SYN_SENT else None,
            server,
            row.inode not in earlier.by_inode if earlier else None,
        )

    def _tcp_listener(self, one: Descriptor, row: InetSocket, network: _Network, earlier: InetTable | None) -> Listener:
        if known := network.by_inode.get(row.inode):
            backlog, waited_s = known.backlog, network.longest_waits_s.get(one.port, 0.0)
        else:
            has_waited = earlier and earlier.unaccepted(one.port) & network.table.unaccepted(one.port)
            backlog, waited_s = None, self._sample_s if has_waited else 0.0
        return Listener(one.fd, one.inode, address_text(row.local), row.receive_queue, backlog, waited_s)

    def _unix_listener(self, one: Descriptor, row: UnixSocket) -> Listener:
        earlier = self._earlier.unix_if_read().get(row.inode)
        has_waited = earlier and not set(earlier.waiting_clients).isdisjoint(row.waiting_clients)
        waited_s = self._sample_s if has_waited else 0.0
        return Listener(one.fd, one.inode, one.path, len(row.waiting_clients), row.send_queue, waited_s)

    def _unix_connection(self, one: Descriptor, row: UnixSocket) -> Connection:
        return Connection(
            one.fd,
            "unix",
            one.path,
            is_outgoing=not one.was_accepted,
            state="closing" if one.far_end == "dead" else "open",
            unsent_bytes=row.send_queue or 0,
            unread_bytes=row.receive_queue or 0,
            server_inode=one.peer_inode,
        )
