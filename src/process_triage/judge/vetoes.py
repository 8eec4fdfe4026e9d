"""What holds a kill back. Any one of these is enough."""

from collections.abc import Iterator

from process_triage.judge import activity, owners
from process_triage.judge.families import Family
from process_triage.judge.programs import SERVANT_ROLES
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.candidate import Fact

MOST_EXAMPLES = 3
OUTSIDE_WAITS = {  # parts of the kernel's names for them
    "wait_for_partner": "the other end of a named FIFO",
    "fifo_open": "the other end of a named FIFO",
    "lock_inode_wait": "a file lock",
    "fcntl_setlk": "a file lock",
    "msgrcv": "a message queue",
    "msgsnd": "a message queue",
    "wq_sleep": "a message queue",
    "semtimedop": "a System V semaphore",
}
LASTING_ROLES = ("kernel", "multiplexer", "interactive")


def find_vetoes(view: View, family: Family, ties: Ties, grounds: list[Fact], servant: int | None) -> list[Fact]:
    """`servant` is given only where the Servant ground holds by signature."""
    living = [pid for pid in family.members if not view.table[pid].is_zombie]
    free = [pid for pid in living if servant is None or not _works_for(view, pid, servant)]
    users = [*ties.clients, *ties.connections, *ties.lines, *ties.past_clients]
    vetoes = [Fact("in_use", text) for text in users[:MOST_EXAMPLES]]
    vetoes += [Fact("producing", f"it has {path} open for writing") for path in list(ties.outputs)[:MOST_EXAMPLES]]
    purposeful = [pid for pid in free if not (view.ran(pid) and activity.does_nothing_but_spin(view, pid))]
    if not ties.outputs and not vetoes and (writing := activity.unseen_writing(view, purposeful, ties)):
        vetoes.append(Fact("producing", writing))
    has_futile_ground = any(ground.name == "futile" for ground in grounds)
    if activity.is_computing(view, purposeful if has_futile_ground else free):
        vetoes.append(Fact("computing", "it uses real CPU, and may save its result at the end"))
    vetoes += _nohup(view, living, is_futile=has_futile_ground) + _meant_to_stay(view, family, ties, free)
    unexplained = [*ties.unexplained, *_waits_on_outsiders(view, living), *_gaps(view, family, living)]
    vetoes += [Fact("unexplained", text) for text in unexplained[:MOST_EXAMPLES]]
    return vetoes + _perhaps_meant_to_stay(view, family, ties, grounds)


def _works_for(view: View, pid: int, servant: int) -> bool:
    """Part of the servant itself, and not a job that it started."""
    role = view.program(pid).role
    is_same_program = view.identity(pid).exe is not None and view.identity(pid).exe == view.identity(servant).exe
    is_own_fork = is_same_program and (view.table[pid].forked_without_exec or view.program(servant).role == "browser")
    return pid == servant or is_own_fork or role in SERVANT_ROLES or role in ("helper", "wrapper")


def _nohup(view: View, living: list[int], *, is_futile: bool) -> list[Fact]:
    for pid in living:
        # nohup takes its command's output off the terminal. A spinner that is still on one only ignored the hang-up.
        outlived_terminal = is_futile and (output := view.stdio(pid, 1)) is not None and output.kind == "terminal"
        if owners.has_nohup_mark(view, pid) and view.program(pid).role != "helper" and not outlived_terminal:
            return [Fact("meant_to_stay", "it was started with nohup")]
    return []


def _meant_to_stay(view: View, family: Family, ties: Ties, free: list[int]) -> list[Fact]:
    reasons = []
    if any(owners.is_ssh_command(view, root) for root in family.roots):
        reasons.append("it was run over ssh without a terminal")
    for pid in free:
        program = view.program(pid)
        if program.role in LASTING_ROLES or (program.signature and program.signature.holds_unsaved_state):
            reasons.append(f"{view.describe(pid)} may hold unsaved work")
        elif pid != family.top and _was_detached(view, pid, ties):
            reasons.append(f"{view.describe(pid)} was detached from it")
    return [Fact("meant_to_stay", reason) for reason in reasons[:MOST_EXAMPLES]]


def _was_detached(view: View, pid: int, ties: Ties) -> bool:
    if not view.table[pid].leads_session or view.program(pid).role in (*SERVANT_ROLES, "helper"):
        return False
    output = view.stdio(pid, 1)
    return output is None or output.inode not in ties.inner_channels


def _waits_on_outsiders(view: View, living: list[int]) -> Iterator[str]:
    """Waits that another process may end, though no pipe or socket leads to it."""
    for pid in living:
        channels = [wait.channel for wait in view.closeup(pid).waits or ()]
        awaited = [what for name, what in OUTSIDE_WAITS.items() if any(name in channel for channel in channels)]
        if pid in view.snapshot.lock_waits:
            awaited.append("a file lock")
        if sum(held.path == "pidfd" for held in view.descriptors(pid)) > len(view.children.get(pid, ())):
            awaited.append("a process that is not its child")
        if view.table[pid].state == "t":
            awaited.append("a debugger")
        if awaited:
            yield f"{view.describe(pid)} waits for {awaited[0]}"


def _gaps(view: View, family: Family, living: list[int]) -> Iterator[str]:
    """Deciding evidence that could not be read."""
    if family.owner is None:
        yield "its owner cannot be seen from here"
    for pid in living:
        identity, counters = view.identity(pid), view.closeup(pid).counters
        if identity.argv is None or identity.uid is None or (pid in family.roots and identity.environment is None):
            yield f"the command or environment of {view.describe(pid)} cannot be read"
        elif view.closeup(pid).waits is None:
            yield f"what {view.describe(pid)} waits for cannot be read"
        elif (
            view.ran(pid)
            and view.age_s(pid) > view.snapshot.sample_s + 1
            and (not counters or counters[-1].written_bytes is None)
        ):
            yield f"what {view.describe(pid)} writes cannot be read"


def _sleeps_out_of_sight(view: View, pid: int) -> bool:
    is_asleep = view.table[pid].state == "S" and not view.ran(pid)
    return is_asleep and not any(wait.channel for wait in view.closeup(pid).waits or ())


def _perhaps_meant_to_stay(view: View, family: Family, ties: Ties, grounds: list[Fact]) -> list[Fact]:
    """Marks that cancel the weaker grounds. They are a veto when no ground is left standing."""
    stdin = view.stdio(family.top, 0)
    marks: dict[str, tuple[str, ...]] = {}
    if view.table[family.top].leads_session:
        marks["it leads its own session"] = ("cut_off", "homeless")
    if ties.locks:
        marks[f"it holds a lock on {next(iter(ties.locks))}"] = ("cut_off",)
    if ties.listeners:
        marks[f"it listens on {next(iter(ties.listeners.values())).path or 'a socket'}"] = ("cut_off",)
    if stdin and stdin.has_unread_input and view.table[family.top].state != "T":
        marks["it has input left to read"] = ("cut_off",)
    if any(_sleeps_out_of_sight(view, pid) for pid in family.members):
        marks["the kernel does not say what it waits for"] = ("cut_off",)
    cancelled = {name for names in marks.values() for name in names}
    if any(ground.name not in cancelled for ground in grounds):
        return []
    return [Fact("perhaps_meant_to_stay", mark) for mark in marks]
