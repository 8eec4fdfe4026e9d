"""The sockets of a process that is being diagnosed. None means unknown."""

from typing import Literal

from msgspec import Struct

Transport = Literal["tcp", "udp", "unix"]


class Exchange(Struct, frozen=True, omit_defaults=True):
    """What has passed over a TCP connection. Where nothing has, the time counts from when it was made."""

    sent_bytes: int
    received_bytes: int
    sent_packets: int  # with data
    received_packets: int
    since_sent_s: float
    since_received_s: float
    sent_last: bool


class Connection(Struct, frozen=True, omit_defaults=True):
    fd: int
    transport: Transport
    remote: str  # an address with its port, or a path
    remote_port: int = 0
    is_outgoing: bool = True
    state: Literal["connecting", "open", "closing"] = "open"
    unsent_bytes: int = 0  # that the other side has not taken
    unread_bytes: int = 0
    retransmits: int = 0  # of what is now unanswered
    exchange: Exchange | None = None
    server_inode: int = 0  # its other end, where that is on this machine; until it is accepted, the listener
    is_new: bool | None = None  # it was opened during the sample


class Listener(Struct, frozen=True, omit_defaults=True):
    fd: int
    inode: int
    address: str
    queued: int  # clients that it has not accepted yet
    backlog: int | None = None  # the kernel lets one more than this queue
    longest_wait_s: float = 0.0  # of those clients, at least


class ClosedCalls(Struct, frozen=True, omit_defaults=True):
    """Connections to one address that ended in the last minute. The system does not say who made them."""

    remote: str
    ages_s: tuple[float, ...]  # the newest first


class Sockets(Struct, frozen=True, omit_defaults=True):
    connections: tuple[Connection, ...] = ()
    listeners: tuple[Listener, ...] = ()
