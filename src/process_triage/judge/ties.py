"""Can anyone still hear it? Every descriptor is explained by an allow-list, or counts against a kill."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from process_triage.judge.families import Family
from process_triage.judge.programs import DISPOSABLE_ROLES, ONE_CLIENT_ROLES
from process_triage.judge.signs import Sign, SignKind
from process_triage.judge.view import CHANNEL_KINDS, View
from process_triage.model.snapshot import Descriptor, DescriptorKind

LARGEST_LOCK_FILE_BYTES = 64  # room for a PID
COMMON_CACHES = ("*/.cache/*", "/dev/shm/*", "/SYSV*", "*/node_modules/.*")
UNEXPLAINED_KINDS: dict[DescriptorKind, SignKind] = {"gpu": "device", "netlink": "device", "unknown": "hidden"}
DATABASES = frozenset(("*db", "*.sqlite*", "*-wal", "*-shm", "*-journal"))
STREAM_NAMES = {0: "stdin", 1: "stdout", 2: "stderr"}
VISITS_COUNT_FOR_S, LOG_GROWS_FOR_S, PROGRESS_WITHIN_S, STARTUP_S = 60.0, 60.0, 900.0, 2.0


class Ties:
    """What a family is attached to."""

    def __init__(
        self, view: View, family: Family, unread_terminal: Descriptor | None = None, fellows: Collection[int] = ()
    ) -> None:
        """`fellows` are to end with it, so they are not its clients."""
        self._view, self._members, self._unread_terminal = view, frozenset(family.members), unread_terminal
        self._fellows = fellows
        # A shell or a dev server opens no terminal for others, so the master sides that it holds were leaked to it.
        opens_none = view.shell_text(family.top) is not None or view.program(family.top).role == "dev_server"
        from_above = view.descriptors(family.top) if opens_none else ()
        self.inherited_ttys = {held.keeps_tty for held in from_above} - {0}
        self._outsiders: dict[tuple[int, bool | None], tuple[bool, int | None]] = {}
        self._private, self._caches = frozenset(self._private_globs()), frozenset(self._cache_globs())
        self._logs = {log.inode for pid in family.members for log in self._logs_of(pid, pid in family.roots)}
        self._launchers_logs = {log.inode for root in family.roots for log in self._logs_of(root, True)}
        self._signs: dict[tuple[SignKind, int], Sign] = {}
        self.clients: dict[str, int | None] = {}  # outsiders connected to its listeners, each with its PID if known
        self.locks: dict[str, None] = {}
        self.gpus: dict[str, None] = {}
        self.listeners: dict[int, Descriptor] = {}
        self.ports_by_member: dict[int, list[int]] = {}
        self.inner_channels: set[int] = set()  # inodes whose far end is in the family
        self.open_files: set[int] = set()
        self.sockets: set[int] = set()
        self.is_whole = True
        self.wrote_lately = False  # to a file that it opened itself
        self.logged_lately = False  # to a log that it inherited
        for pid in family.members:
            if not view.table[pid].is_zombie:
                self._add_process(pid)

    @property
    def signs(self) -> list[Sign]:
        return list(self._signs.values())

    @property
    def ports(self) -> tuple[int, ...]:
        return tuple(sorted({port for ports in self.ports_by_member.values() for port in ports}))

    def far_side(self, descriptor: Descriptor) -> tuple[bool, int | None]:
        """Whether a live channel leaves the family, and the outsider who holds it, where one was seen."""
        return self._holder_of(descriptor.far_inode, descriptor.writable if descriptor.kind == "pipe" else None)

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

    def _note(self, kind: SignKind, pid: int, detail: str) -> None:
        self._signs.setdefault((kind, pid), Sign(kind, pid, detail))

    def _add_process(self, pid: int) -> None:
        view = self._view
        mappings = view.details(pid).shared_mappings
        if not view.can_see(pid) or mappings is None:
            self.is_whole = False
            self._note("hidden", pid, f"{view.describe(pid)} cannot be read")
        for path in mappings or ():
            if not _matches(self._private, path):
                self._note(
                    "cache" if _matches(self._caches, path) else "file", pid, f"it has {path} mapped for writing"
                )
                self.wrote_lately |= view.ran(pid) and not _matches(self._caches, path)  # a mapping leaves no time
        for descriptor in view.descriptors(pid):
            if descriptor.locked and descriptor.far_end != "dead":
                self.locks[descriptor.path] = None
                self._note("lock", pid, f"it holds a lock on {descriptor.path}")
            if descriptor.listening:
                self._add_listener(pid, descriptor)
            elif descriptor.kind in CHANNEL_KINDS:
                self._add_channel(pid, descriptor)
            elif descriptor.kind == "file":
                self._add_file(pid, descriptor)
            else:
                self._add_other(pid, descriptor)

    def _add_listener(self, pid: int, listener: Descriptor) -> None:
        view, place = self._view, listener.path or "its socket"
        self.listeners[listener.inode] = listener
        if listener.port:
            self.ports_by_member.setdefault(pid, []).append(listener.port)
        self._note("listener", pid, f"it listens on {place}")
        for index, inode in enumerate(listener.client_inodes):
            is_outside, outsider = self._holder_of(inode, reading=None)
            if is_outside and outsider not in self._fellows:
                client = f"{view.describe(outsider) if outsider else f'client {index + 1}'} is connected to {place}"
                self.clients[client] = outsider
                self._note("client", pid, client)
        if listener.recent_visits:
            self.clients[f"a client used {place} while pt watched"] = None
            self._note("visit", pid, f"a client used {place} while pt watched")
        elif listener.remembered_visits:
            self._note("visit", pid, f"a client used {place} in about the last minute")
        elif (listener.kind != "tcp" or view.hides("pipes")) and not self._is_for_its_own_use(pid, listener):
            # The kernel keeps no record of these visitors, so only a server that has not run has had none.
            rested_s = view.details(pid).since_last_run_s
            if view.ran(pid) or rested_s is None or rested_s < VISITS_COUNT_FOR_S:
                self._note("possible_visit", pid, f"a client may have used {place} in the last minute")

    def _is_for_its_own_use(self, pid: int, listener: Descriptor) -> bool:
        is_internal = self._view.program(pid).role in ("browser", "helper", "pool", "shim")
        return is_internal or _matches(self._private | self._caches, listener.path)

    def _add_channel(self, pid: int, descriptor: Descriptor) -> None:
        name = STREAM_NAMES.get(descriptor.fd, "a pipe" if descriptor.kind == "pipe" else "a socket")
        if descriptor.far_end is None:
            self._note("hidden", pid, f"pt cannot see what is at the other end of {name}")
        elif descriptor.far_end == "live":
            is_outside, outsider = self.far_side(descriptor)
            if not is_outside:
                self.inner_channels.add(descriptor.inode)
                return
            who = self._view.describe(outsider) if outsider else descriptor.path or "a live process"
            if descriptor.kind != "pipe" and descriptor.fd > 2:
                self.sockets.add(descriptor.inode)
            has_an_address = descriptor.inode in self.sockets and bool(descriptor.path)
            self._note("connection" if has_an_address else "line", pid, f"{name} is connected to {who}")

    def _logs_of(self, pid: int, is_root: bool) -> list[Descriptor]:
        """What it inherited, or where a member sends both its streams. `job > result.csv` is a product."""
        stdout, stderr = self._view.stdio(pid, 1), self._view.stdio(pid, 2)
        is_disposable = self._view.program(pid).role in DISPOSABLE_ROLES
        return [*filter(None, (stdout if is_root or is_disposable else None, stderr))]

    def _add_file(self, pid: int, file: Descriptor) -> None:
        self.open_files.add(file.inode)
        is_mere_lock = file.locked and file.size_bytes is not None and file.size_bytes <= LARGEST_LOCK_FILE_BYTES
        if file.far_end == "dead" or not file.writable or is_mere_lock or _matches(self._private, file.path):
            return
        view = self._view
        window_s = min(PROGRESS_WITHIN_S, max(view.age_s(pid) - STARTUP_S, view.snapshot.sample_s))
        is_fresh = bool(file.size_bytes) and file.modified_ago_s is not None and file.modified_ago_s <= window_s
        if _matches(self._caches, file.path):
            self._note("cache", pid, f"it has {file.path} open for writing")
            return
        is_opened_again = file.fd > 2 and view.program(pid).role in ("filter", "helper")  # `2>>log | tee -a log`
        is_inherited = file.inode in self._logs and not is_opened_again
        is_log = file.inode in self._logs or file.path.endswith(".log")
        self.wrote_lately |= is_fresh and not is_inherited
        self.logged_lately |= is_fresh and is_inherited
        if not is_inherited:
            self._note("own_log" if is_log else "file", pid, f"it has {file.path} open for writing")
        elif is_fresh:
            self._note("log", pid, f"it has recently written to {file.path}")
        within_s = LOG_GROWS_FOR_S if is_log else 2 * view.snapshot.sample_s * view.ran(pid)
        is_growing = is_fresh and file.modified_ago_s is not None and file.modified_ago_s < within_s
        if is_growing and file.inode not in self._launchers_logs and not _matches(DATABASES, file.path):
            self._note("growing_log" if is_log else "growing_file", pid, f"it is writing to {file.path}")

    def _add_other(self, pid: int, descriptor: Descriptor) -> None:
        if descriptor.kind == "terminal":
            self._add_terminal(pid, descriptor)
        elif descriptor.is_watching:
            self._note("watch", pid, "it watches files for changes")
        elif descriptor.kind not in ("null", "event", "directory") and descriptor.keeps_tty not in self.inherited_ttys:
            if descriptor.kind == "gpu":
                self.gpus[descriptor.path] = None
            kind = UNEXPLAINED_KINDS.get(descriptor.kind, "unknown")
            self._note(kind, pid, f"it has {descriptor.path or 'a descriptor'} open, and pt cannot tell what for")

    def _add_terminal(self, pid: int, terminal: Descriptor) -> None:
        if terminal.far_end == "dead" or (self._unread_terminal and terminal.path == self._unread_terminal.path):
            return
        stderr = self._view.stdio(pid, 2)  # Node opens its terminal once more
        is_for_errors = terminal.fd >= 2 and stderr is not None and stderr.path == terminal.path
        self._note("error_terminal" if is_for_errors else "line", pid, f"its terminal {terminal.path} is still open")

    def _private_globs(self) -> Iterator[str]:
        """Files that say nothing about the work, such as npm's debug log and the JVM's counters."""
        yield "*/hsperfdata_*"
        for pid in self._members:
            signature = self._view.program(pid).signature
            if signature and signature.role not in DISPOSABLE_ROLES | ONE_CLIENT_ROLES:
                yield from signature.scratch

    def _cache_globs(self) -> Iterator[str]:
        for pid in self._members:
            program = self._view.program(pid)
            if program.signature and program.role in DISPOSABLE_ROLES | ONE_CLIENT_ROLES:
                yield from (*COMMON_CACHES, *program.signature.scratch)
                for flag, _, folder in (argument.partition("=") for argument in program.arguments):
                    if flag == "--user-data-dir" and folder.strip("/."):
                        yield f"*/{folder.removeprefix('./').strip('/')}/*"


def _matches(globs: frozenset[str], path: str) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in globs)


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
                inodes.add(descriptor.far_inode)
            inodes.update(descriptor.client_inodes)
    inodes.discard(0)
    if name_peers:
        return inodes
    return {inode for inode in inodes if _seems_internal(view, inode, members)}


def _seems_internal(view: View, inode: int, members: set[int]) -> bool:
    holders = [holder for holder in view.holders.get(inode, ()) if holder.pid in members]
    return any(holder.readable for holder in holders) and any(holder.writable for holder in holders)
