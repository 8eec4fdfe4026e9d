"""Who started a family? One launcher can start another: the nearest is named, and any living one spares."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from process_triage.judge import carriers, launcher_state
from process_triage.judge.markers import Mark, Markers
from process_triage.judge.view import MOST_ANCESTORS
from process_triage.model.candidate import StartedBy


class Origin(NamedTuple):
    """All the launchers above a family, the nearest first."""

    marks: tuple[Mark, ...] = ()
    chain: tuple[StartedBy, ...] = ()
    was_handed_on: bool = False
    is_kept: bool = False  # its job asked for it to be left running
    declared_over: Mark | None = None  # the user said that what this launcher left should end
    second_hand_from: str | None = None  # the launcher whose marker it may only have inherited

    @property
    def started_by(self) -> StartedBy | None:
        return self.chain[0] if self.chain else None

    @property
    def has_ended(self) -> bool:
        return bool(self.chain) and all(each.state == "ended" for each in self.chain)

    @property
    def is_running(self) -> bool:
        return any(each.state == "running" for each in self.chain)


def origin_of(markers: Markers, members: Sequence[int]) -> Origin:
    marks = markers.on_family(members)
    if not marks:
        return _by_ancestry(markers, members[0])
    if inherited := next((mark for mark in marks if carriers.is_second_hand(markers, mark)), None):
        return Origin(second_hand_from=inherited.launcher.name)
    states = {mark: launcher_state.started_by(markers, mark, members) for mark in marks}
    marks = tuple(sorted(marks, key=lambda mark: _distance(markers, mark, states)))
    ended = (mark for mark in marks if states[mark].state == "ended")
    return Origin(
        marks,
        tuple(states[mark] for mark in marks),
        any(launcher_state.was_handed_on(markers.view, mark) for mark in marks),
        any(map(markers.is_kept, marks)),
        next((mark for mark in ended if mark.launcher.kind == "run" or markers.is_own_job(mark)), None),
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
