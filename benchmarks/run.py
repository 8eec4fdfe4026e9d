"""What `pt run` costs: the time that it adds to a command, and its memory and wake-ups while it waits."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measuring import measure
from tests.support import processes, sandbox
from tests.support.cli import PT

ROUNDS, REST_S = 60, 5
WAYS = {"pt run": ("run", "--"), "pt run --grace 10s": ("run", "--grace", "10s", "--")}


def status_number(pid, key):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{key}:")[2].split()[0])


def time_added():
    commands = {"true": ["true"], "python": [sys.executable, "-c", "pass"]}
    commands |= {name: [PT, *words, "true"] for name, words in WAYS.items()}
    rounds = [{name: measure(command).wall_s for name, command in commands.items()} for _ in range(ROUNDS)]
    median_s = {name: statistics.median(each[name] for each in rounds) for name in commands}
    print(f"A bare interpreter starts in {median_s['python'] * 1000:.1f} ms.")
    for name in WAYS:
        added_s = median_s[name] - median_s["true"]
        print(f"{name} -- true adds {added_s * 1000:.0f} ms: {added_s / median_s['python']:.1f} interpreter starts")


def while_waiting(name):
    run = processes.start([PT, *WAYS[name], "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE)
    processes.read_line(run.stdout)
    processes.wait_until(lambda: processes.state(run.pid) == "S")
    own = (run.pid, max(processes.children(run.pid)))  # with its witness
    before = sum(status_number(pid, "voluntary_ctxt_switches") for pid in own)
    time.sleep(REST_S)
    wake_ups = sum(status_number(pid, "voluntary_ctxt_switches") for pid in own) - before
    resident_mb = sum(status_number(pid, "VmRSS") for pid in own) / 1024
    print(f"{name}, waiting: {resident_mb:.1f} MB resident, {wake_ups} wake-ups in {REST_S} s")


def measure_all():
    time_added()
    for name in WAYS:
        while_waiting(name)
    leaky_s = statistics.median(measure([PT, "run", "sh", "-c", "sleep 600 &"]).wall_s for _ in range(5))
    print(f"With one leftover to end, it takes {leaky_s:.2f} s.")


if __name__ == "__main__":
    sandbox.run(measure_all)
