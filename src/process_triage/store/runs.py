"""One small file for each `pt run` that is under way or left something. The database takes too long to open."""

import os
import time
from contextlib import suppress

from process_triage.model.runs import RUN_FORMAT_VERSION, Run

RECORD, NOTE = ".json", ".killed"


class RunRecords:
    """Methods that write raise OSError."""

    def __init__(self, data_folder: str, process_table_id: str) -> None:
        self._folder = os.path.join(data_folder, "runs")
        self._prefix = f"{process_table_id}."

    def _path(self, run_id: str, suffix: str) -> str:
        return os.path.join(self._folder, f"{self._prefix}{run_id}{suffix}")

    def note_path(self, run_id: str) -> str:
        """Empty, unless `pt run` was killed: then it begins with the uptime of that moment."""
        return self._path(run_id, NOTE)

    def save(self, run: Run) -> None:
        import json  # noqa: PLC0415 - a plan must not wait for json, nor `pt run` for msgspec

        for folder in (os.path.dirname(self._folder), self._folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        draft = self._path(run.id, f".{os.getpid()}.tmp")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                json.dump(run, file)
            os.replace(draft, self._path(run.id, RECORD))
        finally:
            with suppress(OSError):
                os.unlink(draft)

    def remove(self, run_id: str) -> None:
        for suffix in (RECORD, NOTE):
            with suppress(OSError):
                os.unlink(self._path(run_id, suffix))

    def all(self) -> list[Run]:
        """A record only ever adds a kill, so one that cannot be read counts as none."""
        names = (name for name in self._names() if name.startswith(self._prefix) and name.endswith(RECORD))
        return list(filter(None, (self._load(name[len(self._prefix) : -len(RECORD)]) for name in sorted(names))))

    def _load(self, run_id: str) -> Run | None:
        import msgspec  # noqa: PLC0415

        try:
            with open(self._path(run_id, RECORD), "rb") as file:
                run = msgspec.json.decode(file.read(), type=Run)
        except (OSError, ValueError, msgspec.DecodeError):
            return None
        if run.unwatched_uptime_s is None:
            with suppress(OSError, ValueError), open(self.note_path(run_id), "rb") as note:
                run = run._replace(unwatched_uptime_s=float(note.read(64).partition(b" ")[0]))
        return run if run.format_version <= RUN_FORMAT_VERSION and run.id == run_id else None

    def prune(self, retention_s: float, living_ids: list[str]) -> None:
        kept = {self._path(run_id, suffix) for run_id in living_ids for suffix in (RECORD, NOTE)}
        for path in {os.path.join(self._folder, name) for name in self._names()} - kept:
            with suppress(OSError):
                if os.stat(path).st_mtime < time.time() - retention_s:
                    os.unlink(path)

    def _names(self) -> list[str]:
        try:
            return os.listdir(self._folder)
        except OSError:
            return []
