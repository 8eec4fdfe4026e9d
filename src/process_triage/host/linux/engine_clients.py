"""Who is connected to the process that passes a container's input and output on: dockerd, or Podman's conmon."""

from collections.abc import Collection, Iterable

from process_triage.host.linux import holders, sockets
from process_triage.model.snapshot import Descriptor

DOCKER_SOCKET = "/docker.sock"


def find_clients(held: Iterable[Descriptor] | None, pids: Collection[int], *, is_docker: bool) -> tuple[int, ...]:
    """`held` are its descriptors, if they can be read. 0 stands for a client that cannot be named."""
    if held is not None:
        inodes = [each.peer_inode for each in held if each.was_accepted and each.far_end != "dead"]
        inodes += [0 for each in held if each.kind == "unknown"]
    else:  # anyone may list the connections to a socket
        rows = [row for row in sockets.dump_unix_sockets().values() if is_docker and row.name.endswith(DOCKER_SOCKET)]
        inodes = [row.peer for row in rows if row.peer] if rows else [0]
    found = holders.find_holders(pids, set(inodes) - {0}) if any(inodes) else {}
    return tuple(sorted({pid for inode in inodes for pid in [each.pid for each in found.get(inode, ())] or [0]}))
