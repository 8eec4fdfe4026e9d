"""What pt keeps as whole files, beside the database: reports, metrics, the memory of `watch`, and fleet sessions."""

import hashlib
import os
import shutil
import tempfile
import time
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.fleet import FLEET_FORMAT_VERSION, FleetSession
from process_triage.model.watch import WATCH_FORMAT_VERSION, WatchMemory
from process_triage.options import SELECTION_FLAGS, Selection
from process_triage.store import locks, paths
from process_triage.store.paths import storage_error
from process_triage.store.sessions import DAY_S, checked_id
from process_triage.store.state import Store

Record = TypeVar("Record")

# A later setting enters the name of a watch's memory only when it is set, so that older files are still found.
SELECTION_FIELDS_OF_1_0_0 = (
    *("min_age_s", "min_idle_minutes", "patterns", "exclude_patterns", "cwd", "port", "uid", "only"),
    *("max_candidates", "include_root", "sample_s", "deep", "goal"),
)


class Versioned(msgspec.Struct):
    format_version: int


def replace_file(path: str, data: bytes, mode: int) -> None:
    """A reader sees the old contents or the new, never a part. Raises OSError."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".pt-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_output(path: str, data: bytes) -> None:
    """For `--out`: private to its owner, and whole or not at all. A pipe or device is written into, never replaced."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:
                file.write(data)
        else:
            replace_file(os.path.realpath(path), data, 0o600)
    except OSError as failure:
        message = f"Cannot write {path}: {failure.strerror}."
        raise TriageError(ErrorCode.IO_ERROR, message, "Give --out a file in a folder that you can write.") from None


def write_record(path: str, record: msgspec.Struct) -> None:
    try:
        _make_private(os.path.dirname(path))
        replace_file(path, msgspec.json.encode(record), 0o600)
    except OSError as error:
        raise storage_error(path, error) from error


def _make_private(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_private(os.path.dirname(folder))
        os.makedirs(folder, mode=0o700, exist_ok=True)


def read_record(path: str, kind: type[Record], newest_format: int) -> Record | None:
    """None if there is no such file."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        if (version := msgspec.json.decode(data, type=Versioned).format_version) > newest_format:
            message = f"{path} was written by a newer pt (format {version}; this one reads up to {newest_format})."
            raise TriageError(ErrorCode.VERSION_MISMATCH, message, "Upgrade pt.")
        return msgspec.json.decode(data, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise storage_error(path, error) from error
    except (ValueError, msgspec.DecodeError) as error:
        raise TriageError(ErrorCode.IO_ERROR, f"{path} is damaged: {error}.", "Delete it, and plan again.") from error


def older_than(folder: str, cutoff_s: float) -> list[str]:
    """The paths in a folder that were last changed before a time."""
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.stat().st_mtime < cutoff_s]
    except OSError:
        return []


def _memory_path(selection: Selection) -> str:
    """One file for each selection, so that two timers do not take each other's plans for their own."""
    key = {
        setting.field: value
        for setting in SELECTION_FLAGS
        if (value := getattr(selection, setting.field)) != setting.default or setting.field in SELECTION_FIELDS_OF_1_0_0
    }
    name = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:16]
    return os.path.join(paths.data_folder(), "watch", f"{name}.json")


def load_memory(selection: Selection) -> WatchMemory:
    """Forgetting only delays a kill, so a memory that cannot be read counts as none."""
    try:
        return read_record(_memory_path(selection), WatchMemory, WATCH_FORMAT_VERSION) or WatchMemory()
    except TriageError as error:
        if error.problem.code is not ErrorCode.IO_ERROR:
            raise
        return WatchMemory()


def save_memory(selection: Selection, memory: WatchMemory, retention_days: float) -> None:
    path = _memory_path(selection)
    for stale in older_than(os.path.dirname(path), time.time() - retention_days * DAY_S):
        with suppress(OSError):
            os.unlink(stale)
    write_record(path, memory)


def write_metrics(path: str, text: str) -> None:
    try:
        replace_file(path, text.encode(), 0o644)  # node_exporter runs as another user
    except OSError as error:
        message = f"The metrics cannot be written to {path}: {error.strerror}."
        raise TriageError(ErrorCode.IO_ERROR, message, "Give --metrics-file a folder that is writable.") from error


def discard_unless_acted(store: Store, session_id: str) -> bool:
    """Deletes a session in which no action began. Returns whether it did."""
    with store.database.transaction():
        if any(entry.members for entry in store.journal.session_entries(session_id)):
            return False
        store.sessions.delete(session_id)
    return True


class FleetSessions:
    def __init__(self, retention_days: float) -> None:
        self._folder = os.path.join(paths.data_folder(), "fleet")
        self._retention_s = retention_days * DAY_S

    def _path(self, session_id: str) -> str:
        return os.path.join(self._folder, checked_id(session_id), "session.json")

    def save(self, session: FleetSession) -> None:
        write_record(self._path(session.session_id), session)

    def load(self, session_id: str) -> FleetSession:
        session = read_record(self._path(session_id), FleetSession, FLEET_FORMAT_VERSION)
        if session is None:
            message = f"There is no fleet session {session_id}."
            raise TriageError(ErrorCode.SESSION_NOT_FOUND, message, "Make one with: pt fleet plan -i INVENTORY")
        if session.created_at < time.time() - self._retention_s:
            raise TriageError(ErrorCode.SESSION_EXPIRED, f"Session {session_id} has expired.", "Make a new plan.")
        return session

    def sole_apply(self, session_id: str) -> AbstractContextManager[None]:
        """Two runs at once would each spend the same allowance."""
        self.load(session_id)
        return locks.sole_apply(os.path.dirname(self._path(session_id)))

    def prune(self) -> None:
        for folder in older_than(self._folder, time.time() - self._retention_s):
            shutil.rmtree(folder, ignore_errors=True)
