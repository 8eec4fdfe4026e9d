"""Many idle copies of one program under a parent that lives. A server's own workers are not a pile."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from process_triage.judge import families
from process_triage.judge.copies import Likeness, likeness
from process_triage.judge.families import Family
from process_triage.judge.programs import PERSONAL_ROLES, PLUMBING_ROLES
from process_triage.judge.protection import protection_of
from process_triage.judge.stuck.misbehaviour import Trouble
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.view import View
from process_triage.model.units import format_size

FEWEST_COPIES = 8
IDLE_CPU_PCT = 2.0  # a timer or a health check stays under this
NEVER_PILE_UP = PERSONAL_ROLES | {"helper", "filter", "pool", "worker", "shim"}
KEEP_A_POOL = frozenset(("service", "browser", "helper", "test_runner", "terminal", "multiplexer"))
JOB_RUNNERS = frozenset(("make", "gmake", "ninja", "xargs", "parallel", "cargo", "bazel", "sshd"))


def broods(view: View) -> Iterator[list[int]]:
    """Siblings that may be a pile, going by the process table alone."""
    table = view.table
    for parent, children in view.children.items():
        if len(children) < FEWEST_COPIES or parent == 1 or parent not in table:
            continue
        namesakes = defaultdict(list)
        for child in children:
            namesakes[table[child].comm].append(child)
        for comm, pids in namesakes.items():
            if len(pids) >= FEWEST_COPIES and view.role_by_name(comm) not in NEVER_PILE_UP:
                brood = [pid for pid in pids if _was_started_afresh(view, pid)]
                if _are_many(brood):
                    yield brood


def _was_started_afresh(view: View, pid: int) -> bool:
    """A fork is its parent's own worker, and a program on a terminal of its own is a person's."""
    row = view.table[pid]
    is_on_its_own_terminal = row.tty not in (0, view.table[row.ppid].tty)
    return not (row.forked_without_exec or row.is_zombie or row.is_kernel_thread or is_on_its_own_terminal)


def _are_many(copies: Collection[object]) -> bool:
    return len(copies) >= FEWEST_COPIES


def to_identify(view: View) -> list[int]:
    """Each brood's parent, and each sibling down to the program that its wrappers run."""
    found = []
    for brood in broods(view):
        found.append(view.table[brood[0]].ppid)
        for pid in brood:
            found.append(pid)
            while len(children := view.children.get(found[-1], ())) == 1 and children[0] != pid:
                found.append(children[0])
    return found


def idle_copies(view: View, taken: Collection[int] = ()) -> Iterator[list[Family]]:
    """Going by who they are and what they used in the sample. The oldest copy comes first."""
    for brood in broods(view):
        parent = view.table[brood[0]].ppid
        if view.program(parent).role in KEEP_A_POOL or view.table[parent].comm in JOB_RUNNERS:
            continue
        alike: dict[Likeness, list[Family]] = defaultdict(list)
        for pid in sorted(brood, key=view.seniority):
            copy = families.family_below(view, pid, "present")
            real = families.real_program(view, copy)
            if view.identity(real).argv and _is_a_guest(view, real, parent) and _is_spare(view, copy, taken):
                alike[likeness(view, real)].append(copy)
        yield from filter(_are_many, alike.values())


def _is_a_guest(view: View, pid: int, parent: int) -> bool:
    """Not more of its parent's own program, unless that is an agent, which starts others for its tasks."""
    program = view.program(pid)
    if program.role in NEVER_PILE_UP | PLUMBING_ROLES | {"shell"}:
        return False
    is_inline_code = program.script is None and not {"-c", "-e"}.isdisjoint(program.arguments)
    is_the_same = likeness(view, pid) == likeness(view, parent) if is_inline_code else _is_namesake(view, pid, parent)
    return program.role == "agent" or not is_the_same


def _is_namesake(view: View, pid: int, parent: int) -> bool:
    if view.program(pid).script or view.program(parent).script:
        return view.program(pid).label == view.program(parent).label
    return view.identity(pid).exe == view.identity(parent).exe


def _is_spare(view: View, copy: Family, taken: Collection[int]) -> bool:
    members = copy.members
    if view.cpu_pct(members) >= IDLE_CPU_PCT or any(pid in taken or view.table[pid].state == "D" for pid in members):
        return False
    is_adopted = view.table[copy.top].sid not in (copy.top, view.table[view.table[copy.top].ppid].sid)
    return not (is_adopted or supervision_of(view, copy.top) or protection_of(view, members, include_root=True))


def find_piles(view: View, taken: Collection[int]) -> dict[Family, Trouble]:
    """Of the processes that are in no other row."""
    found = {}
    for copies in idle_copies(view, taken):
        unused = [copy for copy in copies if view.can_see(copy.top) and not _has_a_client(view, copy)]
        if _are_many(unused) and not _share_a_listener(view, unused):
            members = tuple(pid for copy in unused for pid in copy.members)
            pile = Family(tuple(copy.top for copy in unused), members, "present")
            found[pile] = _as_trouble(view, pile)
    return found


def _has_a_client(view: View, copy: Family) -> bool:
    """Besides its parent, on whose pipes any child is."""
    held = [one for pid in copy.members for one in view.descriptors(pid)]
    own = {one.inode for one in (*held, *view.descriptors(view.table[copy.top].ppid))}
    return any(
        one.recent_visits
        or not own.issuperset(one.client_inodes)
        or (one.kind == "tcp" and one.was_accepted and one.far_end == "live" and one.peer_inode not in own)
        for one in held
    )


def _share_a_listener(view: View, copies: list[Family]) -> bool:
    """Workers wait on one socket or port. A parent that listens there itself may just have leaked it to them."""
    first, last = (
        {one.port or one.inode for pid in copy.members for one in view.descriptors(pid) if one.listening}
        for copy in (copies[0], copies[-1])
    )
    return bool(first & last) and view.program(families.real_program(view, copies[0])).role is None


def _as_trouble(view: View, pile: Family) -> Trouble:
    sizes_kb = [view.details(pid).pss_kb for pid in pile.members if not view.table[pid].is_zombie]
    memory = "" if None in sizes_kb else f", which hold {format_size(sum(filter(None, sizes_kb)) / 1024)}"
    count, parent = len(pile.roots), view.describe(view.table[pile.top].ppid)
    label = view.program(families.real_program(view, pile)).label
    detail = f"its parent {parent} keeps {count} idle copies of {label}{memory}; it may still count on some"
    return Trouble("pile", f"{count} idle copies", detail, "kill")
