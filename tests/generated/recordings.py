"""Snapshots of generated scenes with their labels, for fitting the likelihoods."""

import msgspec
from msgspec.structs import replace

from process_triage.model.settings import Config, Selection
from process_triage.model.snapshot import Snapshot
from process_triage.workflow.context import Context
from process_triage.workflow.look import look
from tests.generated import batches
from tests.generated.owner import Fate
from tests.generated.scenes import generate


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
    """Every scene is read in full, as `explain` would, so that unlisted ones have evidence too."""
    policy = Context(Config()).policy(pinned=frozenset())
    snapshot = look(policy, Selection().wait_s, named=[outcome.members[0] for outcome in outcomes], name_peers=True)
    machine = replace(snapshot.machine, host_id="generated", boot_id="00000000-0000-0000-0000-000000000000")
    return replace(snapshot, machine=machine)
