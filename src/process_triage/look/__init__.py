"""Takes a snapshot: what is read before, during and after the sample."""

import time
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge import outlets
from process_triage.judge.stuck.waits import diagnosed_with
from process_triage.judge.view import View
from process_triage.look.funnel import Funnel, members_of
from process_triage.look.reader import Reader
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.runs import Run
from process_triage.model.settings import Policy
from process_triage.model.snapshot import GROWTH_MEASURED_FOR_S, Baseline, Snapshot
from process_triage.options import Selection
from process_triage.store.database import DamagedError

# Growth is measured over two stretches, from the moment when the busy processes are known.
FIRST_MARK, SECOND_MARK = 0.2, 0.6  # shares of the sample


class Look:
    """Creating it reads the machine once, and `finish` reads it again after the sample.

    `named` processes and their descendants are read in full, however healthy. Without a selection it seeks no
    candidates, and reads only what a diagnosis asks for.
    """

    def __init__(
        self,
        policy: Policy,
        selection: Selection | None = None,
        named: Collection[int] = (),
        baselines: dict[int, Baseline] | None = None,
        runs: tuple[Run, ...] = (),
    ) -> None:
        self._selection, self._named, self._baselines = selection, named, baselines or {}
        self._reader = Reader(policy, named, runs)
        self._scan, self._funnel = self._reader.scan, Funnel(self._reader)
        if selection:
            self._scan.sample_counters(members_of(self._funnel.read_suspects()), reread=False)

    def view(self) -> View:
        return self._reader.view()

    def survey(self) -> View:
        """Who everyone is, and what each has open."""
        everyone = [row.pid for row in self._scan.snapshot().processes if not row.is_kernel_thread]
        self._scan.read_identities(everyone)
        self._scan.read_descriptors(everyone)
        return self.view()

    def watch(self, pids: Iterable[int]) -> View:
        """Before `finish`, for processes that will be diagnosed: reads what the end of the sample is compared with."""
        view = self.view()
        watched = diagnosed_with(view, pids)
        self._scan.read_descriptors(watched)
        self._scan.read_holders(_far_inodes(self.view(), watched, (1, 2)), with_observer=True)
        self._scan.watch_threads(watched)
        self._scan.sample_counters(watched)
        return self.view()

    def finish(self, sample_s: float, *, with_ports: bool = False) -> View:
        scan, started_s = self._scan, self._scan.elapsed_s()

        def wait_until(share: float) -> None:
            time.sleep(max(0.0, started_s + sample_s * share - scan.elapsed_s()))

        writers: list[int] = []  # whose files are measured twice
        if self._selection:
            wait_until(FIRST_MARK)
            busy = scan.pids_that_ran()
            scan.sample_counters(busy)
            wait_until(SECOND_MARK)
            scan.sample_counters(busy)
            scan.read_descriptors(writers := scan.pids_that_write(outlets.FLOOD_BYTES_PER_S / 2))
        if writers:  # on a busy machine, or in a short sample, too little of it may be left
            time.sleep(GROWTH_MEASURED_FOR_S)
        wait_until(1)
        scan.look_again()
        scan.read_descriptors(writers)
        if self._selection:
            self._funnel.read_candidates(name_peers=self._selection.deep or bool(self._named))
        view = self.view()
        baselines = {pid: earlier for pid, earlier in self._baselines.items() if pid in view.snapshot.details}
        ports = HOST.listening_ports() if with_ports else ()
        return View(replace(view.snapshot, baselines=baselines, listening_ports=ports), view.policy, view.rows)

    def read_close_up(self, pids: Collection[int]) -> View:
        """After `finish`: what a diagnosis needs of these processes, and who is at the other end of their channels."""
        scan = self._scan
        scan.read_descriptors(pids)
        scan.read_identities(pids)
        scan.read_close_up(pids)
        view = self._reader.read_what_loops_await(self.view(), pids)
        scan.read_closed_calls(pid for pid in pids if view.program(pid).role == "agent")
        links = (one for pid in pids if (sockets := view.details(pid).sockets) for one in sockets.connections)
        inodes = _far_inodes(view, pids) | {one.server_inode for one in links if one.server_inode}
        scan.read_holders(inodes, with_observer=True)
        view = self.view()
        peers = (holder.pid for inode in inodes for holder in view.holders.get(inode, ()))
        scan.read_identities({*peers, *(view.table[pid].ppid for pid in pids)})
        self._reader.read_containers(pids)
        return self.view()


def _far_inodes(view: View, pids: Iterable[int], fds: Collection[int] | None = None) -> set[int]:
    return {end.far_inode for pid in pids for end in view.descriptors(pid) if fds is None or end.fd in fds} - {0}


def begin_look(
    context: Context, selection: Selection, named: Collection[int] = (), *, needs_state: bool = False
) -> Look:
    """With the pins and the earlier scans that the state folder can supply."""
    boot_id = HOST.machine().boot_id  # a machine that cannot be read is the first thing to report
    try:
        pinned, baselines = context.store.pins.start_ids(), context.store.baselines(boot_id)
    except TriageError as error:
        if not isinstance(error, DamagedError) and (needs_state or error.problem.code is not ErrorCode.IO_ERROR):
            raise
        context.warn(f"Pins are not shown. {error}")
        context.close()
        pinned, baselines = frozenset(), {}
    return Look(context.policy(selection, pinned=pinned), selection, named, baselines, context.runs())


def observe(
    context: Context,
    selection: Selection,
    *,
    named: Collection[int] = (),
    needs_state: bool = False,
    with_ports: bool = False,
) -> tuple[Snapshot, Policy]:
    """A whole look."""
    look = begin_look(context, selection, named, needs_state=needs_state)
    view = look.finish(selection.wait_s, with_ports=with_ports or selection.goal is not None)
    return view.snapshot, view.policy


def thread_mistake(pid: int) -> TriageError | None:
    """Tools such as htop show thread ids where a PID would stand."""
    if (owner := HOST.process_of_thread(pid)) in (None, pid):
        return None
    return bad_argument(f"{pid} is a thread of PID {owner}, not a process.", f"Name the process: {owner}.")


def not_there(pid: int, session_id: str | None) -> TriageError:
    if mistake := thread_mistake(pid):
        return mistake
    if session_id:
        return bad_argument(f"PID {pid} is not in session {session_id}.", "Leave out --session to scan again.")
    return bad_argument(f"There is no process {pid}.", "Run pt to see the candidates.")
