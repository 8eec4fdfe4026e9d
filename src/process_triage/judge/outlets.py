"""A daemon whose sockets have lost their names, and an orphan that floods a file."""

import re
from collections.abc import Collection, Iterable

from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.view import View
from process_triage.model.snapshot import Descriptor
from process_triage.model.units import format_size

FLOOD_BYTES_PER_S = 1_000_000
LOG_SUFFIXES = (".log", ".out", ".err", ".output")
NAMES_A_TYPE = r"\.(?!txt$|stdout$)[a-z][a-z0-9]{1,6}$"
PRODUCT_SUFFIXES = (
    *(".tar", ".tgz", ".gz", ".xz", ".zst", ".bz2", ".lz4", ".zip", ".cpio", ".img", ".iso", ".gpg"),
    *(".sql", ".dump", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xml", ".parquet", ".bin", ".dat"),
    *(".pcap", ".mp4", ".mkv", ".wav"),
)
OVERSEERS = PERSONAL_ROLES | {"service"}  # what runs under one of these is owned, though they themselves are orphans


def lost_listener(view: View, members: Iterable[int]) -> Descriptor | None:
    """One of its sockets, if it has no other way in. tmux makes its socket again when it is asked to."""
    members = list(members)
    listeners = [held for pid in members for held in view.descriptors(pid) if held.listening]
    if not listeners or not all(one.lost_name for one in listeners):
        return None
    return None if any(view.program(pid).role in PERSONAL_ROLES for pid in members) else listeners[0]


def describe_loss(listener: Descriptor) -> str:
    return f"its socket {listener.path} was {listener.lost_name}, so no new client can reach it"


def flooded_file(view: View, members: Collection[int]) -> Descriptor | None:
    """Its output or a log, growing by megabytes a second."""
    for pid in filter(view.ran, members):
        for held in view.descriptors(pid):
            if (held.growth_bytes_per_s or 0) >= FLOOD_BYTES_PER_S and _is_a_log(held, view.stdio(pid, 2)):
                above = (other for other in view.ancestors(pid) if other in members)
                if not any(view.program(other).role in OVERSEERS for other in above):
                    return held
    return None


def _is_a_log(file: Descriptor, stderr: Descriptor | None) -> bool:
    """`job > NAME.TYPE` makes a product, however fast. Errors go to a log, unless `nohup` sent them along."""
    if file.path.endswith(LOG_SUFFIXES):
        return True
    if stderr and stderr.inode == file.inode:
        return not file.path.endswith(PRODUCT_SUFFIXES)
    return file.fd == 1 and not re.search(NAMES_A_TYPE, file.path)


def flood_rate(file: Descriptor) -> str:
    return format_size((file.growth_bytes_per_s or 0) / 2**20)


def describe_flood(file: Descriptor) -> str:
    name = f"the deleted file {file.path}" if file.far_end == "dead" else file.path
    return f"it writes {flood_rate(file)} a second to {name}, which holds {format_size((file.size_bytes or 0) / 2**20)}"
