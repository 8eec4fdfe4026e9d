"""Gives each process to the nearest agent session, CI job, run, terminal or container that started it."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import asdict, replace

from process_triage.judge import launchers, runs
from process_triage.judge.launchers import Origin
from process_triage.judge.markers import ANY_AGENT, Markers
from process_triage.judge.selection import lies_under
from process_triage.judge.view import View
from process_triage.model.candidate import StartedBy
from process_triage.model.containers import SHORT_ID_CHARS, container_in
from process_triage.model.running import Starter, StarterKind

MOST_CHILDREN_ASKED = 20


class Starters:
    """`orphans` has the origin of each process that has lost its parent. No group begins at one of `undivided`."""

    def __init__(self, view: View, orphans: Mapping[int, Origin], undivided: Collection[int]) -> None:
        self._view, self._markers, self._undivided = view, Markers(view), undivided
        self._launcher_programs = tuple(name for each in self._markers.launchers for name in each.programs)
        self._own_container = self._container_id(view.snapshot.machine.observer_pid)
        self._by_id: dict[tuple[str, str], Starter] = {}
        self._ids: dict[Starter, list[str]] = defaultdict(list)  # a session id shows only on what it starts
        self._unseen: dict[tuple[str, str | int | None], Starter] = {}  # those with no process of their own
        self.by_pid: dict[int, Starter | None] = {}  # parents before their children, but for orphans
        self.heads: set[int] = set()  # the starters' own processes
        tops = [pid for pid, row in view.table.items() if row.ppid not in view.table and pid not in orphans]
        for top in tops:
            self._walk(top, None, orphans)
        for top in sorted(orphans, key=view.seniority):
            self._walk(top, self._of_orphan(top, orphans[top]), orphans)

    def ids_of(self, starter: Starter) -> list[str]:
        """An agent takes a new one when its conversation is cleared."""
        return list(dict.fromkeys(filter(None, (starter.id, *self._ids.get(starter, ())))))

    def _walk(self, top: int, above: Starter | None, orphans: Collection[int]) -> None:
        view, waiting = self._view, [(top, above)]
        for pid, inherited in waiting:
            if pid in self.by_pid or view.table[pid].is_kernel_thread:
                continue
            starter = inherited
            if pid in view.snapshot.identities and pid not in self._undivided:
                starter = self._begun_by(pid, inherited, pid in orphans)
            self.by_pid[pid] = starter
            waiting += ((child, starter) for child in view.children.get(pid, ()) if child not in orphans)

    def _begun_by(self, pid: int, above: Starter | None, is_orphan: bool) -> Starter | None:
        if not is_orphan:
            above = self._by_markers(pid, above)
        if own := self._as_launcher(pid, above) or self._as_container(pid, above) or self._as_terminal(pid, above):
            self.heads.add(pid)
        return own or above

    def _as_launcher(self, pid: int, above: Starter | None) -> Starter | None:
        view, markers = self._view, self._markers
        if run_id := runs.run_kept_by(view, pid):
            return self._known(runs.as_launcher(view, run_id), pid)
        could_be = markers.launchers if markers.runs(pid, self._launcher_programs) else ()
        launcher = next((each for each in could_be if markers.runs(pid, each.programs)), None)
        name = launcher.name if launcher else self._unknown_agent(pid)
        kind: StarterKind = launcher.kind if launcher else "agent"
        if name is None:
            return None
        parent = view.table[pid].ppid
        is_relaunched = parent in self.heads and all(markers.bears(parent, mark) for mark in markers.on(pid))
        if above and above.name == name and is_relaunched:
            return above
        if kind == "test" and _is_a_job(above):
            return None
        return Starter(name, kind, None, pid, "running", f"{view.describe(pid)} is running")

    def _unknown_agent(self, pid: int) -> str | None:
        """Its name, if it is no known launcher: by its signature, or by a marker that it gives its children."""
        view, markers = self._view, self._markers
        role = view.program(pid).role
        children = view.children.get(pid, ())[:MOST_CHILDREN_ASKED] if role in (None, "agent") else ()
        given = (mark for child in children for mark in markers.on(child) if mark.launcher.markers == (ANY_AGENT,))
        is_readable = view.identity(pid).environment is not None and pid not in view.rows.reapers
        name = next((mark.launcher.name for mark in given if is_readable and not markers.bears(pid, mark)), None)
        return name or (view.program(pid).label if role == "agent" else None)

    def _by_markers(self, pid: int, above: Starter | None) -> Starter | None:
        """A marker that its parent lacks. So a CI job shows, whose runner pt does not know."""
        markers, parent = self._markers, self._view.parent(pid)
        for mark in markers.on(pid):
            if (parent and markers.bears(parent.pid, mark)) or (mark.launcher.kind == "test" and _is_a_job(above)):
                continue
            if above and above.name == mark.launcher.name and above.pid in self.heads:
                return self._named(above, None if above.kind == "test" else mark.id)
            found = launchers.started_by(markers, mark, [pid])
            if parent and found.state == "unknown" and not mark.pids:
                why = f"it runs under {self._view.describe(parent.pid)}"
                found = replace(found, pid=None, state="running", evidence=why)
            return self._known(found, pid)
        return above

    def _container_id(self, pid: int) -> str | None:
        its = container_in(self._view.identity(pid).cgroup)
        return its[1][:SHORT_ID_CHARS] if its else None

    def _as_container(self, pid: int, above: Starter | None) -> Starter | None:
        view, id_ = self._view, self._container_id(pid)
        if id_ not in (None, self._own_container, self._container_id(view.table[pid].ppid)):
            name = view.container_facts(pid).name or "container"
            found = Starter(name, "container", id_, pid, "running", "it is in that container's cgroup")
            return self._by_id.setdefault(("container", str(id_)), found)
        # An agent's sandbox is the agent's, and a browser's is the browser's.
        is_init = pid != 1 and view.identity(pid).is_namespace_init and not _is_a_job(above)
        if is_init and view.program(pid).role not in ("browser", "helper"):
            why = f"it is in the PID namespace of {view.describe(pid)}"
            return Starter("container", "container", None, pid, "running", why)
        return None

    def _as_terminal(self, pid: int, above: Starter | None) -> Starter | None:
        view, row = self._view, self._view.table[pid]
        if not (row.tty and row.leads_session) or view.program(pid).role == "service":
            return None
        is_a_persons = row.ppid in view.table and view.program(row.ppid).role in ("terminal", "multiplexer")
        if above and above.kind != "terminal" and not is_a_persons:  # some agents give each command a terminal
            return None
        why = f"it runs on the terminal of {view.describe(pid)}"
        return Starter("terminal", "terminal", self._terminal_name(pid), pid, "running", why)

    def _terminal_name(self, pid: int, far_end: str = "live") -> str | None:
        held = (one for one in self._view.descriptors(pid)[:3] if one.kind == "terminal" and one.far_end == far_end)
        return next((one.path.removeprefix("/dev/").partition(" ")[0] for one in held), None)

    def _of_orphan(self, pid: int, origin: Origin) -> Starter | None:
        row = self._view.table[pid]
        nearest = [each for each in (origin.started_by, *origin.chain, *origin.claim.runs) if each]
        if nearest:
            return self._known(next((each for each in nearest if each.kind != "test"), nearest[0]), pid)
        if inside := self.by_pid.get(row.sid) or self.by_pid.get(row.ppid):
            return inside
        if name := self._terminal_name(pid, "dead"):
            found = Starter("terminal", "terminal", name, row.sid, "ended", "its terminal has closed")
            return self._unseen.setdefault(("terminal", row.sid), found)
        return None

    def _known(self, launcher: StartedBy, pid: int) -> Starter:
        """The group that this process's launcher has already, or a new one."""
        name, id_ = launcher.name, None if launcher.kind == "test" else launcher.id  # each test has its own id
        if id_ and (name, id_) in self._by_id:
            return self._by_id[name, id_]
        found = replace(Starter(**asdict(launcher)), id=id_)
        living = self.by_pid.get(launcher.pid or 0) if launcher.state == "running" else None
        living = living if living and living.name == name else None
        # Where markers hold no PID, a launcher is found by its age. That may spare a process, but not give it away.
        is_exact = any(each.name == name and each.pid_variables for each in self._markers.launchers)
        if not is_exact and launcher.state != "ended" and (launcher.pid or 0) not in self._view.ancestors(pid):
            if living:
                why = f"it bears the marker of {name}, but pt cannot tell which of its sessions started it"
                found = replace(found, pid=None, state="unknown", evidence=why)
            living = self._only_session_for(pid, found)
        return self._named(living or self._unseen.setdefault((name, id_ or found.pid), found), id_)

    def _only_session_for(self, pid: int, wanted: Starter) -> Starter | None:
        """One that is older, works in its folder or above, and is not known by another id."""
        view = self._view
        fitting = {
            session
            for head in self.heads
            if (session := self.by_pid.get(head)) and session.name == wanted.name and session.pid == head
            if view.seniority(head) < view.seniority(pid) and not (wanted.id and self.ids_of(session))
            if wanted.kind == "ci" or lies_under(view.identity(pid).cwd_here, view.identity(head).cwd_here)
        }
        return fitting.pop() if len(fitting) == 1 else None

    def _named(self, starter: Starter, id_: str | None) -> Starter:
        if id_:
            self._by_id.setdefault((starter.name, id_), starter)
            self._ids[starter].append(id_)
        return starter


def _is_a_job(starter: Starter | None) -> bool:
    return starter is not None and starter.kind in ("agent", "ci", "run")
