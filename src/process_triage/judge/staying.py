"""Of the families that were declared unwanted, which stay all the same: a person's programs, and whatever is in use."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from process_triage.judge.families import Family
from process_triage.judge.markers import Markers
from process_triage.judge.pipelines import possible_pipes
from process_triage.judge.programs import PERSONAL_ROLES, Program
from process_triage.judge.protection import protection_of
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.settings import Launcher

DISPLAY_ADDRESS = r"/\.X11-unix/X\d+$|/wayland-\d+$|^tcp port 60[0-6]\d$"
MAC_APP = r"/Applications/([^/.]+/)*[^/]+\.app/Contents/MacOS/"

User = tuple[int | None, str]  # a process that depends on the family, if it can be seen, and how


def is_for_a_person(program: Program) -> bool:
    """A multiplexer, terminal or editor. A pager holds nothing."""
    is_pager = program.role == "interactive" and not (program.signature and program.signature.holds_unsaved_state)
    return program.role in PERSONAL_ROLES and not is_pager


def agent_served_by(markers: Markers, pid: int) -> Launcher | None:
    """Where it is an agent's own daemon, which detaches to carry on that agent's sessions."""
    view = markers.view
    if view.program(pid).role not in ("agent", "daemon"):
        return None
    words = view.program(pid).arguments[:2]
    serving = (each for each in markers.launchers if not set(each.daemon_arguments).isdisjoint(words))
    return next((each for each in serving if markers.is_named(pid, each.programs)), None)


class Sorter:
    def __init__(self, markers: Markers, families: Collection[Family], *, heeds_visits: bool) -> None:
        view = markers.view
        self._fixed = {family: why for family in families if (why := _why_it_stays(markers, family))}
        self._users = {
            family: list(_users_of(view, family, heeds_visits)) for family in families if family not in self._fixed
        }
        by_root = {root: family for family in families for root in family.roots}
        for pair in possible_pipes(view, by_root):
            for pid, other in (pair, pair[::-1]):
                if by_root[pid] in self._users:
                    self._users[by_root[pid]].append((other, f"it may be in a pipeline with {view.describe(other)}"))

    def stayers(self, outsiders: Collection[Family] = ()) -> dict[Family, str]:
        """With the reason. A user counts only if it does not end too, so what a stayer uses stays."""
        ending = [family for family in self._users if family not in outsiders]
        family_of = {pid: family for family in ending for pid in family.members}
        used_by: dict[Family | None, list[tuple[Family, str]]] = defaultdict(list)
        for family in ending:
            for pid, how in self._users[family]:
                used_by[family_of.get(pid or 0)].append((family, how))
        found, queue = dict(self._fixed), used_by[None]
        for family, how in queue:
            if family not in found:
                found[family] = how
                queue += used_by[family]
        return found


def _why_it_stays(markers: Markers, family: Family) -> str | None:
    view = markers.view
    if protection := protection_of(view, family.members, include_root=True):
        return protection.reason
    for pid in family.members:
        program, who = view.program(pid), "it" if pid == family.top else view.describe(pid)
        if view.identity(pid).argv is None and not view.table[pid].is_zombie:
            return f"the command of {view.describe(pid)} cannot be read, so it may be an editor"
        if is_for_a_person(program):
            return f"{who} is an editor" if program.role == "interactive" else f"{who} holds terminal sessions"
        if program.role != "browser" and re.search(MAC_APP, view.identity(pid).exe or ""):
            return f"{who} is a desktop app"
    if agent := agent_served_by(markers, family.top):
        return f"it is {agent.name}'s own daemon"
    return "its CI job asked for it to be left running" if any(map(markers.is_kept, markers.on(family.top))) else None


def hides_sockets(view: View, pid: int) -> bool:
    """As ssh-agent does, to guard its keys."""
    # A system that hides pipes lists every socket, so what is unknown there is none.
    is_whole = view.can_see(pid) and (
        view.hides("pipes") or all(held.kind != "unknown" for held in view.descriptors(pid))
    )
    return not is_whole and not view.table[pid].is_zombie


def _may_serve_unseen(view: View, pid: int) -> bool:
    owners, uid = view.snapshot.uids_serving_unseen, view.identity(pid).uid
    # A server that root starts opens its socket before it becomes another user.
    return owners is None or uid is None or not {None, uid, view.snapshot.machine.observer_uid}.isdisjoint(owners)


def _users_of(view: View, family: Family, heeds_visits: bool) -> Iterator[User]:
    ties = Ties(view, family)
    yield from ((pid, how) for how, pid in ties.clients.items())
    for pid in family.members:
        if hides_sockets(view, pid) and _may_serve_unseen(view, pid):
            yield None, f"pt cannot see the sockets of {view.describe(pid)}, and it may have a client"
    if heeds_visits:
        yield from ((None, sign.detail) for sign in ties.signs if sign.kind in ("visit", "possible_visit"))
        if ties.listeners and view.hides("pipes"):
            yield None, "this system does not show whether a client has used it lately"
    is_automated = any(view.program(pid).role == "browser" for pid in family.members)
    for pid in family.members:
        lines = (held for held in view.descriptors(pid) if held.far_end == "live" and held.kind in ("unix", "tcp"))
        for line in lines:
            is_outside, other = ties.far_side(line)
            if is_outside and line.was_accepted and line.fd > 2:  # its listener may be closed by now
                yield other, f"{view.describe(other) if other else 'a client'} is connected to it"
            # A window on a display that ends too, such as a test's Xvfb, is seen by nobody.
            elif is_outside and not is_automated and re.search(DISPLAY_ADDRESS, line.path):
                yield other, f"{'it' if pid == family.top else view.describe(pid)} has a window open"
