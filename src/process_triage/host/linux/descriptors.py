"""What a process holds open, and whether anyone is on the other end. Never takes a byte from it."""

import os
import select
import stat
import time
from collections.abc import Iterator

from msgspec import Struct

from process_triage.host.linux import any_path, pidfd, procfs
from process_triage.host.linux.sockets import SocketTables
from process_triage.model.snapshot import Descriptor, DescriptorKind, EventSource, FarEnd

HARMLESS_DEVICES = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}
EVENT_SOURCES: dict[str, EventSource] = {
    "eventpoll": "loop",
    "eventfd": "wakeup",
    "timerfd": "timer",
    "signalfd": "signal",
    "inotify": "file_changes",
    "pidfd": "process",
    "io_uring": "queued_io",
}
GPU_DEVICES = ("/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg", "/dev/accel", "/dmabuf:")
PSEUDO_TERMINAL_MAJOR = 136
TERMINAL_MAJORS = {4, *range(PSEUDO_TERMINAL_MAJOR, 144)}


class _PipeEnd(Struct, frozen=True):
    fd: int
    inode: int
    flags: int


def read_descriptors(pid: int, folder: str, sockets: SocketTables) -> tuple[Descriptor, ...] | None:
    """None if they are denied or the process is gone."""
    numbers = procfs.list_numbers(f"{folder}/fd")
    if numbers is None:
        return None
    found = []
    for fd in numbers:
        target = procfs.read_link(f"{folder}/fd/{fd}")
        if target is not None:
            found.append(_describe(folder, fd, target, sockets))
        elif os.path.lexists(f"{procfs.ROOT}/{folder}/fd/{fd}"):  # denied, not closed
            return None
    return tuple(_with_far_ends(pid, folder, found))


def _with_far_ends(pid: int, folder: str, found: list[Descriptor | _PipeEnd]) -> Iterator[Descriptor]:
    """Each end of a pipe is probed once, and none whose other end this process holds itself."""
    ends = {(each.inode, each.flags & os.O_ACCMODE) for each in found if isinstance(each, _PipeEnd)}
    far_ends: dict[tuple[int, int], FarEnd | None] = {
        (inode, mode): "live" for inode, mode in ends if {(inode, os.O_RDONLY), (inode, os.O_WRONLY)} <= ends
    }
    for each in found:
        if isinstance(each, Descriptor):
            yield each
            continue
        mode = each.flags & os.O_ACCMODE
        if far_ends.get((each.inode, mode)) is None:
            far_ends[each.inode, mode] = _probe_pipe(pid, folder, each.fd, each.inode, each.flags)
        yield Descriptor(
            each.fd,
            "pipe",
            each.inode,
            readable=mode != os.O_WRONLY,
            writable=mode != os.O_RDONLY,
            far_end=far_ends[each.inode, mode],
            close_on_exec=bool(each.flags & os.O_CLOEXEC),
        )


def _describe(folder: str, fd: int, target: str, sockets: SocketTables) -> Descriptor | _PipeEnd:
    if target.startswith("socket:["):
        return sockets.describe(folder, fd, int(target[8:-1]))
    if target.startswith("anon_inode:"):
        name = target.removeprefix("anon_inode:").strip("[]")
        source = EVENT_SOURCES.get(name)
        is_watching = source == "file_changes" and _has_watches(procfs.read_small(f"{folder}/fdinfo/{fd}"))
        return Descriptor(fd, "event" if source else "unknown", path=name, event_source=source, is_watching=is_watching)
    if target == "/dev/null" and fd > 0:  # the commonest by far, and only stdin's mode tells anything
        return Descriptor(fd, "null", path=target)
    fdinfo = procfs.read_small(f"{folder}/fdinfo/{fd}")
    flags = procfs.number_after(fdinfo, b"flags", base=8)
    if fdinfo is None or flags is None:
        return Descriptor(fd, "unknown", path=target)
    if target.startswith("pipe:["):
        return _PipeEnd(fd, int(target[6:-1]), flags)
    readable, writable = flags & os.O_ACCMODE != os.O_WRONLY, flags & os.O_ACCMODE != os.O_RDONLY
    is_null = target == "/dev/null"  # often inherited from a mount namespace that pt cannot see
    status = procfs.stat_link(f"{folder}/fd/{fd}") if is_null else any_path.stat_descriptor(folder, fd, fdinfo)
    if status is None:
        return Descriptor(fd, "unknown", path=target)
    kind, is_gone = _kind_of(status, target), status.st_nlink == 0  # a name may itself end in "(deleted)"
    is_file, tty_index = kind == "file", procfs.number_after(fdinfo, b"tty-index")
    return Descriptor(
        fd,
        kind,
        status.st_ino,
        target.removesuffix(procfs.DELETED_SUFFIX) if is_gone else target,
        readable,
        writable,
        ("dead" if is_gone else "live") if is_file or kind == "terminal" else None,
        locked=b"\nlock:" in fdinfo,
        modified_ago_s=round(time.time() - status.st_mtime, 2) if is_file and writable else None,
        size_bytes=status.st_size if is_file and writable else None,
        is_system_file=is_file and target.startswith(("/proc/", "/sys/")),
        keeps_tty=0 if tty_index is None else os.makedev(PSEUDO_TERMINAL_MAJOR, tty_index),
    )


def _has_watches(fdinfo: bytes | None) -> bool:
    return fdinfo is None or b"\ninotify wd:" in fdinfo  # the kernel drops a watch with its file


def _kind_of(status: os.stat_result, path: str) -> DescriptorKind:
    if path.startswith(GPU_DEVICES):
        return "gpu"
    if stat.S_ISREG(status.st_mode):
        return "file"
    if stat.S_ISDIR(status.st_mode):
        return "directory"
    if stat.S_ISFIFO(status.st_mode):
        return "fifo"
    if path in HARMLESS_DEVICES:
        return "null"
    if stat.S_ISCHR(status.st_mode) and (os.major(status.st_rdev) in TERMINAL_MAJORS or path == "/dev/tty"):
        return "terminal"
    return "device"


def _probe_pipe(pid: int, folder: str, fd: int, inode: int, flags: int) -> FarEnd | None:
    """Whether an anonymous pipe's other end is open."""
    # Opening or closing a peerless pipe that has O_ASYNC sends its holder SIGIO, which kills it.
    try:
        if flags & os.O_ASYNC:
            copy = pidfd.copy_descriptor(pid, fd)
        else:
            copy = _reopen_or_copy(pid, folder, fd, flags & os.O_ACCMODE)
    except OSError:
        return None
    try:
        if os.fstat(copy).st_ino != inode:
            return None
        poller = select.poll()
        poller.register(copy, select.POLLIN)
        events = sum(event for _, event in poller.poll(0))
    finally:
        os.close(copy)
    return "dead" if events & (select.POLLHUP | select.POLLERR) else "live"


def _reopen_or_copy(pid: int, folder: str, fd: int, access_mode: int) -> int:
    try:
        return pidfd.copy_descriptor(pid, fd)
    except OSError:
        # Yama denies the copy. O_PATH opens nothing, so the type is checked on the very object that is reopened,
        # and in the target's own mode: the opposite one would give it an end of file.
        handle = os.open(f"{procfs.ROOT}/{folder}/fd/{fd}", os.O_PATH)
    try:
        if not (procfs.read_link(f"self/fd/{handle}") or "").startswith("pipe:["):
            raise FileNotFoundError(f"descriptor {fd} is no longer a pipe")
        return os.open(f"{procfs.ROOT}/self/fd/{handle}", access_mode | os.O_NONBLOCK)
    finally:
        os.close(handle)
