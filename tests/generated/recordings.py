"""Snapshots of generated scenes with their labels, for fitting the likelihoods."""

import msgspec

from process_triage.model.snapshot import Snapshot
from tests.generated import batches
from tests.generated.owner import Fate
from tests.generated.scenes import generate
from tests.support import snapshots


class RecordedScene(msgspec.Struct, frozen=True):
    stream: str
    seed: int
    axes: dict[str, str]
    members: list[int]  # the top first
    is_leak: bool
    has_dead_output: bool
    is_orphan: bool


class Recording(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    scenes: list[RecordedScene]  # without those that ended by themselves or could not be staged


def record(first_seed, scenes, known, jobs):
    """Stages that many ordinary and known scenes as an ordinary user, and returns one recording for each batch."""
    return [
        Recording(snapshot, [_recorded(outcome) for outcome in outcomes if outcome.fate in (Fate.WANTED, Fate.LEAK)])
        for outcomes, snapshot in batches.run_all(generate(first_seed, scenes, known), _take_snapshot, jobs)
    ]


def _recorded(outcome):
    scene, is_leak = outcome.scene, outcome.fate is Fate.LEAK
    return RecordedScene(
        scene.stream, scene.seed, scene.axes, outcome.members, is_leak, outcome.has_dead_output, outcome.is_orphan
    )


def _take_snapshot(outcomes, _owner_pids):
    return snapshots.take([outcome.members[0] for outcome in outcomes])
