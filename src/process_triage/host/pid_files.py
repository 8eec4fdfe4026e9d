"""Finds a PID file that names a process: a sign that someone means to come back to it."""

import os
from contextlib import suppress
from typing import NamedTuple

from process_triage.host import files, procfs
from process_triage.model.snapshot import Descriptor, Identity
from process_triage.redact import redact_text

USUAL_FOLDERS = (".", "run", "tmp", "tmp/pids", "/run", "/tmp", "/var/tmp")
MOST_FILES_IN_A_FOLDER, LONGEST_FILE_BYTES, CLOCK_SLACK_S = 4096, 32, 2.0


class Search(NamedTuple):
    path: str | None = None
    was_cut: bool = False


class _Entry(NamedTuple):
    name: str
    written_at: float


class PidFiles:
    """Each folder is read once."""

    def __init__(self) -> None:
        self._folders: dict[tuple[int, int], dict[int, _Entry] | None] = {}

    def naming(self, pid: int, identity: Identity, held: tuple[Descriptor, ...], started_at: float) -> Search:
        """Looks in its folder, beside its logs, where its arguments point, and in the system's usual places."""
        named = (word.rpartition("=")[2] for word in identity.argv or () if word.endswith(".pid"))
        logs = (log.path for log in held[:3] if log.kind == "file")
        folders = (*USUAL_FOLDERS, f"/run/user/{identity.uid}", *map(os.path.dirname, (*named, *logs)))
        was_cut = False
        for folder in dict.fromkeys(folders):
            entries = self._entries(files.as_seen_by(pid, folder))
            was_cut |= entries is None
            for number in (pid, *identity.inner_pids):
                # An older file was meant for an earlier holder of the number.
                if entries and number in entries and entries[number].written_at >= started_at - CLOCK_SLACK_S:
                    name = procfs.decode(os.fsencode(entries[number].name))
                    return Search(redact_text(os.path.normpath(os.path.join(folder, name))))
        return Search(None, was_cut)

    def _entries(self, folder: str) -> dict[int, _Entry] | None:
        try:
            status = os.stat(folder)
        except OSError:
            return {}
        key = status.st_dev, status.st_ino
        if key not in self._folders:
            self._folders[key] = _read_folder(folder)
        return self._folders[key]


def _read_folder(folder: str) -> dict[int, _Entry] | None:
    """By the PID that each file holds. None if there is too much to read."""
    try:
        names = files.list_matching(folder, "*.pid")
    except (PermissionError, NotADirectoryError, FileNotFoundError):
        return {}
    except OSError:
        return None
    if len(names) > MOST_FILES_IN_A_FOLDER:
        return None
    entries: dict[int, _Entry] = {}
    for name in names:
        with suppress(OSError, ValueError, IndexError):
            text, written_at = files.read_plain_file(f"{folder}/{name}", LONGEST_FILE_BYTES)
            number, entry = int(text.split()[0]), _Entry(name, written_at)
            entries[number] = max(entry, entries.get(number, entry), key=lambda each: each.written_at)
    return entries
