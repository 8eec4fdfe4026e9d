"""Turns INT, TERM and HUP into a request to stop at the next point where the journal is whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Holds the signal's name. Not an Exception, so that nothing on the way up swallows it."""


@contextmanager
def deferred_interruption() -> Iterator[Callable[[], None]]:
    """Gives a function that raises Interrupted once one of the signals has come."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Interrupted(signal.Signals(received[0]).name)

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in ENDING_SIGNALS if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
    earlier = {number: signal.signal(number, lambda number, _: received.append(number)) for number in heeded}
    try:
        yield check
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
