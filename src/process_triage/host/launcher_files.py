"""What a coding agent's own files say of a session: whose PID that is, and whether its tasks were handed on."""

import errno
import pwd
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from contextlib import suppress

import msgspec

from process_triage.model.settings import Launcher
from process_triage.model.snapshot import LauncherFiles, Process

LONGEST_FILE_BYTES, MOST_FILES = 1 << 18, 2048
VARIABLE = re.compile(r"\$\{?(\w+)\}?")  # string.Template is slow to import


class Session(msgspec.Struct, rename="camel"):
    pid: int | None = None
    proc_start: str | int | None = None  # in ticks on Linux
    session_id: str | None = None


class _Job(msgspec.Struct, rename="camel"):
    moved_from_session_id: str | None = None


class LauncherFolders(ABC):
    """The jobs of each folder are read once. This can block: call it under the watchdog."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, LauncherFiles] = {}
        self._handovers: dict[Hashable, set[str] | None] = {}
        self._living_sessions: dict[Hashable, dict[str | None, int] | None] = {}

    @abstractmethod
    def process(self, pid: int) -> Process | None: ...

    @abstractmethod
    def uid(self, pid: int) -> int | None: ...

    @abstractmethod
    def environment(self, pid: int, names: Collection[str]) -> dict[str, str] | None: ...

    @abstractmethod
    def reach(self, pid: int, folder: str) -> tuple[str, Hashable]:
        """pt's path to a folder that this process names, and a key that all who mean the same folder share."""

    @abstractmethod
    def read_file(self, path: str, limit_bytes: int) -> tuple[bytes, float]:
        """Its start, and when it was written. Raises OSError."""

    @abstractmethod
    def names_in(self, folder: str, pattern: str) -> list[str]:
        """Raises OSError."""

    @abstractmethod
    def is_owner(self, holder: Process, session: Session, written_at: float) -> bool | None:
        """Whether the process that has the session's PID now is the one that wrote its file."""

    def read(self, pid: int, launcher: Launcher, launcher_pid: int | None, session_id: str | None) -> LauncherFiles:
        folder = self._folder_of(pid, launcher)
        if folder is None:
            return LauncherFiles()
        path, place = self.reach(pid, folder)
        if (key := (place, launcher.name, launcher_pid, session_id)) not in self._answers:
            self._answers[key] = self._read_folder(path, place, launcher, launcher_pid, session_id)
        return self._answers[key]

    def _read_folder(
        self, path: str, place: Hashable, launcher: Launcher, launcher_pid: int | None, session_id: str | None
    ) -> LauncherFiles:
        session, owns_its_pid = Session(), None
        if launcher.session_file and launcher_pid:
            with suppress(OSError, ValueError, RecursionError):
                session, written_at = self._session(
                    f"{path}/{launcher.session_file.replace('{pid}', str(launcher_pid))}"
                )
                if holder := self.process(launcher_pid):
                    owns_its_pid = self.is_owner(holder, session, written_at)
        living: dict[str | None, int] | None = {}
        if launcher.session_file and session_id:
            key = place, launcher.session_file
            if key not in self._living_sessions:
                self._living_sessions[key] = self._find_living(path, launcher.session_file.replace("{pid}", "*"))
            living = self._living_sessions[key]
        moved: set[str] | None = set()
        if launcher.handover_files:
            key = place, launcher.handover_files
            if key not in self._handovers:
                self._handovers[key] = self._find_handed_on(path, launcher.handover_files)
            moved = self._handovers[key]
        if living is None or moved is None or (moved and session_id is None):
            return LauncherFiles(owns_its_pid)
        # A cleared conversation gets a new id in the same process, and its older tasks keep the first.
        return LauncherFiles(owns_its_pid, session_id in moved or session.session_id in moved, living.get(session_id))

    def _folder_of(self, pid: int, launcher: Launcher) -> str | None:
        """By the marked process's own environment, which is the launcher's."""
        needs = {folder: VARIABLE.findall(folder) for folder in launcher.folders}
        environment = self.environment(pid, {name for names in needs.values() for name in names})
        if environment is None:
            return None
        values = {name: value for name, value in environment.items() if value}
        if "HOME" not in values and (uid := self.uid(pid)) is not None:
            with suppress(KeyError):
                values["HOME"] = pwd.getpwuid(uid).pw_dir
        usable = (folder for folder, names in needs.items() if values.keys() >= set(names))
        return next((VARIABLE.sub(lambda found: values[found[1]], folder) for folder in usable), None)

    def _session(self, path: str) -> tuple[Session, float]:
        text, written_at = self.read_file(path, LONGEST_FILE_BYTES)
        return msgspec.json.decode(text, type=Session), written_at

    def _find_living(self, folder: str, pattern: str) -> dict[str | None, int] | None:
        """The PID of each session. None if they cannot be listed."""
        try:
            paths = self._paths_matching(folder, pattern)
        except OSError:
            return None
        living = {}
        for path in paths:
            try:
                session, written_at = self._session(path)
            except TimeoutError:
                return None
            except (OSError, ValueError, RecursionError):  # SIGKILL can leave half a file
                continue
            holder = self.process(session.pid) if session.pid else None
            if holder and not holder.is_zombie and self.is_owner(holder, session, written_at):
                living[session.session_id] = holder.pid
        return living

    def _find_handed_on(self, folder: str, pattern: str) -> set[str] | None:
        """None unless every job could be read."""
        try:
            texts = (self.read_file(path, LONGEST_FILE_BYTES)[0] for path in self._paths_matching(folder, pattern))
            jobs = [msgspec.json.decode(text, type=_Job) for text in texts]
        except (OSError, ValueError, RecursionError):
            return None
        return {job.moved_from_session_id for job in jobs if job.moved_from_session_id}

    def _paths_matching(self, folder: str, pattern: str) -> list[str]:
        """Unlike `glob`, it raises OSError where it cannot see everything."""
        paths = [folder]
        for part in pattern.split("/"):
            paths = [f"{path}/{name}" for path in paths for name in self._names_if_any(path, part)]
            if len(paths) > MOST_FILES:
                raise OSError(errno.E2BIG, "too many files", folder)
        return paths

    def _names_if_any(self, folder: str, pattern: str) -> list[str]:
        try:
            return self.names_in(folder, pattern)
        except (FileNotFoundError, NotADirectoryError):
            return []
