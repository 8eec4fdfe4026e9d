"""Takes snapshots of staged processes, and stores them without this host's names and paths."""

import gzip
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host.linux.procfs import parse_cgroup
from process_triage.look import Look
from process_triage.model.settings import Config, Policy
from process_triage.options import Selection
from process_triage.store import model_data
from tests.support import sandbox

LOCAL_PREFIXES = {sys.prefix: "/opt/venv", str(sandbox.CHECKOUT): "/opt/checkout", sys.base_prefix: "/usr"}


def shipped_policy(**changes):
    launchers = model_data.builtin_launchers()
    return Policy(model_data.likelihoods(), model_data.builtin_signatures(), launchers=launchers, **changes)


def take(pids, policy=None):
    """These are read in full, as `explain` would, so that unlisted ones have evidence too."""
    look = Look(policy or shipped_policy(), Selection(deep=True), pids, runs=Context(Config()).runs())
    snapshot = look.finish(Selection().wait_s).snapshot
    machine = replace(snapshot.machine, host_id="staged", boot_id="00000000-0000-0000-0000-000000000000")
    return replace(snapshot, machine=machine)


def save(file, recordings):
    text = msgspec.json.encode(recordings).decode()
    for prefix, neutral in LOCAL_PREFIXES.items():
        text = text.replace(f"{prefix}/", f"{neutral}/").replace(f'{prefix}"', f'{neutral}"')
    own_cgroup = parse_cgroup(Path("/proc/self/cgroup").read_bytes())
    text = text.replace(f'"cgroup":"{own_cgroup}"', '"cgroup":"/"')
    file.write_bytes(gzip.compress(text.encode(), mtime=0))


def load(file, recording_type):
    return msgspec.json.decode(gzip.decompress(file.read_bytes()), type=list[recording_type])
