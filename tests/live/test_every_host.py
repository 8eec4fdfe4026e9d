"""What must hold on the Linux host, on the portable one, and on the portable one with only what a Mac offers."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import hosts, mcp_client, processes, runs, sandbox
from tests.support.agents import Session
from tests.support.cli import PT, QUICK, apply, plan, pt, write_config
from tests.support.launchers import ended_claude
from tests.support.processes import alive, leak, program, python, read_line, start, wait_until
from tests.support.terminal import Terminal
from tests.support.tmux import Pane

pytestmark = [pytest.mark.live, hosts.ON_EVERY_HOST]

PAUSES = "print('ready'); signal.pause()"
SECRET = "ghp_" + "a1B2" * 9


def dev_server(port, *arguments):
    code = f"listener = socket.create_server(('127.0.0.1', {port})); print(os.getpid()); signal.pause()"
    return program("flask", code, "run", *arguments)


def test_an_ended_agents_leftovers_are_listed_under_its_name_and_ended_by_it(host):
    hosts.use(host)
    ended, living = Session("first", "shop"), Session("second", "blog")
    left = [ended.start(dev_server(5001, f"--token={SECRET}")), ended.start(program("mcp-server-notes", PAUSES))]
    wanted = [living.start(dev_server(5002)), living.start(python(PAUSES))]
    wanted.append(processes.orphan(["sleep", "601"], start_new_session=True))
    ended.crash()

    planned = plan()
    assert {each["pid"] for each in planned["candidates"]} == set(left) and SECRET not in planned.stdout
    for pid in left:
        found = planned.candidate(pid)
        assert (found["started_by"]["name"], found["started_by"]["state"]) == ("claude", "ended")
        assert found["recommended_action"] == ("kill" if host == "linux" else "review")
        assert found["blast_radius"]["memory_mb"] > 1
    assert planned.candidate(left[0])["evidence"]["ports"] == [5001]
    assert "claude" in pt(*QUICK).stdout

    groups = pt("agent", "ps", *QUICK[2:])["groups"]
    sessions = [group for group in groups if group["started_by"] and group["started_by"]["name"] == "claude"]
    ports = {
        each["started_by"]["state"]: [port for row in each["families"] for port in row["ports"]] for each in sessions
    }
    assert ports == {"ended": [5001], "running": [5002]}

    pt("kill", "--started-by", "claude", "--yes", *QUICK, expect=0)
    assert not any(map(alive, left)) and all(map(alive, (*wanted, living.pid)))


def test_a_port_or_a_file_names_its_holder_and_a_client_is_seen(host):
    hosts.use(host)
    with open("served.log", "w") as log:
        server = leak(command=dev_server(5003), stderr=log, env=ended_claude("over"))
    for subject in (":5003", "./served.log"):
        assert f"PID {server}" in pt("why", subject, *QUICK[2:], expect=0).stdout
    with socket.create_connection(("127.0.0.1", 5003)):
        found = plan("--deep").candidate(server)
        assert (found["recommended_action"], found["blast_radius"]["risk_level"]) == ("review", "high")
        assert f"PID {os.getpid()}" in found["action_rationale"]
    pt("kill", ":5003", "--yes", expect=0)
    assert not alive(server)


def test_pins_patterns_and_identity_stop_a_kill(host):
    hosts.use(host)
    write_config('protected_patterns = ["nightly"]')
    pinned, matching, replaced = leak(), leak(command=program("nightly", PAUSES)), leak(env=ended_claude("over"))
    pt("keep", pinned, expect=0)
    for pid in (pinned, matching):
        refused = pt("agent", "apply", "--pids", pid, "--yes", *QUICK)
        assert refused["results"][0]["error"]["code"] == "PROTECTED_PROCESS" and alive(pid)

    planned = plan()
    os.kill(replaced, signal.SIGKILL)
    innocent = processes.reuse_pid(replaced)
    assert apply(planned, "--pids", replaced)["error"]["code"] == "IDENTITY_MISMATCH" and alive(innocent.pid)


def test_each_action_takes_effect_and_is_verified(host):
    hosts.use(host)
    code = """
        import subprocess, threading
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=signal.pause).start()
        subprocess.Popen(["sleep", "600"]); print("ready"); signal.pause()
    """
    top = leak(code)
    family = processes.with_descendants([top])
    thread = 0 if host == "mac" else -1  # there a priority is the whole process's
    for action, holds in {
        "pause": lambda pid: processes.state(pid) == "T",
        "resume": lambda pid: processes.state(pid) != "T",
        "throttle": lambda pid: os.getpriority(os.PRIO_PROCESS, int(os.listdir(f"/proc/{pid}/task")[thread])) == 19,
        "kill": lambda pid: not alive(pid),
    }.items():
        done = pt("agent", "apply", "--pids", top, "--action", action, "--grace", "0.1", "--yes", *QUICK)
        assert done["summary"]["successful"] == 1 and all(map(holds, family)), done.stdout
    assert pt("agent", "verify", "--session", done["session_id"], expect=0)["action_outcomes"][0]["outcome"]


def test_introspection_reads_a_log_and_tells_a_state(host):
    hosts.use(host)
    code = f"""
        for _ in range(5): print("ERROR 429 Too Many Requests, token={SECRET}", flush=True)
        print("ready", file=sys.stderr); signal.pause()
    """
    with open("client.log", "w") as log:
        client = start(python(code), stdout=log, stderr=subprocess.PIPE)
    read_line(client.stderr)
    with processes.held_still(client.pid):
        found = pt("agent", "introspect", "--pid", client.pid, expect=0)
    assert "429 Too Many Requests" in found["stdout_tail"] and SECRET not in found.stdout
    assert (found["error_counts"]["rate_limit"], found["diagnosis"]["state"]) == (5, "stopped")
    assert found["snapshot"]["rss_mb"] > 1


def test_the_other_verbs_answer(host):
    hosts.use(host)
    pid = leak(command=program(os.fsdecode(b"mcp-server-\xff"), PAUSES), env=ended_claude("over"))
    processes.start(["true"])  # never collected
    session = plan()["session_id"]
    assert pt("agent", "explain", "--session", session, "--pids", pid).candidate(pid)
    assert pt("agent", "pressure", *QUICK[2:])["resources"][0]["used"] > 0
    assert ("host" in [each["name"] for each in pt("agent", "capabilities")["capabilities"]]) == (host != "linux")
    assert pt("agent", "investigate").code < 2
    pt("agent", "diff", "--base", session, expect=0)
    pt("agent", "export", "--session", session, "--out", "plan.bundle", expect=0)
    assert ("half blind" in pt("check", *QUICK).stdout) == (host != "linux")


def test_the_mcp_server_and_the_review_screen_show_a_leftover(host):
    hosts.use(host)
    pid = leak(command=program("mcp-server-notes", PAUSES), env=ended_claude("over"))
    with mcp_client.connect() as server:
        assert [each["pid"] for each in server.call("plan", min_age=0)["candidates"]] == [pid]
    Terminal("tui", *QUICK, columns=120).wait_for("mcp-server-notes").type("q").finish()


def test_a_run_ends_what_it_left_but_not_what_an_outsider_uses(host):
    hosts.use(host)
    accepts = """peer, _ = listener.accept()
if os.fork(): peer.close(); open("accepted", "w")
else: listener.close()
signal.pause()"""
    has_a_zombie = """import subprocess; os.fork() or os._exit(0); listener = socket.create_server(("127.0.0.1", 5004))
worker = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()"], start_new_session=True)
open("worker.pid", "w").write(str(worker.pid))"""
    local = "listener = socket.socket(socket.AF_UNIX); listener.bind('/tmp/socket'); listener.listen()"
    calls_itself = f"""{local.replace("/socket", "/own")}
if not os.fork(): listener.close(); caller = socket.socket(socket.AF_UNIX); caller.connect("/tmp/own"); signal.pause()
peer = listener.accept()"""
    run = runs.Run(
        runs.background("plain", runs.job("plain", calls_itself)),
        runs.background("detached", through="setsid nohup"),
        runs.background("wrapped", f"({runs.job('wrapped')}; echo done)"),
        runs.background("used", runs.job("used", has_a_zombie), through="setsid"),
        runs.background("local", runs.job("local", local, then=accepts), through="setsid"),
        f"{PT} run --report-only -- sh -c {shlex.quote(runs.background('inner'))} 2>/dev/null",
    )
    bystander, staying = leak(), ["used", "worker", "local"]
    with socket.create_connection(("127.0.0.1", 5004)), socket.socket(socket.AF_UNIX) as client:
        client.connect("/tmp/socket")
        wait_until(Path("accepted").exists)
        report = run.finish()
        assert runs.living("plain", "detached", "wrapped", "inner", *staying) == staying, report
    assert alive(bystander) and runs.section(report, "left").count("is connected") == 2
    assert plan().candidate(runs.pid_of("used"))["recommended_action"] != "kill"


def test_a_pin_covers_the_rest_of_its_pipeline_and_a_job_from_a_closed_editor_stays(host):
    hosts.use(host)
    shutil.copy("/bin/bash", "gvim")
    typed = runs.background("typed", through="nohup")
    Path("typed").write_text(f"set -m; {typed}; until test -e go; do sleep 0.01; done")
    run = runs.Run(
        f"{runs.job('logged')} | tee job.log >/dev/null &",
        f"{runs.job('producer')} | {runs.job('consumer')} >/dev/null &",
        "(setsid ./gvim typed >/dev/null 2>&1 & echo $! >editor.pid)",
    )
    pt("keep", runs.pid_of("logged"), runs.pid_of("consumer"), expect=0)
    jobs = [runs.pid_of("typed"), runs.pid_of("producer"), *processes.children(run.command_pid)]
    Path("go").touch()
    processes.wait_for_exit(runs.pid_of("editor"))
    run.finish()
    assert all(map(alive, jobs))


def test_the_leftovers_of_a_run_that_was_killed_are_kill_once_its_command_ends(host):
    hosts.use(host)
    run = runs.Run(runs.background("job", through="setsid"))
    run.kill_pt()
    assert plan()["summary"]["kill_recommended"] == 0
    run.end_command()
    assert plan().candidate(runs.pid_of("job"))["started_by"]["name"] == "pt-run"
    pt("clean", "--yes", *QUICK, expect=0)
    assert not runs.living("job")


def test_a_run_passes_on_status_and_signals(host):
    hosts.use(host)
    for script, status in {"echo $PT_RUN_ID": 0, "exit 3": 3, "kill $$": -signal.SIGTERM}.items():
        done = pt("run", "--", "sh", "-c", script, expect=status)
        assert bool(done.stdout.strip()) == (status == 0) and not done.stderr
    pt("run", "--", "no-such-command", expect=127)
    run = start([PT, "run", "--", *python(PAUSES)], stdout=subprocess.PIPE)
    read_line(run.stdout)
    run.send_signal(signal.SIGHUP)
    assert run.wait(30) == -signal.SIGHUP and not processes.children(run.pid)


@pytest.mark.needs("tmux")
def test_a_run_at_a_terminal_is_interrupted_once_and_can_be_suspended(host):
    hosts.use(host)
    code = """
        seen = []
        signal.signal(signal.SIGINT, lambda *_: (seen.append(1), print("interrupted")))
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(f"{len(seen)} in all"))
        signal.signal(signal.SIGCONT, lambda *_: print("going on"))
        open("run.pid", "w").write(str(os.getppid())); print("ready")
        while True: time.sleep(0.05)
    """
    pane = Pane(100, 30)
    pane.run(f"{PT} run -- {' '.join(program('job.py', code))}")
    pane.wait_for("ready")
    pane.press("C-c")
    pane.wait_for("interrupted")
    pane.press("C-z")
    pane.wait_for("Stopped")
    pane.run("fg")
    pane.wait_for("going on")
    os.kill(runs.pid_of("run"), signal.SIGUSR1)
    pane.wait_for("1 in all")
    pane.run(f"{PT} run -- timeout 60 sh -c 'echo a$((1+1)); read -r word; echo got $word'")
    pane.wait_for("a2")
    pane.run("this")
    pane.wait_for("got this")


def test_setup_registers_the_server(host):
    hosts.use(host)
    pt("setup", "claude", "--yes", expect=0)
    assert json.loads((sandbox.HOME / ".claude.json").read_text())["mcpServers"]["process-triage"]["command"] == PT
