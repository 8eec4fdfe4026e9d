"""Asks the kernel for its lists of sockets.

A list covers the asker's network namespace, and an ordinary user who enters another cannot come back. So this file also
runs as a program, `netlink.py /proc/PID REQUEST...`, which enters the namespace of that process and prints the answers.
It uses only the standard library.
"""

import _socket  # `socket` adds nothing that is needed here, and is slow to import
import os
import struct
import sys
from collections.abc import Iterator

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, DUMP_REQUEST, NLMSG_ERROR, NLMSG_DONE = 4, 20, 0x301, 2, 3
HEADER = struct.Struct("IHHII")
PATIENCE_S = 2


def messages(raw: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each. One that was cut counts as an error."""
    offset = 0
    while offset + HEADER.size <= len(raw):
        length, message_type, *_ = HEADER.unpack_from(raw, offset)
        if length < HEADER.size or offset + length > len(raw):
            yield NLMSG_ERROR, b""
            return
        yield message_type, raw[offset + HEADER.size : offset + length]
        offset += (length + 3) & ~3


def attributes(raw: bytes) -> dict[int, bytes]:
    values, offset = {}, 0
    while offset + 4 <= len(raw):
        length, key = struct.unpack_from("HH", raw, offset)
        values[key] = raw[offset + 4 : offset + length]
        offset += max(4, (length + 3) & ~3)
    return values


def dump(request: bytes, folder: str | None = None) -> bytes:
    """The whole answer. Empty if it was denied or broke off, as a part would show a listener without its clients.

    Only root can ask about the network of the process with that `folder` in /proc.
    """
    answer = bytearray()
    try:
        line = _open_line() if folder is None else _open_line_in(folder)
    except OSError:
        return b""
    try:
        line.settimeout(PATIENCE_S)
        line.send(HEADER.pack(HEADER.size + len(request), SOCK_DIAG_BY_FAMILY, DUMP_REQUEST, 1, 0) + request)
        while True:
            answer += (part := line.recv(1 << 16))
            types = {message_type for message_type, _ in messages(part)}
            if not types or NLMSG_ERROR in types:
                return b""
            if NLMSG_DONE in types:
                return bytes(answer)
    except OSError:
        return b""
    finally:
        line.close()


def _open_line() -> _socket.socket:
    return _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, NETLINK_SOCK_DIAG)


def _open_line_in(folder: str) -> _socket.socket:
    """A socket stays in the network that it was made in, so this thread goes there only for that."""
    with open("/proc/thread-self/ns/net", "rb") as home, open(f"{folder}/ns/net", "rb") as away:
        if not (_enter(home.fileno()) and _enter(away.fileno())):  # the first shows that there is a way back
            raise PermissionError
        try:
            return _open_line()
        finally:
            _enter(home.fileno())


def _enter(namespace_fd: int) -> bool:
    import ctypes  # noqa: PLC0415 - slow to import, and most machines have one network

    return bool(ctypes.CDLL(None).setns(namespace_fd, 0) == 0)


def _enter_network_of(folder: str) -> None:
    def enter(name: str) -> bool:
        return _enter(os.open(f"{folder}/ns/{name}", os.O_RDONLY))

    # An ordinary user may enter a rootless container's network from inside its user namespace.
    if not (enter("net") or (enter("user") and enter("net"))):
        sys.exit("its network namespace cannot be entered")


if __name__ == "__main__":
    _enter_network_of(sys.argv[1])
    sys.stdout.buffer.write(b"".join(dump(bytes.fromhex(request)) for request in sys.argv[2:]))
