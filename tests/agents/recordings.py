"""Snapshots of what the real agents left, checked in so that `make test` needs no agent."""

import functools
from pathlib import Path

import msgspec

from process_triage.model.snapshot import Snapshot
from tests.agents.labels import Sighting
from tests.support import snapshots

FILE = Path(__file__).with_name("recordings.json.gz")


class Recording(msgspec.Struct, frozen=True):
    scene: str
    agent: str
    snapshot: Snapshot
    sightings: list[Sighting]


@functools.cache
def load():
    return snapshots.load(FILE, Recording)
