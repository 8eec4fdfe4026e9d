"""What every verb needs: the config, the state folder, and the envelope of its reply."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from process_triage.host import HOST
from process_triage.model.errors import TriageError
from process_triage.model.replies import Event, Stamp, make_stamp
from process_triage.model.runs import Run
from process_triage.model.settings import Config, Launcher, Policy
from process_triage.options import Selection, valid_text
from process_triage.store import events, locations, model_data, paths
from process_triage.store.config import load_config
from process_triage.store.database import DamagedError
from process_triage.store.invoker import find_invoker
from process_triage.store.runs import RunRecords
from process_triage.store.state import Moment, Store

if TYPE_CHECKING:
    from process_triage.store.invoker_pins import InvokerPins


class Context:
    """Use one for each thread."""

    def __init__(self, config: Config, warnings: Iterable[str] = (), config_path: str | None = None) -> None:
        self.config = config
        self.config_path = config_path  # only if the caller named one
        self.warnings = list(warnings)
        self.opened_at = time.time()
        self.own_run: Run | None = None  # in `pt run`, whose record may not have been stored
        self._store: Store | None = None

    @property
    def store(self) -> Store:
        """Opened on first use. Raises a TriageError where it cannot be."""
        if self._store is None:
            folder = paths.data_folder()
            if os.environ.get("PT_DATA_DIR") and folder != locations.data_folder_in(locations.own_environment()):
                self.warn(f"PT_DATA_DIR is the folder of the user who called sudo, so root's state is in {folder}.")
            try:
                self._store = Store(folder, self.config)
            except DamagedError as damage:
                self.warn(str(damage))
                self._store = Store(folder, self.config)
        return self._store

    @cached_property
    def invoker_pins(self) -> "InvokerPins | None":
        """Under sudo, those of the user who called it."""
        if (invoker := find_invoker()) is None:
            return None
        from process_triage.store.invoker_pins import InvokerPins  # noqa: PLC0415 - only sudo needs it

        return InvokerPins(invoker)

    def pinned(self, own: frozenset[str] | None = None) -> frozenset[str]:
        """Read afresh each time, so that the gates see a pin made since the plan."""
        theirs = self.invoker_pins.all() if self.invoker_pins else ()
        return (self.store.pins.start_ids() if own is None else own).union(*(pin.start_ids for pin in theirs))

    def run_records(self) -> RunRecords:
        """Raises OSError, or a TriageError."""
        return RunRecords(paths.data_folder(), HOST.process_table_id())

    def runs(self) -> tuple[Run, ...]:
        found = {}
        with suppress(OSError, TriageError):
            found = {run.id: run for run in self.run_records().all()}
        return tuple((found | ({self.own_run.id: self.own_run} if self.own_run else {})).values())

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
            protected_programs=self.config.protected_programs,
            pinned=self.pinned(pinned),
            include_root=selection.include_root,
            launchers=_first_of_each_name(self.config.launchers + model_data.builtin_launchers()),
            job_over=selection.job_over,
            mine=selection.mine,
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


def _first_of_each_name(launchers: Iterable[Launcher]) -> tuple[Launcher, ...]:
    by_name: dict[str, Launcher] = {}
    for launcher in launchers:
        by_name.setdefault(launcher.name.casefold(), launcher)
    return tuple(by_name.values())


def open_context(config_path: str | None = None) -> Context:
    warnings: list[str] = []
    config = load_config(config_path, warnings.append)
    return Context(config, warnings, config_path)


def with_real_folder(given: dict[str, Any]) -> dict[str, Any]:
    """Names the `cwd` setting as the system names a process's working folder."""
    return given | {"cwd": valid_text(HOST.real_path(given["cwd"]))} if "cwd" in given else given


def stamp(command: str, session_id: str | None = None) -> Stamp:
    return make_stamp(command, session_id, time.time(), HOST.name())


def this_moment() -> Moment:
    return Moment(HOST.boot_id(), HOST.uptime_s(), time.time())
