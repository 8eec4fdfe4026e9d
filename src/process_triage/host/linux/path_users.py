"""Who uses a file, or anything under a folder."""

import os
import stat

from process_triage.host.linux import any_path, mounts, namespaces, procfs, sockets
from process_triage.host.linux.holders import other_pids, socket_holders
from process_triage.host.watchdog import read_each

USES_BY_WEIGHT = ("locks", "listens on", "writes", "reads", "runs", "maps", "works in")


def find_path_users(path: str) -> dict[int, str]:
    """How each process uses the file, or anything under the folder, even if it is deleted. Weightiest use first."""
    wanted = procfs.decode(os.fsencode(any_path.real_path(path)))
    try:
        status = any_path.stat(any_path.absolute(path))
    except OSError:
        status = None
    # Comparing names touches no other file system, so inodes are compared only when the file has other names.
    has_other_names = status and status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
    identity = (status.st_dev, status.st_ino) if status and has_other_names else None
    uses = {pid: use for pid, use in read_each(other_pids(), lambda pid: _use(pid, wanted, identity)).items() if use}
    names = (wanted, os.path.abspath(path))
    bound = (row for row in sockets.dump_unix_sockets().values() if row.name in names)
    if inodes := {row.inode for row in bound if row.state == sockets.LISTEN or row.is_datagram}:
        uses |= dict.fromkeys(socket_holders(inodes), "listens on")
    return dict(sorted(uses.items(), key=lambda item: (USES_BY_WEIGHT.index(item[1]), item[0])))


def _use(pid: int, wanted: str, identity: tuple[int, int] | None) -> str | None:
    is_apart = namespaces.is_apart(str(pid), "mnt")

    def is_wanted(target: str | None, fd: int | None = None) -> bool:
        if target and is_apart and target.startswith("/") and not was_opened_here(fd):
            target = namespaces.name_here(str(pid), target)
        name = (target or "").removesuffix(procfs.DELETED_SUFFIX)
        return wanted in (target, name) or name.startswith(wanted.rstrip("/") + "/")

    def was_opened_here(fd: int | None) -> bool:
        fdinfo = None if fd is None else procfs.read_small(f"{pid}/fdinfo/{fd}")
        return mounts.mount_id_in(fdinfo) in mounts.recent_mounts("self").by_id

    def is_same_file(link: str) -> bool:
        status = any_path.stat_link(link) if identity else None
        return status is not None and (status.st_dev, status.st_ino) == identity

    uses = set()
    for fd in procfs.list_numbers(f"{pid}/fd") or ():
        if is_wanted(procfs.read_link(f"{pid}/fd/{fd}"), fd) or is_same_file(f"{pid}/fd/{fd}"):
            fdinfo = procfs.read_small(f"{pid}/fdinfo/{fd}") or b""
            mode = (procfs.number_after(fdinfo, b"flags", base=8) or 0) & os.O_ACCMODE
            uses.add("locks" if b"\nlock:" in fdinfo else "reads" if mode == os.O_RDONLY else "writes")
    if uses:
        return min(uses, key=USES_BY_WEIGHT.index)
    if is_wanted(procfs.read_link(f"{pid}/exe")):
        return "runs"
    maps = procfs.decode(procfs.read(f"{pid}/maps") or b"")
    mapped = {line.split(None, 5)[-1] for line in maps.split("\n") if line} if is_apart or wanted in maps else ()
    if any(map(is_wanted, mapped)):
        return "maps"
    return "works in" if is_wanted(procfs.read_link(f"{pid}/cwd")) else None
