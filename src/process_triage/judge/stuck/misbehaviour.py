"""Processes that are in use, but grow without end or have been stuck for long enough to be listed."""

from collections import Counter

from msgspec import Struct

from process_triage.judge import activity, outlets
from process_triage.judge.families import Family
from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.stuck import self_waits
from process_triage.judge.stuck.waits import Observed, endless_waits
from process_triage.judge.view import View
from process_triage.model.settings import Action
from process_triage.model.units import format_duration

# One sample cannot tell a burst from a leak. What has already piled up can: at these rates it takes under a minute.
RUNAWAY_MB_PER_S, RUNAWAY_SMALLEST_MB, BUSY_CPU_SHARE, CROWDING_MEMORY_SHARE = 5.0, 256.0, 0.6, 0.25
BARE_ALLOCATION_MB_PER_CPU_S = 300.0
MEMORY_NOISE_BYTES = 2 * 2**20  # an idle Node gains a megabyte or so whenever it collects garbage
RUNAWAY_DESCRIPTORS_PER_S, RUNAWAY_FEWEST_DESCRIPTORS, LEAKED_KIND_SHARE = 10.0, 128, 0.6
RUNAWAY_CHILDREN_PER_S, RUNAWAY_FEWEST_CHILDREN, FEWEST_PILED_ZOMBIES = 5.0, 20, 10


class Trouble(Struct, frozen=True):
    name: str
    brief: str
    detail: str
    suggested_action: Action | None


def find_troubles(view: View) -> dict[int, Trouble]:
    found = _lock_cycles(view)
    parents = (pid for pid, children in view.children.items() if len(children) >= FEWEST_PILED_ZOMBIES)
    for pid in (*view.snapshot.details, *parents):
        if pid in view.table and pid != 1 and pid not in view.observer_line and not view.table[pid].is_kernel_thread:
            checks = (_futile_spin, _runaway_memory, _runaway_descriptors, _runaway_children, _stuck)
            if trouble := next(filter(None, (check(view, pid) for check in checks)), None):
                found.setdefault(pid, trouble)
    for pid in self_waits.polling_shells(view) if view.snapshot.words_sought else ():
        if pid not in view.observer_line and (search := self_waits.futile_search(view, pid)):
            found[pid] = Trouble("looping", "waits for itself", self_waits.why_it_cannot_end(search), "kill")
    return found


def flood_by(view: View, family: Family) -> Trouble | None:
    """Whoever owns a process may be watching its output."""
    if family.owner != "gone" or (file := outlets.flooded_file(view, family.members)) is None:
        return None
    return Trouble("floods_a_file", f"writes {outlets.flood_rate(file)}/s", outlets.describe_flood(file), "kill")


def _futile_spin(view: View, pid: int) -> Trouble | None:
    if not activity.spins_without_progress(view, pid):
        return None
    detail = f"it burns {view.cpu_pct((pid,)):.0f}% CPU on reads or writes that move no data"
    return Trouble("futile_spin", "useless busy loop", detail, "throttle")


def _runaway_memory(view: View, pid: int) -> Trouble | None:
    growth_mb_per_s = activity.steady_growth_per_s(view, pid, lambda each: each.rss_bytes, MEMORY_NOISE_BYTES) / 2**20
    size_mb = view.table[pid].rss_bytes / 2**20
    if (
        growth_mb_per_s < RUNAWAY_MB_PER_S
        or size_mb < RUNAWAY_SMALLEST_MB
        or (traffic := activity.sampled_traffic(view, pid)) is None
    ):
        return None
    # A compiler grows while it computes, and a loader while it reads. Either is honest until it crowds the machine.
    is_computing = view.table[pid].state == "R" and view.cpu_pct((pid,)) >= 20
    is_computing |= view.cpu_pct((pid,)) >= 100 * BUSY_CPU_SHARE
    # Touching new pages costs CPU too, and is all that a process does when it gains this much for so little.
    is_computing &= growth_mb_per_s < BARE_ALLOCATION_MB_PER_CPU_S * view.cpu_pct((pid,)) / 100
    is_loading = traffic.read_bytes / 2**20 >= growth_mb_per_s * view.snapshot.sample_s / 20
    if (is_computing or is_loading) and size_mb * 2**20 < CROWDING_MEMORY_SHARE * view.snapshot.machine.memory_bytes:
        return None
    detail = f"its memory grows steadily by {growth_mb_per_s:.0f} MB a second"
    return Trouble("runaway_memory", "memory keeps rising", detail, "pause")


def gaining_descriptors(view: View) -> list[int]:
    return [pid for pid in view.snapshot.details if _descriptors_per_s(view, pid) >= RUNAWAY_DESCRIPTORS_PER_S]


def _descriptors_per_s(view: View, pid: int) -> float:
    return activity.steady_growth_per_s(view, pid, lambda counters: counters.descriptor_count)


def _runaway_descriptors(view: View, pid: int) -> Trouble | None:
    """A leak piles up one kind of thing. A program that starts opens many kinds, and a server's clients come and go."""
    if (growth_per_s := _descriptors_per_s(view, pid)) < RUNAWAY_DESCRIPTORS_PER_S:
        return None
    held = view.descriptors(pid)
    kinds = Counter(one.kind for one in held if not (one.was_accepted and one.far_end == "live"))
    if max(kinds.values(), default=0) < max(RUNAWAY_FEWEST_DESCRIPTORS, len(held) * LEAKED_KIND_SHARE):
        return None
    detail = f"it holds {len(held)} descriptors and opens {growth_per_s:.0f} more a second"
    return Trouble("runaway_descriptors", "leaks descriptors", detail, "pause")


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
    return Trouble("runaway_forking", "keeps forking", f"it has {len(children)} children and forks more", "pause")


def _rested_s(view: View, pid: int) -> float | None:
    """How long it has not run, if that is long enough to call stuck."""
    rested_s = view.details(pid).since_last_run_s
    return rested_s if rested_s is not None and rested_s >= view.policy.patience.stuck_after_s else None


def _stuck(view: View, pid: int) -> Trouble | None:
    """Only a plain read or write counts: an event loop may be waiting for something else as well."""
    rested_s, waits = _rested_s(view, pid), view.details(pid).waits
    if rested_s is None or not waits or waits[0].kind not in ("pipe", "socket", "stream"):
        return None
    waiting, waited = Observed(view, pid).waits[0], f"it has waited {format_duration(rested_s)}"
    if waiting.on and waiting.on.kind == "terminal":
        is_console = waiting.on.path.removeprefix("/dev/tty").isdigit()
        if is_console or a_person_is_there(view, pid):
            return None
        if waiting.need == "output":
            detail = f"{waited} to write to a terminal that nobody reads"
            return Trouble("blocked_on_output", "stuck: terminal full", detail, "kill")
        detail = f"{waited} at a prompt, on a terminal that nobody is using"
        return Trouble("waiting_for_input", "stuck at a prompt", detail, "kill")
    if waiting.need != "output" or _reader_is_a_person(view, pid) or _reader_may_be_busy(view, pid):
        return None
    return Trouble(
        "blocked_on_output", "stuck: pipe full", f"{waited} to write to a full pipe that nobody reads", "kill"
    )


def _reader_is_a_person(view: View, pid: int) -> bool:
    """Its pipeline has a pager in it, or was suspended."""
    group = view.groups.get(view.table[pid].pgid, ())
    return any(view.program(other).role == "interactive" or view.table[other].state == "T" for other in group)


def _reader_may_be_busy(view: View, pid: int) -> bool:
    """Its parent, or a later stage of its pipeline, is computing and will come back for more."""
    process = view.table[pid]
    if process.ppid == 1:
        return False
    siblings = (other for other in view.children[process.ppid] if view.table[other].pgid == process.pgid)
    later = (member for other in siblings if view.seniority(other) > view.seniority(pid) for member in view.tree(other))
    return view.cpu_pct({process.ppid, *later} - view.observer_line) >= activity.COMPUTING_CPU_PCT


def a_person_is_there(view: View, pid: int) -> bool:
    programs = [view.program(other) for other in (pid, *view.ancestors(pid)) if other != 1]
    on_this_terminal = (other for other in (pid, *view.ancestors(pid)) if view.table[other].sid == view.table[pid].sid)
    return any(program.role in PERSONAL_ROLES for program in programs) or any(
        view.program(other).is_interactive_shell for other in on_this_terminal
    )


def _lock_cycles(view: View) -> dict[int, Trouble]:
    endless, found = endless_waits(view), {}
    while endless:
        path, pid = [], next(iter(endless))
        while pid in endless:
            path.append(pid)
            pid = endless.pop(pid)
        cycle = path[path.index(pid) :] if pid in path else []
        if all(_rested_s(view, member) is not None for member in cycle):
            detail = f"it is in a cycle of file locks among PIDs {', '.join(map(str, sorted(cycle)))}"
            found.update(dict.fromkeys(cycle, Trouble("deadlocked", "deadlocked", detail, "kill")))
    return found
