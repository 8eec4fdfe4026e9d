"""Runs a command for `pt run`. pt cannot adopt orphans here, so it knows them by a variable in their environment."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from process_triage.host import spawning
from process_triage.host.foreground import Foreground
from process_triage.host.portable import clock, files, identity, table
from process_triage.host.spawning import ALL_SIGNALS, STOP_SIGNALS
from process_triage.model.runs import RUN_VARIABLE, run_id_of

OUTER_RUNS_VARIABLE = "PT_OUTER_RUN_IDS"
POLL_S = 0.02
FROM_THE_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
HANDLED = ALL_SIGNALS - FAULTS - {signal.SIGKILL, signal.SIGSTOP}


class PortableKeeper:
    had_children = False  # none of them has the variable
    finds_orphans = True

    def __init__(self, command: tuple[str, ...]) -> None:
        self._own = psutil.Process()
        self.run_id = run_id_of(self._own.pid, table.start_stamp(self._own))
        outer = identity.RUN_ID.fullmatch(os.environ.get(RUN_VARIABLE, ""))
        self.outer_run_id = outer[0] if outer else None
        self._first_environment = table.or_none(self._own.environ)
        self._held = spawning.HeldCommand(command, self._prepare)
        self._command = psutil.Process(self._held.pid)
        self.command_pid, self.command_start_stamp = self._command.pid, table.start_stamp(self._command)
        self.reaped_names: dict[str, int] = {}

    def _prepare(self) -> None:
        os.putenv(RUN_VARIABLE, self.run_id)
        if self.outer_run_id:
            os.putenv(OUTER_RUNS_VARIABLE, f"{os.environ.get(OUTER_RUNS_VARIABLE, '')} {self.outer_run_id}".strip())
        if self._first_environment:
            spawning.restore_locale(self._first_environment.get("LC_CTYPE"))

    def outputs(self) -> Iterator[str]:
        return (path for fd, path in (files.open_paths(self._own.pid) or {}).items() if fd in (1, 2))

    def release(self, note_path: str | None) -> None:
        """Nothing writes the note here."""
        for number in HANDLED:
            signal.signal(number, _do_nothing)  # macOS drops a blocked signal whose default is to be ignored
        self._held.close_inherited()
        self._foreground = Foreground()
        self._held.release()

    def wait(self) -> int:
        checks_due_s, is_timing = self._foreground.checks_due_s, False
        while True:
            if checks_due_s and not is_timing:
                signal.setitimer(signal.ITIMER_REAL, checks_due_s.pop(0))
                is_timing = True
            number = signal.sigwait(HANDLED)
            was_continued = self._foreground.follow(self.command_pid)
            if number == signal.SIGALRM and is_timing:
                is_timing = False
            elif number != signal.SIGCHLD and not (number == signal.SIGCONT and was_continued):
                self._pass_on(number)
            pid, status = os.waitpid(self.command_pid, os.WNOHANG | os.WUNTRACED)
            if pid and not os.WIFSTOPPED(status):
                signal.setitimer(signal.ITIMER_REAL, 0)
                self._foreground.take_back()
                return os.waitstatus_to_exitcode(status)
            if pid and os.WSTOPSIG(status) in STOP_SIGNALS and self._is_command_stopped():
                spawning.raise_by_default(os.WSTOPSIG(status))  # so that the shell gets its prompt back
                signal.signal(os.WSTOPSIG(status), _do_nothing)

    def _is_command_stopped(self) -> bool:
        return table.or_none(self._command.status) == psutil.STATUS_STOPPED

    def _pass_on(self, number: int) -> None:
        """Nothing says whether a signal went to the whole group. Those that a terminal sends are taken to have."""
        if number in (signal.SIGTTIN, signal.SIGTTOU) or (number in FROM_THE_TERMINAL and _is_in_the_foreground()):
            return
        if number != signal.SIGCONT or self._is_command_stopped():
            with suppress(OSError):  # such as sudo
                os.kill(self.command_pid, number)  # the number is its own until pt reaps it

    def outlast(self, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while any(map(self._is_of_this_run, table.pids())):
            if time.monotonic() >= deadline_s:
                return False
            time.sleep(POLL_S)
        return True

    def _is_of_this_run(self, pid: int) -> bool:
        if (table.ask(pid, table.start_stamp) or 0) < self.command_start_stamp:
            return False
        marks = identity.read_environment(pid, (RUN_VARIABLE, OUTER_RUNS_VARIABLE)) or {}
        return self.run_id in " ".join(marks.values()).split()

    uptime_s = staticmethod(clock.now_s)
    exit_as = staticmethod(spawning.exit_as)
    process_table_id = staticmethod(clock.process_table_id)

    @staticmethod
    def was_told_to_quit() -> bool:
        pending = signal.sigpending() & {signal.SIGINT, signal.SIGTERM}
        return bool([signal.sigwait({number}) for number in pending])


def _do_nothing(*_: object) -> None: ...


def _is_in_the_foreground() -> bool:
    with suppress(OSError), open(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
