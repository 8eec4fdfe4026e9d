"""Processes that are in use, but run away or sit stuck."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from process_triage.judge import activity
from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.view import View
from process_triage.model.settings import Action
from process_triage.model.snapshot import Counters
from process_triage.model.units import format_duration

RUNAWAY_MB_PER_S, RUNAWAY_SMALLEST_MB, BUSY_CPU_SHARE, CROWDING_MEMORY_SHARE = 5.0, 32.0, 0.6, 0.25
BARE_ALLOCATION_MB_PER_CPU_S = 300.0
RUNAWAY_DESCRIPTORS_PER_S, RUNAWAY_FEWEST_DESCRIPTORS = 10.0, 64
RUNAWAY_CHILDREN_PER_S, RUNAWAY_FEWEST_CHILDREN, FEWEST_PILED_ZOMBIES = 5.0, 20, 10


class Trouble(NamedTuple):
    name: str
    brief: str
    detail: str
    suggested_action: Action | None


def find_troubles(view: View) -> dict[int, Trouble]:
    found = _lock_cycles(view)
    parents = (pid for pid, children in view.children.items() if len(children) >= FEWEST_PILED_ZOMBIES)
    for pid in (*view.snapshot.closeups, *parents):
        if pid in view.table and pid != 1 and pid not in view.observer_line and not view.table[pid].is_kernel_thread:
            checks = (_futile_spin, _runaway_memory, _runaway_descriptors, _runaway_children, _stuck)
            if trouble := next(filter(None, (check(view, pid) for check in checks)), None):
                found.setdefault(pid, trouble)
    return found


def _futile_spin(view: View, pid: int) -> Trouble | None:
    if not activity.spins_in_vain(view, pid):
        return None
    detail = f"it spins at {view.cpu_pct((pid,)):.0f}% CPU on calls that move nothing"
    return Trouble("futile_spin", "spins uselessly", detail, "throttle")


def _steady_growth_per_s(view: View, pid: int, measure: Callable[[Counters], int | None]) -> float:
    """The slower of the sample's last two stretches, so that one jump is not a trend."""
    points = [(c.at_s, value) for c in view.closeup(pid).counters[-3:] if (value := measure(c)) is not None]
    if len(points) < 3:
        return 0.0
    return min((new - old) / max(end_s - start_s, 0.001) for (start_s, old), (end_s, new) in pairwise(points))


def _runaway_memory(view: View, pid: int) -> Trouble | None:
    machine = view.snapshot.machine
    mb_per_page = machine.page_bytes / 2**20
    growth_mb_per_s = _steady_growth_per_s(view, pid, lambda counters: counters.rss_pages) * mb_per_page
    size_mb, traffic = view.table[pid].rss_pages * mb_per_page, activity.sampled_traffic(view, pid)
    if growth_mb_per_s < RUNAWAY_MB_PER_S or size_mb < RUNAWAY_SMALLEST_MB or traffic is None:
        return None
    # A compiler grows while it computes, and a loader while it reads. Either is honest until it crowds the machine.
    is_computing = view.table[pid].state == "R" and view.cpu_pct((pid,)) >= 20
    is_computing |= view.cpu_pct((pid,)) >= 100 * BUSY_CPU_SHARE
    # Touching new pages costs CPU too, and is all that a process does when it gains this much for so little.
    is_computing &= growth_mb_per_s < BARE_ALLOCATION_MB_PER_CPU_S * view.cpu_pct((pid,)) / 100
    is_loading = traffic.read_bytes / 2**20 >= growth_mb_per_s * view.snapshot.sample_s / 20
    if (is_computing or is_loading) and size_mb * 2**20 < CROWDING_MEMORY_SHARE * machine.memory_bytes:
        return None
    detail = f"its memory grows steadily by {growth_mb_per_s:.0f} MB a second"
    return Trouble("runaway_memory", "memory runs away", detail, "pause")


def _runaway_descriptors(view: View, pid: int) -> Trouble | None:
    growth_per_s = _steady_growth_per_s(view, pid, lambda counters: counters.descriptor_count)
    if growth_per_s < RUNAWAY_DESCRIPTORS_PER_S:
        return None
    count = view.closeup(pid).counters[-1].descriptor_count or 0
    detail = f"it holds {count} descriptors and opens {growth_per_s:.0f} more a second"
    return (
        Trouble("runaway_descriptors", "leaks descriptors", detail, "pause")
        if count >= RUNAWAY_FEWEST_DESCRIPTORS
        else None
    )


def _runaway_children(view: View, pid: int) -> Trouble | None:
    """Children were born all through the sample, and the earlier ones stay: a build's come and go."""
    children, sample_s = view.children.get(pid, ()), view.snapshot.sample_s
    if len(children) < FEWEST_PILED_ZOMBIES or not view.ran(pid):
        return None
    newborn_ages = [age_s for child in children if (age_s := view.age_s(child)) < sample_s]
    in_both_halves = any(age_s < sample_s / 2 for age_s in newborn_ages) and max(newborn_ages) >= sample_s / 2
    if not in_both_halves or len(newborn_ages) < RUNAWAY_CHILDREN_PER_S * sample_s:
        return None
    zombies = sum(view.table[child].is_zombie for child in children)
    if zombies >= max(FEWEST_PILED_ZOMBIES, len(children) / 2):
        return Trouble("piles_up_zombies", "piles up zombies", f"it has {zombies} zombies and makes more", "pause")
    mostly_at_work = sum(view.table[child].state == "R" for child in children) > len(children) / 2  # a wide build
    if len(children) < RUNAWAY_FEWEST_CHILDREN or len(newborn_ages) == len(children) or mostly_at_work:
        return None
    return Trouble("runaway_forking", "forks without end", f"it has {len(children)} children and forks more", "pause")


def _rested_s(view: View, pid: int) -> float | None:
    """How long it has not run, if that is long enough to call stuck."""
    rested_s = view.closeup(pid).since_last_run_s
    return rested_s if rested_s is not None and rested_s >= view.policy.patience.stuck_after_s else None


def _stuck(view: View, pid: int) -> Trouble | None:
    rested_s, waits = _rested_s(view, pid), view.closeup(pid).waits
    if rested_s is None or not waits:
        return None
    wait, held, process = waits[0], view.descriptors(pid), view.table[pid]
    waited_on = [descriptor for descriptor in held if wait.fd in (None, descriptor.fd)]
    if "pipe_write" in wait.channel or "sock_alloc_send" in wait.channel:
        group = (other.pid for other in view.snapshot.processes if other.pgid == process.pgid)
        if any(view.program(other).role == "interactive" or view.table[other].state == "T" for other in group):
            return None  # a pager is a person reading
        if _reader_may_be_busy(view, pid):
            return None
        detail = f"it has waited {format_duration(rested_s)} to write to a full pipe that nobody reads"
        return Trouble("blocked_on_output", "stuck: pipe full", detail, "kill")
    reads_terminal = wait.channel.startswith(("wait_woken", "n_tty")) and not any(d.kind == "tcp" for d in waited_on)
    at_pty = any(descriptor.kind == "terminal" and not descriptor.path[8:].isdigit() for descriptor in waited_on)
    if reads_terminal and at_pty and not _a_person_is_there(view, pid):
        detail = f"it has waited {format_duration(rested_s)} at a prompt on a terminal that no person is on"
        return Trouble("waiting_for_input", "stuck at a prompt", detail, "kill")
    return None


def _reader_may_be_busy(view: View, pid: int) -> bool:
    """Its parent, or a later stage of its pipeline, is computing and will come back for more."""
    process = view.table[pid]
    if process.ppid == 1:
        return False
    siblings = (other for other in view.children[process.ppid] if view.table[other].pgid == process.pgid)
    later = (member for other in siblings if view.seniority(other) > view.seniority(pid) for member in view.tree(other))
    return view.cpu_pct({process.ppid, *later} - view.observer_line) >= activity.COMPUTING_CPU_PCT


def _a_person_is_there(view: View, pid: int) -> bool:
    programs = [view.program(other) for other in (pid, *view.ancestors(pid)) if other != 1]
    on_this_terminal = (other for other in (pid, *view.ancestors(pid)) if view.table[other].sid == view.table[pid].sid)
    return any(program.role in PERSONAL_ROLES for program in programs) or any(
        view.program(other).is_interactive_shell for other in on_this_terminal
    )


def pids_in_lock_cycles(view: View) -> list[list[int]]:
    holder_of = {waiter: holders[0] for waiter, holders in view.snapshot.lock_waits.items() if waiter in view.table}
    cycles, seen = [], set()
    for start in holder_of:
        path, pid = [], start
        while pid in holder_of and pid not in seen:
            seen.add(pid)
            path.append(pid)
            pid = holder_of[pid]
        if pid in path:
            cycles.append(path[path.index(pid) :])
    return cycles


def _lock_cycles(view: View) -> dict[int, Trouble]:
    found = {}
    for cycle in pids_in_lock_cycles(view):
        if all(_rested_s(view, pid) is not None for pid in cycle):
            detail = f"it is in a cycle of file locks among PIDs {', '.join(map(str, sorted(cycle)))}"
            found.update(dict.fromkeys(cycle, Trouble("deadlocked", "deadlocked", detail, "kill")))
    return found
