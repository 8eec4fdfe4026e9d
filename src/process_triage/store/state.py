"""The state folder as one object, with its smaller tables: the risk budget, the pins and the last scan."""

import time
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec import Struct

from process_triage.model.errors import TriageError
from process_triage.model.settings import Config
from process_triage.model.snapshot import Baseline
from process_triage.options import Budget
from process_triage.store.database import Database, pack, unpack
from process_triage.store.sessions import DAY_S, SessionStore

if TYPE_CHECKING:
    from process_triage.store.journal import Journal


class Moment(NamedTuple):
    boot_id: str
    uptime_s: float
    epoch_s: float


class Ledger:
    """A bucket of expected wrong kills, refilled by uptime so that moving the clock gains nothing."""

    def __init__(self, database: Database, budget: Budget) -> None:
        self._database, self._budget = database, budget

    def balance(self, now: Moment) -> float:
        rows = self._database.query("SELECT balance, boot_id, uptime_s, at FROM budget")
        if not rows:
            return self._budget.capacity
        balance, then = float(rows[0][0]), Moment(*rows[0][1:])
        if then.boot_id == now.boot_id:
            elapsed_s = now.uptime_s - then.uptime_s
        else:  # after a reboot only this boot's time is certain; two hosts may also share one home
            elapsed_s = min(now.uptime_s, now.epoch_s - then.epoch_s)
        return min(self._budget.capacity, balance + max(0.0, elapsed_s) * self._budget.refill_per_day / DAY_S)

    def charge(self, amount: float, now: Moment) -> None:
        with self._database.transaction():
            self._database.query(
                "REPLACE INTO budget VALUES (1, ?, ?, ?, ?)", max(0.0, self.balance(now) - amount), *now
            )


ALL_PINS = "SELECT top_start_id, cmd_short, MIN(at), GROUP_CONCAT(start_id) FROM pins GROUP BY 1 ORDER BY 3"


class Pin(Struct, frozen=True):
    top_start_id: str
    cmd_short: str
    pinned_at: float
    start_ids: tuple[str, ...]


def pins_from(rows: Sequence[Any]) -> list[Pin]:
    """Raises msgspec.ValidationError for a row that pt did not write."""
    checked = msgspec.convert(rows, list[tuple[str, str, float, str]])
    return [Pin(top, name, at, tuple(members.split(","))) for top, name, at, members in checked]


class Pins:
    """Families that a user has asked to keep, by identity."""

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


class Store:
    def __init__(self, folder: str, config: Config) -> None:
        self.folder = folder
        self.database = Database(folder)
        self.sessions = SessionStore(self.database, config.retention_days)
        self.ledger = Ledger(self.database, config.budget)
        self.pins = Pins(self.database)

    @cached_property
    def journal(self) -> "Journal":
        from process_triage.store.journal import Journal  # noqa: PLC0415 - a plan does not need it

        return Journal(self.database)

    def baselines(self, boot_id: str) -> dict[int, Baseline]:
        """What the last scan of this boot saw. They only sharpen a bound, so damaged ones count as none."""
        rows = self.database.query("SELECT baselines FROM baselines WHERE boot_id = ?", boot_id)
        try:
            return unpack(rows[0][0], dict[int, Baseline]) if rows else {}
        except TriageError:
            return {}

    def save_baselines(self, boot_id: str, baselines: dict[int, Baseline]) -> None:
        with self.database.transaction():
            self.database.query("DELETE FROM baselines")
            self.database.query("INSERT INTO baselines VALUES (?, ?)", boot_id, pack(baselines))
