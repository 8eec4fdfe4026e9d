"""Who started a family? One launcher can start another: the nearest is named, and any living one spares."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from process_triage.judge.markers import Mark, Markers, elders_of, is_second_hand, markers_in
from process_triage.judge.runs import Claim, runs_above
from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.candidate import LauncherState, StartedBy
from process_triage.model.snapshot import LauncherFiles


class Origin(Struct, frozen=True):
    """All the launchers above a family, the nearest first."""

    marks: tuple[Mark, ...] = ()
    chain: tuple[StartedBy, ...] = ()  # an ended run is not among them: its claim alone says what follows from that
    claim: Claim = Claim()
    started_by: StartedBy | None = None
    was_handed_on: bool = False
    is_kept: bool = False  # its job asked for it to be left running
    declared_over: Mark | None = None  # the CI job whose last step said that what it left should end
    second_hand_from: str | None = None  # the launcher whose marker it may only have inherited

    @property
    def has_ended(self) -> bool:
        return bool(self.chain) and all(each.state == "ended" for each in self.chain)

    @property
    def is_running(self) -> bool:
        return any(each.state == "running" for each in self.chain)


def origin_of(markers: Markers, members: Sequence[int], claim: Claim) -> Origin:
    origin = _by_markers(markers, members)
    run = claim.due if claim.due in claim.runs else next(iter(claim.runs), None)
    inside = [each for each in origin.chain if run is None or _is_inside(markers.view, each, run)]
    outside = [each for each in origin.chain if each not in inside]
    chain = (*inside, *(each for each in claim.runs if each.state != "ended"), *outside)
    return replace(origin, chain=chain, claim=claim, started_by=inside[0] if inside else run)


def _is_inside(view: View, launcher: StartedBy, run: StartedBy) -> bool:
    if launcher.state == "running" and launcher.pid is not None and launcher.pid in view.table:
        return run.id in runs_above(view, launcher.pid)
    return launcher.state == "ended" and launcher.kind != "ci"


def _by_markers(markers: Markers, members: Sequence[int]) -> Origin:
    marks = markers.on_family(members)
    if not marks:
        return _by_ancestry(markers, members[0])
    if inherited := next((mark for mark in marks if is_second_hand(markers, mark)), None):
        return Origin(second_hand_from=inherited.launcher.name)
    states = {mark: started_by(markers, mark, members) for mark in marks}
    marks = tuple(sorted(marks, key=lambda mark: _distance(markers, mark, states)))
    ended = (mark for mark in marks if states[mark].state == "ended")
    return Origin(
        marks,
        tuple(states[mark] for mark in marks),
        was_handed_on=any(was_handed_on(markers.view, mark) for mark in marks),
        is_kept=any(map(markers.is_kept, marks)),
        declared_over=next(filter(markers.is_own_job, ended), None),
    )


def _by_ancestry(markers: Markers, pid: int) -> Origin:
    """Some launchers mark only their shell commands."""
    for ancestor in islice(markers.view.ancestors(pid), MOST_ANCESTORS):
        for launcher in markers.launchers if ancestor != 1 else ():
            if markers.runs(ancestor, launcher.programs):
                evidence = f"it runs under {markers.view.describe(ancestor)}"
                return Origin(chain=(StartedBy(launcher.name, launcher.kind, None, ancestor, "running", evidence),))
    return Origin()


def _distance(markers: Markers, mark: Mark, states: dict[Mark, StartedBy]) -> tuple[int, int]:
    """A living launcher is nearer than those whose markers it bears itself, and further than the rest."""
    found = states[mark]
    if found.state != "running" or found.pid is None or found.pid not in markers.view.table:
        return 0, -(mark.pids[0] if all(each.pids for each in states) else 0)
    return -1 if all(markers.bears(found.pid, other) for other in states if other != mark) else 1, 0


class _Conclusion(NamedTuple):
    state: LauncherState
    pid: int | None
    why: str


def started_by(markers: Markers, mark: Mark, members: Sequence[int]) -> StartedBy:
    state, pid, why = _state(markers, mark, members)
    environment = markers.view.identity(mark.bearer).environment or {}
    marker = next(iter(markers_in(environment, mark.launcher)), None)
    sign = f"it has {marker} in its environment" if marker else f"its command is wrapped as {mark.launcher.name}'s are"
    return StartedBy(mark.launcher.name, mark.launcher.kind, mark.id, pid, state, f"{sign}, and {why}")


def needs_a_search(view: View, mark: Mark) -> bool:
    """Whether its launcher can be found only by looking at every process."""
    has_usable_pid = bool(mark.pids) and not view.identity(mark.bearer).inner_pids
    may_have_moved = bool(mark.launcher.resume_arguments or was_handed_on(view, mark))
    return bool(mark.launcher.programs) and (not has_usable_pid or may_have_moved)


def was_handed_on(view: View, mark: Mark) -> bool | None:
    return False if mark.launcher.handover_files is None else _files_of(view, mark).handed_on


def _files_of(view: View, mark: Mark) -> LauncherFiles:
    return view.snapshot.launcher_files.get(mark.bearer, {}).get(mark.launcher.name, LauncherFiles())


def _state(markers: Markers, mark: Mark, members: Sequence[int]) -> _Conclusion:
    view, launcher, recorded_pid = markers.view, mark.launcher, next(iter(mark.pids), None)
    if markers.is_own_job(mark):
        if view.policy.job_over:
            return _Conclusion("ended", None, "--job-over says that this job has ended")
        return _Conclusion("running", None, "pt runs in the same job")
    found = _by_pid(markers, mark, members[0]) if mark.pids else _by_kind(markers, mark, members)
    if found.state != "ended":
        return found
    if resumer := _files_of(view, mark).resumed_by:
        return _Conclusion("running", resumer, f"{view.describe(resumer)} has resumed its session")
    if doubt := _possible_successor(markers, mark) or _blind_spot(markers, mark):
        return _Conclusion("unknown", recorded_pid, doubt)
    if (handed_on := was_handed_on(view, mark)) is None:
        return _Conclusion("unknown", recorded_pid, f"{found.why}, but {launcher.name}'s session files cannot be read")
    if handed_on:
        is_alive = any(pid not in members for pid in markers.running(launcher.programs))
        return _Conclusion(
            "running" if is_alive else "unknown", recorded_pid, "its session was moved to the background"
        )
    return found._replace(pid=recorded_pid)


def _is_as_old(view: View, pid: int, top: int) -> bool:
    return view.table[pid].start_stamp <= view.table[top].start_stamp and not view.table[pid].is_zombie


def _by_pid(markers: Markers, mark: Mark, top: int) -> _Conclusion:
    view, launcher = markers.view, mark.launcher
    if view.identity(mark.bearer).inner_pids:  # the number may be from its own PID namespace, or from pt's
        for pid in markers.running(launcher.programs):
            if set(view.identity(pid).inner_pids) & set(mark.pids) and _is_as_old(view, pid, top):
                return _Conclusion("running", pid, f"{view.describe(pid)} is running")
        if launcher.name not in view.snapshot.launchers_sought or not launcher.programs:
            return _Conclusion("unknown", None, "its launcher's PID belongs to another PID namespace")
    for pid in mark.pids:
        if pid not in view.table or not _is_as_old(view, pid, top):
            continue
        is_recorded = _files_of(view, mark).owns_its_pid if pid == mark.pids[0] else None
        if is_recorded or not launcher.programs or markers.runs(pid, launcher.programs):
            return _Conclusion("running", pid, f"{view.describe(pid)} is running")
        if is_recorded is None and view.program(pid).role in (None, "agent", "wrapper"):
            return _Conclusion("unknown", pid, f"{view.describe(pid)} may be {launcher.name} under another name")
    return _Conclusion("ended", None, f"its launcher, PID {mark.pids[0]}, has exited")


def _by_kind(markers: Markers, mark: Mark, members: Sequence[int]) -> _Conclusion:
    view, launcher = markers.view, mark.launcher
    if not launcher.programs:
        return _Conclusion("unknown", None, f"nothing shows when {launcher.name} has finished")
    older = [pid for pid in markers.running(launcher.programs) if _is_as_old(view, pid, members[0])]
    if others := [pid for pid in older if pid not in members]:
        return _Conclusion("running", others[-1], f"{view.describe(others[-1])}, which is older, is running")
    if launcher.name not in view.snapshot.launchers_sought:
        return _Conclusion("unknown", None, f"not every process could be checked for being {launcher.name}")
    if launcher.kind == "test" and launcher.id_variables and mark.id is None:
        return _Conclusion("unknown", None, "it names no test, so the variable may be someone's own setting")
    for elder in elders_of(view, members[0]) if launcher.kind == "test" else ():
        if all(its.launcher != launcher for its in markers.on(elder)):
            return _Conclusion("unknown", elder, f"{view.describe(elder)} may be running {launcher.name} as a library")
    return _Conclusion("ended", None, f"no running {launcher.name} is old enough to have started it")


def _possible_successor(markers: Markers, mark: Mark) -> str | None:
    view, launcher, folder = markers.view, mark.launcher, markers.view.identity(mark.bearer).cwd_here
    for pid in markers.running(launcher.programs) if launcher.resume_arguments else ():
        its_folder = view.identity(pid).cwd_here
        is_in_the_project = not folder or not its_folder or f"{folder}/".startswith(f"{its_folder}/")
        flags = {word.partition("=")[0] for word in view.program(pid).arguments}
        if is_in_the_project and flags.intersection(launcher.resume_arguments):
            return f"{view.describe(pid)} may have resumed its session"
    return None


def _blind_spot(markers: Markers, mark: Mark) -> str | None:
    """Why the launcher might be alive where pt cannot see it."""
    machine, beside = markers.view.snapshot.machine, mark.launcher.runs_beside
    if machine.hides_other_users:
        return "other users' processes are hidden, so its launcher may be among them"
    came_from_outside = any(markers.bears(pid, mark) for pid in markers.view.entrances)
    if machine.is_sandboxed and (came_from_outside or (beside and not markers.running(beside))):
        return "its launcher ran outside this container or sandbox"
    return None
