"""What only a diagnosis needs of a process: each thread, its sockets, the locks on its files, and its limits."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from process_triage.host.linux import file_locks, procfs, waits
from process_triage.host.linux.connections import SocketReader
from process_triage.host.linux.limits import LimitReader
from process_triage.host.linux.mount_waits import MountWaits
from process_triage.model.snapshot import Descriptor, Details, Process

REAPED_FAULTS_FIELD = 8  # of stat, counted from the state
MOST_REREADS, MOST_REREADS_EACH, REREAD_AFTER_S = 24, 8, 0.005


class CloseUp:
    """`watch` belongs at the start of the sample, and `read` after its end."""

    def __init__(self) -> None:
        self._first_locks = file_locks.read_listing()
        self._first_marks: dict[tuple[int, int], waits.ThreadMarks] = {}
        self._limits = LimitReader()
        self._mount_waits = MountWaits()
        self._rereads_left = MOST_REREADS

    @cached_property
    def _lasting_locks(self) -> dict[int, list[file_locks.HeldLock]]:
        return file_locks.lasting_locks(self._first_locks, file_locks.read_listing())

    def watch(self, process: Process) -> None:
        if (key := (process.pid, process.start_stamp)) not in self._first_marks:
            self._first_marks[key] = waits.read_thread_marks(process)
            self._limits.read_pressure(process)

    def read_threads(self, process: Process, known: Details, epochs: dict[int, float]) -> Details:
        """This does not block, so it works on a process that is too stuck for the rest."""
        earlier = self._first_marks.get((process.pid, process.start_stamp), {})
        reaped_faults = procfs.stat_fields(str(process.pid))[REAPED_FAULTS_FIELD : REAPED_FAULTS_FIELD + 1]
        has_reaped = reaped_faults != [b"0"] if reaped_faults else None
        threads = waits.read_threads(process, earlier, epochs)
        # On a crowded machine, a thread that only ticks is often caught while it waits for a CPU.
        for _ in range(min(MOST_REREADS_EACH, self._rereads_left)):
            if not (threads and threads[0].kind == "running" and threads[0].wakes):
                break
            self._rereads_left -= 1
            time.sleep(REREAD_AFTER_S)
            threads = waits.read_threads(process, earlier, epochs)
        rested_s = min((wait.rested_s for wait in threads if wait.rested_s is not None), default=None)
        signals = procfs.parse_handled_signals(procfs.read(f"{process.pid}/status") or b"")
        return replace(known, waits=threads, since_last_run_s=rested_s, has_reaped=has_reaped, handled_signals=signals)

    def read_holdings(
        self,
        process: Process,
        known: Details,
        held: Sequence[Descriptor] | None,
        table: Mapping[int, Process],
        sockets: SocketReader,
    ) -> Details:
        """This can block: call it under the watchdog."""
        folder = procfs.live_folder(process)
        known = replace(known, limits=self._limits.read_limits(process, held, table))
        known = replace(known, mount_wait=self._mount_waits.read(process, known.waits or ()))
        if held is None:
            return known
        for_input, for_output = waits.read_watched(folder, held)
        return replace(
            known,
            watched_for_input=for_input,
            # A program may have several sets, and not be waiting on the one that asks for room.
            watched_for_output=tuple(one.fd for one in held if one.fd in for_output and sockets.may_be_full(one)),
            file_locks=file_locks.locks_on(folder, held, self._lasting_locks),
            sockets=sockets.read(folder, held),
        )
