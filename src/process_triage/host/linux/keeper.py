"""Runs a command as if pt were not there, and adopts its orphans. It imports only what starts quickly.

The command stays in pt's process group, so the terminal and a shell's job control reach it directly. pt blocks every
signal, and sleeps until one comes.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NoReturn

from process_triage.host import spawning
from process_triage.host.foreground import Foreground
from process_triage.host.linux.run_marker import process_table_id, read_marker, set_marker
from process_triage.host.linux.witness import Witness
from process_triage.host.spawning import ALL_SIGNALS, STOP_SIGNALS, libc
from process_triage.model.runs import KEEPER_NAME, RUN_VARIABLE, run_id_of

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 4, 15, 36
STATE_FIELD, START_FIELD, ARGUMENT_FIELDS = 0, 19, (45, 46)
MOST_NAMES = 1000
STOPPED_POLL_S = 0.5


class LinuxKeeper:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._pid, self._start_stamp = os.getpid(), _start_stamp(os.getpid())
        self.run_id, self.outer_run_id = run_id_of(self._pid, self._start_stamp), read_marker(self._pid)
        self.had_children = self.has_children()
        self.finds_orphans = _prctl(PR_SET_CHILD_SUBREAPER, 1)
        self._held = spawning.HeldCommand(command, self._prepare)
        _rename_self()
        self.reaped_names: dict[str, int] = {}
        self.command_pid, self.command_start_stamp = self._held.pid, _start_stamp(self._held.pid)

    def _prepare(self) -> None:
        set_marker(self._pid, self._start_stamp)
        os.putenv(RUN_VARIABLE, self.run_id)
        if first_environment := _read("self/environ"):
            _, was_set, rest = (b"\0" + first_environment).partition(b"\0LC_CTYPE=")
            spawning.restore_locale(rest.partition(b"\0")[0] if was_set else None)

    @staticmethod
    def outputs() -> Iterator[str]:
        for descriptor in (1, 2):
            with suppress(OSError):
                target = os.readlink(f"/proc/self/fd/{descriptor}")
                yield target if os.path.isabs(target) else str(os.fstat(descriptor).st_ino)

    def release(self, note_path: str | None) -> None:
        self._held.close_inherited()
        self._foreground = Foreground()
        self._note_path, self._witness = note_path, Witness(note_path)
        self._held.release()

    def wait(self) -> int:
        """Orphans are reaped as they end."""
        foreground = self._foreground
        while True:
            if foreground.checks_due_s:
                first = signal.sigtimedwait(ALL_SIGNALS, foreground.checks_due_s.pop(0))
            else:
                first = signal.sigwaitinfo(ALL_SIGNALS)
            was_continued = foreground.follow(self.command_pid)
            self._pass_on([first.si_signo] if first else [], was_continued)
            for pid, status in self._ended_children(os.WSTOPPED):
                if pid == self.command_pid and os.WIFSTOPPED(status):
                    self._stop_too(os.WSTOPSIG(status))
                elif pid == self.command_pid:
                    self._witness.dismiss()
                    foreground.take_back()
                    return os.waitstatus_to_exitcode(status)
                elif pid == self._witness.pid and os.WIFSIGNALED(status):
                    self._witness.dismiss(is_reaped=True)
                    self._witness = Witness(self._note_path)
                elif pid == self._witness.pid and os.WIFEXITED(status):
                    self._witness.dismiss(is_reaped=True)

    def _pass_on(self, numbers: list[int], was_continued: bool) -> None:
        witnesses = [self._witness]
        fresh = numbers = [number for number in (*numbers, *_take_pending(ALL_SIGNALS)) if number != signal.SIGCHLD]
        while any(map(self._witness.has_seen, fresh)):  # it can see each signal only once
            witnesses.append(Witness(self._note_path))
            self._witness, fresh = witnesses[-1], _take_pending(ALL_SIGNALS - {signal.SIGCHLD})
            numbers = numbers + fresh
        group = os.getpgid(self.command_pid)  # the number is its own until pt reaps it
        for index, number in enumerate(numbers):
            went_to_the_group = any(witness.has_seen(number) for witness in witnesses)
            # A late copy would undo the Ctrl-Z or the `fg` that came after it.
            if (number == signal.SIGCONT and was_continued) or _is_taken_back(number, numbers[index + 1 :]):
                continue
            with suppress(PermissionError):  # such as sudo
                if not went_to_the_group:
                    os.kill(self.command_pid, number)
                elif group == self.command_pid:  # it has left for a group of its own
                    os.killpg(group, number)
        for witness in witnesses[:-1]:
            witness.dismiss()

    def _ended_children(self, options: int = 0) -> Iterator[tuple[int, int]]:
        with suppress(ChildProcessError):
            while found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT | options):
                if found.si_pid != self.command_pid and len(self.reaped_names) < MOST_NAMES:
                    name = _read(f"{found.si_pid}/comm").decode(errors="backslashreplace").removesuffix("\n")
                    self.reaped_names.setdefault(name, _start_stamp(found.si_pid))
                if (reaped := os.waitpid(found.si_pid, os.WNOHANG | options))[0]:
                    yield reaped

    def _stop_too(self, number: int) -> None:
        """So that the shell gets its prompt back."""
        with suppress(OSError):
            if (waker := os.fork()) == 0:
                _wake_parent_with(self.command_pid)
            spawning.raise_by_default(number)
            os.kill(waker, signal.SIGKILL)
            os.waitpid(waker, 0)

    @staticmethod
    def has_children() -> bool:
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return True

    def outlast(self, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while True:
            list(self._ended_children())
            if not self.has_children():
                return True
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            signal.sigtimedwait({signal.SIGCHLD}, left_s)

    @staticmethod
    def uptime_s() -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    @staticmethod
    def was_told_to_quit() -> bool:
        return bool(_take_pending({signal.SIGINT, signal.SIGTERM}))

    @staticmethod
    def exit_as(status: int) -> int:
        if status < 0:
            _prctl(PR_SET_DUMPABLE, 0)  # a core that is piped to a program ignores the limit
        return spawning.exit_as(status)

    process_table_id = staticmethod(process_table_id)


def _wake_parent_with(command_pid: int) -> NoReturn:
    """Someone may continue or kill the command alone, and a stopped process cannot wait for that."""
    try:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        keeper_pid = os.getppid()
        while os.getppid() == keeper_pid:
            time.sleep(STOPPED_POLL_S)
            if _stat_field(command_pid, STATE_FIELD) != b"T":
                os.kill(keeper_pid, signal.SIGCONT)
    finally:
        os._exit(0)


def _rename_self() -> None:
    """The interpreter's name goes too, or an agent's `pkill -f python` would end that very agent."""
    libc.prctl(PR_SET_NAME, KEEPER_NAME.encode())
    first, end = (int(_stat_field(os.getpid(), field) or 0) for field in ARGUMENT_FIELDS)
    title = b"\0".join(map(os.fsencode, ("pt", *sys.argv[1:])))
    if len(title) < end - first:
        ctypes.memmove(first, title.ljust(end - first, b"\0"), end - first)


def _is_taken_back(number: int, later: list[int]) -> bool:
    """The kernel drops a pending stop for a SIGCONT and the other way round, in the witness too."""
    opposites = STOP_SIGNALS if number == signal.SIGCONT else {signal.SIGCONT} if number in STOP_SIGNALS else set()
    return not opposites.isdisjoint((*later, *signal.sigpending()))


def _take_pending(numbers: Set[int]) -> list[int]:
    return [pending.si_signo for pending in iter(lambda: signal.sigtimedwait(numbers, 0), None)]


def _prctl(option: int, value: int) -> bool:
    return bool(libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0) == 0)


def _read(path: str) -> bytes:
    """Empty without /proc: the command runs all the same."""
    try:
        with open(f"/proc/{path}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _stat_field(pid: int, index: int) -> bytes:
    return b"".join(_read(f"{pid}/stat").rpartition(b")")[2].split()[index : index + 1])


def _start_stamp(pid: int) -> int:
    return int(_stat_field(pid, START_FIELD) or 0)
