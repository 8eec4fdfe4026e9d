"""What the portable host does about all that it cannot see."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import hosts, processes, runs, sandbox
from tests.support.agents import Session
from tests.support.cli import PT, QUICK, plan, pt
from tests.support.launchers import ended_claude
from tests.support.processes import alive, leak, program, python, read_line, start

pytestmark = pytest.mark.live
PAUSES = "print('ready'); signal.pause()"


@hosts.ON_THE_PORTABLE_HOST
def test_what_linux_proves_a_leak_is_only_review_and_clean_leaves_it(host):
    server = program("mcp-server-notes", PAUSES)
    clear = [
        leak(command=["sh", "-c", "echo; exec sleep 600"]),
        leak(command=server),
        leak(command=["sh", "-c", '"$@"; exit', "sh", *server], env=ended_claude("over")),
        processes.homeless_server(5005),
    ]
    assert [each["recommended_action"] for each in plan()["candidates"]] == ["kill"] * len(clear)
    hosts.use(host)
    planned = plan()
    assert {each["pid"]: each["recommended_action"] for each in planned["candidates"]} == dict.fromkeys(clear, "review")
    assert planned.candidate(clear[2])["started_by"]["name"] == "claude"
    assert "does not show" in planned.candidate(clear[1])["action_rationale"]
    assert all("ties" not in planned.candidate(pid)["evidence"]["factors"] for pid in clear[1:])
    assert [each["name"] for each in pt("agent", "pressure")["resources"] if each["used"] is not None] == ["memory"]
    assert "that pt can see" in pt("why", ":5006", expect=10).stderr
    pt("clean", "--yes", *QUICK)
    assert all(map(alive, clear))


@pytest.mark.needs("node")
def test_a_wrapper_with_a_title_and_an_agents_shell_with_a_hidden_environment_are_known():
    hosts.use("mac")
    server = json.dumps(program("mcp-server-notes", PAUSES))
    script = f"process.title = 'npm exec notes'; [c, ...a] = {server}; child_process.spawn(c, a, {{stdio: 'inherit'}})"
    wrapper = leak(command=["node", "-e", script], env=ended_claude("over"))
    leak("print(); os.closerange(0, 3); signal.pause()")
    wrapped = "true && eval 'echo; sleep 600' < /dev/null && pwd -P >| /tmp/cwd"
    shell = leak(command=["bash", "-c", wrapped], env=ended_claude("over"), start_new_session=True)
    planned = plan()
    assert planned.candidate(wrapper)["signature"]
    assert [planned.candidate(pid)["started_by"]["name"] for pid in (wrapper, shell)] == ["claude"] * 2


@hosts.ON_THE_PORTABLE_HOST
def test_an_agent_that_asks_for_its_own_gets_review(host):
    hosts.use(host)
    session = Session("mine", "shop")
    detaches = "os.fork() and os._exit(0); os.setsid(); print(os.getpid()); signal.pause()"
    job = session.start(python(detaches))
    session.start(["sh", "-c", f"{PT} agent plan --mine {' '.join(QUICK)} >plan.json; echo 0"])
    assert f'"pid":{job},' in (text := Path("shop/plan.json").read_text()) and '"kill_recommended":0' in text


@hosts.ON_THE_PORTABLE_HOST
def test_a_session_that_another_process_carries_on_is_not_listed(host):
    hosts.use(host)
    job, resumer = leak(env=ended_claude("resumed")), start(program("claude", PAUSES), stdout=subprocess.PIPE)
    read_line(resumer.stdout)
    record = sandbox.write(f".claude/sessions/{resumer.pid}.json", f'{{"pid": {resumer.pid}, "sessionId": "resumed"}}')
    assert not plan().candidate(job)
    os.utime(record, (0, 0))  # so it was an earlier holder of that PID
    assert plan().candidate(job)["started_by"]["state"] == "ended"


@hosts.ON_THE_PORTABLE_HOST
@pytest.mark.needs("tmux")
def test_a_run_leaves_tmux_and_what_a_person_starts_in_it(host):
    hosts.use(host)
    run = runs.Run("tmux -S /tmp/work new-session -d", runs.background("own"))
    typed = runs.background("persons", through="setsid")
    subprocess.run(["tmux", "-S", "/tmp/work", "new-window", "-c", sandbox.HOME, typed], check=True)
    runs.pid_of("persons")
    assert "holds terminal sessions" in run.finish()
    assert runs.living("own", "persons") == ["persons"] and plan()["summary"]["kill_recommended"] == 0


@hosts.ON_THE_PORTABLE_HOST
@pytest.mark.live(root=True)
@pytest.mark.needs("real root")
def test_under_sudo_the_users_pins_hold_and_to_the_user_roots_processes_are_unknown(host):
    hosts.use(host)
    as_user = {"user": sandbox.USER_ID, "group": sandbox.USER_ID}
    os.chown(sandbox.HOME, sandbox.USER_ID, sandbox.USER_ID)
    users, roots = leak(**as_user), leak(command=program("mcp-server-notes", PAUSES), env=ended_claude("over"))
    pt("keep", users, expect=0, **as_user)
    summary = plan(**as_user)["summary"]
    assert summary["unreadable"] >= 1 and summary["review_recommended"] == 0
    sudo = {"SUDO_UID": str(sandbox.USER_ID), "SUDO_USER": "dev", "PT_DATA_DIR": "/tmp/roots-state"}
    assert "pinned" in pt("kill", users, "--yes", env=sudo).stderr and alive(users) and alive(roots)


def test_a_pin_holds_under_the_other_host_and_after_the_clock_is_set():
    pid = leak()
    pt("keep", pid, expect=0)
    hosts.use("portable")
    booted = [line for line in Path("/proc/stat").read_text().splitlines() if not line.startswith("btime")]
    sandbox.as_admin(sandbox.bind, sandbox.write("stat", "\n".join((*booted, "btime 1000000000\n"))), "/proc/stat")
    assert "pinned" in pt("kill", pid, "--yes").stderr and alive(pid)


def test_an_unknown_host_is_refused():
    assert "Set it to portable" in pt("agent", "plan", env={"PT_HOST": "mac"}, expect=10).stderr
