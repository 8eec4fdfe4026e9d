"""What `pt watch` leaves on disk: its metrics, and the memory that one `--once` run hands to the next."""

import hashlib
import os
import time
from contextlib import suppress

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.watch import WATCH_FORMAT_VERSION, WatchMemory
from process_triage.options import Selection
from process_triage.store import files, paths
from process_triage.store.sessions import DAY_S
from process_triage.store.state import Store


def _memory_path(selection: Selection) -> str:
    """One file for each selection, so that two timers do not take each other's plans for their own."""
    fields = msgspec.to_builtins(selection)
    # Unless they are set, the fields that came after 1.0.0 stay out, so that its files are still found.
    key = {name: value for name, value in fields.items() if value or name not in ("started_by", "job_over")}
    name = hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:16]
    return os.path.join(paths.data_folder(), "watch", f"{name}.json")


def load_memory(selection: Selection) -> WatchMemory:
    """Forgetting only delays a kill, so a memory that cannot be read counts as none."""
    try:
        return files.read_record(_memory_path(selection), WatchMemory, WATCH_FORMAT_VERSION) or WatchMemory()
    except TriageError as error:
        if error.problem.code is not ErrorCode.IO_ERROR:
            raise
        return WatchMemory()


def save_memory(selection: Selection, memory: WatchMemory, retention_days: float) -> None:
    path = _memory_path(selection)
    for stale in files.older_than(os.path.dirname(path), time.time() - retention_days * DAY_S):
        with suppress(OSError):
            os.unlink(stale)
    files.write_record(path, memory)


def write_metrics(path: str, text: str) -> None:
    try:
        files.replace_file(path, text.encode(), 0o644)  # node_exporter runs as another user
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
