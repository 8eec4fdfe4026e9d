"""Memory, descriptors and disk of `pt watch --apply` over 1,000 rounds: python -m benchmarks.watch

Every round has a kill that a gate refuses, and every tenth a candidate that comes or goes.
"""

import os
import signal
import sys
import time
from pathlib import Path

import psutil

from tests.support import processes, sandbox
from tests.support.cli import PT

ROUNDS, WARM_UP_ROUNDS, LEAKS = 1000, 100, 5
MOST_MEMORY_GROWTH_MB, MOST_DISK_GROWTH_KB = 2, 16
METRICS, STATE = Path("/tmp/pt.prom"), sandbox.HOME / ".local/share/process_triage"


def last_run():
    return METRICS.read_text().split()[-1] if METRICS.exists() else None


def footprint(watcher):
    """Taken between rounds, with the watcher stopped."""
    watcher.suspend()
    processes.wait_until(lambda: processes.state(watcher.pid) == "T")
    disk_kb = sum(path.stat().st_size for path in STATE.rglob("*")) / 1024
    found = watcher.memory_info().rss / 2**20, disk_kb, watcher.num_fds()
    watcher.resume()
    return found


def measure():
    for _ in range(LEAKS):
        processes.leak()
    flags = ["--apply", "--max-kills", "0", "--interval", "0.02", "--sample", "0.02", "--min-age", "0"]
    with open("/tmp/log", "w") as log:
        child = processes.start([PT, "watch", *flags, "--metrics-file", METRICS], stdout=log)
    watcher, footprints, seen, visitor = psutil.Process(child.pid), {}, None, None
    started_s = time.monotonic()
    for number in range(1, ROUNDS + 1):
        seen = processes.wait_until(lambda seen=seen: (now := last_run()) != seen and now, "the next round")
        if number in (WARM_UP_ROUNDS, ROUNDS // 2, ROUNDS):
            footprints[number] = footprint(watcher)
            print(
                "round {:4}: {:.1f} MB resident, {:.0f} kB on disk, {} descriptors".format(number, *footprints[number])
            )
        if number % 20 == 5:
            visitor = processes.leak()
        elif number % 20 == 15:
            os.kill(visitor, signal.SIGKILL)
    child.terminate()
    assert child.wait() == 0
    logged = Path("/tmp/log").read_text()
    assert logged.count(" refused ") >= LEAKS
    print(f"{len(logged.splitlines())} log lines in {time.monotonic() - started_s:.0f} s")
    before, after = footprints[WARM_UP_ROUNDS], footprints[ROUNDS]
    return after[0] - before[0] < MOST_MEMORY_GROWTH_MB and after[1] - before[1] < MOST_DISK_GROWTH_KB


if __name__ == "__main__":
    sys.exit(0 if sandbox.run(measure, timeout_s=1800) else 1)
