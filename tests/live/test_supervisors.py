"""A supervised process gets the command that stops it for good; a leak that inherited its markers gets none.

supervisord, runit, pm2 and `systemd --user` are real. For containers, a real PID namespace is given the cgroup text
that each engine writes; tests/machine has real engines.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import processes, sandbox, warm_cli
from tests.support.cgroups import become_a_logged_in_user, put_in_cgroup
from tests.support.processes import output_of, wait_until
from tests.support.sandbox import write

POD = "1c2d3e4f-0a1b-4c5d-8e9f-a0b1c2d3e4f5"
SERVICE = """
import os, subprocess, time
if not os.fork():
    leak = subprocess.Popen(["sleep", "600"], stdin=-1, stdout=-1, stderr=-1)
    print(leak.pid, file=open("/tmp/home/leak.pid", "w"), flush=True)
    os._exit(0)
os.wait()
print(os.getpid(), file=open("/tmp/home/service.pid", "w"), flush=True)
time.sleep(600)
"""


def service_command():
    """A service that leaks one child as it starts."""
    return f"{sys.executable} -S {write('service.py', SERVICE)}"


def pid_in(name):
    path = sandbox.HOME / name
    return int(wait_until(lambda: path.exists() and path.read_text(), name, timeout_s=60))


def explain(pid):
    return warm_cli.pt("agent", "explain", "--pid", pid)["candidate"]


def check_supervision(expected_type):
    service, leak = pid_in("service.pid"), pid_in("leak.pid")
    plan = warm_cli.plan()
    assert plan["recommended"]["preselected_pids"] == [leak]
    assert not plan.candidate(leak)["supervisor"]["detected"]
    assert plan.candidate(leak)["supervisor"]["supervisor_command"] is None
    assert plan.candidate(service) is None

    supervisor = explain(service)["supervisor"]
    assert supervisor["detected"]
    assert expected_type in supervisor["type"]
    subprocess.run(supervisor["supervisor_command"], shell=True, check=True, cwd="/", stdout=subprocess.DEVNULL)
    wait_until(lambda: not processes.alive(service), "the service to stop")
    return service


@pytest.mark.live
@pytest.mark.needs("supervisord")
def test_supervisord():
    config = write(
        "my conf/supervisord.conf",
        f"""
[supervisord]
[unix_http_server]
file=/tmp/home/supervisor.sock
[supervisorctl]
serverurl=unix:///tmp/home/supervisor.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[group:site]
programs=web
[program:web]
command={service_command()}
autorestart=true
startsecs=0
""",
    )
    processes.orphan(["supervisord", "-n", "-c", "my conf/supervisord.conf"], start_new_session=True)
    check_supervision("supervisord")
    assert "STOPPED" in output_of("supervisorctl", "-c", config, "status", "site:web")


@pytest.mark.live
@pytest.mark.needs("runsvdir")
def test_runit():
    folder = Path(write("services/my web/run", f"#!/bin/sh\nexec {service_command()}\n", 0o755)).parent
    processes.orphan(["runsvdir", "services"], start_new_session=True)
    check_supervision("runit")
    wait_until(lambda: output_of("sv", "status", folder).startswith("down:"), "runit to hold it down")


@pytest.mark.live
@pytest.mark.needs("pm2")
def test_pm2_with_a_home_of_its_own():
    interpreter, _, script = service_command().split()
    pm2 = ["env", "PM2_HOME=/tmp/home/other-pm2", "PM2_DISABLE_VERSION_CHECK=true", "pm2"]
    write("other-pm2/touch", "0")  # without this mark of an earlier run, pm2 asks its makers for news
    output_of(*pm2, "start", script, "--interpreter", interpreter)
    check_supervision("pm2")
    assert '"status":"stopped"' in output_of(*pm2, "jlist")


@pytest.mark.live(root=True)
@pytest.mark.needs("real root", "systemctl", "/lib/systemd/systemd")
def test_systemd_user_manager(fresh_cgroup):
    become_a_logged_in_user(fresh_cgroup)
    write("units/basic.target", "[Unit]\n")
    write("units/default.target", "[Unit]\nWants=web.service\n")
    write("units/web.service", f"[Service]\nExecStart={service_command()}\nRestart=always\nStandardOutput=null\n")
    environment = {**os.environ, "SYSTEMD_UNIT_PATH": str(sandbox.HOME / "units")}
    manager = processes.orphan(["/lib/systemd/systemd", "--user"], env=environment, start_new_session=True)
    pid_in("service.pid")
    assert pid_in("leak.pid") in processes.children(manager)
    check_supervision("systemd")
    assert output_of("systemctl", "--user", "is-active", "web.service").strip() == "inactive"


@pytest.mark.live
@pytest.mark.needs("unshare")
def test_only_a_containers_first_process_is_supervised():
    pod = f"/kubepods.slice/kubepods-pod{POD.replace('-', '_')}.slice"
    graceful = "crictl stop --timeout 30"
    commands = {
        "/system.slice/docker-{}.scope": "docker stop",
        "/docker/{}": "docker stop",
        "/machine.slice/libpod-{}.scope/container": "podman stop",
        "/system.slice/ci-runner.service/libpod-payload-{}": "podman stop",
        pod + "/cri-containerd-{}.scope": graceful,
        pod + "/crio-{}.scope": graceful,
        f"/kubepods/burstable/pod{POD}/{{}}": graceful,
    }
    expected = {}
    for number, (cgroup, command) in enumerate(commands.items()):
        shim = processes.start(["unshare", "-rpf", "sleep", "600"])
        [first] = wait_until(functools.partial(processes.children, shim.pid))
        put_in_cgroup(first, cgroup.format(its_id := f"{number}f" * 32))
        expected[first] = f"{command} {its_id[:12]}"
    put_in_cgroup(leak := processes.leak(), f"/docker/{'1f' * 32}")

    no_engines = {"PATH": "/nowhere"}
    reply = warm_cli.pt("agent", "explain", "--pids", ",".join(map(str, (*expected, leak))), env=no_engines)
    assert {pid: reply.candidate(pid)["supervisor"]["supervisor_command"] for pid in expected} == expected
    assert not reply.candidate(leak)["supervisor"]["detected"]


@pytest.mark.live
def test_only_the_main_process_of_a_system_unit_is_supervised():
    main = processes.orphan(["sh", "-c", "SYSTEMD_EXEC_PID=$$ exec sleep 600"], start_new_session=True)
    wait_until(lambda: Path(f"/proc/{main}/comm").read_text() == "sleep\n")
    leak = processes.leak(env={**os.environ, "SYSTEMD_EXEC_PID": str(main), "INVOCATION_ID": "5f" * 16})
    for pid in (main, leak):
        put_in_cgroup(pid, "/system.slice/ci-runner.service")

    assert explain(main)["supervisor"]["supervisor_command"] == "systemctl stop ci-runner.service"
    plan = warm_cli.plan()
    assert plan["recommended"]["preselected_pids"] == [leak]
    assert not plan.candidate(leak)["supervisor"]["detected"]
