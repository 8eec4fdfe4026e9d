"""Runs reads that can block in a thread that can be left behind.

`cmdline`, `environ`, `maps` and `smaps_rollup` wait for the target's memory lock, and cannot be interrupted. Where the
process limit leaves no thread to spare, they are made all the same, unguarded.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

PATIENCE_S = 1.0
SHORTEST_PATIENCE_S = 0.25

_notes = [0]
_this_thread = threading.local()
_readers_left_behind: dict[int, threading.Thread] = {}  # by PID


def note_progress() -> None:
    """For a read that waits with a deadline of its own, and so need not be left behind."""
    _notes[0] += 1


@contextmanager
def batch() -> Iterator[ExitStack]:
    """Gives what is closed when this thread's outermost batch of reads ends."""
    if outer := getattr(_this_thread, "batch", None):
        yield outer
        return
    with ExitStack() as _this_thread.batch:
        try:
            yield _this_thread.batch
        finally:
            del _this_thread.batch


def started(work: Callable[[], object]) -> threading.Thread | None:
    """None at the process limit, which counts threads too."""
    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def read_each(keys: Iterable[Key], read: Callable[[Key], Value], patience_s: float = PATIENCE_S) -> dict[Key, Value]:
    """`read` of each key. A key whose read made no progress for `patience_s` is left out."""
    waiting = deque(keys)
    values: dict[Key, Value] = {}
    failures: list[BaseException] = []

    def work(own_turn: object) -> None:
        try:
            with batch():
                while waiting and turn is own_turn:
                    key = waiting.popleft()
                    values[key] = read(key)
        except BaseException as failure:
            failures.append(failure)

    while waiting and not failures:
        turn, progress = object(), None
        if (reader := started(partial(work, turn))) is None:
            work(turn)
            break
        # A thread that is merely slow, as on 15,000 descriptors, uses CPU; a blocked one does not.
        while reader.is_alive() and progress != (progress := (len(waiting), _notes[0], _cpu_s())):
            reader.join(patience_s)
        patience_s = max(patience_s / 2, SHORTEST_PATIENCE_S)  # one lock can block many processes
    if failures:
        raise failures[0]
    return dict(values)


def read_each_process(pids: Iterable[int], read: Callable[[int], Value]) -> dict[int, Value]:
    """The same, and leaves out a process for which an earlier read still waits, or a watch would pile up threads."""
    readers: dict[int, threading.Thread] = {}

    def noted(pid: int) -> Value:
        readers[pid] = threading.current_thread()
        return read(pid)

    blocked = {pid: reader for pid, reader in _readers_left_behind.copy().items() if reader.is_alive()}
    values = read_each((pid for pid in pids if pid not in blocked), noted)
    _readers_left_behind.clear()
    _readers_left_behind.update(blocked | {pid: readers[pid] for pid in readers.keys() - values.keys()})
    return values


def _cpu_s() -> float:
    return round(time.process_time(), 2)


def read_side_by_side(keys: Iterable[Key], read: Callable[[Key], Value], timeout_s: float) -> dict[Key, Value]:
    """`read` of every key at once. A key whose read has not ended after `timeout_s` is left out."""
    values: dict[Key, Value] = {}
    failures: list[BaseException] = []

    def work(key: Key) -> None:
        try:
            values[key] = read(key)
        except BaseException as failure:
            failures.append(failure)

    deadline_s = time.monotonic() + timeout_s
    readers = {key: started(partial(work, key)) for key in keys}
    for key, reader in readers.items():
        if reader is None and time.monotonic() < deadline_s:
            work(key)
    for reader in filter(None, readers.values()):
        reader.join(max(0.0, deadline_s - time.monotonic()))
    if failures:
        raise failures[0]
    return dict(values)
