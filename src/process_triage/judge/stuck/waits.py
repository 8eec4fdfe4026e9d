"""What each thread of a process is waiting for, and on which descriptor. The plan and the diagnosis both ask here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from signal import SIGCHLD
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from process_triage.judge import activity
from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.view import View
from process_triage.model.logs import LogReading
from process_triage.model.snapshot import Descriptor, Wait, WaitKind
from process_triage.model.sockets import Exchange, Sockets
from process_triage.redact import redact_text

if TYPE_CHECKING:
    from process_triage.model.introspection import ThreadDump

Need = Literal["terminal", "input", "output", "lock", "mutex", "child", "network", "events", "other", "hidden"]
PLAIN_NEEDS: dict[WaitKind, Need] = {"file_lock": "lock", "mutex": "mutex", "child": "child", "unknown": "hidden"}
MOST_DESCENDANTS = 256


class Waiting(Struct, frozen=True):
    need: Need
    wait: Wait
    on: Descriptor | None = None
    is_inferred: bool = False  # the descriptor is the likeliest of those open, because the system does not name it


class Accounts(Struct, frozen=True):
    """What is known beside the snapshot. None of it is stored."""

    logs: Callable[[int], Sequence[LogReading]] = lambda _: ()  # a shared one counts for its topmost writer
    all_logs: Callable[[int], Sequence[LogReading]] = lambda _: ()
    dumps: Mapping[int, Sequence["ThreadDump"]] = {}
    taken_ports: Mapping[int, tuple[int, int]] = {}  # for a process whose child cannot listen: the port and its holder


NOTHING_SAID, NO_SOCKETS = Accounts(), Sockets()


class Observed:
    """One process of a snapshot, with what its own logs and stacks say."""

    def __init__(self, view: View, pid: int, accounts: Accounts = NOTHING_SAID) -> None:
        self.view, self.pid, self._accounts = view, pid, accounts
        self.process, self.details, self.held = view.table[pid], view.details(pid), view.descriptors(pid)
        self.children, self.sample_s = _children(view, pid), view.snapshot.sample_s
        self.cpu_pct, self.traffic = activity.own_cpu_pct(view, pid), activity.sampled_traffic(view, pid)
        self.sockets, self.taken_port = self.details.sockets or NO_SOCKETS, accounts.taken_ports.get(pid)
        self.threads_dumped = accounts.dumps.get(pid, ())
        self.listens = any(one.listening and one.kind != "udp" for one in self.held)

    @cached_property
    def logs(self) -> Sequence[LogReading]:
        return self._accounts.logs(self.pid)

    @cached_property
    def all_logs(self) -> Sequence[LogReading]:
        """With those that it shares with its parent."""
        return self._accounts.all_logs(self.pid) or self.logs

    @cached_property
    def waits(self) -> list[Waiting]:
        """The main thread's first."""
        return [_waiting_of(wait, self) for wait in self.details.waits or () if wait.kind != "ended"]

    @cached_property
    def ports(self) -> set[int]:
        """Those that it listens on. A control socket has none."""
        return {one.port for one in self.held if one.listening and one.port}

    @cached_property
    def client_exchanges(self) -> list[Exchange]:
        return [one.exchange for one in self.sockets.connections if not one.is_outgoing and one.exchange]

    @property
    def shows_prompt(self) -> bool:
        return any(log.ends_in_prompt for log in self.logs)

    @property
    def is_agent(self) -> bool:
        return self.view.program(self.pid).role == "agent"

    @property
    def is_personal(self) -> bool:
        program = self.view.program(self.pid)
        return program.is_interactive_shell or program.role in PERSONAL_ROLES

    @property
    def label(self) -> str:
        return redact_text(self.view.program(self.pid).label)

    @property
    def name(self) -> str:
        return self.name_of(self.pid)

    def name_of(self, pid: int) -> str:
        return redact_text(self.view.describe(pid))

    def lasted(self, waiting: Waiting) -> bool:
        """Whether that thread stayed as it is all through the sample."""
        wait = waiting.wait
        was_not_watched = wait.wakes is None and (wait.rested_s or 0) >= self.sample_s
        return wait.lasted or was_not_watched or not self.view.ran(self.pid)

    def rested_s(self, waiting: Waiting) -> float:
        """At least this long ago that thread last ran."""
        if waiting.wait.kind == "running":
            return 0.0
        known_s = max(waiting.wait.rested_s or 0.0, self.sample_s if self.lasted(waiting) else 0.0)
        return min(known_s, self.view.age_s(self.pid))

    @property
    def all_rested_s(self) -> float:
        return min(map(self.rested_s, self.waits), default=0.0)


def _children(view: View, pid: int) -> list[int]:
    """A shell that waits for pt is not stuck."""
    return [child for child in view.children.get(pid, ()) if child != view.snapshot.machine.observer_pid]


def with_descendants(view: View, pid: int) -> list[int]:
    """Nearest first, and no more than a diagnosis looks at."""
    found = [pid]
    for member in found:
        children, room = [child for child in _children(view, member) if child != pid], MOST_DESCENDANTS + 1 - len(found)
        if len(children) > room:  # those that do not simply sleep are the likeliest to be stuck
            children.sort(key=lambda child: view.table[child].state in ("S", "Z"))
        found += children[:room]
    return found


def diagnosed_with(view: View, pids: Iterable[int]) -> list[int]:
    """These, then every other process that their diagnoses rest on. Those that have ended are left out."""
    present = [pid for pid in pids if pid in view.table]
    return list(dict.fromkeys((*present, *(member for pid in present for member in with_descendants(view, pid)))))


def endless_waits(view: View) -> dict[int, int]:
    """For each process that is in a circle of waits for file locks and children, or behind one: whom it waits for."""
    waits_for: dict[int, Sequence[int]] = {}
    unvisited = [pid for pid in view.snapshot.lock_waits if pid in view.table]
    while unvisited:
        if (pid := unvisited.pop()) not in waits_for:
            waits_for[pid] = _waited_for(view, pid)
            unvisited += waits_for[pid]
    sorter = TopologicalSorter(waits_for)
    with suppress(CycleError):  # it still hands out all that no circle holds up
        sorter.prepare()
    while free := sorter.get_ready():
        sorter.done(*free)
        for pid in free:
            del waits_for[pid]
    return {pid: next(other for other in others if other in waits_for) for pid, others in waits_for.items()}


def path_into_circle(endless: Mapping[int, int], pid: int) -> list[int]:
    """From one of `endless_waits` to the first process that comes up again, which so stands twice."""
    path: list[int] = []
    while pid not in path:
        path.append(pid)
        pid = endless[pid]
    return [*path, pid]


def _waited_for(view: View, pid: int) -> Sequence[int]:
    kinds = {wait.kind for wait in view.details(pid).waits or () if wait.lasted or not view.ran(pid)}
    if pid in view.snapshot.lock_waits and ("file_lock" in kinds or not view.ran(pid)):
        # Another thread of the same process may yet release the lock.
        holders = (holder for holder in view.snapshot.lock_waits[pid] if holder in view.table)
        return [holder for holder in holders if holder != pid or view.table[pid].threads == 1]
    return _children(view, pid) if "child" in kinds else ()


def _waiting_of(wait: Wait, seen: Observed) -> Waiting:
    called_on = next((one for one in seen.held if one.fd == wait.fd), None)

    def on_descriptor(need: Need, likely: list[Descriptor]) -> Waiting:
        return Waiting(need, wait, called_on or next(iter(likely), None), is_inferred=called_on is None)

    pipes = [one for one in seen.held if one.kind in ("pipe", "fifo")]
    sockets = [one for one in seen.held if one.kind == "unix" and not one.listening]
    match wait.kind:
        case "any_signal" if seen.children and seen.process.catches(SIGCHLD):  # as zsh waits
            return Waiting("child", wait)
        case "pipe" | "pipe_or_fifo" if wait.is_writing:
            return on_descriptor("output", [one for one in pipes if one.writable])
        case "pipe" | "pipe_or_fifo":
            # A shell that reads a command's output also has its own stdin open, perhaps as a pipe.
            readable, children = [one for one in pipes if one.readable], set(seen.children)
            return on_descriptor("input", sorted(readable, key=lambda one: children.isdisjoint(seen.view.peers(one))))
        case "fifo":
            return Waiting("output" if wait.is_writing else "input", wait)
        case "socket" if wait.is_writing:
            return on_descriptor("output", [one for one in sockets if one.fd > 0])
        case "socket":
            found = on_descriptor("input", sockets)
            return replace(found, need="network") if found.on and found.on.fd > 0 and found.on.path else found
        case "network":
            return on_descriptor("network", _connections_made(seen))
        case "stream":
            return _terminal_or_socket(wait, seen, called_on)
        case "events":
            return _several_descriptors(wait, seen)
    return Waiting(PLAIN_NEEDS.get(wait.kind, "other"), wait)


def _connections_made(seen: Observed) -> list[Descriptor]:
    """Its TCP connections to others, as opposed to those that its own listeners accepted."""
    tcp = [one for one in seen.held if one.kind == "tcp"]
    own_ports = {one.port for one in tcp if one.listening}
    own_inodes = {one.inode for one in tcp}
    return [
        one for one in tcp if one.port not in own_ports and one.peer_inode not in own_inodes and one.far_end != "dead"
    ]


def _terminals(seen: Observed) -> list[Descriptor]:
    """Those that it could be reading. /dev/tty is opened for a prompt, so it goes first."""
    if seen.children and any(one.keeps_tty for one in seen.held) and not seen.process.tty:
        return []  # it has made one for its child, as `script` does
    found = [one for one in seen.held if one.kind == "terminal" and one.readable and one.fd not in (1, 2)]
    return sorted(found, key=lambda one: one.path != "/dev/tty")


def _terminal_or_socket(wait: Wait, seen: Observed, called_on: Descriptor | None) -> Waiting:
    if called_on and called_on.kind == "terminal":
        return Waiting("output" if wait.is_writing else "terminal", wait, called_on)
    if called_on:
        return Waiting("network" if called_on.kind in ("tcp", "udp") else "other", wait, called_on)
    terminals, connections = _terminals(seen), _connections_made(seen)
    if terminals and (not connections or terminals[0].path == "/dev/tty" or seen.shows_prompt):
        return Waiting("terminal", wait, terminals[0], is_inferred=True)
    if connections:
        return Waiting("network", wait, connections[0], is_inferred=True)
    screens = [one for one in seen.held if one.kind == "terminal"]
    return Waiting("output", wait, screens[0], is_inferred=True) if screens else Waiting("other", wait)


def _several_descriptors(wait: Wait, seen: Observed) -> Waiting:
    connections, terminals = _connections_made(seen), _terminals(seen)
    for_input, for_output = set(seen.details.watched_for_input), set(seen.details.watched_for_output)
    if wait.is_event_loop:
        for one in seen.held:
            if one.fd in for_output and one.fd not in for_input and one.kind in ("pipe", "unix"):
                return Waiting("output", wait, one)
        connections = [one for one in connections if one.fd in for_input or one.fd in for_output]
        terminals = [one for one in seen.held if one.kind == "terminal" and one.fd in for_input]
    elif wait.polls_only == "nothing":
        return Waiting("other", wait)  # that is a sleep
    elif seen.children or any(one.fd > 2 and one.kind in ("event", "pipe", "unix", "tcp", "udp") for one in seen.held):
        # The set lies in the process's memory. With other things to wait for, the terminal needs a sign of its own.
        is_asking = wait.polls_only == "stdin" or seen.shows_prompt or seen.view.program(seen.pid).is_interactive_shell
        terminals = terminals if is_asking else []
    is_inferred = not wait.is_event_loop
    is_calling = bool(connections) and is_inferred  # an event loop that reads its terminal may only keep them alive
    in_foreground = seen.process.foreground_pgid in (seen.process.pgid, -1, 0)
    if terminals and in_foreground and (seen.shows_prompt or not (is_calling or seen.listens)):
        return Waiting("terminal", wait, terminals[0], is_inferred)
    if connections:
        return Waiting("network", wait, connections[0], is_inferred)
    if 0 in for_input and (stdin := seen.view.stdio(seen.pid, 0)) and not seen.children and not seen.listens:
        return Waiting("input", wait, stdin)
    return Waiting("events", wait)
