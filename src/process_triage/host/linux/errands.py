"""Makes calls that may never return in a helper process, which pt can leave behind.

A thread will not do: one that waits for a FUSE server cannot be killed, and its process can then neither exit nor close
its output. The helper holds none of pt's descriptors. It serves one batch of reads, so no scan finds it running.
"""

import errno
import gc
import os
import pickle
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar, cast

from process_triage.host import watchdog

Value = TypeVar("Value")

NO_ANSWER = "its mount does not answer"
TICK_S = 0.05
SHUNNED_FOR_S = 10.0
LENGTH_BYTES, CHUNK_BYTES = 8, 1 << 16


class _Helper:
    def __init__(self) -> None:
        self.line, far_line = socket.socketpair()
        self.flag = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)  # the helper holds it too
        with far_line, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # it takes no lock that another thread may hold
            try:
                self.pid = os.fork()
            except OSError:
                self.let_go()
                raise
            if self.pid == 0:
                _serve(far_line, self.flag)

    def ask(self, request: bytes, patience_s: float) -> bytes:
        """Raises TimeoutError, or another OSError if the helper has ended."""
        self.line.settimeout(patience_s)
        _send(self.line, request)
        self.line.settimeout(TICK_S)
        for _ in range(round(patience_s / TICK_S)):  # counted, so that time for which pt was stopped is not
            watchdog.note_progress()
            with suppress(TimeoutError):
                self.line.recv(1, socket.MSG_PEEK)
                self.line.settimeout(patience_s)
                return _receive(self.line)
        raise TimeoutError

    def let_go(self) -> None:
        self.line.close()
        self.flag.close()

    def has_ended(self, options: int = os.WNOHANG) -> bool:
        try:
            return os.waitpid(self.pid, options)[0] != 0
        except ChildProcessError:
            return True


_helpers: dict[threading.Thread, _Helper] = {}
_left_behind: set[_Helper] = set()
_shunned_until_s: dict[str, float] = {}


def run(place: str, call: Callable[[], Value], patience_s: float) -> Value:
    """What `call` returns or raises; all three must pickle. `place` names what it may hang on. Errands do not nest.

    Raises TimeoutError if it hangs, if an earlier call at that place did, or if no helper can be started.
    """
    _left_behind.difference_update([helper for helper in _left_behind.copy() if helper.has_ended()])
    if time.monotonic() < _shunned_until_s.get(place, 0) or _is_flagged(place):
        raise TimeoutError(errno.ETIMEDOUT, NO_ANSWER)
    request, thread = pickle.dumps(call), threading.current_thread()
    with watchdog.batch() as at_its_end:
        try:
            if thread not in _helpers:
                _helpers[thread] = _Helper()
                at_its_end.callback(_dismiss)
            answer = _helpers[thread].ask(request, patience_s)
        except TimeoutError:
            _shunned_until_s[place] = time.monotonic() + SHUNNED_FOR_S
            _dismiss(stuck_at=place)
            raise TimeoutError(errno.ETIMEDOUT, NO_ANSWER) from None
        except OSError as error:
            _dismiss(stuck_at=place)
            raise TimeoutError(errno.ETIMEDOUT, "its mount needs a helper process, and none would run") from error
        except BaseException:  # such as `--timeout`
            _dismiss(stuck_at=place)
            raise
    has_failed, outcome = pickle.loads(answer)
    if has_failed:
        raise outcome
    return cast(Value, outcome)


def _dismiss(stuck_at: str | None = None) -> None:
    if (helper := _helpers.pop(threading.current_thread(), None)) is None:
        return
    if not helper.has_ended():
        os.kill(helper.pid, signal.SIGKILL)  # pt's own helper, never a target
        if stuck_at is None:
            helper.has_ended(options=0)
        else:
            _left_behind.add(helper)
            with suppress(OSError):
                helper.flag.bind(_flag_name(stuck_at))
    helper.let_go()


def _flag_name(place: str) -> str:
    """An abstract name lasts while a stuck helper holds its socket, so later runs of pt add no helper to that one."""
    return f"\0process-triage/{os.geteuid()}/waits-for/{place}"


def _is_flagged(place: str) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(_flag_name(place)) == 0


def _send(line: socket.socket, message: bytes) -> None:
    line.sendall(len(message).to_bytes(LENGTH_BYTES) + message, socket.MSG_NOSIGNAL)


def _receive(line: socket.socket) -> bytes:
    def exactly(size_bytes: int) -> bytes:
        data = bytearray()
        while len(data) < size_bytes:
            if not (chunk := line.recv(min(CHUNK_BYTES, size_bytes - len(data)))):
                raise ConnectionResetError(errno.ECONNRESET, "it has ended")
            data += chunk
        return bytes(data)

    return exactly(int.from_bytes(exactly(LENGTH_BYTES)))


def _serve(line: socket.socket, flag: socket.socket) -> NoReturn:
    try:
        gc.freeze()  # or one of pt's old objects might close a descriptor whose number is in use again
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.chdir("/")
        with suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write("pt-helper")
        for fd in set(map(int, os.listdir("/proc/self/fd"))) - {line.fileno(), flag.fileno()}:
            with suppress(OSError):
                os.close(fd)
        line.settimeout(None)
        while True:
            call = pickle.loads(_receive(line))
            outcome: tuple[bool, Any]
            try:
                outcome = False, call()
            except Exception as failure:
                outcome = True, failure
            _send(line, pickle.dumps(outcome))
    finally:
        os._exit(0)
