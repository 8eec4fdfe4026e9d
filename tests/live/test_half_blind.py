"""A kernel that hides a fact, imitated by covering files under /proc."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import sandbox, seccomp
from tests.support.cli import PT, QUICK, plan, pt
from tests.support.processes import PIPES, start, stdio_server
from tests.support.runs import Run, background, job, living

pytestmark = pytest.mark.live
IGNORED_SIGNALS_FIELD = 30  # of stat, after the name
FIFO_READER = """
import threading
threading.Thread(target=open, args=['jobs']).start()
print('ready')
while True:
    time.sleep(0.01)
"""


def cover(paths, text):
    fake = sandbox.write(f"fake-{len(text)}", text)
    for path in paths:
        sandbox.as_admin(sandbox.bind, fake, path)


def statuses():
    return {each["name"]: each["status"] for each in pt("agent", "capabilities", expect=0)["capabilities"]}


def test_a_wchan_that_is_always_0_is_reported_and_kills_nothing():
    assert statuses().items() >= {("waits", "ok"), ("signals", "ok")}
    os.mkfifo("jobs")
    pid = stdio_server(FIFO_READER)
    cover([*Path("/proc").glob("[0-9]*/wchan"), *Path(f"/proc/{pid}").glob("task/*/wchan")], "0")
    row = plan().candidate(pid)
    assert row["recommended_action"] == "review"
    assert statuses()["waits"] == "limited"
    line = pt("check", *QUICK, expect=0).stdout
    assert line.startswith("OK: 0 to kill, 1 to review, half blind (no waits)")
    assert len(line.encode()) <= 80


def test_a_mask_without_what_pt_itself_ignores_is_reported():
    checker = start(
        ["sh", "-c", 'read go; exec "$@"', "sh", PT, "check", *QUICK], **PIPES | {"stderr": subprocess.STDOUT}
    )
    head, _, tail = Path(f"/proc/{checker.pid}/stat").read_text().rpartition(") ")
    fields = tail.split()
    fields[IGNORED_SIGNALS_FIELD] = "0"
    cover([f"/proc/{checker.pid}/stat"], f"{head}) {' '.join(fields)}\n")
    assert b"half blind (no signals)" in checker.communicate(b"go\n")[0]
    assert checker.returncode == 0


def test_a_run_leaves_a_server_whose_unix_clients_cannot_be_seen():
    seccomp.deny(seccomp.SOCKET, first_argument=socket.AF_NETLINK)
    listen = "listener = socket.socket(socket.AF_UNIX); listener.bind('db.sock'); listener.listen()"
    run = Run(background("db", job("db", listen)), background("idle"))
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("db.sock")
        run.finish()
    assert living("db", "idle") == ["db"]
