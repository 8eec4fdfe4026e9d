"""`pt run`: owns one command from its start to its end. Until something is left, it imports only what is quick."""

import os
from contextlib import suppress

from process_triage.host.keeper import keeper_of
from process_triage.model.runs import RUN_FORMAT_VERSION, TERMINAL_VARIABLES, Run, RunRequest
from process_triage.store import locations
from process_triage.store.runs import RunRecords

LAST_GASP_S = 0.25  # much ends by itself when its parent does
EXIT_LEAKED = 3


class OwnedCommand:
    """Making one starts the command. Raises OSError only if no process can be started."""

    def __init__(self, request: RunRequest) -> None:
        self.request = request
        keeper = self.keeper = keeper_of(request.command)
        self.run = Run(
            RUN_FORMAT_VERSION,
            keeper.run_id,
            keeper.outer_run_id,
            keeper.command_pid,
            keeper.command_start_stamp,
            ends_leftovers=not request.report_only,
            had_children=keeper.had_children,
            sid=os.getsid(0),
            outputs=tuple(map(_as_scanned, keeper.outputs())),
            terminal_variables={name: _as_scanned(os.environ[name]) for name in TERMINAL_VARIABLES & os.environ.keys()},
        )
        self._records: RunRecords | None = None
        with suppress(Exception):  # the command always runs, and the clean-up reports trouble with the state folder
            records = RunRecords(_data_folder(), keeper.process_table_id())
            records.save(self.run)
            self._records = records
        keeper.release(self._records.note_path(self.run.id) if self._records else None)

    def wait(self) -> None:
        self._status = self.keeper.wait()
        if not self.keeper.outlast(0):
            reaped = tuple(self.keeper.reaped_names.items())
            self.remember(self.run._replace(unwatched_uptime_s=self.keeper.uptime_s(), reaped_names=reaped))

    def has_leftovers(self) -> bool:
        return not self.keeper.outlast(LAST_GASP_S)

    def remember(self, run: Run) -> None:
        if self._records:
            with suppress(OSError):
                self._records.save(run)
        self.run = run

    def finish(self, *, has_leaked: bool) -> int:
        """The exit code. If a signal ended the command, it ends pt instead."""
        if self._records and self.keeper.outlast(0):
            self._records.remove(self.run.id)
        else:
            self.remember(self.run._replace(closed_uptime_s=self.run.unwatched_uptime_s))
        return self.keeper.exit_as(self._status or (EXIT_LEAKED if has_leaked and self.request.fail_on_leak else 0))


def _as_scanned(value: str) -> str:
    return os.fsencode(value).decode(errors="backslashreplace")


def _data_folder() -> str:
    folder = locations.data_folder_in(locations.own_environment())
    if folder and os.environ.keys().isdisjoint(("SUDO_UID", "SUDO_USER")):
        return folder
    from process_triage.store.paths import data_folder  # noqa: PLC0415 - slow to import

    return data_folder()
