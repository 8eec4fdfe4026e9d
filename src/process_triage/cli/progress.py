"""A line on the terminal for anything that takes over a second."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from process_triage.cli import streams

QUIET_S, FRAME_S = 1.0, 0.1
SPINNER = "|/-\\"
ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows the activity and its duration on standard error, and erases it afterwards. Print nothing meanwhile."""
    if not _is_in_view():
        yield
        return
    finished = threading.Event()
    spinner = threading.Thread(target=_spin, args=(activity, finished), daemon=True)
    spinner.start()
    try:
        yield
    finally:
        finished.set()
        spinner.join(QUIET_S)


def _is_in_view() -> bool:
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(streams.STDERR) == os.getpgrp()
    except OSError:
        return False


def _spin(activity: str, finished: threading.Event) -> None:
    started_s = time.monotonic()
    if finished.wait(QUIET_S):
        return
    while not finished.is_set():
        elapsed_s = time.monotonic() - started_s
        frame = SPINNER[int(elapsed_s / FRAME_S) % len(SPINNER)]
        streams.tell(f"{ERASE_LINE}{frame} {activity} ({elapsed_s:.0f}s)", end="")
        finished.wait(FRAME_S)
    streams.tell(ERASE_LINE, end="")
