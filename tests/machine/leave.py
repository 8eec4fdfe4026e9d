"""Runs in the guest: `leave.py KIND` leaves processes behind as a crashed tool does, and prints their PIDs."""

import subprocess
import sys
import time
from pathlib import Path

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
HANGS = "import os, signal; print(os.getpid()); signal.pause()"
POOL = """
import concurrent.futures, multiprocessing, signal
pool = concurrent.futures.ProcessPoolExecutor(3)
pool.submit(int).result()
print(*(worker.pid for worker in multiprocessing.active_children()))
signal.pause()
"""


def started(code):
    child = subprocess.Popen([sys.executable, "-uSc", code], **PIPES)
    return child, child.stdout.readline().decode().split()


def leak():
    """A process on three dead pipes, which waits for a signal that nobody will send."""
    return started(HANGS)[1]


def pool():
    """The workers of a pool whose owner was killed."""
    owner, workers = started(POOL)
    owner.kill()
    owner.wait()
    return workers


if __name__ == "__main__":
    pids = {"leak": leak, "pool": pool}[sys.argv[1]]()
    while any(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "S" for pid in pids):
        time.sleep(0.05)
    print(*pids)
