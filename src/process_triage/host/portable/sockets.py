"""The sockets of every process that can be read. macOS gives the whole machine's list only to root."""

import os
import socket
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Literal, NamedTuple

import psutil

from process_triage.host.portable.table import ask, pids, text
from process_triage.model.snapshot import Descriptor, Holder
from process_triage.redact import redact_text

Address = tuple[str, int]
NO_ADDRESS: Address = ("", 0)
PEER_HAS_LEFT = (psutil.CONN_CLOSE_WAIT, psutil.CONN_LAST_ACK, psutil.CONN_CLOSE)


class Socket(NamedTuple):
    fd: int
    kind: Literal["tcp", "udp", "unix"]
    local: Address  # of a local socket: its path, and 0
    remote: Address
    status: str

    @property
    def is_bound(self) -> bool:
        """To a port, on which it waits for anyone."""
        return self.status == psutil.CONN_LISTEN or (self.kind == "udp" and self.local[1] > 0 and not self.remote[1])

    @property
    def inode(self) -> int:
        return _number_for(self.kind, self.local, self.remote)

    @property
    def peer_inode(self) -> int:
        return _number_for(self.kind, self.remote, self.local)


def _number_for(*ends: object) -> int:
    """psutil gives no inode, but the two addresses name one end of a connection as well."""
    return int.from_bytes(blake2b(repr(ends).encode(), digest_size=6).digest())


def read_sockets(pid: int) -> list[Socket] | None:
    return ask(pid, lambda handle: sorted(_sockets_of(handle)))


def _sockets_of(handle: psutil.Process) -> Iterator[Socket]:
    for row in handle.net_connections("all"):
        if row.family == socket.AF_UNIX:
            yield Socket(row.fd, "unix", (text(str(row.laddr)), 0), NO_ADDRESS, "")
        else:
            kind: Literal["tcp", "udp"] = "tcp" if row.type == socket.SOCK_STREAM else "udp"
            yield Socket(row.fd, kind, _address(row.laddr), _address(row.raddr), row.status)


def _address(pair: tuple[str, int] | tuple[()]) -> Address:
    """A server on IPv6 sees a client on IPv4 under another form of the same address."""
    return (pair[0].removeprefix("::ffff:"), pair[1]) if pair else NO_ADDRESS


class SocketTable:
    """Read when first needed."""

    @cached_property
    def by_pid(self) -> dict[int, list[Socket]]:
        return {pid: found for pid in pids() if (found := read_sockets(pid))}

    @cached_property
    def _clients_by_port(self) -> dict[int, list[int]]:
        """Of each port that is listened on. A server may have handed the connection to a child."""
        everything = [each for found in self.by_pid.values() for each in found if each.kind == "tcp"]
        clients: dict[int, list[int]] = {each.local[1]: [] for each in everything if each.is_bound}
        for each in everything:
            if each.remote[1] and each.status not in PEER_HAS_LEFT:
                if each.local[1] in clients:
                    clients[each.local[1]].append(each.peer_inode)
                elif each.remote[1] in clients and each.remote[0] == each.local[0]:  # it may not be accepted yet
                    clients[each.remote[1]].append(each.inode)
        return clients

    def describe(self, pid: int, held: Sequence[Socket]) -> Iterator[Descriptor]:
        by_path = defaultdict(list)
        for each in held:
            if each.kind == "unix" and each.local[0]:
                by_path[each.local[0]].append(each)
            elif each.is_bound or each.remote[1]:
                yield self._on_a_port(each)
            else:
                yield Descriptor(each.fd, each.kind, each.inode, readable=True, writable=True)
        for path, (first, *accepted) in by_path.items():
            yield from _on_a_path(redact_text(path), first, accepted, len(accepted) + self._count_below(pid, first))

    def _count_below(self, pid: int, listener: Socket) -> int:
        """The connections that its descendants serve, less the most that they can have made themselves.

        A copy of the listener keeps its number, and a caller's socket has no path.
        """
        below = ask(pid, lambda handle: handle.children(recursive=True)) or ()
        held = [each for child in below for each in self.by_pid.get(child.pid, ()) if each.kind == "unix"]
        served = sum(each.local == listener.local and each.fd != listener.fd for each in held)
        return served - sum(not each.local[0] and each.fd > 2 for each in held)

    def _on_a_port(self, each: Socket) -> Descriptor:
        port = each.local[1]
        clients = self._clients_by_port.get(port) if each.kind == "tcp" else None
        return Descriptor(
            each.fd,
            each.kind,
            each.inode,
            f"{each.kind} port {each.remote[1] or port}",
            readable=True,
            writable=True,
            far_end=None if each.is_bound else "dead" if each.status in PEER_HAS_LEFT else "live",
            peer_inode=0 if each.is_bound else each.peer_inode,
            listening=each.is_bound,
            was_accepted=not each.is_bound and clients is not None,
            port=port,
            client_inodes=tuple(dict.fromkeys(clients or ())) if each.is_bound else (),
        )

    def holders(self, among: Iterable[int], inodes: Collection[int]) -> dict[int, tuple[Holder, ...]]:
        found = defaultdict(list)
        for pid in among if inodes else ():
            for each in self.by_pid.get(pid, ()):
                if each.inode in inodes:
                    found[each.inode].append(Holder(pid, True, True))
        return {inode: tuple(holders) for inode, holders in found.items()}


def _on_a_path(path: str, first: Socket, accepted: Sequence[Socket], outsiders: int) -> Iterator[Descriptor]:
    """Nothing says which one listens. Accepted connections bear the listener's path, and were opened after it."""
    yield Descriptor(first.fd, "unix", first.inode, path, True, True, listening=True, client_inodes=(0,) * outsiders)
    yield from (Descriptor(each.fd, "unix", each.inode, path, True, True, was_accepted=True) for each in accepted)


def find_listeners(port: int, seen_by: int | None = None) -> list[int] | None:
    """Those on TCP, or else those on UDP. None if none can be seen."""
    held = ((pid, each) for pid, found in SocketTable().by_pid.items() if pid != os.getpid() for each in found)
    bound = [(each.kind, pid) for pid, each in held if each.is_bound and each.local[1] == port]
    return sorted({pid for kind, pid in bound if kind == min(bound)[0]}) or None


def listening_ports() -> tuple[int, ...]:
    return tuple(sorted({port for ports in find_ports(pids(), ()).values() for port in ports}))


def find_ports(some: Sequence[int], others: Sequence[int]) -> dict[int, list[int]]:
    ports = {pid: [each.local[1] for each in read_sockets(pid) or () if each.is_bound] for pid in (*some, *others)}
    return {pid: found for pid, found in ports.items() if found}
