"""Who listens on a port, and who holds a pipe or a socket."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence

from process_triage.host.linux import procfs, sockets
from process_triage.model.snapshot import Holder

LOW_DESCRIPTORS = [b"%d" % fd for fd in range(256)]


def find_listeners(port: int, seen_by: int | None = None) -> list[int] | None:
    """Holders of the port's listeners in that process's network namespace, or pt's. None if nothing listens."""
    bound = [row for row in sockets.read_inet_sockets(str(seen_by or "self")) if row.local[1] == port and row.inode]
    inodes = {row.inode for row in bound if row.state == sockets.LISTEN and row.kind == "tcp"}
    inodes = inodes or {row.inode for row in bound if row.kind == "udp" and not row.remote[1]}
    return socket_holders(inodes) if inodes else None


def find_ports(pids: Sequence[int], others: Sequence[int]) -> dict[int, list[int]]:
    """The ports that each listens on, in its own network. `others` are searched only while a holder is missing."""
    in_each_network = {procfs.read_link(f"{pid}/ns/net"): str(pid) for pid in pids}
    rows = (row for name, pid in in_each_network.items() if name for row in sockets.read_inet_sockets(pid))
    bound = {row.inode: row for row in rows if row.inode and not row.remote[1]}
    found = _find_every_holder(pids, bound) if bound else {}
    missing = {inode for inode, row in bound.items() if inode not in found and os.geteuid() in (0, row.uid)}
    for pid in others:
        if not missing:
            break
        found |= (more := find_holders([pid], missing))
        missing -= more.keys()
    ports = defaultdict(list)
    for inode, holders in found.items():
        for holder in holders:
            ports[holder.pid].append(bound[inode].local[1])
    return dict(ports)


def socket_holders(inodes: set[int]) -> list[int]:
    found = _find_every_holder(other_pids(), inodes)
    return sorted({holder.pid for holders in found.values() for holder in holders})


def _find_every_holder(pids: Sequence[int], inodes: Collection[int]) -> dict[int, tuple[Holder, ...]]:
    """Where a main thread has ended, only the others show the descriptors."""
    found = find_holders(pids, inodes)
    missing = set(inodes) - found.keys()
    for row in filter(None, map(procfs.read_process, pids)) if missing else ():
        if (folder := procfs.live_folder(row)) != str(row.pid):
            for inode, (holder, *_) in find_holders([int(os.path.basename(folder))], missing).items():
                found[inode] = (Holder(row.pid, holder.readable, holder.writable),)
    return found


def other_pids() -> list[int]:
    return [pid for pid in procfs.list_pids() if pid != os.getpid()]


def find_holders(
    pids: Iterable[int], inodes: Collection[int], has_rested: Callable[[int], bool] | None = None
) -> dict[int, tuple[Holder, ...]]:
    """Which of these processes hold these pipes and sockets. Finding none proves nothing: some cannot be read.

    `has_rested` tells whether a process has not run since before this call, which makes it quicker to read.
    """
    wanted = {f"{kind}:[{inode}]".encode(): inode for inode in inodes for kind in ("pipe", "socket")}
    holders: dict[int, list[Holder]] = defaultdict(list)
    for pid in pids:
        try:
            folder = os.open(f"{procfs.ROOT}/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            # Listing costs as much as four links. Since Linux 6.2 the folder's size is the number of descriptors, so
            # if all the numbers below it are open, and the process has not opened one meanwhile, there are no others.
            count = os.fstat(folder).st_size if has_rested else 0
            cleared = _count_unwanted(folder, count, wanted)
            if not (has_rested and 0 < cleared == count and has_rested(pid)):
                for inode, mode in _wanted_among(folder, cleared, wanted):
                    holders[inode].append(Holder(pid, bool(mode & stat.S_IRUSR), bool(mode & stat.S_IWUSR)))
        except OSError:
            continue
        finally:
            os.close(folder)
    return {inode: tuple(found) for inode, found in holders.items()}


def _count_unwanted(folder: int, most: int, wanted: Container[bytes]) -> int:
    """How many descriptors in a row, from 0 on, are open and hold none of the wanted."""
    names = LOW_DESCRIPTORS[:most]
    try:
        for name in names:
            if os.readlink(name, dir_fd=folder) in wanted:
                return int(name)
    except OSError:
        return int(name)
    return len(names)


def _wanted_among(folder: int, first_fd: int, wanted: Mapping[bytes, int]) -> Iterator[tuple[int, int]]:
    """Each one's inode, and its link's own mode, whose bits say how it was opened."""
    for name in os.listdir(folder):
        try:
            if int(name) >= first_fd and (inode := wanted.get(os.readlink(name.encode(), dir_fd=folder))):
                yield inode, os.lstat(name, dir_fd=folder).st_mode
        except OSError:
            continue


def output_channels(pid: int) -> set[int]:
    """The inodes of the pipes and sockets that are its stdout and stderr."""
    links = (procfs.read_link(f"{pid}/fd/{fd}") or "" for fd in (1, 2))
    return {int(link.partition("[")[2][:-1]) for link in links if link.startswith(("pipe:[", "socket:["))}
