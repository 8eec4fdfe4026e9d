"""What the kernel and the logs say about a scene, read without pt."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from tests.support.processes import descendants, output_of, stat_fields, wait_until

ESTABLISHED, SYN_SENT, LISTEN = 1, 2, 10
CPU_TICKS = slice(11, 13)  # in /proc/PID/stat, after the name


class TcpSocket(NamedTuple):
    port: int
    peer_port: int
    state: int
    unread: int  # bytes, or for a listener, connections


def text_of(path):
    """Empty while the file, or its process, is not there."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text(errors="replace")
    return ""


def tcp_sockets(seen_by="self"):
    rows = [row.split() for name in ("tcp", "tcp6") for row in text_of(f"/proc/{seen_by}/net/{name}").splitlines()[1:]]
    return [TcpSocket(*(int(field.rpartition(":")[2], 16) for field in row[1:5])) for row in rows]


def accept_queue(address):
    """How many connections wait at a port or a Unix socket's path; None if nothing listens there."""
    if isinstance(address, str):
        fields = output_of("ss", "-xlH", "src", address).split()
        return int(fields[2]) if fields else None
    return next((one.unread for one in tcp_sockets() if (one.port, one.state) == (address, LISTEN)), None)


def wait_for_listener(address):
    wait_until(lambda: accept_queue(address) is not None, f"a listener on {address}")


def connections_to(port, state=ESTABLISHED, seen_by="self"):
    return sum((one.peer_port, one.state) == (port, state) for one in tcp_sockets(seen_by))


def unread_requests(port):
    return sum((one.port, one.state) == (port, ESTABLISHED) and one.unread > 0 for one in tcp_sockets())


def sleeps_in(pid, *channels):
    return any(channel in text_of(f"/proc/{pid}/wchan") for channel in channels)


def threads_in(pid, channel):
    return sum(channel in text_of(path) for path in Path(f"/proc/{pid}/task").glob("*/wchan"))


def lock_waiters():
    return {int(pid) for pid in re.findall(r"-> \w+ +\w+ +\w+ +(\d+)", text_of("/proc/locks"))}


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def title(pid):
    return text_of(f"/proc/{pid}/cmdline").replace("\0", " ").strip()


def descendant_titled(pid, words):
    return wait_until(lambda: next((one for one in descendants(pid) if words in title(one)), None), words)


def logged(name, words):
    """How often the log of that name holds the words."""
    return text_of(f"{name}.log").count(words)


def wait_for_log(name, words):
    wait_until(lambda: logged(name, words), f"{words!r} in {name}.log")


def logged_pids(name, pattern):
    return [int(pid) for pid in re.findall(pattern, text_of(f"{name}.log"))]


def rises(measure):
    """Waits to see the measure go up."""
    before = measure()
    return wait_until(lambda: measure() > before, "progress")


def grows(path):
    return rises(lambda: os.path.getsize(path) if os.path.exists(path) else 0)


def logs_again(name, words):
    return rises(lambda: logged(name, words))


def computes(pid):
    return rises(lambda: sum(map(int, stat_fields(pid)[CPU_TICKS])))
