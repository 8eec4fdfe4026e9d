"""The risk budget: a bucket of expected wrong kills, refilled by uptime so that moving the clock gains nothing."""

from typing import NamedTuple

from process_triage.options import Budget
from process_triage.store.database import Database

DAY_S = 86400


class Moment(NamedTuple):
    boot_id: str
    uptime_s: float
    epoch_s: float


class Ledger:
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
