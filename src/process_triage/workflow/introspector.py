"""Gathers what diagnoses rest on, from one sample: the processes, those they wait for, their logs and their stacks."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from process_triage.host import outside_tools
from process_triage.judge import activity, containers
from process_triage.judge.logs import totals
from process_triage.judge.stuck import drafts, threads
from process_triage.judge.stuck.diagnosis import MOST_HOPS, Diagnostician, awaited_processes
from process_triage.judge.stuck.drafts import Draft
from process_triage.judge.stuck.waits import Accounts, Observed, diagnosed_with, with_descendants
from process_triage.judge.view import View
from process_triage.look import Look
from process_triage.model.errors import bad_argument
from process_triage.model.introspection import Introspection
from process_triage.model.logs import LogReading
from process_triage.redact import redact_text
from process_triage.workflow.logs import LogReader
from process_triage.workflow.stacks import ONLY_SOME_LANGUAGES, Dumps, grouped, read_dumps
from process_triage.workflow.taken_ports import taken_port

MOST_LINES = 10_000
MOST_LOGS_EACH = 10  # for each process that was asked about
MOST_RELATED = 48  # processes of another family, for each wait that leads there


class Introspector:
    """Create it before the look is finished, and ask for drafts or reports after.

    `asked` are the processes that someone wants to know about, and `others` those that are diagnosed just in case.
    """

    def __init__(self, look: Look, asked: Sequence[int], others: Sequence[int] = (), *, lines: int, deep: bool) -> None:
        if type(lines) is not int or not 0 <= lines <= MOST_LINES:
            raise bad_argument(f"{lines!r} is not a number of lines.", f"Give a whole number from 0 to {MOST_LINES}.")
        self._look, self._asked, self._deep = look, asked, deep
        view = self._view = look.watch([*asked, *others])
        self._start_ids = {pid: view.start_id(pid) if pid in view.table else None for pid in (*asked, *others)}
        watched = diagnosed_with(view, self._start_ids)
        self._logs = LogReader(view, watched, lines, MOST_LOGS_EACH * len(asked) + len(others))
        self._examined: set[int] = set()
        self._dumps = Dumps({})

    def drafts(self, pids: Sequence[int]) -> dict[int, Draft]:
        """Without those that are gone. If a PID was taken again during the sample, its process is."""
        view = self._view = self._look.view()
        pids = [
            pid
            for pid in pids
            if pid in view.table and self._start_ids.get(pid, view.start_id(pid)) == view.start_id(pid)
        ]
        self._examine(diagnosed_with(view, pids))
        for pid in set(self._asked) & set(pids):  # first, since only so many logs are read
            self._logs.read(self._view, pid)
        accounts = Accounts(cache(self._logs_of), cache(lambda pid: self._logs.read_apart(self._view, pid, None)))
        accounts = replace(accounts, taken_ports=self._taken_ports(accounts))
        found = self._diagnosed(pids, accounts)
        if self._deep:
            self._dumps = read_dumps(self._view, self._worth_a_stack(found))
            found = self._diagnosed(pids, replace(accounts, dumps=self._dumps.by_pid))
        return found

    def report(self, pids: Sequence[int]) -> list[Introspection]:
        found = self.drafts(pids)
        return [self.report_on(found[pid]) if pid in found else self._gone(pid) for pid in pids]

    def _diagnosed(self, pids: Sequence[int], accounts: Accounts) -> dict[int, Draft]:
        diagnostician = Diagnostician(self._view, accounts)
        return {pid: diagnostician.draft(pid) for pid in pids}

    def _examine(self, wanted: Collection[int]) -> None:
        """These, then whoever they wait for, and so on."""
        for _ in range(MOST_HOPS):
            if not (new := set(wanted) - self._examined):
                return
            self._examined |= new
            view = self._view = self._look.read_close_up(new)
            awaited = {other for pid in new for other in awaited_processes(view, pid)}
            wanted = {member for pid in awaited for member in with_descendants(view, pid)[:MOST_RELATED]}

    def _logs_of(self, pid: int) -> list[LogReading]:
        """A log that a family shares speaks for its top, and never for a person's shell."""
        view, parent = self._view, self._view.table[pid].ppid
        if pid not in self._examined or (pid not in self._asked and self._is_personal(pid)):
            return []
        if pid not in self._asked and self._has_written_nothing(pid):
            return []
        is_top = pid in self._asked or parent not in self._examined or self._is_personal(parent)
        return self._logs.read_apart(view, pid, None if is_top or view.program(pid).role == "agent" else parent)

    def _has_written_nothing(self, pid: int) -> bool:
        """Then a log that its output leads to holds the words of others."""
        counters = self._view.details(pid).counters
        return bool(counters) and counters[-1].written_bytes == 0 and pid not in self._view.children

    def _is_personal(self, pid: int) -> bool:
        return Observed(self._view, pid).is_personal

    def _taken_ports(self, accounts: Accounts) -> dict[int, tuple[int, int]]:
        found = {pid: port for pid in self._examined if (port := taken_port(Observed(self._view, pid, accounts)))}
        self._examine([holder for _, holder in found.values()])
        return found

    def _worth_a_stack(self, found: dict[int, Draft]) -> Iterable[int]:
        """The most important first."""
        doubtful = (draft for draft in found.values() if draft.is_held or threads.doubts(draft.seen))
        chosen = [*(found[pid] for pid in self._asked if pid in found), *doubtful]
        yield from (link.pid for draft in chosen for link in draft.links())
        yield from (member for draft in chosen for member in with_descendants(self._view, draft.pid))
        # Java's threads wake to try a monitor again, so they raise no doubt.
        yield from (pid for pid, draft in found.items() if sum(one.need == "mutex" for one in draft.seen.waits) > 1)

    def report_on(self, draft: Draft) -> Introspection:
        view, pid = self._view, draft.pid
        logs = self._logs.read(view, pid)
        stdout, stderr = totals.shown_streams(logs)
        found = Introspection(
            pid=pid,
            start_id=view.start_id(pid),
            cmd_short=redact_text(view.program(pid).label),
            snapshot=outside_tools.read_vitals(pid, activity.own_cpu_pct(view, pid)),
            stdout_tail=stdout.tail,
            stderr_tail=stderr.tail,
            stdout_source=stdout.source,
            stdout_unavailable=stdout.unavailable,
            stderr_source=stderr.source,
            error_counts=totals.error_counts(logs),
            error_signals=totals.error_signals(logs),
            diagnosis=drafts.finished(draft),
            container=containers.container_of(view, pid),
        )
        return self._with_stacks(view, found) if self._deep else found

    def _with_stacks(self, view: View, found: Introspection) -> Introspection:
        involved = dict.fromkeys((*found.diagnosis.chain, *with_descendants(view, found.pid)))
        stacks = grouped({pid: self._dumps.by_pid[pid] for pid in involved if pid in self._dumps.by_pid})
        attached = (
            f"jcmd attached to PID {pid} to read its threads." for pid in self._dumps.attached if pid in involved
        )
        diagnosis = replace(found.diagnosis, evidence=(*found.diagnosis.evidence, *attached))
        reason = self._dumps.unavailable or (None if stacks else ONLY_SOME_LANGUAGES)
        return replace(found, diagnosis=diagnosis, stacks=stacks or None, stacks_unavailable=reason)

    def _gone(self, pid: int) -> Introspection:
        reason = "The process is gone."
        return Introspection(
            pid=pid,
            start_id=None,
            cmd_short=None,
            snapshot=None,
            stdout_tail=None,
            stderr_tail=None,
            stdout_source=None,
            stdout_unavailable=reason,
            stderr_source=None,
            error_counts={},
            error_signals={},
            diagnosis=drafts.gone(pid),
            stacks_unavailable=reason if self._deep else None,
        )
