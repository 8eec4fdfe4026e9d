"""What `pt setup` wrote, so that it can tell its own entries from the user's, and take them out again."""

import os
from typing import Any

import msgspec
from msgspec import Struct, field

from process_triage.store import files, locations

FORMAT_VERSION = 1


class Spacing(Struct, frozen=True):
    """What removing an entry does not give back by itself, such as a line break inside `{}`."""

    checksum: str  # of the text that it fits
    start: int
    end: int
    original: str


class Receipt(Struct, frozen=True):
    written: Any
    kept_depth: int = 0  # this many of the containers around it were there before
    spacing: Spacing | None = None
    former_pt: str | None = None  # the entry is the user's, and setup only replaced this path in it


class Receipts(Struct):
    format_version: int = FORMAT_VERSION
    entries: dict[str, Receipt] = field(default_factory=dict)
    made: set[str] = field(default_factory=set)  # files and folders


def state_home(environment: locations.Environment) -> str:
    """Apart from the data folder, so that a change of PT_DATA_DIR loses nothing that is kept here."""
    named = environment.get("XDG_STATE_HOME", "")
    return named if os.path.isabs(named) else os.path.join(environment["HOME"], ".local/state")


def location(environment: locations.Environment) -> str:
    return os.path.join(state_home(environment), "pt-setup.json")


def load(path: str) -> Receipts:
    return files.read_record(path, Receipts, FORMAT_VERSION) or Receipts()


def encode(receipts: Receipts) -> bytes | None:
    """None once nothing is left to undo."""
    return msgspec.json.encode(receipts, order="deterministic") if receipts.entries else None
