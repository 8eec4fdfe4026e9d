"""`--deep`: the threads of Python and Java processes, as each language's own tool sees them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

from msgspec import Struct

from process_triage.host import HOST
from process_triage.host.stacks import java_dump, python_dump, tools
from process_triage.host.watchdog import read_each, read_side_by_side
from process_triage.judge.view import View
from process_triage.model.errors import missing_extra
from process_triage.model.introspection import Stack, ThreadDump
from process_triage.model.runtime import Runtime
from process_triage.model.snapshot import Process
from process_triage.redact import redact_text

MOST_PROCESSES = 16
DEADLINE_S = 10.0
PARSING_S = 1.0
PY_SPY_TRIES = 3  # it reads a process that goes on running, so a read can be torn
MOST_REASONS = 3
ONLY_SOME_LANGUAGES = "Stacks are read from Python and Java processes only."


class Dumps(Struct, frozen=True):
    by_pid: dict[int, tuple[ThreadDump, ...]]
    unavailable: str | None = None  # why some are missing, and the remedy
    attached: tuple[int, ...] = ()  # the JVMs that jcmd was run on, whether or not they answered


def read_dumps(view: View, pids: Iterable[int]) -> Dumps:
    """Of the first `MOST_PROCESSES` that run Python or Java, so give the most important first."""
    reader = _DumpReader(view)
    others = [pid for pid in dict.fromkeys(pids) if pid in view.table and pid != view.snapshot.machine.observer_pid]
    runtimes = read_each(others, lambda pid: HOST.runtime(view.table[pid]))
    readable = [pid for pid in others if runtimes.get(pid)]
    chosen = readable[:MOST_PROCESSES]
    answers = read_side_by_side(chosen, reader.read, reader.left_s() + PARSING_S)
    late = (pid for pid in others if pid not in runtimes or (pid in chosen and pid not in answers))
    reasons = [answer for pid in chosen if isinstance(answer := answers.get(pid), str)]
    reasons += [f"PID {pid} could not be read in time." for pid in late]
    reasons = list(dict.fromkeys(reasons))[:MOST_REASONS]
    if len(readable) > len(chosen):
        reasons.append(f"Only {len(chosen)} of {len(readable)} processes were read. Ask about another by its PID.")
    if not readable and not reasons:
        is_hidden = any(view.identity(pid).exe is None and not view.table[pid].is_zombie for pid in others)
        reasons.append("Its program is hidden: run pt as its owner, or as root." if is_hidden else ONLY_SOME_LANGUAGES)
    by_pid = {pid: answer for pid in chosen if isinstance(answer := answers.get(pid), tuple)}
    return Dumps(by_pid, " ".join(reasons) or None, tuple(sorted(reader.attached)))


class _DumpReader:
    """Each method gives a process's threads, or the reason that there are none."""

    def __init__(self, view: View) -> None:
        self._view, self._deadline_s = view, time.monotonic() + DEADLINE_S
        self.attached: list[int] = []

    def left_s(self) -> float:
        return round(max(0.0, self._deadline_s - time.monotonic()), 1)

    def read(self, pid: int) -> tuple[ThreadDump, ...] | str:
        # Looked up anew, since jcmd signals whatever has this PID now.
        process = HOST.find(self._view.start_id(pid))
        if process is None or (runtime := HOST.runtime(process)) is None:
            return f"PID {pid} ended before its stack was read."
        if not self.left_s():
            return f"PID {pid} could not be read in time."
        return self._python(process) if runtime.language == "python" else self._java(process, runtime)

    def _python(self, process: Process) -> tuple[ThreadDump, ...] | str:
        pid = process.pid
        if (program := tools.find_py_spy()) is None:
            return str(missing_extra("stacks", "A Python stack"))
        for _ in range(PY_SPY_TRIES):
            listing, failure = tools.run_py_spy(program, pid, self.left_s())
            if (threads := python_dump.parse_py_spy(listing)) is not None:
                return python_dump.dumps_of(threads, pid, HOST.threads(process), cache(partial(HOST.source, process)))
            if not self.left_s():
                break
        is_root = self._view.snapshot.machine.observer_uid == 0
        return _failed("py-spy", pid, failure) + ("" if is_root else " On macOS, or under Yama, run pt as root.")

    def _java(self, process: Process, runtime: Runtime) -> tuple[ThreadDump, ...] | str:
        pid = process.pid
        if runtime.why_not_attach:
            return f"pt did not attach to PID {pid}: {runtime.why_not_attach}."
        if (program := tools.find_jcmd(runtime)) is None:
            return "A Java stack needs jcmd. Install a JDK, and put its bin folder on PATH."
        self.attached.append(pid)
        listing, failure = tools.run_jcmd(program, pid, runtime, self.left_s())
        threads = java_dump.parse_thread_print(listing.decode(errors="replace"), HOST.threads(process))
        return (
            threads or f"{_failed('jcmd', pid, failure)} `kill -QUIT {pid}` makes it print its threads to its stdout."
        )


def _failed(tool: str, pid: int, failure: str | None) -> str:
    return f"{tool} failed on PID {pid}: {redact_text(failure or 'its answer could not be read').rstrip('.')}."


def grouped(by_pid: Mapping[int, Sequence[ThreadDump]]) -> tuple[Stack, ...]:
    """One stack for all the threads that have the same frames, the most telling first."""
    groups: dict[tuple[str, ...], list[tuple[int, int, ThreadDump]]] = defaultdict(list)
    for pid, threads in by_pid.items():
        holders = {thread.lock_holder for thread in threads}
        for thread in threads:
            if thread.frames:
                groups[thread.frames].append((_rank(thread, thread.name in holders), pid, thread))
    ranked = []
    for frames, alike in groups.items():
        rank, pid, first = min(alike, key=lambda each: each[0])
        ranked.append((rank, Stack(pid, first.name, frames, len(alike), tuple(sorted({each[1] for each in alike})))))
    return tuple(stack for _, stack in sorted(ranked, key=lambda each: (each[0], -each[1].alike)))


def _rank(thread: ThreadDump, holds_a_wanted_lock: bool) -> int:
    telling = thread.is_in_deadlock, thread.doing == "acquires", holds_a_wanted_lock, thread.doing == "other", True
    return telling.index(True)
