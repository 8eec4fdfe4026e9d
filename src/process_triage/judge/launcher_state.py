"""Is the launcher behind a marker over? A missing or changed detail leaves its state unknown."""

from collections.abc import Sequence
from typing import NamedTuple

from process_triage.judge import carriers
from process_triage.judge.markers import Mark, Markers, markers_in
from process_triage.judge.view import View
from process_triage.model.candidate import LauncherState, StartedBy
from process_triage.model.snapshot import LauncherFiles


class Finding(NamedTuple):
    state: LauncherState
    pid: int | None
    why: str


def started_by(markers: Markers, mark: Mark, members: Sequence[int]) -> StartedBy:
    state, pid, why = _state(markers, mark, members)
    environment = markers.view.identity(mark.bearer).environment or {}
    marker = next(iter(markers_in(environment, mark.launcher)))
    return StartedBy(mark.launcher.name, mark.launcher.kind, mark.id, pid, state, f"it bears {marker}, and {why}")


def needs_a_search(view: View, mark: Mark) -> bool:
    """Whether its launcher can be found only by looking at every process."""
    has_usable_pid = bool(mark.pids) and not view.identity(mark.bearer).inner_pids
    may_have_moved = bool(mark.launcher.resume_arguments or was_handed_on(view, mark))
    return bool(mark.launcher.programs) and (not has_usable_pid or may_have_moved)


def was_handed_on(view: View, mark: Mark) -> bool | None:
    return False if mark.launcher.handover_files is None else _files_of(view, mark).handed_on


def _files_of(view: View, mark: Mark) -> LauncherFiles:
    return view.snapshot.launcher_files.get(mark.bearer, {}).get(mark.launcher.name, LauncherFiles())


def _state(markers: Markers, mark: Mark, members: Sequence[int]) -> Finding:
    view, launcher, recorded_pid = markers.view, mark.launcher, next(iter(mark.pids), None)
    if markers.is_own_job(mark):
        if view.policy.job_over:
            return Finding("ended", None, "--job-over says that this job has ended")
        return Finding("running", None, "pt runs in the same job")
    found = _by_pid(markers, mark, members[0]) if mark.pids else _by_kind(markers, mark, members)
    if found.state != "ended":
        return found
    if resumer := _files_of(view, mark).resumed_by:
        return Finding("running", resumer, f"{view.describe(resumer)} has resumed its session")
    if doubt := _possible_successor(markers, mark) or _blind_spot(markers, mark):
        return Finding("unknown", recorded_pid, doubt)
    if (handed_on := was_handed_on(view, mark)) is None:
        return Finding("unknown", recorded_pid, f"{found.why}, but {launcher.name}'s session files cannot be read")
    if handed_on:
        is_alive = any(pid not in members for pid in markers.running(launcher.programs))
        return Finding("running" if is_alive else "unknown", recorded_pid, "its session was moved to the background")
    return found._replace(pid=recorded_pid)


def _is_as_old(view: View, pid: int, top: int) -> bool:
    return view.table[pid].start_ticks <= view.table[top].start_ticks and not view.table[pid].is_zombie


def _by_pid(markers: Markers, mark: Mark, top: int) -> Finding:
    view, launcher = markers.view, mark.launcher
    if view.identity(mark.bearer).inner_pids:  # the number may be from its own PID namespace, or from pt's
        for pid in markers.running(launcher.programs):
            if set(view.identity(pid).inner_pids) & set(mark.pids) and _is_as_old(view, pid, top):
                return Finding("running", pid, f"{view.describe(pid)} is running")
        if launcher.name not in view.snapshot.launchers_sought or not launcher.programs:
            return Finding("unknown", None, "its launcher's PID belongs to another PID namespace")
    for pid in mark.pids:
        if pid not in view.table or not _is_as_old(view, pid, top):
            continue
        is_recorded = _files_of(view, mark).owns_its_pid if pid == mark.pids[0] else None
        if is_recorded or not launcher.programs or markers.runs(pid, launcher.programs):
            return Finding("running", pid, f"{view.describe(pid)} is running")
        if is_recorded is None and view.program(pid).role in (None, "agent", "wrapper"):
            return Finding("unknown", pid, f"{view.describe(pid)} may be {launcher.name} under another name")
    return Finding("ended", None, f"its launcher, PID {mark.pids[0]}, has exited")


def _by_kind(markers: Markers, mark: Mark, members: Sequence[int]) -> Finding:
    view, launcher = markers.view, mark.launcher
    if not launcher.programs:
        return Finding("unknown", None, f"nothing shows when {launcher.name} has finished")
    older = [pid for pid in markers.running(launcher.programs) if _is_as_old(view, pid, members[0])]
    if others := [pid for pid in older if pid not in members]:
        return Finding("running", others[-1], f"{view.describe(others[-1])}, which is older, is running")
    if launcher.name not in view.snapshot.launchers_sought:
        return Finding("unknown", None, f"not every process could be checked for being {launcher.name}")
    if launcher.kind == "test" and launcher.id_variables and mark.id is None:
        return Finding("unknown", None, "it names no test, so the variable may be someone's own setting")
    for elder in carriers.elders_of(view, members[0]) if launcher.kind == "test" else ():
        if all(its.launcher != launcher for its in markers.on(elder)):
            return Finding("unknown", elder, f"{view.describe(elder)} may be running {launcher.name} as a library")
    return Finding("ended", None, f"no {launcher.name} process as old as it is left")


def _possible_successor(markers: Markers, mark: Mark) -> str | None:
    view, launcher, folder = markers.view, mark.launcher, markers.view.identity(mark.bearer).cwd
    for pid in markers.running(launcher.programs) if launcher.resume_arguments else ():
        its_folder = view.identity(pid).cwd
        is_in_the_project = not folder or not its_folder or f"{folder}/".startswith(f"{its_folder}/")
        flags = {word.partition("=")[0] for word in view.program(pid).arguments}
        if is_in_the_project and flags.intersection(launcher.resume_arguments):
            return f"{view.describe(pid)} may have resumed its session"
    return None


def _blind_spot(markers: Markers, mark: Mark) -> str | None:
    """Why the launcher might be alive where pt cannot see it."""
    machine, beside = markers.view.snapshot.machine, mark.launcher.runs_beside
    if machine.hides_other_users:
        return "other users' processes are hidden, so its launcher may be out of sight"
    came_from_outside = any(markers.bears(pid, mark) for pid in markers.view.entrances)
    if machine.is_sandboxed and (came_from_outside or (beside and not markers.running(beside))):
        return "its launcher ran outside this container or sandbox"
    return None
