"""`--mine`: an agent asks what it has itself left running, and ends that. `make test-agents` has the real ones ask."""

import json
import os
import shlex
import socket
import subprocess

import pytest

from tests.support import cli, mcp_client, processes, sandbox
from tests.support.cli import pt
from tests.support.launchers import ended_claude
from tests.support.runs import background, job, living, pid_of, server

pytestmark = pytest.mark.live

MINE = ("--mine", "--sample", "0.2")


def become(agent, **markers):
    """The test itself plays the agent."""
    sandbox.retitle(agent.encode())
    os.environ.update(markers)


def become_claude():
    become("claude", CLAUDECODE="1", CLAUDE_PID=str(os.getpid()), CLAUDE_CODE_SESSION_ID="ours")


def call(text, env=None):
    subprocess.run(["sh", "-c", text], stdin=subprocess.DEVNULL, start_new_session=True, check=True, env=env)


def task(name, command=None, **options):
    processes.start(shlex.split(command or job(name)), start_new_session=True, **options)
    pid_of(name)


def verdicts(plan, *names):
    found = {row["pid"]: row["recommended_action"] for row in plan["candidates"]}
    assert found.keys() <= set(map(pid_of, names))
    return {name: found[pid_of(name)] for name in names if pid_of(name) in found}


def test_it_reaches_the_agents_own_jobs_and_nothing_else():
    call(background("earlier_session", through="nohup"), ended_claude("earlier"))
    other = processes.start(processes.program("claude", "signal.pause()"))
    become_claude()
    call(background("other_session", through="nohup"), {**os.environ, "CLAUDE_PID": str(other.pid)})
    call(background("typed_in_tmux", through="nohup"), {**os.environ, "TMUX": "/tmp/work,1,0"})
    for name in ("detached", "pinned"):
        call(background(name, through="nohup"))
    task("task")
    task("in_use", server("in_use", 8000))
    task("mcp_server", stdin=subprocess.PIPE)
    others = ["earlier_session", "other_session", "typed_in_tmux", "mcp_server", "in_use", "pinned"]
    assert pt("agent", "plan", *cli.QUICK, "--only", "kill")["candidates"] == []

    with socket.create_connection(("127.0.0.1", 8000)):
        plan = pt("agent", "plan", *MINE, expect=1)
        expected = {"detached": "kill", "task": "kill", "pinned": "kill", "in_use": "review"}
        assert verdicts(plan, "detached", "task", *others) == expected
        pt("keep", pid_of("pinned"), expect=0)
        applied = cli.apply(plan, "--recommended", expect=4)
    assert [each["gate"] for each in applied["results"] if each["gate"]] == ["not_protected"]
    assert living("detached", "task", *others) == others
    assert pt("agent", "capabilities")["budget"]["balance"] < 0.2


def test_without_a_session_id_only_the_agents_children_are_surely_its_own():
    become("gemini", GEMINI_CLI="1")
    call(background("orphan", through="nohup"))
    task("task")
    assert verdicts(pt("agent", "plan", *MINE), "orphan", "task") == {"orphan": "review", "task": "kill"}


def test_another_caller_cannot_apply_an_agents_plan():
    become_claude()
    call(background("job", through="nohup"))
    plan = pt("agent", "plan", *MINE, expect=1)
    command = json.dumps([cli.PT, "agent", "apply", "--session", plan["session_id"], "--recommended", "--yes"])
    other = processes.start(processes.program("claude", f"import subprocess; sys.exit(subprocess.call({command}))"))
    assert other.wait(60) == 4
    assert living("job") == ["job"]


def test_outside_an_agent_it_is_an_error_and_never_means_everything():
    leak = processes.leak()
    assert "--started-by" in pt("agent", "plan", *MINE, expect=10)["error"]["recovery_action"]
    cli.apply(cli.plan(), "--recommended", "--mine", expect=0)
    assert processes.alive(leak)


def test_through_mcp():
    become_claude()
    call(background("job", through="nohup"))
    with mcp_client.connect("--allow-apply") as connection:
        plan = connection.call("plan", mine=True)
        assert verdicts(plan, "job") == {"job": "kill"}
        assert connection.call("apply", session_id=plan["session_id"])["summary"]["successful"] == 1
    assert living("job") == []
