"""Reaches a coding agent's files as the process that it marked would."""

from collections.abc import Hashable

from process_triage.host import launcher_files
from process_triage.host.linux import files, identity, procfs
from process_triage.model.snapshot import Process


class LauncherFolders(launcher_files.LauncherFolders):
    process = staticmethod(procfs.read_process)
    uid = staticmethod(identity.read_uid)
    environment = staticmethod(identity.read_environment)
    read_file = staticmethod(files.read_plain_file)
    names_in = staticmethod(files.list_matching)

    def reach(self, pid: int, folder: str) -> tuple[str, Hashable]:
        return files.as_seen_by(pid, folder), (procfs.read_link(f"{pid}/ns/mnt"), folder)

    def is_owner(self, holder: Process, session: launcher_files.Session, written_at: float) -> bool | None:
        return None if session.proc_start is None else str(session.proc_start) == str(holder.start_stamp)
