"""The one SQLite database: its schema, its version, and what happens when it cannot be used."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.paths import storage_error
from process_triage.store.upgrades import upgraded

FILE_NAME = "state.db"
BUSY_TIMEOUT_S = 30
DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# One entry for each format version. A released entry never changes: a new format adds an entry.
MIGRATIONS = (
    """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, created_at REAL NOT NULL, expired INTEGER NOT NULL DEFAULT 0,
        summary BLOB, verified BLOB, plan BLOB, snapshot BLOB);
    CREATE INDEX sessions_by_age ON sessions (expired, created_at);
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, session_id TEXT NOT NULL REFERENCES sessions, started_at REAL NOT NULL,
        finished_at REAL, terms BLOB NOT NULL);
    CREATE INDEX runs_by_session ON runs (session_id);
    CREATE TABLE actions (
        id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, state TEXT NOT NULL,
        charge REAL NOT NULL DEFAULT 0, begun_uptime_s REAL, ended_uptime_s REAL,
        members BLOB, result BLOB, consented BLOB NOT NULL);
    CREATE INDEX actions_by_run ON actions (run_id);
    CREATE TABLE signals (
        id INTEGER PRIMARY KEY, action_id INTEGER NOT NULL REFERENCES actions ON DELETE CASCADE,
        start_id TEXT NOT NULL, name TEXT NOT NULL, at REAL NOT NULL, result TEXT);
    CREATE INDEX signals_by_action ON signals (action_id);
    CREATE TABLE budget (
        id INTEGER PRIMARY KEY CHECK (id = 1), balance REAL NOT NULL,
        boot_id TEXT NOT NULL, uptime_s REAL NOT NULL, at REAL NOT NULL);
    CREATE TABLE pins (
        start_id TEXT PRIMARY KEY, top_start_id TEXT NOT NULL, cmd_short TEXT NOT NULL, at REAL NOT NULL);
    CREATE TABLE baselines (boot_id TEXT PRIMARY KEY, baselines BLOB NOT NULL)
    """,
    "",  # snapshots hold seconds and bytes; `upgrades` converts an older one when it is read
)
FORMAT_VERSION = len(MIGRATIONS)


class DamagedError(TriageError):
    """The database was found damaged, and has been set aside."""


def newer_format(path: str, version: int) -> TriageError:
    return TriageError(
        ErrorCode.VERSION_MISMATCH,
        f"{path} was written by a newer pt (format {version}; this one reads up to {FORMAT_VERSION}).",
        "Upgrade pt, or point PT_DATA_DIR at another folder.",
    )


class Database:
    """Every failure leaves here as a TriageError."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = os.path.join(folder, FILE_NAME)
        with self._translating_errors():
            os.makedirs(folder, mode=0o700, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
            self._inode = os.stat(self.path).st_ino
            self._connection = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self._translating_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._translating_errors():
            self._connection.executemany(sql, rows)

    def insert(self, sql: str, *parameters: Any) -> int:
        with self._translating_errors():
            return self._connection.execute(sql, parameters).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside another one, it joins that."""
        if self._connection.in_transaction:
            yield
            return
        try:
            self.query("BEGIN IMMEDIATE")
            yield
            self.query("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                self._connection.rollback()
            raise

    def _version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT_VERSION:
            raise newer_format(self.path, version)
        return version

    def _migrate(self) -> None:
        self.query("PRAGMA foreign_keys = ON")
        if self._version() == FORMAT_VERSION:
            self.query("SELECT 1 FROM sessions, budget, pins LIMIT 1")
            return
        self.query("PRAGMA auto_vacuum = FULL")  # so that pruning gives the space back
        with self.transaction():
            version = self._version()  # another process may have got here first
            for statement in ";".join(MIGRATIONS[version:]).split(";"):
                self.query(statement)
            if version == 0 and any(name.startswith(f"{FILE_NAME}.damaged-") for name in os.listdir(self.folder)):
                # What had been spent is lost, and damage must not be a way to refill.
                self.query("INSERT INTO budget VALUES (1, 0, '', 0, ?)", time.time())
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGE_CODES:
                raise self._set_aside() from error
            raise storage_error(self.folder, error) from error

    def _set_aside(self) -> TriageError:
        kept = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"
        try:
            with suppress(FileNotFoundError):
                if os.stat(self.path).st_ino == self._inode:  # else another process has set it aside already
                    os.rename(self.path, kept)
                    os.rename(f"{self.path}-journal", f"{kept}-journal")
        except OSError as error:
            return storage_error(self.folder, error)
        return DamagedError(
            ErrorCode.IO_ERROR,
            f"The database was damaged and is set aside as {kept}. Sessions and pins were lost, "
            "and the risk budget restarts with nothing to spend.",
            "Pin again with pt keep what must stay.",
        )


Value = TypeVar("Value")


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.json.encode(value), 1)


def unpack(blob: bytes, kind: type[Value]) -> Value:
    try:
        return msgspec.json.decode(upgraded(zlib.decompress(blob), kind), type=kind)
    except (zlib.error, msgspec.DecodeError, TypeError) as error:
        raise TriageError(ErrorCode.IO_ERROR, f"A stored record is damaged: {error}.", "Make a new plan.") from error
