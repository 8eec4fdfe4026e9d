"""The pins of the user who called sudo. Root reads and writes them with that user's rights, and trusts nothing else."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store import paths
from process_triage.store.database import BUSY_TIMEOUT_S, FILE_NAME, FORMAT_VERSION, Database, newer_format
from process_triage.store.invoker import Invoker, require_plain_file
from process_triage.store.state import ALL_PINS, Pin, Pins, pins_from

MOST_STEPS = 50_000_000  # of SQLite's machine: a view in place of the table could run for ever


class InvokerPins:
    def __init__(self, invoker: Invoker) -> None:
        self.invoker = invoker
        self.folders = paths.invokers_data_folders(invoker)

    def all(self) -> list[Pin]:
        return [pin for folder in self.folders for pin in self.held_in(folder)]

    def held_in(self, folder: str) -> list[Pin]:
        """Raises where there is a database that cannot be read. It is theirs, so it is not set aside."""
        path = os.path.join(folder, FILE_NAME)
        if not paths.may_exist_for(self.invoker, path):
            return []
        try:
            is_roots = os.path.exists(path) and os.stat(path).st_uid == 0  # pt 1.0.0 left such files under sudo -E
            with nullcontext() if is_roots else self.invoker.rights():
                return _read(path, "ro" if is_roots else "rw")  # only a writer can roll back after a crash
        except (OSError, sqlite3.Error, msgspec.ValidationError) as error:
            name, reason = self.invoker.name, getattr(error, "strerror", None) or error
            raise TriageError(
                ErrorCode.IO_ERROR,
                f"pt cannot read {path}: {reason}. Under sudo, it does not go on without {name}'s pins.",
                f"As {name}, without sudo, run pt keep --list: it repairs the file or says what is wrong.",
            ) from error

    @contextmanager
    def editing(self, folder: str) -> Iterator[Pins]:
        with self.invoker.rights() as is_granted:
            if not is_granted:
                raise paths.storage_error(folder, PermissionError(f"root may not write as {self.invoker.name} here"))
            with closing(Database(folder)) as database:
                yield Pins(database)


def _read(path: str, mode: str) -> list[Pin]:
    require_plain_file(os.stat(path))
    address = f"file:%{os.fsencode(path).hex('%')}?mode={mode}"  # every byte is escaped
    with closing(sqlite3.connect(address, timeout=BUSY_TIMEOUT_S, uri=True)) as connection:
        connection.set_progress_handler(lambda: 1, MOST_STEPS)
        connection.execute("PRAGMA trusted_schema = OFF")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise newer_format(path, version)
        is_blank = not connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        return [] if is_blank else pins_from(connection.execute(ALL_PINS).fetchall())
