"""Runs the command in each file under deploy/, and validates the files as far as that needs no cluster."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import sandbox
from tests.support.cli import PT, pt
from tests.support.launchers import ended_claude
from tests.support.processes import age_everything, alive, leak, program, python, read_line, start, wait_until

pytestmark = pytest.mark.live
DEPLOY = sandbox.CHECKOUT / "deploy"


def with_metrics_here(arguments):
    return ["pt.prom" if word.endswith(".prom") else word for word in arguments]


def old_leak():
    pid = leak()
    age_everything(3600)
    return pid


@pytest.mark.needs("systemd-analyze")
def test_the_units_verify_and_their_command_reports():
    for unit in (DEPLOY / "systemd").iterdir():
        Path(unit.name).write_text(unit.read_text().replace("/usr/local/bin/pt", PT))
    verified = subprocess.run(
        ["systemd-analyze", "verify", "./pt-watch.service", "./pt-watch.timer"], capture_output=True
    )
    assert (verified.returncode, verified.stderr) == (0, b"")
    command = shlex.split(re.search(r"^ExecStart=(.*)", Path("pt-watch.service").read_text(), re.M)[1])
    pid = old_leak()
    assert f" new {pid} " in pt(*with_metrics_here(command[1:]), expect=0).stdout


def test_the_node_problem_detector_rule():
    config = json.loads((DEPLOY / "node-problem-detector/pt-monitor.json").read_text())
    (rule,), (condition,) = config["rules"], config["conditions"]
    assert rule["condition"] == condition["type"]
    pt(*rule["args"], expect=0)
    old_leak()
    pt(*rule["args"], expect=1)


def test_the_daemonset_command():
    manifest = yaml.safe_load((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    pod = manifest["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["hostPID"]
    assert {mount["name"] for mount in container["volumeMounts"]} == {volume["name"] for volume in pod["volumes"]}
    pid = old_leak()
    assert f" new {pid} " in pt(*with_metrics_here(container["args"]), "--once", expect=0).stdout


def test_the_ci_step_cleans_only_its_workspace():
    Path("job").mkdir()
    inside, outside = leak(cwd="job"), leak()
    subprocess.run([DEPLOY / "hooks/ci-last-step.sh"], cwd="job", stdin=subprocess.DEVNULL, check=True)
    assert (alive(inside), alive(outside)) == (False, True)


def test_the_ci_step_ends_what_its_own_job_left_and_spares_another_jobs():
    ours, theirs = ({**os.environ, "RUNNER_TRACKING_ID": job} for job in ("github_1", "github_2"))
    start(program("Runner.Worker", "time.sleep(600)"))
    server = python("listener = socket.create_server(('127.0.0.1', 0)); print('ready'); time.sleep(600)")
    own, other = leak(command=["nohup", *server], env=ours), leak(command=server, env=theirs)
    pt("clean", "--yes", "--min-age", "0", env=ours, expect=0)
    assert alive(own)
    subprocess.run([DEPLOY / "hooks/ci-last-step.sh"], stdin=subprocess.DEVNULL, env=ours, check=True)
    assert (alive(own), alive(other)) == (False, True)


def test_the_ci_step_works_in_a_container_job_which_has_no_tracking_id():
    marks = {**os.environ, "GITHUB_RUN_ID": "7"}
    pid = leak("print('ready'); time.sleep(600)", env=marks)
    subprocess.run([DEPLOY / "hooks/ci-last-step.sh"], stdin=subprocess.DEVNULL, env=marks, check=True)
    assert not alive(pid)


def test_the_ci_step_spares_what_a_job_deployed():
    server = python("listener = socket.create_server(('127.0.0.1', 0)); print('ready'); time.sleep(600)")
    job = python("print('ready'); time.sleep(600)")
    gitlab, jenkins = {**os.environ, "CI_JOB_ID": "7"}, {**os.environ, "BUILD_ID": "8", "JENKINS_NODE_COOKIE": "a"}
    deployed = [leak(command=server, env=gitlab), leak(command=server, env={**jenkins, "BUILD_ID": "keep"})]
    left = [leak(command=job, env=gitlab), leak(command=server, env=jenkins)]
    for marks in (gitlab, jenkins):
        subprocess.run([DEPLOY / "hooks/ci-last-step.sh"], stdin=subprocess.DEVNULL, env=marks, check=True)
    assert [pid for pid in deployed + left if alive(pid)] == deployed


def test_the_exit_hook_returns_at_once_and_cleans_after_its_owner():
    Path("project").mkdir()
    elsewhere = leak()
    agent = """
        import subprocess
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        server = subprocess.Popen([sys.executable, "-uc", "import signal; print(); signal.pause()"], **pipes)
        server.stdout.readline()
        subprocess.run([sys.argv[1], str(os.getpid())], capture_output=True, check=True)
        print(server.pid)
        sys.stdin.read()
        os._exit(0)
    """
    hook = DEPLOY / "hooks/agent-exit.sh"
    owner = start(python(agent, hook), cwd="project", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    server = int(read_line(owner.stdout))
    wait_until(waits_for_a_process, "pt to wait for the owner")
    assert alive(server)
    owner.communicate()
    wait_until(lambda: not alive(server), "the hook to end the server")
    assert alive(elsewhere)


def test_the_exit_hook_cleans_its_folder_after_an_owner_that_has_gone_and_spares_another_agents_leak():
    Path("project").mkdir()
    unmarked, anothers = leak(cwd="project"), leak(cwd="project", env=ended_claude("another"))
    owner = start(["true"])
    owner.wait()
    subprocess.run([DEPLOY / "hooks/agent-exit.sh", str(owner.pid), "project"], stdin=subprocess.DEVNULL, check=True)
    log = sandbox.HOME / ".local/state/pt-exit-hook.log"
    wait_until(lambda: log.exists() and "Acted on" in log.read_text(), "the hook to act")
    assert (alive(unmarked), alive(anothers)) == (False, True)


def waits_for_a_process():
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if b"--after" in (folder / "cmdline").read_bytes():
                return any("pidfd" in os.readlink(link) for link in (folder / "fd").iterdir())
        except OSError:
            continue
    return False
