"""The plans and results of a fleet, one file for each session."""

import os
import shutil
import time
from contextlib import AbstractContextManager

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.fleet import FLEET_FORMAT_VERSION, FleetSession
from process_triage.store import locks, paths
from process_triage.store.files import older_than, read_record, write_record
from process_triage.store.sessions import DAY_S, checked_id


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
