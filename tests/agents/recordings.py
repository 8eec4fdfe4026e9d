"""Snapshots of what the real agents left, checked in so that `make test` needs no agent."""

import functools
import gzip
from pathlib import Path

import msgspec
from msgspec.structs import replace

from process_triage.model.settings import Selection
from process_triage.model.snapshot import Snapshot
from process_triage.workflow.look import look
from tests.agents.labels import Sighting
from tests.zoo.recordings import LOCAL_PREFIXES, shipped_policy

FILE = Path(__file__).with_name("recordings.json.gz")


class Recording(msgspec.Struct, frozen=True):
    scene: str
    agent: str
    snapshot: Snapshot
    sightings: list[Sighting]


@functools.cache
def load():
    return msgspec.json.decode(gzip.decompress(FILE.read_bytes()), type=list[Recording])


def save(recordings):
    text = msgspec.json.encode(recordings).decode()
    for prefix, neutral in LOCAL_PREFIXES.items():
        text = text.replace(f"{prefix}/", f"{neutral}/")
    FILE.write_bytes(gzip.compress(text.encode(), mtime=0))
    load.cache_clear()


def take_snapshot(pids):
    """These are read in full, as `explain` would, so that unlisted jobs have evidence too."""
    snapshot = look(shipped_policy(), Selection().wait_s, named=pids, name_peers=True)
    machine = replace(snapshot.machine, host_id="agents", boot_id="00000000-0000-0000-0000-000000000000")
    return replace(snapshot, machine=machine)
