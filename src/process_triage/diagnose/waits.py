"""Turns a thread's wait channel and system call into what it is waiting for."""

from typing import Literal, NamedTuple

from process_triage.model.introspection import Observed, Thread
from process_triage.model.snapshot import Descriptor

WaitKind = Literal["terminal", "input", "output", "lock", "mutex", "child", "network", "events", "other", "hidden"]

FUTEX_PRIVATE = 128
O_WRONLY = 1
FIFO_OPEN_CHANNELS = ("wait_for_partner", "fifo_open")
_LOCK_CHANNELS = ("locks_lock_inode_wait", "fcntl_setlk", "flock_lock_inode_wait", "posix_lock_inode_wait")
_SEND_CHANNELS = ("sock_alloc_send", "unix_wait_for_peer")
_NETWORK_CHANNELS = ("sk_wait_data", "sk_stream_wait", "inet_wait_for_connect", "inet_stream_connect", "tcp_recv")
_EVENT_CHANNELS = ("poll", "select", "io_cqring_wait")


class Waiting(NamedTuple):
    kind: WaitKind
    thread: Thread
    on: Descriptor | None = None
    is_inferred: bool = False
    """The descriptor is the likeliest of those open, because the kernel does not name it."""


def waiting_of(thread: Thread, seen: Observed) -> Waiting:
    channel, held = thread.channel, seen.descriptors or ()
    called_on = next((one for one in held if thread.arguments and one.fd == thread.arguments[0]), None)

    def on_descriptor(kind: WaitKind, likely: list[Descriptor]) -> Waiting:
        return Waiting(kind, thread, called_on or next(iter(likely), None), is_inferred=called_on is None)

    if not channel:
        return Waiting("other" if thread.state == "R" else "hidden", thread)
    if any(name in channel for name in _LOCK_CHANNELS):
        return Waiting("lock", thread)
    if "futex" in channel:
        return Waiting("mutex", thread)
    if channel in ("do_wait", "kernel_wait4", "kernel_waitid") or ("sigsuspend" in channel and seen.children):
        return Waiting("child", thread)
    pipes = [one for one in held if one.kind in ("pipe", "fifo")]
    if "pipe_write" in channel or (channel == "pipe_wait" and called_on and not called_on.readable):
        return on_descriptor("output", [one for one in pipes if one.writable])
    if "pipe_read" in channel or channel == "pipe_wait":
        # A shell that reads a command's output also has its own stdin open, perhaps as a pipe.
        readable = [one for one in pipes if one.readable]
        return on_descriptor(
            "input", sorted(readable, key=lambda one: not set(seen.peers.get(one.fd, ())) & set(seen.children))
        )
    if channel in FIFO_OPEN_CHANNELS:
        return Waiting("output" if _opens_for_writing(thread) else "input", thread)
    unix = [one for one in held if one.kind == "unix" and not one.listening]
    if any(name in channel for name in _SEND_CHANNELS):
        return on_descriptor("output", [one for one in unix if one.fd > 0])
    if channel.startswith("unix_stream"):
        found = on_descriptor("input", unix)
        return found._replace(kind="network") if found.on and found.on.fd > 0 and found.on.path else found
    if any(name in channel for name in _NETWORK_CHANNELS):
        return on_descriptor("network", connections_made(seen))
    if channel == "wait_woken" or "n_tty" in channel:
        return _terminal_or_socket(thread, seen, called_on)
    if any(name in channel for name in _EVENT_CHANNELS):
        return _event_loop(thread, seen)
    return Waiting("other", thread)


def _opens_for_writing(thread: Thread) -> bool:
    if thread.arguments is None:
        return False
    # openat starts with a descriptor or AT_FDCWD, and open with the path's address.
    is_openat = thread.arguments[0] < 4096 or thread.arguments[0] & 0xFFFFFFFF == -100 & 0xFFFFFFFF
    return bool(thread.arguments[2 if is_openat else 1] & O_WRONLY)


def connections_made(seen: Observed) -> list[Descriptor]:
    """Its TCP connections to others, as opposed to those that its own listeners accepted."""
    tcp = [one for one in seen.descriptors or () if one.kind == "tcp"]
    own_ports = {one.port for one in tcp if one.listening}
    own_inodes = {one.inode for one in tcp}
    return [
        one for one in tcp if one.port not in own_ports and one.peer_inode not in own_inodes and one.far_end != "dead"
    ]


def _terminals(seen: Observed) -> list[Descriptor]:
    """Those that it could be reading. /dev/tty is opened for a prompt, so it goes first."""
    held = seen.descriptors or ()
    found = [one for one in held if one.kind == "terminal" and one.readable and one.fd not in (1, 2)]
    return sorted(found, key=lambda one: one.path != "/dev/tty")


def _shows_prompt(seen: Observed) -> bool:
    return any(log.ends_in_prompt for log in seen.logs)


def _terminal_or_socket(thread: Thread, seen: Observed, called_on: Descriptor | None) -> Waiting:
    """Reading a terminal, writing to one and reading TCP all sleep in `wait_woken`."""
    if called_on and called_on.kind == "terminal":
        return Waiting("output" if thread.is_writing else "terminal", thread, called_on)
    if called_on:
        return Waiting("network" if called_on.kind == "tcp" else "other", thread, called_on)
    terminals, connections = _terminals(seen), connections_made(seen)
    if terminals and (not connections or terminals[0].path == "/dev/tty" or _shows_prompt(seen)):
        return Waiting("terminal", thread, terminals[0], is_inferred=True)
    if connections:
        return Waiting("network", thread, connections[0], is_inferred=True)
    screens = [one for one in seen.descriptors or () if one.kind == "terminal"]
    return Waiting("output", thread, screens[0], is_inferred=True) if screens else Waiting("other", thread)


def is_epoll(thread: Thread) -> bool:
    return "ep_poll" in thread.channel or "epoll" in thread.channel


def _event_loop(thread: Thread, seen: Observed) -> Waiting:
    held, connections, terminals = seen.descriptors or (), connections_made(seen), _terminals(seen)
    if is_epoll(thread):
        for one in held:
            if (
                one.fd in seen.watched_for_output
                and one.fd not in seen.watched_for_input
                and one.kind in ("pipe", "unix")
            ):
                return Waiting("output", thread, one)
        watched = {*seen.watched_for_input, *seen.watched_for_output}
        connections = [one for one in connections if one.fd in watched]
        terminals = [one for one in held if one.kind == "terminal" and one.fd in seen.watched_for_input]
    elif thread.arguments and thread.arguments[0] == 0:
        return Waiting("other", thread)  # select or poll on nothing is a sleep
    elif seen.children or any(one.fd > 2 and one.kind in ("event", "pipe", "unix", "tcp", "udp") for one in held):
        # The set lies in the process's memory. With other things to wait for, the terminal needs a sign of its own.
        selects_only_stdin = bool(thread.arguments and thread.arguments[0] == 1)
        terminals = terminals if selects_only_stdin or _shows_prompt(seen) or seen.is_interactive_shell else []
    is_inferred = not is_epoll(thread)
    in_foreground = seen.process.foreground_pgid in (seen.process.pgid, -1, 0)
    if terminals and in_foreground and _shows_prompt(seen):
        return Waiting("terminal", thread, terminals[0], is_inferred)
    if connections:
        return Waiting("network", thread, connections[0], is_inferred)
    if terminals and in_foreground and not any(one.listening for one in held):
        return Waiting("terminal", thread, terminals[0], is_inferred)
    for one in held:
        if (
            one.fd == 0
            and one.fd in seen.watched_for_input
            and not seen.children
            and not any(h.listening for h in held)
        ):
            return Waiting("input", thread, one)
    return Waiting("events", thread)


def waits_without_end(thread: Thread) -> bool | None:
    """For a futex: whether it has no timeout. None where the call is hidden."""
    return None if thread.arguments is None else thread.arguments[3] == 0


def is_private_mutex(thread: Thread) -> bool:
    """Whether only a thread of the same process can end this futex wait."""
    return bool(thread.arguments and thread.arguments[1] & FUTEX_PRIVATE)
