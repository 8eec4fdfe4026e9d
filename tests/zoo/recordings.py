"""Snapshots of the staged zoo, checked in so that the fit and the property tests need no processes."""

import functools
import gzip
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from process_triage.judge.candidates import Judgement
from process_triage.judge.view import View
from process_triage.model.settings import Policy, Selection
from process_triage.model.snapshot import Snapshot
from process_triage.store import model_data
from process_triage.workflow.look import look
from tests.support import sandbox
from tests.zoo import staging
from tests.zoo.scenes import SCENES

FILE = Path(__file__).with_name("recordings.json.gz")
LOCAL_PREFIXES = {sys.prefix: "/opt/venv", str(sandbox.CHECKOUT): "/opt/checkout", sys.base_prefix: "/usr"}


class Recording(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    members: dict[str, list[int]]  # by scene, the top first


@functools.cache
def load():
    return msgspec.json.decode(gzip.decompress(FILE.read_bytes()), type=list[Recording])


def record():
    """Stages the zoo as an ordinary user, and replaces the file."""
    recordings = [sandbox.run(functools.partial(_record, batch)) for batch in staging.batches(list(SCENES.values()))]
    text = msgspec.json.encode(recordings).decode()
    for prefix, neutral in LOCAL_PREFIXES.items():
        text = text.replace(f"{prefix}/", f"{neutral}/")
    FILE.write_bytes(gzip.compress(text.encode(), mtime=0))
    load.cache_clear()


def _record(batch):
    """Every scene is read in full, as `explain` would, so that unlisted ones have evidence too."""
    members = {name: staging.with_descendants(pids) for name, pids in staging.stage_all(batch).items()}
    tops = [pids[0] for pids in members.values()]
    snapshot = look(policy_of(members), Selection().wait_s, named=tops, name_peers=True)
    machine = replace(snapshot.machine, host_id="zoo", boot_id="00000000-0000-0000-0000-000000000000")
    return Recording(replace(snapshot, machine=machine), members)


def shipped_policy(**changes):
    launchers = model_data.builtin_launchers()
    return Policy(model_data.likelihoods(), model_data.builtin_signatures(), launchers=launchers, **changes)


def policy_of(scene_names):
    """The policy that a batch of scenes is staged under."""
    return shipped_policy(patience=SCENES[next(iter(scene_names))].patience)


def assessment_of(judgement, members):
    """A scene's row; for an unlisted one, what `explain` weighs for its top."""
    listed = judgement.listed_by_member
    return next((listed[pid] for pid in members if pid in listed), None) or judgement.assess_named(members[0])


def assessments(recording):
    judgement = Judgement(View(recording.snapshot, policy_of(recording.members)))
    return {name: assessment_of(judgement, members) for name, members in recording.members.items()}


if __name__ == "__main__":
    record()
