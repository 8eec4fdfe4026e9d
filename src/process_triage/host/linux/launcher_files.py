"""What a coding agent's own files say of a session: whose PID that is, and whether its tasks were handed on."""

import errno
import pwd
from contextlib import suppress
from string import Template

import msgspec

from process_triage.host.linux import files, procfs
from process_triage.host.linux.identity import read_environment, read_uid
from process_triage.model.settings import Launcher
from process_triage.model.snapshot import LauncherFiles

LONGEST_FILE_BYTES, MOST_FILES = 1 << 18, 2048


class _Session(msgspec.Struct, rename="camel"):
    pid: int | None = None
    proc_start: str | int | None = None  # in ticks
    session_id: str | None = None


class _Job(msgspec.Struct, rename="camel"):
    moved_from_session_id: str | None = None


class LauncherFolders:
    """The jobs of each folder are read once. This can block: call it under the watchdog."""

    def __init__(self) -> None:
        self._handovers: dict[tuple[str | None, str, str], set[str] | None] = {}
        self._living_sessions: dict[tuple[str | None, str, str], dict[str | None, int] | None] = {}

    def read(self, pid: int, launcher: Launcher, launcher_pid: int | None, session_id: str | None) -> LauncherFiles:
        folder = _folder_of(pid, launcher)
        if folder is None:
            return LauncherFiles()
        path, session, owns_its_pid = files.as_seen_by(pid, folder), _Session(), None
        if launcher.session_file and launcher_pid:
            with suppress(OSError, ValueError, RecursionError):
                name = launcher.session_file.replace("{pid}", str(launcher_pid))
                session = msgspec.json.decode(_text(f"{path}/{name}"), type=_Session)
            if session.proc_start is not None and (holder := procfs.read_process(launcher_pid)):
                owns_its_pid = str(session.proc_start) == str(holder.start_stamp)
        place = procfs.read_link(f"{pid}/ns/mnt"), folder
        living: dict[str | None, int] | None = {}
        if launcher.session_file and session_id:
            key = *place, launcher.session_file
            if key not in self._living_sessions:
                self._living_sessions[key] = _living_sessions(path, launcher.session_file.replace("{pid}", "*"))
            living = self._living_sessions[key]
        moved: set[str] | None = set()
        if launcher.handover_files:
            key = *place, launcher.handover_files
            if key not in self._handovers:
                self._handovers[key] = _sessions_handed_on(path, launcher.handover_files)
            moved = self._handovers[key]
        if living is None or moved is None or (moved and session_id is None):
            return LauncherFiles(owns_its_pid)
        # A cleared conversation gets a new id in the same process, and its older tasks keep the first.
        return LauncherFiles(owns_its_pid, session_id in moved or session.session_id in moved, living.get(session_id))


def _folder_of(pid: int, launcher: Launcher) -> str | None:
    """By the marked process's own environment, which is the launcher's."""
    templates = [Template(folder) for folder in launcher.folders]
    environment = read_environment(pid, {name for template in templates for name in template.get_identifiers()})
    if environment is None:
        return None
    values = {name: value for name, value in environment.items() if value}
    if "HOME" not in values and (uid := read_uid(pid)) is not None:
        with suppress(KeyError):
            values["HOME"] = pwd.getpwuid(uid).pw_dir
    usable = (template for template in templates if values.keys() >= set(template.get_identifiers()))
    return next((template.safe_substitute(values) for template in usable), None)


def _text(path: str) -> bytes:
    return files.read_plain_file(path, LONGEST_FILE_BYTES)[0]


def _living_sessions(folder: str, pattern: str) -> dict[str | None, int] | None:
    """The PID of each. None if they cannot be listed."""
    try:
        paths = _paths_matching(folder, pattern)
    except OSError:
        return None
    living = {}
    for path in paths:
        try:
            session = msgspec.json.decode(_text(path), type=_Session)
        except TimeoutError:
            return None
        except (OSError, ValueError, RecursionError):  # SIGKILL can leave half a file
            continue
        holder = procfs.read_process(session.pid) if session.pid else None
        if holder and not holder.is_zombie and str(session.proc_start) == str(holder.start_stamp):
            living[session.session_id] = holder.pid
    return living


def _sessions_handed_on(folder: str, pattern: str) -> set[str] | None:
    """None unless every job could be read."""
    try:
        jobs = [msgspec.json.decode(_text(path), type=_Job) for path in _paths_matching(folder, pattern)]
    except (OSError, ValueError, RecursionError):
        return None
    return {job.moved_from_session_id for job in jobs if job.moved_from_session_id}


def _paths_matching(folder: str, pattern: str) -> list[str]:
    """Unlike `glob`, it raises OSError where it cannot see everything."""
    paths = [folder]
    for part in pattern.split("/"):
        paths = [f"{path}/{name}" for path in paths for name in _names_in(path, part)]
        if len(paths) > MOST_FILES:
            raise OSError(errno.E2BIG, "too many files", folder)
    return paths


def _names_in(folder: str, pattern: str) -> list[str]:
    try:
        return files.list_matching(folder, pattern)
    except (FileNotFoundError, NotADirectoryError):
        return []
