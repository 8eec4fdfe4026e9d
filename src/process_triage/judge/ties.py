"""Can anyone still hear it? Every descriptor is explained by an allow-list, or counts against a kill."""

from collections.abc import Iterator

from process_triage.judge.families import Family
from process_triage.judge.programs import SERVANT_ROLES, glob_matches
from process_triage.judge.view import CHANNEL_KINDS, View
from process_triage.model.snapshot import Descriptor

LARGEST_LOCK_FILE_BYTES = 64  # room for a PID
COMMON_SCRATCH = ("*/.cache/*", "/dev/shm/*", "/SYSV*", "*/node_modules/.*")
STREAM_NAMES = {0: "stdin", 1: "stdout", 2: "stderr"}


class Ties:
    """What a family is attached to. Each set holds plain descriptions, in the order found."""

    def __init__(self, view: View, family: Family, servant: int | None, *, is_pool: bool = False) -> None:
        self._view, self._members, self._servant = view, frozenset(family.members), servant
        self._outsiders: dict[tuple[int, bool | None], tuple[bool, int | None]] = {}
        self._scratch = frozenset(self._scratch_globs())
        heir = family.top if is_pool else servant
        self._inherited_logs = {log.inode for fd in (1, 2) if heir and (log := view.stdio(heir, fd))}
        self.clients: dict[str, None] = {}  # outsiders connected to its listeners
        self.past_clients: dict[str, None] = {}
        self.connections: dict[str, None] = {}  # other sockets with a live far end
        self.lines: dict[str, None] = {}  # live pipes and terminals, and live stdio of any kind
        self.outputs: dict[str, Descriptor | None] = {}  # files being written; None for a mapping
        self.unexplained: dict[str, None] = {}
        self.locks: dict[str, None] = {}
        self.gpus: dict[str, None] = {}
        self.listeners: dict[int, Descriptor] = {}
        self.inner_channels: set[int] = set()  # inodes whose far end is in the family
        self.open_files: set[int] = set()
        self.sockets: set[int] = set()
        self.is_whole = True
        for pid in family.members:
            if not view.table[pid].is_zombie:
                self._add_process(pid)

    @property
    def ports(self) -> tuple[int, ...]:
        return tuple(sorted({listener.port for listener in self.listeners.values() if listener.port}))

    def far_side(self, descriptor: Descriptor) -> tuple[bool, int | None]:
        """Whether a live channel leaves the family, and the outsider who holds it, where one was seen."""
        if descriptor.kind == "pipe":
            return self._holder_of(descriptor.inode, reading=descriptor.writable)
        return self._holder_of(descriptor.peer_inode, reading=None)

    def _holder_of(self, inode: int, reading: bool | None) -> tuple[bool, int | None]:
        if (inode, reading) not in self._outsiders:
            holders = [
                holder.pid
                for holder in self._view.holders.get(inode, ())
                if reading is None or (holder.readable if reading else holder.writable)
            ]
            outsider = next((pid for pid in holders if pid not in self._members), None)
            # Live, with no holder in sight, is another user's process.
            self._outsiders[inode, reading] = (outsider is not None or not holders, outsider)
        return self._outsiders[inode, reading]

    def _add_process(self, pid: int) -> None:
        view = self._view
        mappings = view.closeup(pid).shared_mappings
        if not view.can_see(pid) or mappings is None:
            self.is_whole = False
            self.unexplained[f"{view.describe(pid)} cannot be read"] = None
        for path in mappings or ():
            if "/hsperfdata_" not in path and not self._is_scratch(path):
                self.outputs.setdefault(path, None)
        for descriptor in view.descriptors(pid):
            if descriptor.listening:
                self._add_listener(pid, descriptor)
            elif descriptor.kind in CHANNEL_KINDS:
                self._add_channel(descriptor)
            elif descriptor.kind == "file":
                self._add_file(descriptor)
            else:
                self._add_other(descriptor)

    def _add_listener(self, pid: int, listener: Descriptor) -> None:
        self.listeners[listener.inode] = listener
        for index, inode in enumerate(listener.client_inodes):
            is_outside, outsider = self._holder_of(inode, reading=None)
            if is_outside:
                who = self._view.describe(outsider) if outsider else f"client {index + 1}"
                self.clients[f"{who} is connected to {listener.path or 'its socket'}"] = None
        # Datagrams and short requests leave no connection, so a visit is laid to a helper only if one was active.
        was_called = listener.recent_visits or (listener.kind == "udp" and not self._servant and self._view.ran(pid))
        if was_called and not self._has_active_helper(listener):
            self.clients[f"{listener.path} was called during the sample"] = None
        # A young server's visitor may only have been its launcher, asking whether it is up.
        is_settled = self._view.age_s(pid) >= self._view.policy.patience.stuck_after_s
        if listener.remembered_visits and is_settled and not self._has_active_helper(listener):
            self.past_clients[f"{listener.path} was called within about the last minute"] = None

    def _has_active_helper(self, listener: Descriptor) -> bool:
        servers = {holder.pid for holder in self._view.holders.get(listener.inode, ())}
        return any(self._view.ran(pid) for pid in self._members - servers)

    def _add_channel(self, descriptor: Descriptor) -> None:
        name = STREAM_NAMES.get(descriptor.fd, "a pipe" if descriptor.kind == "pipe" else "a socket")
        if descriptor.far_end is None:
            self.unexplained[f"the far end of {name} cannot be read"] = None
        elif descriptor.far_end == "live":
            is_outside, outsider = self.far_side(descriptor)
            if not is_outside:
                self.inner_channels.add(descriptor.inode)
                return
            who = self._view.describe(outsider) if outsider else descriptor.path or "a live process"
            is_connection = descriptor.kind != "pipe" and descriptor.fd > 2
            (self.connections if is_connection else self.lines)[f"{name} is connected to {who}"] = None
            if is_connection:
                self.sockets.add(descriptor.inode)

    def _add_file(self, file: Descriptor) -> None:
        self.open_files.add(file.inode)
        if file.far_end == "dead":
            return
        if file.locked:
            self.locks[file.path] = None
        is_mere_lock = file.locked and file.size_bytes is not None and file.size_bytes <= LARGEST_LOCK_FILE_BYTES
        is_own = file.inode in self._inherited_logs or self._is_scratch(file.path) or "/hsperfdata_" in file.path
        if file.writable and not is_mere_lock and not is_own:
            self.outputs[file.path] = file

    def _add_other(self, descriptor: Descriptor) -> None:
        if descriptor.kind == "terminal":
            if descriptor.far_end != "dead":
                self.lines[f"its terminal {descriptor.path} is still open"] = None
            return
        if descriptor.kind == "gpu":
            self.gpus[descriptor.path] = None
        servants_own = self._servant is not None and descriptor.kind in ("gpu", "netlink")
        if descriptor.kind not in ("null", "event", "directory") and not servants_own:
            self.unexplained[f"it holds {descriptor.path or 'a descriptor'}, which pt cannot explain"] = None

    def _scratch_globs(self) -> Iterator[str]:
        for pid in self._members:  # such as npm's debug log; a servant must first earn its exemptions
            if (signature := self._view.program(pid).signature) and signature.role not in SERVANT_ROLES:
                yield from signature.scratch
        if self._servant is None:
            return
        program = self._view.program(self._servant)
        yield from COMMON_SCRATCH
        yield from program.signature.scratch if program.signature else ()
        for argument in program.arguments:
            flag, _, folder = argument.partition("=")
            if flag == "--user-data-dir" and folder.strip("/."):
                yield f"*/{folder.removeprefix('./').strip('/')}/*"

    def _is_scratch(self, path: str) -> bool:
        return any(glob_matches(pattern, path) for pattern in self._scratch)


def channels_to_trace(view: View, family: Family, *, name_peers: bool) -> set[int]:
    """The pipes and sockets whose outside holders can be found only by a pass over all processes."""
    members, inodes = set(family.members), set()
    for pid in members & view.table.keys():  # one may have ended while it was being read
        held = view.descriptors(pid)
        # A program's own wake-up pipe is made after exec, and only its forks, which are read anyway, inherit it.
        private = () if view.table[pid].forked_without_exec else [pipe for pipe in held if pipe.close_on_exec]
        own = {pipe.inode for pipe in private if pipe.readable} & {pipe.inode for pipe in private if pipe.writable}
        for descriptor in held:
            if descriptor.kind in CHANNEL_KINDS and descriptor.far_end == "live" and descriptor.inode not in own:
                inodes.add(descriptor.inode if descriptor.kind == "pipe" else descriptor.peer_inode)
            inodes.update(descriptor.client_inodes)
    inodes.discard(0)
    if name_peers:
        return inodes
    return {inode for inode in inodes if _seems_internal(view, inode, members)}


def _seems_internal(view: View, inode: int, members: set[int]) -> bool:
    holders = [holder for holder in view.holders.get(inode, ()) if holder.pid in members]
    return any(holder.readable for holder in holders) and any(holder.writable for holder in holders)
