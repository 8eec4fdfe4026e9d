"""Each action and each verify outcome, on real processes."""

import ctypes
import errno
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.support import seccomp
from tests.support.processes import (
    HANG,
    PIPES,
    alive,
    children,
    leak,
    others_alive,
    python,
    read_line,
    reuse_pid,
    start,
    state,
    wait_until,
)
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live
PTRACE_SEIZE, PTRACE_O_TRACEEXIT = 0x4206, 0x40


def outcomes(planned, expect, settle="0"):
    verified = pt("agent", "verify", "--session", planned["session_id"], "--settle", settle, expect=expect)
    return [each["outcome"] for each in verified["action_outcomes"]]


def test_nothing_applied_verifies_as_an_empty_success():
    assert outcomes(plan(), expect=0) == []


def test_pause_and_resume():
    pid = leak(f"os.fork() or signal.pause(); {HANG}")
    family, planned = [pid, *children(pid)], plan()
    apply(planned, "--pids", pid, "--action", "pause", expect=2)
    assert [state(member) for member in family] == ["T", "T"]
    assert outcomes(planned, expect=0) == ["confirmed_stopped"]
    os.kill(family[1], signal.SIGCONT)
    assert outcomes(planned, expect=3) == ["still_running"]
    pt("keep", pid, expect=0)  # resume faces only the identity gate
    apply(planned, "--pids", pid, "--action", "resume", expect=2)
    assert "T" not in [state(member) for member in family]
    assert outcomes(planned, expect=0) == ["confirmed"]


def test_throttle_lowers_every_thread():
    worker = start(
        python(f"import threading; threading.Thread(target=time.sleep, args=[600]).start(); {HANG}"), **PIPES
    )
    read_line(worker.stdout)
    planned = plan()
    (result,) = apply(planned, "--pids", worker.pid, "--action", "throttle", expect=2)["results"]
    threads = [psutil.Process(thread.id) for thread in psutil.Process(worker.pid).threads()]
    assert [(thread.nice(), thread.ionice().ioclass) for thread in threads] == [(19, psutil.IOPRIO_CLASS_IDLE)] * 2
    assert "cannot undo" in result["warnings"][0]
    assert outcomes(planned, expect=0) == ["confirmed"]


def zombie_under(setup):
    code = f"""
        pids = [os.fork() or os._exit(7) for _ in range(3)]
        for pid in pids: os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        {setup}
        print(pids[0])
        while True: signal.pause()
    """
    parent = start(python(code), **PIPES)
    return parent, int(read_line(parent.stdout))


def test_reap_has_the_parent_collect_all_its_zombies():
    parent, zombie = zombie_under("signal.signal(signal.SIGCHLD, lambda *_: os.wait())")
    planned = plan()
    (result,) = apply(planned, "--pids", zombie, "--action", "reap", expect=2)["results"]
    assert result["verification"]["exit_code"] == 7
    assert children(parent.pid) == []
    assert outcomes(planned, expect=0) == ["confirmed_dead"]


def test_reap_names_the_parent_that_must_be_restarted():
    parent, zombie = zombie_under("")
    planned = plan()
    failed = apply(planned, "--pids", zombie, "--action", "reap", expect=3)
    assert (failed["error"]["code"], failed["error"]["details"]["parent_pid"]) == ("ACTION_FAILED", parent.pid)
    assert outcomes(planned, expect=3) == ["still_running"]
    assert "reap" in apply(planned, "--pids", zombie, expect=3)["error"]["recovery_action"]
    assert parent.poll() is None


def test_a_program_that_comes_back_has_respawned():
    keeper = start(["sh", "-c", "while true; do sleep 600; done"])
    (pid,) = wait_until(lambda: children(keeper.pid))
    planned = pt("agent", "apply", "--yes", "--pids", pid, "--sample", "0.1", expect=2)
    assert outcomes(planned, expect=3, settle="60") == ["respawned"]


@pytest.mark.needs("runsv", "sv")
def test_a_supervised_service_cascades_when_killed_and_stays_down_when_stopped():
    os.mkdir("service")
    Path("service/run").write_text("#!/bin/sh\nexec sleep 600\n")
    os.chmod("service/run", 0o755)
    runsv = start(["runsv", "service"])

    def act(action):
        (pid,) = wait_until(lambda: [pid for pid in children(runsv.pid) if psutil.Process(pid).name() == "sleep"])
        return pt("agent", "apply", "--yes", "--pids", pid, "--action", action, "--sample", "0.1", expect=2)

    killed = act("kill")
    assert f"sv stop {os.getcwd()}/service" in killed["results"][0]["warnings"][0]
    assert outcomes(killed, expect=3, settle="60") == ["cascaded"]
    assert outcomes(act("stop"), expect=0, settle="0.3") == ["confirmed_dead"]
    assert Path("service/supervise/stat").read_text() == "down\n"


def test_stop_needs_a_supervisor():
    pid = leak()
    assert "no supervisor" in apply(plan(), "--pids", pid, "--action", "stop", expect=3)["error"]["message"]
    assert alive(pid)


def test_a_reused_number_counts_as_success():
    pid = leak()
    planned = plan()
    apply(planned, "--recommended", expect=2)
    reuse_pid(pid)
    assert outcomes(planned, expect=0) == ["pid_reused"]


def test_a_process_that_cannot_finish_dying_times_out():
    held = start(["sleep", "600"])
    libc = ctypes.CDLL(None)
    assert (
        libc.ptrace(*map(ctypes.c_long, (PTRACE_SEIZE, held.pid, 0, PTRACE_O_TRACEEXIT))) == 0
    )  # holds it at its exit
    planned = plan()
    assert apply(planned, "--pids", held.pid, "--grace", "0", expect=3)["results"][0]["outcome"] == "failed"
    assert outcomes(planned, expect=3) == ["timeout"]


def test_a_term_handler_may_finish_its_cleaning():
    pid = leak(command=["sh", "-c", "trap 'sleep 0.3 && touch cleaned; exit' TERM; echo ready; sleep 600 & wait"])
    apply(plan(), "--pids", pid, "--grace", "10m", expect=2)
    assert Path("cleaned").exists()


@pytest.mark.parametrize(
    "on_term",
    [
        "os.fork() and os._exit(0)",  # the child is an orphan before anyone sees it
        "[os.fork() or (os.setsid(), signal.pause()) for _ in range(20)]",
        "[(time.sleep(0.005), os.fork() or signal.pause()) for _ in range(400)]",  # still forking at the KILL
    ],
)
def test_a_family_that_forks_while_it_is_being_killed(on_term):
    leak(f"signal.signal(signal.SIGTERM, lambda *_: {on_term}); print('ready')\nwhile True: signal.pause()")
    apply(plan(), "--recommended", "--grace", "0.4", expect=2)
    assert others_alive() == set()


def test_families_wait_side_by_side():
    for _ in range(5):
        leak(f"signal.signal(signal.SIGTERM, signal.SIG_IGN); {HANG}")
    planned = plan()
    apply(planned, "--recommended", "--grace", "0.2", expect=2)
    log = pt("agent", "tail", "--session", planned["session_id"], expect=0).stdout
    assert (log.count('"TERM"'), log.count('"KILL"')) == (1, 1)
    assert others_alive() == set()


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.EPERM])
def test_without_pidfd_calls(error):
    for call in (seccomp.PIDFD_OPEN, seccomp.PIDFD_SEND_SIGNAL, seccomp.PIDFD_GETFD):
        seccomp.deny(call, error)
    pid = leak()
    apply(plan(), "--recommended", expect=2)
    assert not alive(pid)


def test_signals_go_through_pidfds():
    pid = leak()
    seccomp.deny(seccomp.KILL)
    apply(plan(), "--recommended", expect=2)
    assert not alive(pid)


def test_reap_goes_on_when_the_parent_collects_the_youngest_first():
    parent, zombie = zombie_under("signal.signal(signal.SIGCHLD, lambda *_: os.waitpid(pids.pop(), 0))")
    apply(plan(), "--pids", zombie, "--action", "reap", expect=2)
    assert children(parent.pid) == []
