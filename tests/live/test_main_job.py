"""Find the leaks among look-alikes, end them, and prove it."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import seccomp
from tests.support.cli import apply, plan, pt
from tests.support.processes import (
    PIPES,
    alive,
    children,
    descendants,
    homeless_server,
    leak,
    orphan,
    python,
    read_line,
    start,
    state,
    wait_channel,
    wait_until,
)

NODE_SERVER = "process.stdin.resume(); setInterval(() => {}, 1000); console.log('ready')"
POOL = """
    import concurrent.futures
    pool = concurrent.futures.ProcessPoolExecutor(3)
    list(pool.map(abs, range(9)))
    print(*pool._processes)
    time.sleep(600)
"""
SERVER = """
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    print("ready")
    while True:
        client = listener.accept()[0]
        while data := client.recv(9):
            client.send(data)
"""
SPINNER = """
    print("ready")
    while True:
        try: os.write(1, b"x")
        except OSError: pass
"""
DEAF = "signal.signal(signal.SIGTERM, signal.SIG_IGN); print('ready'); signal.pause()"


def stage_wanted():
    subprocess.run(["tmux", "new-session", "-d", "sleep 600"], check=True)
    tmux = int(subprocess.check_output(["tmux", "display-message", "-p", "#{pid}"]))
    agent = int(subprocess.check_output(["ssh-agent", "-s"], text=True).split("SSH_AGENT_PID=")[1].split(";")[0])
    nohup = leak(command=["nohup", *python("print('ready'); time.sleep(600)")])
    master, terminal = os.openpty()
    orphan(["sh", "-c", "sleep 7200 && backup & echo $!"], stdin=terminal, stdout=terminal, stderr=terminal)
    delayed = int(read_line(master))
    os.close(master)
    os.close(terminal)
    served = leak(command=python(SERVER, "8001"))
    return [tmux, agent, nohup, delayed, served], socket.create_connection(("127.0.0.1", 8001))


def stage_leaks():
    Path("mcp-server.js").write_text(NODE_SERVER)
    wrapped = leak(command=["sh", "-c", "node mcp-server.js; exit"])
    owner = start(python(POOL), **PIPES)
    workers = [int(pid) for pid in read_line(owner.stdout).split()]
    wait_until(lambda: all(wait_channel(pid) != "0" for pid in workers))
    owner.kill()
    owner.wait()
    for pipe in (owner.stdin, owner.stdout, owner.stderr):
        pipe.close()
    homeless = homeless_server(8002)
    stopped = leak(command=["sh", "-c", "echo; exec sleep 600"])
    wait_until(lambda: "sleep" in wait_channel(stopped))
    os.kill(stopped, signal.SIGSTOP)
    return [wrapped, min(workers), homeless, leak(SPINNER, spins=True), leak(DEAF), stopped], workers


def check_the_main_job(*flags):
    wanted, client = stage_wanted()
    leaks, workers = stage_leaks()
    everyone = {*workers, *leaks, *(pid for top in leaks for pid in descendants(top))}
    wanted += [pid for top in wanted for pid in descendants(top)]

    planned = plan(*flags, expect=1)
    assert sorted(planned["recommended"]["preselected_pids"]) == sorted(leaks)
    assert "server.js" in planned.candidate(leaks[0])["cmd_short"]
    assert {planned.candidate(pid)["pid"] for pid in workers} == {min(workers)}

    applied = apply(planned, "--recommended", "--grace", "0.3", expect=2)
    assert applied["summary"]["successful"] == len(leaks)
    assert not any(map(alive, everyone))

    verified = pt("robot", "verify", "--session", planned["session_id"], "--settle", "0.1", expect=0)
    assert {each["outcome"] for each in verified["action_outcomes"]} == {"confirmed_dead"}
    assert [port for each in verified["action_outcomes"] for port in each["resources_freed"]["ports"]] == [8002]
    socket.create_server(("127.0.0.1", 8002)).close()
    assert {state(pid) for pid in wanted} == {"S"}
    client.send(b"hello")
    assert client.recv(9) == b"hello"


@pytest.mark.live
@pytest.mark.needs("node", "tmux", "ssh-agent")
def test_as_an_ordinary_user():
    check_the_main_job()


@pytest.mark.live(root=True)
@pytest.mark.needs("node", "tmux", "ssh-agent")
def test_as_root():
    check_the_main_job("--include-root")


@pytest.mark.live
@pytest.mark.needs("node", "tmux", "ssh-agent")
def test_where_pidfd_getfd_is_denied():
    seccomp.deny(seccomp.PIDFD_GETFD)
    check_the_main_job()


@pytest.mark.live
def test_a_zombie_is_reported_with_its_parent():
    parent = start(python("os.fork() or os._exit(0); time.sleep(600)"))
    (zombie,) = wait_until(lambda: [pid for pid in children(parent.pid) if state(pid) == "Z"])
    candidate = plan(expect=1).candidate(zombie)
    assert (candidate["classification"], candidate["suggested_action"]) == ("zombie", "reap")
    assert candidate["ppid"] == parent.pid
    assert f"PID {parent.pid}" in candidate["action_rationale"]


@pytest.mark.live(root=True)
def test_roots_leak_needs_naming_or_the_flag():
    named, flagged = leak(), leak()
    planned = plan(expect=1)
    assert planned.candidate(named)["recommended_action"] == "review"
    assert "--include-root" in planned.candidate(named)["action_rationale"]
    apply(planned, "--recommended", expect=0)
    apply(planned, "--pids", named, expect=2)
    assert (alive(named), alive(flagged)) == (False, True)
    apply(plan("--include-root"), "--recommended", expect=2)
    assert not alive(flagged)


@pytest.mark.live
def test_looking_does_not_harm_a_pipe_with_async_input():
    seccomp.deny(seccomp.PIDFD_GETFD)
    pid = leak("""
        import fcntl
        print("ready")
        sys.stdin.read()
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        time.sleep(600)
    """)
    wait_until(lambda: "sleep" in wait_channel(pid))
    assert plan().candidate(pid)["recommended_action"] == "review"
    assert alive(pid)
