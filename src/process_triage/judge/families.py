"""Groups processes into families: one family is one row and one decision."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from process_triage.judge import outlets, owners, pipelines, runs
from process_triage.judge.copies import likeness
from process_triage.judge.markers import Markers
from process_triage.judge.programs import DISPOSABLE_ROLES
from process_triage.judge.view import View
from process_triage.model.snapshot import Descriptor

PILE_OF_KNOWN_DAEMONS, PILE_OF_UNKNOWN_DAEMONS = 3, 5


class Family(Struct, frozen=True):
    roots: tuple[int, ...]  # the top first, then its tied siblings
    members: tuple[int, ...]  # the top first, and parents before their children
    owner: owners.Owner

    @property
    def top(self) -> int:
        return self.roots[0]


def family_below(view: View, pid: int, owner: owners.Owner) -> Family:
    return Family((pid,), tuple(view.tree(pid)), owner)


def orphan_families(view: View) -> list[Family]:
    """Each orphan with its descendants, joined with the orphans that pipes tie it to."""
    reaping = owners.reapers(view)
    owner_by_root = {pid: owners.owner_of(view, pid, reaping) for pid in owners.suspects(view, reaping)}
    roots = {pid for pid, owner in owner_by_root.items() if owner != "present"}
    trees = {root: view.tree(root) for root in roots}
    # Where an orphan is itself a reaper, what it adopted is judged apart, and belongs to the inner family first.
    root_of = {member: root for root in sorted(roots, key=lambda root: -len(trees[root])) for member in trees[root]}
    families = []
    for group in _tied_groups(view, root_of, {root for root in roots if owner_by_root[root] == "gone"}, roots):
        group.sort(key=lambda root: (view.program(root).role == "helper", view.seniority(root)))
        members = dict.fromkeys(member for root in group for member in trees[root])
        families.append(Family(tuple(group), tuple(members), owner_by_root[group[0]]))
    return families


def _tied_groups(view: View, root_of: dict[int, int], joinable: set[int], roots: set[int]) -> list[list[int]]:
    """Ties are opposite ends of one pipe or socket pair. Sharing a dead output, or calling a listener, is none."""
    ends: dict[tuple[int, tuple[int, str | None]], tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
    for pid, held in view.snapshot.descriptors.items():
        if (root := root_of.get(pid)) is None or root not in joinable:
            continue
        home = view.table[root].ppid, view.identity(root).run_id  # what reads a run's output is not the run's
        for descriptor in held or ():
            if descriptor.kind == "pipe" and descriptor.far_end != "dead":
                ends[descriptor.inode, home][descriptor.writable].add(root)
            elif descriptor.kind == "unix" and descriptor.peer_inode and not descriptor.path:
                is_lower = descriptor.inode < descriptor.peer_inode
                ends[min(descriptor.inode, descriptor.peer_inode), home][is_lower].add(root)
    guessed = [({writer}, {reader}) for writer, reader in pipelines.likely_pipes(view, joinable)]
    group_of = {root: [root] for root in roots}
    for one_side, other_side in (*ends.values(), *guessed):
        if one_side and other_side:
            largest, *others = sorted(one_side | other_side, key=lambda root: -len(group_of[root]))
            for root in others:
                if (absorbed := group_of[root]) is not group_of[largest]:
                    group_of[largest].extend(absorbed)
                    group_of.update(dict.fromkeys(absorbed, group_of[largest]))
    return sorted({id(group): group for group in group_of.values()}.values(), key=min)


def zombie_families(view: View) -> list[Family]:
    """One for each parent, named after its oldest zombie."""
    by_parent = defaultdict(list)
    for process in view.snapshot.processes:
        if process.state == "Z" and not view.ran(process.pid):  # one that died just now may yet be collected
            by_parent[process.ppid].append(process.pid)
    piles = (tuple(sorted(pile, key=view.seniority)) for pile in by_parent.values())
    return [Family(pile, pile, "present") for pile in piles]


def real_program(view: View, family: Family) -> int:
    """The process that the family is named after: the top, or what its wrappers run."""
    pid = family.top
    while view.program(pid).role in ("wrapper", "shell") and not view.program(pid).is_interactive_shell:
        running = [
            child
            for child in view.children.get(pid, ())
            if not (view.table[child].is_zombie or view.table[child].comm in ("sleep", "tee"))
            and not runs.is_witness(view, child)
        ]
        if len(running) != 1 or running[0] == family.top:
            break
        if view.age_s(running[0]) < view.snapshot.sample_s:  # one passing command of a loop
            break
        pid = running[0]
    return pid


class Plumbing:
    """Follows a member's stdout through the family's pipelines to where it leaves."""

    def __init__(self, view: View, family: Family) -> None:
        self._view = view
        stdins = ((view.stdio(pid, 0), pid) for pid in reversed(family.members))
        self._reader_of = {stdin.inode: pid for stdin, pid in stdins if stdin and stdin.kind == "pipe"}

    def final_output(self, pid: int) -> Descriptor | None:
        output, passed = self._view.stdio(pid, 1), set()
        while output and output.far_end == "live" and output.inode in self._reader_of and output.inode not in passed:
            passed.add(output.inode)
            output = self._view.stdio(self._reader_of[output.inode], 1)
        return output


def dead_output(view: View, family: Family) -> Descriptor | None:
    streams = (view.stdio(root, fd) for root in family.roots for fd in (1, 2))
    outputs = (Plumbing(view, family).final_output(family.top), *streams)
    return next((output for output in outputs if output and output.far_end == "dead"), None)


def is_deliberate_daemon(view: View, family: Family) -> bool:
    role = view.program(real_program(view, family)).role
    never_detaches = role in DISPOSABLE_ROLES or role in ("stdio_server", "shim", "kernel", "pool")
    if never_detaches or not owners.detached_on_purpose(view, family.top):
        return False
    if role == "multiplexer":
        return True
    is_known = role in ("daemon", "service", "terminal")
    return not dead_output(view, family) and (is_known or not view.identity(family.top).cwd_is_deleted)


def pile_sizes(view: View, families: Iterable[Family]) -> dict[int, int]:
    """For the top of each of many copies of one daemon, how many there are."""
    copies = defaultdict(list)
    # A system's own services come in copies too, and with pipes hidden nothing shows their clients.
    roles = ("daemon", "filter") if view.hides("pipes") else ("daemon", "filter", None)
    for family in families:
        program = view.program(real := real_program(view, family))
        if family.owner == "gone" and program.role in roles and is_deliberate_daemon(view, family):
            copies[program.role, likeness(view, real)].append(family.top)
    return {
        top: len(tops)
        for (role, _), tops in copies.items()
        if len(tops) >= (PILE_OF_KNOWN_DAEMONS if role == "daemon" else PILE_OF_UNKNOWN_DAEMONS)
        for top in tops
    }


def worth_a_close_look(view: View, families: list[Family], markers: Markers) -> list[Family]:
    """The orphan families that may be listed, going by their roots alone."""
    piles = pile_sizes(view, families)
    return [
        family
        for family in families
        if family.top in piles
        or family.top in view.lost_clients
        or (family.owner == "gone" and runs.runs_above(view, family.top))
        or (view.can_see(family.top) and family.owner == "gone" and _may_be_a_leak(view, family, markers))
        or (family.owner is None and dead_output(view, family))
    ]


def _may_be_a_leak(view: View, family: Family, markers: Markers) -> bool:
    if view.program(family.top).role == "filter" or markers.on(family.top):
        return True
    if outlets.lost_listener(view, family.roots) or outlets.flooded_file(view, family.members):
        return True
    # Forked pool workers look like a daemon that forked twice, until their waits are read.
    top = view.table[family.top]
    holds_a_queue = any(held.kind == "pipe" and held.readable for held in view.descriptors(top.pid)[3:])
    may_be_a_pool = top.forked_without_exec and not top.leads_session and holds_a_queue
    return (may_be_a_pool and view.program(top.pid).role is None) or not is_deliberate_daemon(view, family)
