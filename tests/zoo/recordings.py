"""Snapshots of the staged zoo, checked in so that the fit and the property tests need no processes."""

import functools
from pathlib import Path

import msgspec
from msgspec.structs import replace

from process_triage.judge.candidates import Judgement
from process_triage.judge.view import View
from process_triage.model.snapshot import Snapshot
from tests.support import processes, sandbox, snapshots
from tests.zoo import staging
from tests.zoo.scenes import SCENES

FILE = Path(__file__).with_name("recordings.json.gz")


class Recording(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    members: dict[str, list[int]]  # by scene, the top first


@functools.cache
def load():
    return snapshots.load(FILE, Recording)


class RecordedScene:
    """One scene of a recording, whose facts a test may change."""

    def __init__(self, name):
        recording = next(recording for recording in load() if name in recording.members)
        self.members, self.snapshot = recording.members[name], recording.snapshot
        self.policy = policy_of(recording.members)
        self.top = self.view().table[self.members[0]]

    def view(self):
        return View(self.snapshot, self.policy)

    def change(self, **fields):
        self.snapshot = replace(self.snapshot, **fields)

    def change_process(self, pid, **fields):
        self.change(processes=[replace(row, **fields) if row.pid == pid else row for row in self.snapshot.processes])

    def change_identity(self, pid, **fields):
        self.change(identities=self.snapshot.identities | {pid: replace(self.view().identity(pid), **fields)})

    def change_details(self, pid, **fields):
        self.change(details=self.snapshot.details | {pid: replace(self.view().details(pid), **fields)})

    def add_descriptors(self, pid, *added):
        held = {one.fd: one for one in (*self.view().descriptors(pid), *added)}
        self.change(descriptors=self.snapshot.descriptors | {pid: tuple(held[fd] for fd in sorted(held))})


def record():
    """Stages the zoo as an ordinary user, and replaces the file."""
    batches = staging.batches(list(SCENES.values()))
    snapshots.save(FILE, [sandbox.run(functools.partial(_record, batch)) for batch in batches])


def _record(batch):
    members = {name: processes.with_descendants(pids) for name, pids in staging.stage_all(batch).items()}
    return Recording(snapshots.take([pids[0] for pids in members.values()], policy_of(members)), members)


def policy_of(scene_names):
    """The policy that a batch of scenes is staged under."""
    return snapshots.shipped_policy(patience=SCENES[next(iter(scene_names))].patience)


def assessment_of(judgement, members):
    """A scene's row; for an unlisted one, what `explain` weighs for its top."""
    listed = judgement.listed_by_member
    return next((listed[pid] for pid in members if pid in listed), None) or judgement.assess_named(members[0])


def assessments(recording):
    judgement = Judgement(View(recording.snapshot, policy_of(recording.members)))
    return {name: assessment_of(judgement, members) for name, members in recording.members.items()}


if __name__ == "__main__":
    record()
