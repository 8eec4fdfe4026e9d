"""Asks a container's engine about it. Every call only reads, and has a deadline and a cap on the answer."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from process_triage.host.commands import HELPER_LINES, TAIL_BYTES
from process_triage.host.engines import clients, docker
from process_triage.host.engines.answers import EngineError
from process_triage.model.containers import PROGRAM_OF, ContainerAddress, ContainerFacts
from process_triage.model.logs import RawOutput
from process_triage.redact import redact_text

TIME_FOR_ALL_S = 10.0
FEWER_LINES = 200  # of 16 kB each, where engines split a line, these fit the cap


def describe(addresses: Iterable[ContainerAddress]) -> dict[str, ContainerFacts]:
    """By id."""
    by_engine = defaultdict(list)
    for address in addresses:
        by_engine[address.engine, address.owner_uid].append(address)
    return {its_id: facts for some in by_engine.values() for its_id, facts in _describe_by_one_engine(some).items()}


def _describe_by_one_engine(addresses: list[ContainerAddress]) -> dict[str, ContainerFacts]:
    """Podman is slow to start, so it gets them all at once, and one by one only if it has lost one."""
    found: dict[str, ContainerFacts] = {}
    reason, deadline_s = f"it took over {TIME_FOR_ALL_S:g} s for other containers", time.monotonic() + TIME_FOR_ALL_S
    calls = [addresses] if addresses[0].engine == "podman" else [[each] for each in addresses]
    has_command = shutil.which(PROGRAM_OF[addresses[0].engine]) is not None
    for some in calls:
        if time.monotonic() > deadline_s:
            break
        try:
            found |= {its: replace(facts, has_command=has_command) for its, facts in _ask_about(some).items()}
        except EngineError as error:
            if not error.is_about_one_container:
                reason = str(error)
                break
            if len(some) > 1:
                calls.extend([each] for each in some)
            else:
                found[some[0].id] = ContainerFacts(unavailable=redact_text(str(error)))
    return dict.fromkeys((each.id for each in addresses), ContainerFacts(unavailable=redact_text(reason))) | found


def _ask_about(addresses: list[ContainerAddress]) -> dict[str, ContainerFacts]:
    first = addresses[0]
    if first.engine == "docker":
        return {first.id: docker.describe(first)}
    _require_rights(first)
    return clients.describe_podman(addresses) if first.engine == "podman" else {first.id: clients.describe_pod(first)}


def _require_rights(address: ContainerAddress) -> None:
    """Another user's podman would look into this user's own store, and make one if there is none."""
    if os.geteuid() not in (0, address.owner_uid) or address.owner_uid is None:
        raise EngineError("it belongs to another user")


def read_log(address: ContainerAddress, label: str) -> RawOutput:
    """The end of its stdout and stderr together."""
    try:
        if address.engine != "docker":
            _require_rights(address)
        read = docker.read_log if address.engine == "docker" else clients.read_log
        listing = read(address, HELPER_LINES)
        if len(listing) >= TAIL_BYTES:  # the cap dropped the newest
            listing = read(address, FEWER_LINES)
    except EngineError as error:
        reason = f"Its output goes to {address.engine}, which cannot be asked for it: {redact_text(str(error))}."
        return RawOutput(unavailable=f"{reason} Run pt as a user who may read the container's logs.")
    entries = parse_log(listing)
    data = b"".join(line + b"\n" for _, line in entries)
    times = tuple(at for at, _ in entries)
    return RawOutput(data, label, modified_at=times[-1] if times else None, line_times=times)


def parse_log(listing: bytes) -> list[tuple[float, bytes]]:
    """The time and text of each line of `logs --timestamps`, oldest first."""
    entries = []
    for line in listing.split(b"\n"):
        stamp, _, text = line.partition(b" ")
        try:
            entries.append((datetime.fromisoformat(stamp.decode()).timestamp(), text))
        except (ValueError, OverflowError):
            continue
    return sorted(entries, key=lambda entry: entry[0])
