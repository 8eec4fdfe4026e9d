"""What INT, TERM, HUP and `--timeout` do to a running pt: raise at once, or wait for a point where it can stop."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Holds the signal's name. Not an Exception, so that nothing on the way up swallows it."""


class TimedOut(BaseException):
    """Holds the seconds of the `--timeout` that passed."""


def interrupt(number: int, _frame: object = None) -> NoReturn:
    raise Interrupted(signal.Signals(number).name)


def start_timeout(seconds: float) -> None:
    def expire(_number: int, _frame: object) -> NoReturn:
        raise TimedOut(f"{seconds:g}")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)


@contextmanager
def noting_signals(
    numbers: Iterable[int] = ENDING_SIGNALS, on_signal: Callable[[], None] = lambda: None
) -> Iterator[list[int]]:
    """Gives a list that collects the signals, in place of their handlers. One that is ignored stays so."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        received.append(number)
        on_signal()

    is_main = threading.current_thread() is threading.main_thread()
    heeded = [number for number in numbers if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)]
    earlier = {number: signal.signal(number, note) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def deferred_interruption() -> Iterator[Callable[[], None]]:
    """Gives a function that raises Interrupted once one of the signals has come."""
    with noting_signals() as received:
        yield lambda: interrupt(received[0]) if received else None
