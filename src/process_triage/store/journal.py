"""The journal of actions. Intent is written before each signal, and the result after it."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Member
from process_triage.model.outcomes import Consent, Order, Result
from process_triage.store.database import Database, pack, unpack

# pending: consented to, not yet through the gates. begun: paid for, and may have been signalled. done: has a result.
ActionState = Literal["pending", "begun", "done"]


class RunRecord(Struct, frozen=True):
    id: int
    consent: Consent
    started_at: float
    finished_at: float | None  # None while it runs, and after an interruption


class Entry(Struct, frozen=True):
    id: int
    order: Order
    state: ActionState = "pending"
    members: tuple[Member, ...] = ()  # all that it set out to act on; empty if it never began
    result: Result | None = None
    charge: float = 0.0
    begun_uptime_s: float | None = None
    ended_uptime_s: float | None = None


class SignalRecord(Struct, frozen=True):
    start_id: str
    name: str
    at: float
    result: str | None  # None: it may or may not have been sent


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open_run(self, session_id: str, consent: Consent, orders: Sequence[Order]) -> RunRecord:
        now = time.time()
        with self._database.transaction():
            sql = "INSERT INTO runs (session_id, started_at, terms) VALUES (?, ?, ?)"
            run_id = self._database.insert(sql, session_id, now, pack(consent))
            sql = "INSERT INTO actions (run_id, state, consented) VALUES (?, 'pending', ?)"
            self._database.execute_many(sql, [(run_id, pack(order)) for order in orders])
        return RunRecord(run_id, consent, now, None)

    def finish_run(self, run_id: int) -> None:
        self._database.query("UPDATE runs SET finished_at = ? WHERE id = ?", time.time(), run_id)

    def runs(self, session_id: str) -> list[RunRecord]:
        """Oldest first."""
        sql = "SELECT id, terms, started_at, finished_at FROM runs WHERE session_id = ? ORDER BY id"
        return [RunRecord(row[0], unpack(row[1], Consent), *row[2:]) for row in self._database.query(sql, session_id)]

    def entries(self, run_id: int) -> list[Entry]:
        """In rank order."""
        rows = self._database.query(
            "SELECT id, consented, state, members, result, charge, begun_uptime_s, ended_uptime_s"
            " FROM actions WHERE run_id = ? ORDER BY id",
            run_id,
        )
        return [
            Entry(
                entry_id,
                unpack(order, Order),
                state,
                unpack(members, tuple[Member, ...]) if members else (),
                result and unpack(result, Result),
                *rest,
            )
            for entry_id, order, state, members, result, *rest in rows
        ]

    def session_entries(self, session_id: str) -> list[Entry]:
        return [entry for run in self.runs(session_id) for entry in self.entries(run.id)]

    def begin(self, entry: Entry, members: Sequence[Member], charge: float, uptime_s: float) -> None:
        """Call it in the transaction that charges the budget. A resumed entry keeps its first charge and time."""
        self._database.query(
            "UPDATE actions SET state = 'begun', consented = ?, members = ?, charge = ?, begun_uptime_s = ?"
            " WHERE id = ?",
            *(pack(entry.order), pack(members), entry.charge + charge, entry.begun_uptime_s or uptime_s, entry.id),
        )

    def set_members(self, entry_id: int, members: Sequence[Member]) -> None:
        self._database.query("UPDATE actions SET members = ? WHERE id = ?", pack(members), entry_id)

    def finish(self, entry_id: int, result: Result, ended_uptime_s: float | None) -> None:
        sql = "UPDATE actions SET state = 'done', result = ?, ended_uptime_s = ? WHERE id = ?"
        self._database.query(sql, pack(result), ended_uptime_s, entry_id)

    def intend_signals(self, signals: Sequence[tuple[int, str, str]]) -> list[int]:
        """Each is an entry's id, a start id and the signal's name. Returns their record ids."""
        sql, now = "INSERT INTO signals (action_id, start_id, name, at) VALUES (?, ?, ?, ?)", time.time()
        with self._database.transaction():
            return [self._database.insert(sql, *signal, now) for signal in signals]

    def record_signal_results(self, results: Sequence[tuple[str, int]]) -> None:
        """Each is a result and a record id."""
        with self._database.transaction():
            self._database.execute_many("UPDATE signals SET result = ? WHERE id = ?", results)

    def signals(self, entry_id: int) -> list[SignalRecord]:
        sql = "SELECT start_id, name, at, result FROM signals WHERE action_id = ? ORDER BY id"
        return [SignalRecord(*row) for row in self._database.query(sql, entry_id)]
