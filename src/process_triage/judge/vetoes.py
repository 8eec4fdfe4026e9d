"""The signs of being wanted that descriptors alone do not show: work in progress, intent, and gaps in the evidence."""

from collections.abc import Iterator
from signal import SIGHUP

from process_triage.judge import activity, owners
from process_triage.judge.families import Family
from process_triage.judge.launchers import Origin
from process_triage.judge.signs import WEIGHT, Sign
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.snapshot import UNCLEAR_WAITS, WaitKind

OUTSIDE_WAITS: dict[WaitKind, str] = {
    "fifo": "the other end of a named FIFO",
    "file_lock": "a file lock",
    "message_queue": "a message queue",
    "system_semaphore": "a System V semaphore",
}
LASTING_ROLES = ("kernel", "multiplexer", "interactive", "terminal")


def find_signs(view: View, family: Family, living: list[int], ties: Ties, origin: Origin) -> list[Sign]:
    """The most telling first."""
    signs = [*ties.signs, *_from_launchers(family.top, origin), *_work(view, living, ties)]
    roots = frozenset(family.roots)
    for pid in living:
        signs += [*_intent(view, pid, ties, is_root=pid in roots), *_duties(view, pid), *_gaps(view, pid, pid in roots)]
    # A launcher that was started over ssh passes the connection's variables on.
    if not origin.marks and any(owners.is_ssh_command(view, root) for root in family.roots):
        signs.append(Sign("detached", family.top, "it was run over ssh without a terminal"))
    if view.hides("pipes"):  # then every process has gaps, and one sentence says why
        signs = [sign for sign in signs if sign.kind != "hidden" or not view.can_see(sign.pid)]
    signs += _hidden_by_the_system(view, family.top)
    if family.owner is None:
        signs.append(Sign("hidden", family.top, "its parent cannot be seen from here"))
    return sorted(signs, key=lambda sign: WEIGHT[sign.kind])


def _from_launchers(top: int, origin: Origin) -> Iterator[Sign]:
    if living := next((each for each in origin.chain if each.state != "ended"), None):
        how = "is still running" if living.state == "running" else "may still be running"
        yield Sign("launcher", top, f"{living.name}, which started it, {how}")
    if origin.is_kept:
        yield Sign("kept", top, "its CI job asked for it to be left running")
    if origin.second_hand_from:
        where = f"a terminal, editor or daemon that {origin.second_hand_from} once opened"
        yield Sign("second_hand", top, f"someone may have started it later, through {where}")


def _work(view: View, living: list[int], ties: Ties) -> Iterator[Sign]:
    for pid in living:
        if written := activity.unexplained_bytes(view, pid, ties, is_alone=len(living) == 1):
            yield Sign(
                "writing", pid, f"{view.describe(pid)} wrote {written} bytes to a file that it does not hold open"
            )
    if activity.is_computing(view, living):
        busy = [pid for pid in living if activity.is_computing(view, [pid])] or [pid for pid in living if view.ran(pid)]
        yield from (Sign("cpu", pid, "it is using the CPU, and may save a result when it finishes") for pid in busy)


def _intent(view: View, pid: int, ties: Ties, *, is_root: bool) -> Iterator[Sign]:
    process, program = view.table[pid], view.program(pid)
    if program.role in LASTING_ROLES or (program.signature and program.signature.holds_unsaved_state):
        yield Sign("unsaved_work", pid, f"{view.describe(pid)} may hold unsaved work")
    if program.role == "helper":
        return
    if command := owners.detaching_command(view, pid):
        yield Sign("detached", pid, f"it was started with {command}")
    elif is_root and (script := owners.script_that_may_have_detached(view, pid)):
        yield Sign("detached", pid, f"{script} started it, perhaps with nohup")
    elif process.ignores(SIGHUP):
        yield Sign("ignores_hangup", pid, "it ignores SIGHUP, so it may be meant to outlive its terminal")
    output = view.stdio(pid, 1)
    if process.leads_session and (is_root or output is None or output.inode not in ties.inner_channels):
        yield Sign(
            "own_session", pid, f"{'it' if is_root else view.describe(pid)} leads its own session, as daemons do"
        )
    forked_itself = process.forked_without_exec and program.role != "shell"
    if (
        is_root
        and owners.has_outlived_its_session_leader(view, pid)
        and (forked_itself or view.identity(pid).cwd == "/")
    ):
        yield Sign("double_fork", pid, "it forked twice, as daemons do")


def _duties(view: View, pid: int) -> Iterator[Sign]:
    details = view.details(pid)
    if details.pid_file:
        yield Sign("pid_file", pid, f"the PID file {details.pid_file} names it")
    if details.holds_for_others and view.program(pid).role not in ("helper", "browser"):  # those sandbox themselves
        yield Sign("held_for_others", pid, f"it holds {details.holds_for_others[0]} that others may use")


def _gaps(view: View, pid: int, is_root: bool) -> Iterator[Sign]:
    """Deciding evidence that could not be read, and waits that an outsider may end though no descriptor shows it."""
    identity, details, who = view.identity(pid), view.details(pid), view.describe(pid)
    awaited = [OUTSIDE_WAITS[wait.kind] for wait in details.waits or () if wait.kind in OUTSIDE_WAITS]
    if pid in view.snapshot.lock_waits:
        awaited.append("a file lock")
    if sum(held.event_source == "process" for held in view.descriptors(pid)) > len(view.children.get(pid, ())):
        awaited.append("a process that is not its child")
    if view.table[pid].state == "t":
        awaited.append("a debugger")
    is_settled = view.age_s(pid) > view.snapshot.sample_s + 1
    if awaited:
        yield Sign("unknown", pid, f"{who} waits for {awaited[0]}")
    if identity.argv is None or identity.uid is None or (is_root and identity.environment is None):
        yield Sign("hidden", pid, f"the command or environment of {who} cannot be read")
    elif _hides_a_wait(view, pid):
        yield Sign("hidden", pid, f"what {who} waits for cannot be read")
    elif view.ran(pid) and is_settled and (not details.counters or details.counters[-1].written_bytes is None):
        yield Sign("hidden", pid, f"what {who} writes cannot be read")
    elif details.pid_file_search_was_cut:
        yield Sign("hidden", pid, "a folder was too large to search for its PID file")


def _hidden_by_the_system(view: View, top: int) -> Iterator[Sign]:
    if view.hides("pipes"):
        yield Sign("hidden", top, "this system does not show whether anyone reads its output")
    if view.hides("signals"):
        yield Sign("hidden", top, "this system does not show whether it was started with nohup")


def _hides_a_wait(view: View, pid: int) -> bool:
    waits = view.details(pid).waits
    unclear = {wait.kind for wait in waits or ()}.intersection(UNCLEAR_WAITS)
    # A thread that has just run may be caught between two waits, but only a kernel that names waits gets that excuse.
    if view.ran(pid) and not view.hides("waits"):
        unclear -= {"unknown", "ended"}
    return waits is None or bool(unclear)
