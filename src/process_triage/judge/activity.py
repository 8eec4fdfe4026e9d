"""Is it achieving anything? Rates are a function of two samples of one process."""

from collections.abc import Callable
from itertools import pairwise

from msgspec import Struct

from process_triage.judge import scripts
from process_triage.judge.families import Family
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.snapshot import UNCLEAR_WAITS, Baseline, Counters, Descriptor, Details

COMPUTING_CPU_PCT = 5.0
LIFETIME_CPU_S, LIFETIME_CPU_SHARE, RECENTLY_S = 2.0, 0.1, 60.0
FUTILE_CPU_PCT, FUTILE_CALLS_PER_CPU_S, FUTILE_FEWEST_CALLS = 2.0, 4000, 50
TIGHT_CALLS_PER_CPU_S, COMPUTING_THREAD_SHARE = 50_000, 0.3
TICKING_CPU_SHARE = 0.005  # a program that only wakes on a timer stays under this
EVENTFD_WRITE_BYTES = 8


class Traffic(Struct, frozen=True):
    cpu_s: float
    read_bytes: int
    written_bytes: int
    read_calls: int
    write_calls: int

    @property
    def moved_bytes(self) -> int:
        return self.read_bytes + self.written_bytes

    @property
    def calls(self) -> int:
        return self.read_calls + self.write_calls


def traffic_between(first: Counters, last: Counters) -> Traffic | None:
    before = (first.read_bytes, first.written_bytes, first.read_calls, first.write_calls)
    after = (last.read_bytes, last.written_bytes, last.read_calls, last.write_calls)
    moved = [new - old for old, new in zip(before, after, strict=True) if old is not None and new is not None]
    return Traffic(last.cpu_s - first.cpu_s, *moved) if len(moved) == 4 else None


def sampled_traffic(view: View, pid: int) -> Traffic | None:
    """A process that has not run is read only once, and has moved nothing."""
    counters = view.details(pid).counters
    return traffic_between(counters[0], counters[-1]) if len(counters) > view.ran(pid) else None


def own_cpu_pct(view: View, pid: int) -> float:
    """Without the children that it collected meanwhile, where its counters can tell the two apart."""
    if len(counters := view.details(pid).counters) < 2:
        return view.cpu_pct((pid,))
    return 100 * (counters[-1].cpu_s - counters[0].cpu_s) / max(counters[-1].at_s - counters[0].at_s, 0.001)


def steady_growth_per_s(view: View, pid: int, measure: Callable[[Counters], int | None], least_gain: int = 0) -> float:
    """The slower of the sample's last two stretches, so that one jump is not a trend. Each must gain `least_gain`."""
    points = [(c.at_s, value) for c in view.details(pid).counters[-3:] if (value := measure(c)) is not None]
    if len(points) < 3 or any(new - old < least_gain for (_, old), (_, new) in pairwise(points)):
        return 0.0
    return min((new - old) / max(end_s - start_s, 0.001) for (start_s, old), (end_s, new) in pairwise(points))


def spins_without_progress(view: View, pid: int) -> bool:
    """Reads or writes as fast as it can, and moves less than a byte a call."""
    if not view.ran(pid) or view.cpu_pct((pid,)) < FUTILE_CPU_PCT or (traffic := sampled_traffic(view, pid)) is None:
        return False
    is_spinning = traffic.calls >= max(FUTILE_FEWEST_CALLS, FUTILE_CALLS_PER_CPU_S * traffic.cpu_s)
    return is_spinning and traffic.moved_bytes < traffic.calls / 2


def spins_on_a_dead_end(view: View, pid: int) -> bool:
    """A computation whose progress lines fail also moves nothing, but it leaves real work between its calls."""
    traffic, details = sampled_traffic(view, pid), view.details(pid)
    if traffic is None or details.silent_cpu_share is None or details.silent_cpu_share >= COMPUTING_THREAD_SHARE:
        return False
    is_writing = traffic.write_calls > traffic.read_calls
    ends = [held for held in view.descriptors(pid) if held.far_end == "dead" and held.kind != "file"]
    if not any(end.writable if is_writing else end.readable for end in ends) or not spins_without_progress(view, pid):
        return False
    if (not is_writing and (_may_follow_a_file(view, pid) or _may_poll(view, pid))) or _has_an_alarm(details):
        return False
    if any(held.event_source == "loop" for held in view.descriptors(pid)):
        # An event loop spins slowly: it builds an error, wakes itself and runs its handlers on every turn.
        # One that spins on reads still runs its timers as before.
        return is_writing and all(wait.kind != "timer" for wait in details.waits or ())
    is_tight = traffic.calls >= TIGHT_CALLS_PER_CPU_S * traffic.cpu_s
    others_rest = details.waits is not None and all(
        wait.kind == "running" or wait.has_timeout is False or view.table[pid].threads == 1 for wait in details.waits
    )
    return is_tight and others_rest and not traffic.moved_bytes


def _has_an_alarm(details: Details) -> bool:
    return bool(details.has_timer) or "SIGALRM" in (details.handled_signals or ())


def _may_poll(view: View, pid: int) -> bool:
    """A script pauses with `read`, and its tests between two reads leave no trace."""
    return view.program(pid).role == "shell" and not scripts.loops_without_end(view.shell_text(pid) or "")


def _may_follow_a_file(view: View, pid: int) -> bool:
    """Its empty reads may be at the end of a file that will grow. A shell keeps its own script open."""
    files = (held for held in view.descriptors(pid) if held.kind == "file" and held.readable and held.far_end == "live")
    return any(file.path.rpartition("/")[2] not in view.program(pid).names for file in files)


def is_computing(view: View, pids: list[int]) -> bool:
    """Uses real CPU now, is starved of it, was paused at work, or works in bursts between which the sample fell."""
    if view.cpu_pct(pids) >= COMPUTING_CPU_PCT:
        return True
    for pid in pids:
        process, rested_s = view.table[pid], view.details(pid).since_last_run_s
        if process.state == "D" or (process.state == "R" and not _ran_only_briefly(view, pid)):
            return True
        used_s = process.cpu_s + process.reaped_cpu_s
        is_paused = process.state in ("T", "t")
        awake_s = view.age_s(pid) - ((rested_s or 0) if is_paused else 0)
        if used_s < max(LIFETIME_CPU_S, LIFETIME_CPU_SHARE * awake_s):
            continue
        if not _always_spun(view, pid) if is_paused else rested_s is None or rested_s < RECENTLY_S:
            return True
    return False


def _always_spun(view: View, pid: int) -> bool:
    """A paused process shows no rates, so the totals of its whole life stand in."""
    counters = view.details(pid).counters
    traffic = traffic_between(Counters(0, 0, 0, 0, 0, 0, 0, 0), counters[-1]) if counters else None
    return traffic is not None and traffic.calls >= TIGHT_CALLS_PER_CPU_S * traffic.cpu_s


def _ran_only_briefly(view: View, pid: int) -> bool:
    """Caught in state R by chance: it is back asleep, or it is a loop's newborn child."""
    waits = view.details(pid).waits
    return bool(waits and waits[0].kind not in ("running", *UNCLEAR_WAITS)) or view.age_s(pid) < view.snapshot.sample_s


def unexplained_bytes(view: View, pid: int, ties: Ties, *, is_alone: bool) -> int:
    """What it wrote during the sample to files that it opens and closes again. A child's bytes count once it ends."""
    traffic, held = sampled_traffic(view, pid) if view.ran(pid) else None, view.descriptors(pid)
    if traffic is None or not traffic.written_bytes:
        return 0
    wakes_itself = any(descriptor.kind == "event" for descriptor in held) and (
        traffic.written_bytes % EVENTFD_WRITE_BYTES == 0
        and traffic.written_bytes <= EVENTFD_WRITE_BYTES * traffic.write_calls
    )
    files = (file for file in held if file.kind == "file" and file.writable)
    writes_in_sight = any(file.far_end == "dead" or _was_written_in_sample(view, file) for file in files)
    talks_inside = not is_alone and any(
        _reaches_another_member(view, pid, inode) for inode in _written(view, pid, ties)
    )
    text = view.shell_text(pid)
    if text and any(step.writes_a_file for step in scripts.steps_of(text)):
        writes_in_sight = False
    is_explained = wakes_itself or writes_in_sight or talks_inside or (text and scripts.only_talks_to_itself(text))
    return 0 if is_explained else traffic.written_bytes


def _was_written_in_sample(view: View, file: Descriptor) -> bool:
    return file.modified_ago_s is not None and file.modified_ago_s <= 2 * view.snapshot.sample_s


def _written(view: View, pid: int, ties: Ties) -> list[int]:
    inner = (held for held in view.descriptors(pid) if held.writable and held.inode in ties.inner_channels)
    return [held.peer_inode or held.inode for held in inner]


def _reaches_another_member(view: View, pid: int, inode: int) -> bool:
    return any(holder.pid != pid and holder.readable for holder in view.holders.get(inode, ()))


def _baseline(view: View, pid: int) -> Baseline | None:
    baseline, process = view.snapshot.baselines.get(pid), view.table[pid]
    is_same = baseline and baseline.start_stamp == process.start_stamp and baseline.ppid == process.ppid
    return baseline if is_same and baseline and baseline.uptime_s <= view.snapshot.uptime_s else None


def _quiet_since_uptime_s(view: View, pid: int) -> float | None:
    """Since when earlier scans show it moving no byte and using next to no CPU."""
    baseline, counters = _baseline(view, pid), view.details(pid).counters
    traffic = traffic_between(baseline.counters, counters[-1]) if baseline and counters else None
    if baseline is None or traffic is None or traffic.moved_bytes:
        return None
    is_quiet = traffic.cpu_s <= TICKING_CPU_SHARE * (view.snapshot.uptime_s - baseline.uptime_s)
    return baseline.quiet_since_uptime_s if is_quiet else None


def idle_s(view: View, family: Family, *, has_peers: bool = False) -> float | None:
    """A lower bound on how long every member has done nothing. Socket traffic is not counted, hence `has_peers`."""
    bounds = []
    for pid in family.members:
        if view.table[pid].is_zombie and pid != family.top:
            continue
        rested_s = 0.0 if view.ran(pid) else view.details(pid).since_last_run_s
        quiet_since = None if has_peers else _quiet_since_uptime_s(view, pid)
        known = [
            bound for bound in (rested_s, quiet_since and view.snapshot.uptime_s - quiet_since) if bound is not None
        ]
        if not known:
            return None
        bounds.append(min(max(known), view.age_s(pid)))
    return min(bounds)


def next_baselines(view: View) -> dict[int, Baseline]:
    """What a later scan should compare with."""
    now = view.snapshot.uptime_s
    return {
        pid: Baseline(
            view.table[pid].start_stamp,
            view.table[pid].ppid,
            now,
            _quiet_since_uptime_s(view, pid) or now,
            details.counters[-1],
        )
        for pid, details in view.snapshot.details.items()
        if details.counters and details.waits is not None
    }
