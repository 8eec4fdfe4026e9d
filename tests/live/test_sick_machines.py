"""Crowded, hostile and broken machines get the right answer or a clear error."""

import errno
import os
import resource
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import process_triage
from tests.support import sandbox, seccomp
from tests.support.cli import QUICK, STATE, apply, plan, pt
from tests.support.processes import (
    HANG,
    PIPES,
    alive,
    leak,
    others_alive,
    python,
    read_line,
    start,
    state,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.live
# In C, because thousands of forked interpreters would cost gigabytes.
CROWD = r"""
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **arguments) {
    char shape = arguments[1][0];
    for (int left = atoi(arguments[2]); left > 0; left--) {
        int is_child = fork() == 0;
        if (is_child && shape == 'z') _exit(0);
        while (is_child) pause();
    }
    write(1, "ready\n", 6);
    for (;;) pause();
}
"""
# Each fork of a deep chain costs more than the last, unless the child starts afresh.
CHAIN = 'if [ "$1" -gt 0 ]; then sh -c "$0" "$0" $(($1 - 1)); true; else echo ready; exec sleep infinity; fi'


def crowd(shape, count):
    subprocess.run(["gcc", "-w", "-static", "-xc", "-o", "crowd", "-"], input=CROWD.encode(), check=True)
    return ["./crowd", shape, str(count)]


def assert_ended_whole(pid, size, **options):
    planned = plan(expect=1, **options)
    candidate = planned.candidate(pid)
    assert (candidate["recommended_action"], candidate["blast_radius"]["child_count"]) == ("kill", size - 1)
    apply(planned, "--recommended", expect=2, **options)
    assert others_alive() == set()


def test_processes_being_born_and_dying_throughout():
    pid = leak()
    for _ in range(2):
        start(["sh", "-c", "while :; do (true &) ; sleep 0.001 | cat; done"])
    for _ in range(4):
        assert plan(expect=1)["recommended"]["preselected_pids"] == [pid]


def test_a_chain_3000_deep():
    assert_ended_whole(leak(command=["sh", "-c", CHAIN, CHAIN, "2999"]), 3000)


@pytest.mark.needs("gcc")
def test_5000_children_under_a_low_descriptor_limit():
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))}
    assert_ended_whole(leak(command=crowd("wide", 5000)), 5001, **limit)


@pytest.mark.needs("gcc")
def test_5000_zombies_are_one_row():
    parent = start(crowd("zombies", 5000), **PIPES)
    read_line(parent.stdout)
    wait_until(lambda: {child.status() for child in psutil.Process(parent.pid).children()} == {"zombie"})
    (candidate,) = plan(expect=1)["candidates"]
    assert (candidate["classification"], candidate["blast_radius"]["child_count"]) == ("zombie", 4999)


def test_2000_threads():
    pid = leak(f"""
        import _thread
        _thread.stack_size(1 << 16)
        for _ in range(2000): _thread.start_new_thread(signal.pause, ())
        {HANG}
    """)
    wait_until(lambda: all(state(thread) == "S" for thread in os.listdir(f"/proc/{pid}/task")), timeout_s=90)
    assert_ended_whole(pid, 1)


def test_15000_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    assert_ended_whole(leak(f"held = [os.pipe() for _ in range(7500)]; {HANG}"), 1)


def test_a_process_whose_main_thread_has_ended_is_alive():
    pid = leak("""
        import ctypes, threading
        threading.Thread(target=time.sleep, args=[600]).start()
        print("ready")
        ctypes.CDLL(None).pthread_exit(0)
    """)
    wait_until(lambda: state(pid) == "Z")
    planned = plan(expect=1)
    assert planned.candidate(pid)["classification"] != "zombie"
    apply(planned, "--pids", pid, expect=2)
    wait_for_exit(pid)


def test_hostile_names_and_arguments():
    names = [b"a) Z 1 (b", b"new\nline", b"\x1b]0;owned\x07", b"\xff\xfe", b""]
    rename = "open('/proc/self/comm', 'wb', 0).write(os.fsencode(sys.argv[1]) + b'\\0'); " + HANG
    # With a cwd, Popen keeps clear of posix_spawn, which refuses an empty name.
    options = {"executable": os.path.realpath("/proc/self/exe"), "cwd": "."}
    pids = [leak(command=[name, *python(rename, name)[1:]], **options) for name in names]
    huge = leak(command=python(HANG, *["x" * 100_000] * 19))
    planned = plan(expect=1)
    assert sorted(planned["recommended"]["preselected_pids"]) == [*pids, huge]
    assert len(planned.candidate(huge)["cmd_full"]) < 12_000
    assert planned.candidate(huge)["cmd_full"].endswith("[cut]")
    assert "\x1b" not in pt(*QUICK, expect=0).stdout
    apply(planned, "--recommended", expect=2)


def test_a_command_line_whose_read_blocks():
    blocked, pid = leak(), leak()
    os.mkfifo("never-written")  # opening it blocks, as reading does while the target holds its memory lock
    sandbox.as_admin(sandbox.bind, sandbox.HOME / "never-written", f"/proc/{blocked}/cmdline")
    planned = plan(expect=1)
    assert (planned["recommended"]["preselected_pids"], planned["summary"]["unreadable"]) == ([pid], 1)
    threads = []
    for _ in range(2):  # as a watch does
        assert process_triage.plan(min_age=0, sample=0.2).summary.unreadable == 1
        threads.append(threading.active_count())
    assert threads[0] == threads[1]


@pytest.mark.live(root=True)
@pytest.mark.needs("real root")
def test_hidepid_leaves_ones_own_leaks_in_sight():
    sandbox.mount("proc", "/proc", "proc", options="hidepid=2")
    user = {"user": sandbox.USER_ID, "group": sandbox.USER_ID, "extra_groups": [], "env": {"PT_DATA_DIR": "/tmp/state"}}
    stage = "from subprocess import *; print(Popen(['sleep', '600'], stdin=PIPE, stdout=PIPE, stderr=PIPE).pid)"
    pid = int(subprocess.check_output([sys.executable, "-c", stage], **user))
    planned = plan(expect=1, **user)
    assert planned["summary"]["total_scanned"] == 2
    assert planned["recommended"]["preselected_pids"] == [pid]
    apply(planned, "--recommended", expect=2, **user)


def test_without_netlink_a_socket_leak_is_only_listed():
    on_pipes = leak()
    ours, theirs = socket.socketpair()
    on_socket = leak(command=["sh", "-c", "echo ready >&2; exec sleep 600"], stdin=theirs, stdout=theirs)
    ours.close()
    theirs.close()
    assert plan().candidate(on_socket)["recommended_action"] == "kill"
    seccomp.deny(seccomp.SOCKET, errno.EAFNOSUPPORT, first_argument=socket.AF_NETLINK)
    planned = plan(expect=1)
    assert [planned.candidate(pid)["recommended_action"] for pid in (on_pipes, on_socket)] == ["kill", "review"]


def test_no_passwd_entry_and_no_home():
    pid = leak()
    sandbox.as_admin(sandbox.bind, "/dev/null", "/etc/passwd")
    assert plan(expect=1).candidate(pid)
    del os.environ["HOME"]
    assert "PT_DATA_DIR" in plan(expect=21)["error"]["recovery_action"]
    table = pt(*QUICK, expect=0)
    assert str(pid) in table.stdout
    assert "Nothing was saved" in table.stdout + table.stderr
    assert not Path("~").exists()


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_a_state_folder_that_cannot_be_written(trouble):
    STATE.mkdir(parents=True)
    sandbox.as_admin(sandbox.mount, "none", STATE, "tmpfs", 0, "size=1m,mode=777")
    pinned, pid = leak(), leak()
    pt("keep", pinned, expect=0)
    if trouble == "full":
        with suppress(OSError):
            (STATE / "ballast").write_bytes(bytes(1 << 20))
    else:
        (STATE / "state.db").chmod(0o400)
    table = pt(*QUICK, "--format", "json", expect=0)
    assert (table["session_id"], table["recommended"]["preselected_pids"]) == (None, [pid])
    table = pt(*QUICK, expect=0)
    assert str(pid) in table.stdout
    assert "Nothing was saved" in table.stdout + table.stderr


def test_a_damaged_database_is_set_aside_and_the_budget_restarts_empty():
    pid = leak()
    plan()
    damaged = b"not a database" * 999
    (STATE / "state.db").write_bytes(damaged)
    planned = plan(expect=1)
    assert "pins were lost" in planned["warnings"][0]
    assert [path.read_bytes() for path in STATE.glob("state.db.damaged-*")] == [damaged]
    assert apply(planned, "--recommended", expect=4)["error"]["code"] == "BUDGET_EXHAUSTED"
    assert alive(pid)


def test_a_database_from_a_newer_version_is_left_alone():
    plan()
    with closing(sqlite3.connect(STATE / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    shutil.copy(STATE / "state.db", "before.db")
    assert plan(expect=13)["error"]["code"] == "VERSION_MISMATCH"
    assert (STATE / "state.db").read_bytes() == Path("before.db").read_bytes()
