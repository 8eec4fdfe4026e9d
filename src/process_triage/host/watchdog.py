"""Runs reads that can block in a thread that can be left behind.

`cmdline`, `environ`, `maps` and `smaps_rollup` wait for the target's memory lock, and `stat` waits for a dead
network mount. Neither can be interrupted.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

PATIENCE_S = 1.0
SHORTEST_PATIENCE_S = 0.25


def read_each(keys: Iterable[Key], read: Callable[[Key], Value], patience_s: float = PATIENCE_S) -> dict[Key, Value]:
    """`read` of each key. A key whose read made no progress for `patience_s` is left out."""
    waiting = deque(keys)
    values: dict[Key, Value] = {}
    failures: list[BaseException] = []

    def work() -> None:
        try:
            while waiting and reader is threading.current_thread():
                key = waiting.popleft()
                values[key] = read(key)
        except BaseException as failure:
            failures.append(failure)

    while waiting and not failures:
        reader = threading.Thread(target=work, daemon=True)
        reader.start()
        progress = None
        # A thread that is merely slow, as on 15,000 descriptors, uses CPU; a blocked one does not.
        while reader.is_alive() and progress != (progress := (len(waiting), round(time.process_time(), 2))):
            reader.join(patience_s)
        patience_s = max(patience_s / 2, SHORTEST_PATIENCE_S)  # one dead mount blocks many processes
    if failures:
        raise failures[0]
    return dict(values)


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
    readers = [threading.Thread(target=work, args=(key,), daemon=True) for key in keys]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(max(0.0, deadline_s - time.monotonic()))
    if failures:
        raise failures[0]
    return dict(values)
