"""Which `pt run` a process was started under, and whether that run has ended."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from process_triage.judge.view import MOST_ANCESTORS, View
from process_triage.model.candidate import LauncherState, StartedBy
from process_triage.model.runs import KEEPER_NAME, RUN_VARIABLE, Run, run_id_of

WITNESS = "pt run's witness"  # its signature


class Claim(Struct, frozen=True):
    """What the runs above a family make of it, or an agent that asks for its own."""

    runs: tuple[StartedBy, ...] = ()  # that it belongs to, the nearest first
    due: StartedBy | None = None  # the run that it should have ended with, or that agent
    left_because: str | None = None  # why it is not due
    fellows: frozenset[int] = frozenset()  # all that is due with it: as its clients, they count for nothing
    is_mine: bool = False


def run_kept_by(view: View, pid: int) -> str | None:
    """By its name, or where it cannot change that, by its record."""
    process = view.table[pid]
    if process.is_zombie or not (view.runs or process.comm == KEEPER_NAME):
        return None
    run_id = run_id_of(pid, process.start_stamp)
    return run_id if process.comm == KEEPER_NAME or run_id in view.runs else None


def keeper_of(view: View, run_id: str) -> int | None:
    pid = int(run_id.partition("-")[0])
    return pid if pid in view.table and run_kept_by(view, pid) == run_id else None


def is_witness(view: View, pid: int) -> bool:
    signature = view.program(pid).signature
    return signature is not None and signature.name == WITNESS


def was_started_by_its_keeper(view: View, pid: int) -> bool:
    """Of a child of `pt run`. The others are orphans that it has adopted."""
    keeper = view.table[pid].ppid
    run = view.runs.get(run_kept_by(view, keeper) or "")
    command = (run.command_start_stamp, run.command_pid) if run else min(map(view.seniority, view.children[keeper]))
    return view.seniority(pid) <= command or is_witness(view, pid)


def has_its_environment(view: View, members: Iterable[int]) -> bool:
    """Of a family under a run. `env -i` loses it, and so does a server that writes its title over it."""
    return any(RUN_VARIABLE in (view.identity(pid).environment or ()) for pid in members)


def marked_runs(view: View, pid: int) -> Iterator[str]:
    """By its marker, the nearest first."""
    run_id = view.identity(pid).run_id
    for _ in range(MOST_ANCESTORS):
        if run_id is None:
            return
        yield run_id
        run_id = view.runs[run_id].outer_id if run_id in view.runs else None


def runs_above(view: View, pid: int) -> list[str]:
    """The nearest first. One whose `pt run` and record are both gone no longer counts."""
    keepers = (run_kept_by(view, ancestor) for ancestor in islice(view.ancestors(pid), MOST_ANCESTORS))
    found = dict.fromkeys(filter(None, (*marked_runs(view, pid), *keepers)))
    return [run_id for run_id in found if run_id in view.runs or keeper_of(view, run_id)]


def as_launcher(view: View, run_id: str) -> StartedBy:
    state, pid, why = _state(view, run_id, view.runs.get(run_id))
    return StartedBy(KEEPER_NAME, "run", run_id, pid, state, f"it was started under pt run, {why}")


def _state(view: View, run_id: str, run: Run | None) -> tuple[LauncherState, int | None, str]:
    keeper = keeper_of(view, run_id)
    # While it deals with its leftovers, nobody else does.
    if run is None or keeper not in (None, view.snapshot.machine.observer_pid):
        return "running", keeper, f"which is running as PID {keeper}"
    command = view.table.get(run.command_pid)
    if command and command.start_stamp == run.command_start_stamp and not command.is_zombie:
        return "running", command.pid, f"whose command, {view.describe(command.pid)}, is running"
    if view.snapshot.machine.hides_other_users and keeper is None and not run.is_cleaned:
        return "unknown", run.command_pid, "whose command may be among the hidden processes of other users"
    return "ended", run.command_pid, f"whose command, PID {run.command_pid}, has exited"
