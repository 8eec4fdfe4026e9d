"""Runs a command as if pt were not there, and adopts its orphans. It imports only what starts quickly.

The command stays in pt's process group, so the terminal and a shell's job control reach it directly. pt blocks every
signal, and sleeps until one comes.
"""

import ctypes
import errno
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import NoReturn

from process_triage.host.linux.foreground import Foreground
from process_triage.host.linux.run_marker import read_marker, set_marker
from process_triage.host.linux.witness import Witness
from process_triage.model.runs import KEEPER_NAME, RUN_VARIABLE, run_id_of

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 4, 15, 36
CANNOT_RUN, NOT_FOUND = 126, 127
STATE_FIELD, START_FIELD, ARGUMENT_FIELDS = 0, 19, (45, 46)
MOST_NAMES = 1000
STOPPED_POLL_S = 0.5
ALL_SIGNALS = signal.valid_signals()
STOP_SIGNALS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}

_libc = ctypes.CDLL(None, use_errno=True)


class Keeper:
    """Making one forks the command, which starts at `release`. Raises OSError if it cannot fork."""

    def __init__(self, command: tuple[str, ...]) -> None:
        self._first_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, there would be no status to read
        self._pid, self._start_stamp = os.getpid(), _start_stamp(os.getpid())
        self.run_id, self.outer_run_id = run_id_of(self._pid, self._start_stamp), read_marker(self._pid)
        self.had_children = self.has_children()
        self.can_adopt = _prctl(PR_SET_CHILD_SUBREAPER, 1)
        held, self._gate = os.pipe()
        self.command_pid = os.fork()
        if self.command_pid == 0:
            os.close(self._gate)
            self._become(command, held)
        os.close(held)
        _rename_self()
        self.reaped_names: dict[str, int] = {}  # each with a start stamp
        self.command_start_stamp = _start_stamp(self.command_pid)

    def _become(self, command: tuple[str, ...], held: int) -> NoReturn:
        code = errno.ENOEXEC
        try:
            os.read(held, 1)
            set_marker(self._pid, self._start_stamp)
            os.putenv(RUN_VARIABLE, self.run_id)
            _undo_pythons_start()
            signal.signal(signal.SIGCHLD, self._on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._first_mask)
            # Unlike Python's, the C library's execvp runs a script that has no #! line, as a shell or env does.
            words = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
            _libc.execvp(words[0], words)
            code = ctypes.get_errno()
            remedy = "Check its name, and PATH." if code == errno.ENOENT else "Check that it is an executable file."
            os.write(2, os.fsencode(f"pt: Cannot run {command[0]!r}: {os.strerror(code)}. {remedy}\n"))
        finally:
            os._exit(NOT_FOUND if code == errno.ENOENT else CANNOT_RUN)

    @staticmethod
    def outputs() -> Iterator[str]:
        """Before `release`: the path or inode of standard output and error."""
        for descriptor in (1, 2):
            with suppress(OSError):
                target = os.readlink(f"/proc/self/fd/{descriptor}")
                yield target if os.path.isabs(target) else str(os.fstat(descriptor).st_ino)

    def release(self, note_path: str | None) -> None:
        """Lets the command start. If pt is killed, the uptime of that moment is written to `note_path`."""
        # A reader sees the end of a pipe only when every copy is closed. Standard error is kept for the report.
        os.closerange(3, self._gate)
        os.closerange(self._gate + 1, _highest_descriptor() + 1)
        self._foreground = Foreground()
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1):
            os.dup2(null, descriptor)
        os.close(null)
        self._note_path, self._witness = note_path, Witness(note_path)
        os.close(self._gate)

    def wait(self) -> int:
        """The command's exit code, or minus the signal that ended it. Orphans are reaped as they end."""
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
            _raise_by_default(number)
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
        """After `wait`: reaps for at most this long, and says whether everything has ended."""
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
        """By INT or TERM, since the last call."""
        return bool(_take_pending({signal.SIGINT, signal.SIGTERM}))


def exit_as(status: int) -> int:
    """A shell tells death by a signal from an exit code, so pt dies of the same one. Else it gives the code."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # pt's core must not replace the command's
    _prctl(PR_SET_DUMPABLE, 0)
    if -status in ALL_SIGNALS:
        _raise_by_default(-status)
    return 128 - status  # PID 1 cannot signal itself, and the C library keeps two signals


def _raise_by_default(number: int) -> None:
    with suppress(OSError):  # KILL and STOP have no other action
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, {number}))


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
    _libc.prctl(PR_SET_NAME, KEEPER_NAME.encode())
    first, end = (int(_stat_field(os.getpid(), field) or 0) for field in ARGUMENT_FIELDS)
    title = b"\0".join(map(os.fsencode, ("pt", *sys.argv[1:])))
    if len(title) < end - first:
        ctypes.memmove(first, title.ljust(end - first, b"\0"), end - first)


def _undo_pythons_start() -> None:
    """It ignores two signals, handles some, and may set LC_CTYPE."""
    for number in ALL_SIGNALS:
        if number in (signal.SIGPIPE, signal.SIGXFSZ) or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    if first_environment := _read("self/environ"):
        _, was_set, rest = (b"\0" + first_environment).partition(b"\0LC_CTYPE=")
        if was_set:
            os.putenv(b"LC_CTYPE", rest.partition(b"\0")[0])
        else:
            os.unsetenv("LC_CTYPE")


def _is_taken_back(number: int, later: list[int]) -> bool:
    """The kernel drops a pending stop for a SIGCONT and the other way round, in the witness too."""
    opposites = STOP_SIGNALS if number == signal.SIGCONT else {signal.SIGCONT} if number in STOP_SIGNALS else set()
    return not opposites.isdisjoint((*later, *signal.sigpending()))


def _take_pending(numbers: Set[int]) -> list[int]:
    return [pending.si_signo for pending in iter(lambda: signal.sigtimedwait(numbers, 0), None)]


def _prctl(option: int, value: int) -> bool:
    return bool(_libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0) == 0)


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


def _highest_descriptor() -> int:
    """Closing up to the limit can take minutes on an older kernel."""
    try:
        return max(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        return 0
