"""Sessions: a snapshot, its plan, and how long they are kept."""

import os
import re
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.replies import Plan, Summary
from process_triage.model.snapshot import Snapshot
from process_triage.store.database import Database, pack, unpack

if TYPE_CHECKING:
    from process_triage.model.outcomes import Verified

ID_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
DAY_S = 86400
EXPIRED_IDS_KEPT_S = 90 * DAY_S  # so that an expired session can be told from one that never was


class SessionRow(Struct, frozen=True):
    id: str
    created_at: float
    summary: Summary | None  # None until it has a plan
    is_verified: bool


def new_session_id(now: float) -> str:
    suffix = "".join(ID_ALPHABET[byte % len(ID_ALPHABET)] for byte in os.urandom(4))
    return f"pt-{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{suffix}"


def checked_id(session_id: str) -> str:
    """The only way from a session id to a path."""
    if not re.fullmatch(r"pt-[0-9]{8}-[0-9]{6}-[a-z0-9]{4}", session_id):
        raise _not_found(f"{session_id[:60]!r} is not a session id (pt-YYYYMMDD-HHMMSS-xxxx).")
    return session_id


def _not_found(message: str) -> TriageError:
    return TriageError(ErrorCode.SESSION_NOT_FOUND, message, "List them with: pt agent sessions")


class SessionStore:
    def __init__(self, database: Database, retention_days: float) -> None:
        self._database, self._retention_s = database, retention_days * DAY_S

    def folder(self, session_id: str) -> str:
        return os.path.join(self._database.folder, "sessions", checked_id(session_id))

    def create(self, session_id: str, snapshot: Snapshot, plan: Plan | None = None) -> None:
        self._database.query(
            "INSERT INTO sessions (id, created_at, summary, plan, snapshot) VALUES (?, ?, ?, ?, ?)",
            session_id,
            snapshot.taken_at,
            plan and pack(plan.summary),
            plan and pack(plan),
            pack(snapshot),
        )

    def require(self, session_id: str) -> SessionRow:
        """Raises for an unknown, malformed or expired session."""
        sql = "SELECT created_at, expired, summary, verified IS NOT NULL FROM sessions WHERE id = ?"
        rows = self._database.query(sql, checked_id(session_id))
        if not rows:
            raise _not_found(f"There is no session {session_id}.")
        created_at, expired, summary, is_verified = rows[0]
        if expired or created_at < time.time() - self._retention_s:
            raise TriageError(ErrorCode.SESSION_EXPIRED, f"Session {session_id} has expired.", "Make a new plan.")
        return SessionRow(session_id, created_at, summary and unpack(summary, Summary), bool(is_verified))

    def all(self) -> list[SessionRow]:
        """Those that have not expired, newest first."""
        rows = self._database.query(
            "SELECT id, created_at, summary, verified IS NOT NULL FROM sessions"
            " WHERE NOT expired AND created_at >= ? ORDER BY created_at DESC",
            time.time() - self._retention_s,
        )
        return [
            SessionRow(name, at, summary and unpack(summary, Summary), bool(done)) for name, at, summary, done in rows
        ]

    def _blob(self, session_id: str, column: str) -> bytes:
        self.require(session_id)
        blob: bytes = self._database.query(f"SELECT {column} FROM sessions WHERE id = ?", session_id)[0][0]
        return blob

    def snapshot(self, session_id: str) -> Snapshot:
        return unpack(self._blob(session_id, "snapshot"), Snapshot)

    def plan(self, session_id: str) -> Plan | None:
        return unpack(blob, Plan) if (blob := self._blob(session_id, "plan")) else None

    def verified(self, session_id: str) -> "Verified | None":
        """The latest verification."""
        from process_triage.model.outcomes import Verified  # noqa: PLC0415 - a plan does not need it

        return unpack(blob, Verified) if (blob := self._blob(session_id, "verified")) else None

    def save_plan(self, session_id: str, plan: Plan) -> None:
        """The first plan stands: it bounds what `apply` can reach."""
        sql = "UPDATE sessions SET summary = ?, plan = ? WHERE id = ? AND plan IS NULL"
        self._database.query(sql, pack(plan.summary), pack(plan), session_id)

    def save_verified(self, session_id: str, verified: "Verified | None") -> None:
        self._database.query("UPDATE sessions SET verified = ? WHERE id = ?", verified and pack(verified), session_id)

    def prune(self) -> list[str]:
        """Empties the expired sessions, and returns their ids."""
        cutoff = time.time() - self._retention_s
        rows = self._database.query("SELECT id FROM sessions WHERE expired = 0 AND created_at < ?", cutoff)
        if not rows:
            return []
        with self._database.transaction():
            self._database.execute_many("DELETE FROM runs WHERE session_id = ?", rows)
            self._database.execute_many(
                "UPDATE sessions SET expired = 1, summary = NULL, verified = NULL, plan = NULL, snapshot = NULL"
                " WHERE id = ?",
                rows,
            )
            self._database.query(
                "DELETE FROM sessions WHERE expired = 1 AND created_at < ?", cutoff - EXPIRED_IDS_KEPT_S
            )
        for (session_id,) in rows:
            self._remove_folder(session_id)
        return [session_id for (session_id,) in rows]

    def delete(self, session_id: str) -> None:
        with self._database.transaction():
            self._database.query("DELETE FROM runs WHERE session_id = ?", session_id)
            self._database.query("DELETE FROM sessions WHERE id = ?", session_id)
        self._remove_folder(session_id)

    def _remove_folder(self, session_id: str) -> None:
        import shutil  # noqa: PLC0415 - slow to import, and most plans remove nothing

        shutil.rmtree(self.folder(session_id), ignore_errors=True)
