"""How long `pt tui` takes to answer a key with 1,000 real leaks listed: python -m benchmarks.tui

Each time runs from typing the key on a pseudo-terminal until the terminal is sent the text that answers it.
"""

import statistics
import time

from tests.support import processes, sandbox
from tests.support.terminal import Terminal

FAMILIES = 1000
RUNS = 5
SORTS = ("memory", "CPU", "age", "name", "PID")


def measure():
    pids = [processes.leak(command=["sh", "-c", f"echo; exec sleep {7000 + number}"]) for number in range(FAMILIES)]
    times_s = {}
    terminal = Terminal("tui", "--min-age", "0", "--settle", "0.1")

    def timed(name, keys, answer):
        already_sent, started_s = len(terminal.text), time.monotonic()
        terminal.type(keys)
        while answer not in terminal.text[already_sent:]:
            assert terminal._read(), terminal.text[-2000:]
        times_s.setdefault(name, []).append(time.monotonic() - started_s)
        time.sleep(0.3)  # lets the rest of the frame be drawn

    timed("start and first scan", "", f"{FAMILIES} to kill")
    for number in range(RUNS):
        timed("select one and move down", " ", f"{number + 1} selected")
    for _ in range(RUNS):
        timed("select all", "a", f"{FAMILIES} selected")
        timed("unselect all", "a", f"{FAMILIES} to kill")
    for order in SORTS:
        timed("sort", "s", f"By {order}")
    timed("filter", "/sleep\r", f"{FAMILIES} of {FAMILIES} shown")
    timed("check the gates for all", "ax", f"Kill {FAMILIES} families?")
    timed("kill and verify all", "y", f"worked on {FAMILIES} of {FAMILIES}")
    terminal.type("\x03").finish()
    assert not any(map(processes.alive, pids))
    return times_s


if __name__ == "__main__":
    for name, times_s in sandbox.run(measure, timeout_s=600).items():
        print(f"{name:28}{1000 * statistics.median(times_s):7.0f} ms, median of {len(times_s)}")
