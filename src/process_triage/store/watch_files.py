"""What `pt watch` keeps between rounds."""

import hashlib
import os
import time
from contextlib import suppress

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.watch import WATCH_FORMAT_VERSION, WatchMemory
from process_triage.options import SELECTION_FLAGS, Selection
from process_triage.store import paths
from process_triage.store.files import older_than, read_record, replace_file, write_record
from process_triage.store.sessions import DAY_S
from process_triage.store.state import Store

# A later setting enters the name of a watch's memory only when it is set, so that older files are still found.
SELECTION_FIELDS_OF_1_0_0 = (
    *("min_age_s", "min_idle_minutes", "patterns", "exclude_patterns", "cwd", "port", "uid", "only"),
    *("max_candidates", "include_root", "sample_s", "deep", "goal"),
)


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
