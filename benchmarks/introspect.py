"""Time and peak memory of `pt agent introspect` on large processes: python -m benchmarks.introspect"""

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
CROWDS = {
    "five logs of this minute's errors": """
        logs = [open(f'app{n}.log', 'w') for n in range(5)]
        for n in range(45_000): print(time.strftime(f'%F %T ERROR call {n}: HTTP 429'), file=logs[n % 5], flush=True)
    """,
    "500 threads": """
        import threading
        for _ in range(500): threading.Thread(target=time.sleep, args=(600,)).start()
    """,
    "300 children": """
        for _ in range(300): os.posix_spawnp('sleep', ['sleep', '600'], os.environ)
    """,
    "1,000 connections": """
        listener = socket.create_server(('127.0.0.1', 0))
        pairs = [(socket.create_connection(listener.getsockname()), listener.accept()) for _ in range(500)]
    """,
}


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


def measure_runs(pid):
    wall_s, cpu_s, peak_mb = zip(*(measure_once(pid) for _ in range(RUNS)), strict=True)
    return statistics.median(wall_s), statistics.median(cpu_s), max(peak_mb)


def crowded(code):
    with open("output.txt", "w") as log:
        pid = processes.start(processes.python(f"{code}    print('the last line'); signal.pause()"), stdout=log).pid
    processes.wait_until(lambda: os.path.getsize("output.txt"))
    return pid


def measure():
    rows = {}
    for name, ending in log_endings().items():
        with open("huge.log", "w") as log:
            log.seek(LOG_BYTES)
            print(f"{ending}the last line", file=log, flush=True)
            pid = processes.start(["sleep", "600"], stdout=log, stderr=log).pid
        rows[name] = measure_runs(pid)
    return rows | {name: measure_runs(crowded(code)) for name, code in CROWDS.items()}


def main():
    rows = sandbox.run(measure)
    print(f"Median of {RUNS} runs on {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}")
    for name, (wall_s, cpu_s, peak_mb) in rows.items():
        print(f"{name:34} {wall_s:5.2f} s  (CPU {cpu_s:.2f} s)  peak {peak_mb:.0f} MB")
    met = all(wall_s < TARGET_S and peak_mb < TARGET_MB for wall_s, _, peak_mb in rows.values())
    print(f"Target of {TARGET_S:g} s and {TARGET_MB} MB: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
