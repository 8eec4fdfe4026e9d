"""Families that a user has asked to keep, by identity."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec

from process_triage.store.database import Database

ALL_PINS = "SELECT top_start_id, cmd_short, MIN(at), GROUP_CONCAT(start_id) FROM pins GROUP BY 1 ORDER BY 3"


class Pin(NamedTuple):
    top_start_id: str
    cmd_short: str
    pinned_at: float
    start_ids: tuple[str, ...]


def pins_from(rows: Sequence[Any]) -> list[Pin]:
    """Raises msgspec.ValidationError for a row that pt did not write."""
    checked = msgspec.convert(rows, list[tuple[str, str, float, str]])
    return [Pin(top, name, at, tuple(members.split(","))) for top, name, at, members in checked]


class Pins:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start_ids(self) -> frozenset[str]:
        return frozenset(start_id for (start_id,) in self._database.query("SELECT start_id FROM pins"))

    def all(self) -> list[Pin]:
        return pins_from(self._database.query(ALL_PINS))

    def add(self, start_ids: Sequence[str], cmd_short: str) -> None:
        """The top's start id comes first."""
        with self._database.transaction():
            rows = [(start_id, start_ids[0], cmd_short, time.time()) for start_id in start_ids]
            self._database.execute_many("REPLACE INTO pins VALUES (?, ?, ?, ?)", rows)

    def remove(self, top_start_ids: Collection[str]) -> None:
        with self._database.transaction():
            self._database.execute_many("DELETE FROM pins WHERE top_start_id = ?", [(top,) for top in top_start_ids])
