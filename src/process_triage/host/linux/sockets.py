"""Who is on the other end of a socket: the TCP and UDP tables of its namespace, and a dump of Unix sockets."""

import _socket  # `socket` adds nothing that is needed here, and is slow to import
import os
import struct
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from process_triage.host.commands import run_bounded
from process_triage.host.linux import netlink, procfs
from process_triage.host.linux.socket_names import lost_name
from process_triage.model.snapshot import Descriptor, DescriptorKind

ESTABLISHED, TIME_WAIT, CLOSE_WAIT, LISTEN = 1, 6, 8, 10
CLOSED_STATES = (4, 5, TIME_WAIT, 9, 11)  # this end has closed, whether or not the other has
LOWEST_CALLER_PORT = 32768  # the kernel's default
IPV4_IN_IPV6 = "0000000000000000FFFF0000"
IPV6_LOOPBACK = "00000000000000000000000001000000"
SOCK_DGRAM, RECEIVING, BOTH_DIRECTIONS = 2, 1, 3
SHOW_NAME_FILE_PEER_WAITING_QUEUES_AND_UID = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x40
NAME, FILE, PEER, WAITING_CLIENTS, QUEUES, SHUTDOWN, UID = 0, 1, 2, 3, 4, 6, 7
UNIX_REQUEST = struct.pack("BBxxIII8x", _socket.AF_UNIX, 0, 0xFFFFFFFF, 0, SHOW_NAME_FILE_PEER_WAITING_QUEUES_AND_UID)
LONGEST_DUMP_BYTES = 16 << 20
MOST_NETWORKS_BY_HELPER = 16  # each costs a process


class InetSocket(Struct, frozen=True):
    kind: DescriptorKind
    local: tuple[str, int]
    remote: tuple[str, int]
    state: int
    inode: int
    uid: int
    send_queue: int = 0
    receive_queue: int = 0  # of a listener, the clients that it has not accepted
    timer_s: float = 0.0
    retransmits: int = 0


class UnixSocket(Struct, frozen=True):
    inode: int
    is_datagram: bool
    state: int
    name: str
    peer: int | None
    waiting_clients: tuple[int, ...]
    shutdown: int
    uid: int | None  # since Linux 5.3
    receive_queue: int | None = None
    send_queue: int | None = None  # of a listener, its backlog
    bound_file: tuple[int, ...] = ()  # its inode and device


def parse_net_table(raw: bytes, kind: DescriptorKind) -> list[InetSocket]:
    """net/tcp, tcp6, udp or udp6."""
    sockets = []
    for line in raw.decode("ascii", "replace").splitlines()[1:]:
        fields = line.split()
        try:
            ends = _address(fields[1]), _address(fields[2])
            owned = int(fields[3], 16), int(fields[9]), int(fields[7])
            queues, timer_s = (int(fields[4][:8], 16), int(fields[4][9:], 16)), int(fields[5][3:11], 16) / 100
            sockets.append(InetSocket(kind, *ends, *owned, *queues, timer_s, int(fields[6], 16)))
        except (IndexError, ValueError):
            continue
    return sockets


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.partition(":")
    return host.removeprefix(IPV4_IN_IPV6), int(port, 16)


def _is_loopback(host: str) -> bool:
    return host == IPV6_LOOPBACK or (len(host) == 8 and host.endswith("7F"))


def read_inet_sockets(folder: str) -> list[InetSocket]:
    """The sockets of the network namespace that a process is in."""
    tables: dict[str, DescriptorKind] = {"tcp": "tcp", "tcp6": "tcp", "udp": "udp", "udp6": "udp"}
    return [
        row
        for name, kind in tables.items()
        for row in parse_net_table(procfs.read(f"{folder}/net/{name}") or b"", kind)
    ]


def listening_ports() -> tuple[int, ...]:
    return tuple(sorted({row.local[1] for row in read_inet_sockets("self") if not row.remote[1]}))


def parse_unix_diag(reply: bytes) -> list[UnixSocket]:
    return [_unix_socket(body) for _, body in netlink.messages(reply) if len(body) >= 16 and body[0] == _socket.AF_UNIX]


def _unix_socket(body: bytes) -> UnixSocket:
    socket_type, state, inode = struct.unpack_from("xBBxI", body)
    values = netlink.attributes(body[16:])
    receive_queue, send_queue = _integers(values.get(QUEUES, b""))[:2] or (None, None)
    return UnixSocket(
        inode,
        socket_type == SOCK_DGRAM,
        state,
        procfs.decode(values.get(NAME, b"").rstrip(b"\0").replace(b"\0", b"@")),
        next(iter(_integers(values.get(PEER, b""))), None),
        _integers(values.get(WAITING_CLIENTS, b"")),
        int.from_bytes(values.get(SHUTDOWN, b"")[:1]),
        next(iter(_integers(values.get(UID, b""))), None),
        receive_queue,
        send_queue,
        _integers(values.get(FILE, b"")),
    )


def _integers(raw: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"{len(raw) // 4}I", raw)


def dump_unix_sockets() -> dict[int, UnixSocket]:
    """Every Unix socket of pt's own network namespace; none where netlink is denied."""
    return {row.inode: row for row in parse_unix_diag(netlink.dump(UNIX_REQUEST))}


def dump_network_of(folder: str, *requests: bytes) -> bytes:
    """The answers for that process's network namespace. Empty where this user may not enter it."""
    path = f"{procfs.ROOT}/{folder}"
    if os.geteuid() == 0:
        return b"".join(netlink.dump(request, path) for request in requests)
    argv = [sys.executable, "-IS", netlink.__file__, path, *map(bytes.hex, requests)]
    answer = run_bounded(argv, timeout_s=0.8, limit_bytes=LONGEST_DUMP_BYTES).stdout
    return answer if len(answer) < LONGEST_DUMP_BYTES else b""


class InetTable:
    """One namespace's sockets, indexed."""

    def __init__(self, sockets: list[InetSocket]) -> None:
        self.by_inode = {row.inode: row for row in sockets if row.inode}
        self._by_ends = {(row.kind, row.local, row.remote): row for row in sockets}
        self._open_ports = {row.local[1] for row in sockets if row.state == LISTEN}
        self.closing = [row for row in sockets if row.state == TIME_WAIT]
        self._bound = {(row.kind, row.local): row.inode for row in sockets if not row.remote[1]}
        self._by_port: dict[tuple[str, int], list[InetSocket]] = defaultdict(list)
        for row in sockets:
            if row.remote[1]:
                self._by_port["from " + row.kind, row.local[1]].append(row)
                self._by_port["to " + row.kind, row.remote[1]].append(row)

    def peer_inode(self, row: InetSocket) -> int:
        peer = self._by_ends.get((row.kind, row.remote, row.local))
        return peer.inode if peer else 0

    def listener_for(self, address: tuple[str, int], kind: DescriptorKind = "tcp") -> int:
        """The inode of the socket that takes calls to an address of this machine, or 0."""
        hosts = address[0], "0" * 8, "0" * 32
        return next(filter(None, (self._bound.get((kind, (host, address[1]))) for host in hosts)), 0)

    def is_from_here(self, row: InetSocket) -> bool:
        """Both its ends are on this machine."""
        return _is_loopback(row.remote[0]) or row.remote[0] == row.local[0]

    def unaccepted(self, port: int) -> set[tuple[str, int]]:
        return {row.remote for row in self._by_port["from tcp", port] if not row.inode and row.state == ESTABLISHED}

    def peer_has_left(self, row: InetSocket) -> bool:
        # A half-closed client still counts. Only on loopback can one that is wholly gone be told from it.
        closing = row.state == CLOSE_WAIT and _is_loopback(row.remote[0])
        return row.state == TIME_WAIT or (closing and not self.peer_inode(row))

    def was_accepted(self, row: InetSocket) -> bool:
        """The kernel does not say. A caller gets a high port, and the port that it called is likely to be open."""
        is_high, is_peers_high = (port >= LOWEST_CALLER_PORT for port in (row.local[1], row.remote[1]))
        may_be_called = not is_high or (self.peer_inode(row) and row.remote[1] not in self._open_ports)
        return row.kind == "tcp" and is_peers_high and bool(may_be_called)

    def client_inodes(self, listener: InetSocket) -> tuple[int, ...]:
        if listener.kind == "udp":
            return tuple(row.inode for row in self._by_port["to udp", listener.local[1]])
        accepted = self._by_port["from tcp", listener.local[1]]
        open_ones = (row for row in accepted if row.inode or row.state in (ESTABLISHED, CLOSE_WAIT))
        return tuple(self.peer_inode(row) for row in open_ones if not self.peer_has_left(row))

    def closed_connections(self, port: int) -> int:
        rows = (*self._by_port["from tcp", port], *self._local_calls(port))
        return sum(row.state in CLOSED_STATES and not row.inode for row in rows)

    def _local_calls(self, port: int) -> list[InetSocket]:
        return list(filter(self.is_from_here, self._by_port["to tcp", port]))

    def visitors(self, port: int) -> set[tuple[str, int]]:
        """Client addresses, with those whose closed connections the kernel still remembers."""
        return {row.remote for row in self._by_port["from tcp", port]} | {row.local for row in self._local_calls(port)}


def can_dump_unix_sockets() -> bool:
    try:
        with closing(_socket.socket(_socket.AF_UNIX)) as probe:
            probe.bind("")  # the kernel picks an abstract name; the dump leaves out no bound socket
            return os.fstat(probe.fileno()).st_ino in dump_unix_sockets()
    except OSError:
        return False


ClientsByAddress = dict[tuple[str, tuple[int, ...]], list[int]]


def _index_accepted(rows: Iterable[UnixSocket], peers: ClientsByAddress) -> ClientsByAddress:
    """A name alone would give a replaced socket its successor's clients."""
    for row in rows:
        if row.name and row.state != LISTEN and row.peer:
            peers[row.name, row.bound_file].append(row.peer)
    return peers


class SocketTables:
    """Tables are read when first needed. `earlier` is the first look's, for noticing clients that came and went."""

    def __init__(self, earlier: "SocketTables | None" = None) -> None:
        self._inet: dict[str | None, InetTable] = {}
        self._earlier = earlier._inet if earlier else {}
        self._networks_dumped: set[str | None] = set()

    @cached_property
    def unix(self) -> dict[int, UnixSocket]:
        return dump_unix_sockets()

    def _add_network_of(self, folder: str) -> None:
        """Inodes are unique across networks, so one table holds them all."""
        name = procfs.read_link(f"{folder}/ns/net")
        has_room = os.geteuid() == 0 or len(self._networks_dumped) < MOST_NETWORKS_BY_HELPER
        if has_room and name not in self._networks_dumped and name != procfs.read_link("self/ns/net"):
            self._networks_dumped.add(name)
            rows = parse_unix_diag(dump_network_of(folder, UNIX_REQUEST))
            _index_accepted(rows, self._accepted_by_address)
            self.unix.update((row.inode, row) for row in rows)
            vars(self).pop("listener_by_waiting_client", None)

    @cached_property
    def _accepted_by_address(self) -> ClientsByAddress:
        return _index_accepted(self.unix.values(), defaultdict(list))

    @cached_property
    def listener_by_waiting_client(self) -> dict[int, UnixSocket]:
        return {client: row for row in self.unix.values() for client in row.waiting_clients}

    def unix_if_read(self) -> dict[int, UnixSocket]:
        return self.unix if "unix" in vars(self) else {}

    def inet_if_read(self, folder: str) -> InetTable | None:
        return self._inet.get(procfs.read_link(f"{folder}/ns/net"))

    def inet(self, folder: str) -> InetTable:
        namespace = procfs.read_link(f"{folder}/ns/net")
        if namespace not in self._inet:
            self._inet[namespace] = InetTable(read_inet_sockets(folder))
        return self._inet[namespace]

    def listeners_in_use(self) -> dict[int, int | None]:
        """In the networks that have been read: the inode of each that has a client, and its owner."""
        table = self.inet("self")
        tcp = (row for row in table.by_inode.values() if row.state == LISTEN and table.client_inodes(row))
        unix = (row for row in self.unix.values() if row.state == LISTEN and self._unix_clients(row))
        return {row.inode: row.uid for row in tcp} | {row.inode: row.uid for row in unix}

    def _unix_clients(self, listener: UnixSocket) -> tuple[int, ...]:
        accepted = self._accepted_by_address.get((listener.name, listener.bound_file), ())
        return (*filter(None, listener.waiting_clients), *accepted)

    def describe(self, folder: str, fd: int, inode: int) -> Descriptor:
        unknown = Descriptor(fd, "unknown", inode, "a socket", readable=True, writable=True)
        try:
            protocol = os.getxattr(f"{procfs.ROOT}/{folder}/fd/{fd}", "system.sockprotoname")
        except OSError:
            protocol = b""
        if protocol.startswith(b"NETLINK"):
            return replace(unknown, kind="netlink", path="a netlink socket")
        if protocol.startswith(b"UNIX") and inode not in self.unix:
            self._add_network_of(folder)
        if not protocol.startswith((b"TCP", b"UDP")) and inode in self.unix:
            return self._describe_unix(folder, unknown, self.unix[inode])
        if protocol.startswith(b"UNIX") or inode not in (table := self.inet(folder)).by_inode:
            return unknown
        row = table.by_inode[inode]
        known = replace(
            unknown, kind=row.kind, port=row.local[1], path=f"{row.kind} port {row.remote[1] or row.local[1]}"
        )
        if row.remote[1]:
            known = replace(known, peer_inode=table.peer_inode(row), was_accepted=table.was_accepted(row))
            return replace(known, far_end="dead" if table.peer_has_left(row) else "live")
        earlier = self._earlier.get(procfs.read_link(f"{folder}/ns/net"))
        visitors = table.visitors(known.port)
        return replace(
            known,
            listening=True,
            client_inodes=table.client_inodes(row),
            recent_visits=len(visitors - earlier.visitors(known.port)) if earlier else 0,
            remembered_visits=table.closed_connections(known.port),
        )

    def _describe_unix(self, folder: str, unknown: Descriptor, row: UnixSocket) -> Descriptor:
        peer = self.unix.get(row.peer or 0)
        known = replace(unknown, kind="unix", path=row.name or (peer.name if peer else ""), peer_inode=row.peer or 0)
        if row.state == LISTEN or (row.is_datagram and row.name and row.peer is None):
            loss = lost_name(folder, row.name, row.bound_file)
            return replace(known, listening=True, client_inodes=self._unix_clients(row), lost_name=loss)
        if row.peer is None and not row.shutdown:
            return replace(unknown, path="an unconnected socket")
        known = replace(known, was_accepted=bool(row.name) and not row.is_datagram and not (peer and peer.name))
        # Peer 0 alone is also a connection that has not been accepted yet.
        if not row.peer and row.shutdown == BOTH_DIRECTIONS:
            return replace(known, far_end="dead")
        return replace(known, far_end="live", input_has_ended=bool(row.shutdown & RECEIVING))
