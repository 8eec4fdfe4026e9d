"""Time and peak memory of `pt agent introspect` on a process with a 10 GB log: python -m benchmarks.introspect"""

import json
import os
import statistics
import sys
import time

from benchmarks import measuring
from tests.support import processes, sandbox
from tests.support.cli import PT

LOG_BYTES = 10 << 30
RUNS = 7
TARGET_S, TARGET_MB = 1.0, 60


def log_endings():
    now = time.strftime("%Y-%m-%d %H:%M:%S")
    return {
        "a hole, then one line": "",
        "4 MiB of one endless line": "endless " * (1 << 19),
        "4 MiB of this minute's errors": "".join(f"{now} ERROR call {n}: HTTP 429, retrying\n" for n in range(90_000)),
    }


def measure_once(pid):
    run = measuring.measure([PT, "agent", "introspect", "--pid", str(pid)])
    assert json.loads(run.output)["stdout_tail"].endswith("the last line")
    return run.wall_s, run.cpu_s, run.peak_mb


def measure():
    rows = {}
    for name, ending in log_endings().items():
        with open("huge.log", "w") as log:
            log.seek(LOG_BYTES)
            print(f"{ending}the last line", file=log, flush=True)
            pid = processes.start(["sleep", "600"], stdout=log, stderr=log).pid
        wall_s, cpu_s, peak_mb = zip(*(measure_once(pid) for _ in range(RUNS)), strict=True)
        rows[name] = statistics.median(wall_s), statistics.median(cpu_s), max(peak_mb)
    return rows


def main():
    rows = sandbox.run(measure)
    print(f"Median of {RUNS} runs on {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}")
    for name, (wall_s, cpu_s, peak_mb) in rows.items():
        print(f"{name:32} {wall_s:5.2f} s  (CPU {cpu_s:.2f} s)  peak {peak_mb:.0f} MB")
    met = all(wall_s < TARGET_S and peak_mb < TARGET_MB for wall_s, _, peak_mb in rows.values())
    print(f"Target of {TARGET_S:g} s and {TARGET_MB} MB: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
