"""Measures one run of a command."""

import subprocess
import sys
from typing import NamedTuple

# The kernel counts a parent's memory from before exec, so a small launcher does the measuring.
LAUNCHER = (
    "import os, sys, time; started = time.monotonic(); pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ);"
    "usage = os.wait4(pid, 0)[2];"
    "print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)"
)


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def measure(command):
    done = subprocess.run([sys.executable, "-Sc", LAUNCHER, *command], capture_output=True, text=True, check=True)
    return Run(*map(float, done.stderr.split()[-3:]), done.stdout)
