"""Many idle copies of one program under a parent that lives. A server's own workers are not a pile."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from process_triage.judge import families, owners
from process_triage.judge.copies import Likeness, likeness
from process_triage.judge.families import Family
from process_triage.judge.programs import PERSONAL_ROLES, PLUMBING_ROLES
from process_triage.judge.protection import protection_of
from process_triage.judge.stuck.misbehaviour import Trouble
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.settings import Role
from process_triage.model.units import format_size

FEWEST_COPIES = 8
FEWEST_DOUBTFUL_COPIES = 20  # of a program that may be a job or a worker, or under a person's editor or shell
IDLE_CPU_PCT = 2.0  # a timer or a health check stays under this
NEVER_PILE_UP = PERSONAL_ROLES | {"helper", "filter", "pool", "worker", "shim"}
KEEP_A_POOL = frozenset(("service", "browser", "helper", "test_runner", "terminal", "multiplexer"))
SERVERS = frozenset(("stdio_server", "agent", "dev_server", "service", "daemon", "browser", "kernel"))
COMMANDS = frozenset(("shell", "filter", "test_runner"))
JOB_RUNNERS = frozenset(("make", "gmake", "ninja", "xargs", "parallel", "cargo", "bazel", "sshd"))


def broods(view: View) -> Iterator[list[int]]:
    """Siblings that may be a pile, going by the process table alone."""
    table = view.table
    for parent, children in view.children.items():
        if len(children) < FEWEST_COPIES or parent == 1 or parent not in table:
            continue
        for comm, count in Counter([table[child].comm for child in children]).items():
            if count >= FEWEST_COPIES and view.role_by_name(comm) not in NEVER_PILE_UP:
                brood = [pid for pid in children if table[pid].comm == comm and _was_started_afresh(view, pid)]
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
    found: list[int] = []
    for brood in broods(view):
        found.append(view.table[brood[0]].ppid)
        for pid in brood:
            line = [pid]
            while len(children := view.children.get(line[-1], [])) == 1 and children[0] != pid:
                line += children
            found += line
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
    top = view.table[copy.top]
    return not (owners.was_adopted(top, view.table[top.ppid]) or supervision_of(view, copy.top))


def find_piles(view: View, taken: Collection[int]) -> dict[Family, Trouble]:
    """Of the processes that are in no other row."""
    found = {}
    for copies in idle_copies(view, taken):
        unprotected = (copy for copy in copies if not protection_of(view, copy.members, include_root=True))
        unused = [copy for copy in unprotected if view.can_see(copy.top) and not _is_in_use(view, copy)]
        if _are_many(unused) and _are_too_many(view, unused):
            members = tuple(pid for copy in unused for pid in copy.members)
            pile = Family(tuple(copy.top for copy in unused), members, "present")
            found[pile] = _as_trouble(view, pile)
    return found


def _role_of(view: View, family: Family) -> Role | None:
    return view.program(families.real_program(view, family)).role


def _listens_on(view: View, copy: Family) -> set[int]:
    return {one.port or one.inode for pid in copy.members for one in view.descriptors(pid) if one.listening}


def _is_in_use(view: View, copy: Family) -> bool:
    """Its parent is no client: it holds a line to every child, wanted or not."""
    ties, role = Ties(view, copy, fellows=(view.table[copy.top].ppid,)), _role_of(view, copy)
    if ties.clients or _runs_a_command(view, copy):
        return True
    # A server keeps its database open and its log going while nobody uses it. An agent or a job does not.
    if role != "agent" and (role in SERVERS or ties.listeners):
        return False
    return ties.wrote_lately or any(sign.kind == "connection" for sign in ties.signs)


def _runs_a_command(view: View, copy: Family) -> bool:
    children = view.living_children(families.real_program(view, copy))
    return any(_role_of(view, families.family_below(view, child, "present")) in COMMANDS for child in children)


def _are_too_many(view: View, copies: list[Family]) -> bool:
    """Workers wait on one socket or port, or on a private line to their parent."""
    first, parent = copies[0], view.table[copies[0].top].ppid
    places = _listens_on(view, first)
    is_known = _role_of(view, first) in SERVERS  # whose parent may just have leaked its own listener to it
    if not is_known and (places & _listens_on(view, copies[-1]) if places else _takes_orders(view, first, parent)):
        return False
    is_a_persons = view.program(parent).role == "interactive" or view.program(parent).is_interactive_shell
    is_doubtful = is_a_persons or not (is_known or places)
    return not is_doubtful or len(copies) >= FEWEST_DOUBTFUL_COPIES


def _takes_orders(view: View, copy: Family, parent: int) -> bool:
    stdio = {one.inode for one in view.descriptors(copy.top) if one.fd <= 2}
    lines = (one for one in view.descriptors(copy.top) if one.kind == "unix" and one.inode not in stdio)
    return any(parent in view.peers(line) for line in lines)


def _as_trouble(view: View, pile: Family) -> Trouble:
    sizes_kb = [view.details(pid).pss_kb for pid in pile.members if not view.table[pid].is_zombie]
    memory = "" if None in sizes_kb else f", which hold {format_size(sum(filter(None, sizes_kb)) / 1024)}"
    count, parent = len(pile.roots), view.describe(view.table[pile.top].ppid)
    label = view.program(families.real_program(view, pile)).label
    detail = f"its parent {parent} keeps {count} idle copies of {label}{memory}; it may still count on some"
    return Trouble("pile", f"{count} idle copies", detail, "kill")
