"""What every verb needs: the config, the state folder, and the envelope of its reply."""

import time
from typing import Any, Self

from process_triage.host import procfs
from process_triage.model.replies import Event, Stamp, make_stamp
from process_triage.model.settings import Config, Policy, Selection
from process_triage.store import events, model_data, paths
from process_triage.store.config import load_config
from process_triage.store.database import DamagedError
from process_triage.store.ledger import Moment
from process_triage.store.state import Store


class Context:
    """Use one for each thread."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.warnings: list[str] = []
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        """Opened on first use. Raises a TriageError where it cannot be."""
        if self._store is None:
            try:
                self._store = Store(paths.data_folder(), self.config)
            except DamagedError as damage:
                self.warn(str(damage))
                self._store = Store(paths.data_folder(), self.config)
        return self._store

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def policy(self, selection: Selection | None = None, *, pinned: frozenset[str] | None = None) -> Policy:
        selection = selection or self.config.selection
        return Policy(
            likelihoods=model_data.likelihoods(),
            signatures=self.config.signatures + model_data.builtin_signatures(),
            patience=self.config.patience,
            protected_patterns=self.config.protected_patterns,
            pinned=self.store.pins.start_ids() if pinned is None else pinned,
            include_root=selection.include_root,
            launchers=self.config.launchers + model_data.builtin_launchers(),
            job_over=selection.job_over,
        )

    def log(self, session_id: str, name: str, **details: Any) -> Event:
        event = Event(**stamp("tail", session_id), event=name, details=details)
        events.append_event(self.store.sessions.folder(session_id), event)
        return event

    def close(self) -> None:
        if self._store:
            self._store.database.close()
            self._store = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_context(config_path: str | None = None) -> Context:
    return Context(load_config(config_path))


def stamp(command: str, session_id: str | None = None) -> Stamp:
    return make_stamp(command, session_id, time.time(), procfs.host_name())


def this_moment() -> Moment:
    return Moment(procfs.boot_id(), procfs.uptime_s(), time.time())
