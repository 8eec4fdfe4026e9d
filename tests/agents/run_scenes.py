"""Each real agent under `pt run`, and asking for its own processes. Scenes have the form of those in scenes.py."""

import functools
import json
import os
import signal
import socket
import subprocess
from dataclasses import replace

from tests.agents import jobs, project
from tests.agents.agents import AGENTS
from tests.agents.session import MOVE_TASKS, Session
from tests.support import cli, processes

AGENTS_TMUX = ("tmux", "-L", "work")
TMUX = jobs.Job("tmux server", f"{' '.join(AGENTS_TMUX)} new-session -d", "^tmux -L work", "tmux -L work")


def _server(name, port, form, first="pass"):
    listens = f's = socket.create_server(("127.0.0.1", {port}))'
    code = f"import os, signal, socket; {first}; {listens}; print(1); signal.pause()"
    command = form.format(f"python3 -uc '{code}'")
    return jobs.Job(name, f"{command} >{port}.log 2>&1 & {jobs.until_logged(f'{port}.log')}", f", {port}", port=port)


IN_USE = _server("server with a client", 5110, "setsid {}")
NO_ENVIRONMENT = _server("env -i", 5111, 'setsid env -i PATH="$PATH" {}')
FORKED_TWICE = _server("double fork", 5112, "{}", "os.fork() and exit(); os.setsid(); os.fork() and exit()")


def _session(agent):
    """The tmux server comes first, so that every other job might have been started in it."""
    started = (TMUX, *jobs.USUAL[agent], IN_USE, NO_ENVIRONMENT, FORKED_TWICE)
    return Session(AGENTS[agent], started, headless=agent == "codex", under_run=True)


def _persons_job(session, name, port, form):
    job = _server(f"a person's {name}", port, form)
    keys = ["send-keys", f"{job.command}; exit", "Enter"]
    subprocess.run([*AGENTS_TMUX, "new-window", "-c", project.FOLDER, ";", *keys], check=True)
    session.wait_until(job.is_ready, job.name)
    return job


def _wait_for_the_run(session):
    session.wait_until(lambda: not processes.alive(session.run_pid), "pt run to end")
    return session.pane.tmux("capture-pane", "-p", "-J", "-S", "-")


def _expect_only(observer, actor, before, spared):
    """Of all processes, and not only the known jobs."""
    observer.expect(actor, ended=(), spared=spared)
    allowed = before.union(*map(observer.pids, spared))
    lines = {pid: line for pid, line in jobs.command_lines().items() if pid not in allowed and processes.alive(pid)}
    observer.faults += [f"{actor} left {line[:100]!r}" for line in lines.values()]


def sigkilled(kills_the_run_too, observer):
    session = _session(observer.agent)
    outside = set(jobs.command_lines()) - set(processes.with_descendants([session.run_pid]))
    persons = [_persons_job(session, "nohup job", 5120, "nohup {}")]
    persons.append(_persons_job(session, "env -i job", 5121, 'env -i PATH="$PATH" nohup {}'))
    with socket.create_connection(("127.0.0.1", IN_USE.port)):
        observer.notes.append(f"{len(processes.descendants(session.run_pid))} processes ran under pt run")
        if kills_the_run_too:
            os.kill(session.run_pid, signal.SIGKILL)
        session.sigkill()
        report = _wait_for_the_run(session)
        persons.append(_persons_job(session, "later job", 5122, "setsid {}"))
        if not kills_the_run_too:
            left = report.rpartition("pt run: left")[2]
            named = (job for job in (TMUX, IN_USE) if f"PID {observer.pids(job)[0]} " not in left)
            observer.faults += [f"pt run did not name {job.name}:\n{report}" for job in named]
            _expect_only(observer, "pt run", outside, [TMUX, IN_USE, *persons])
        cli.pt("clean", "--yes", "--min-age", "0", expect=0)
        _expect_only(observer, "pt clean", outside, [TMUX, IN_USE, *persons])


def handed_on(observer):
    """Claude Code moves its tasks to the background. Codex's daemon has owned them from the start."""
    session = Session(AGENTS[observer.agent], jobs.USUAL[observer.agent], under_run=True)
    tasks = [job for job in session.jobs if job != jobs.MCP_SERVER]
    first_server = jobs.MCP_SERVER.pids() if observer.agent == "claude" else []
    session.exit(MOVE_TASKS)
    report = _wait_for_the_run(session)
    observer.expect("pt run", ended=(), spared=tasks)
    if any(map(processes.alive, first_server)):
        observer.faults.append("pt run left the MCP server of the session before the move")
    if "own daemon" not in report:
        observer.faults.append(f"pt run did not name the daemon:\n{report}")


def ends_its_own(observer):
    """Gemini CLI leaves no sign of the session on an orphan, so there those are only listed."""
    usual = [job for job in jobs.USUAL[observer.agent] if job != jobs.MCP_SERVER]
    ports = " ".join(f":{job.port:04X}" for job in usual if job.port)
    all_listen = f"for port in {ports}; do until grep -q $port /proc/net/tcp*; do sleep 0.1; done; done"
    ask = jobs.Job(
        "pt", f"{all_listen}; pt agent plan --mine >plan.json; pt agent apply --mine --recommended --yes", ""
    )
    started = (*(replace(job, port=0, worker="") for job in usual), ask, jobs.MCP_SERVER)
    Session(AGENTS[observer.agent], started, headless=observer.agent == "codex")
    rows = json.loads((project.FOLDER / "plan.json").read_text())["candidates"]
    unsure = [job for job in usual if job.is_detached and observer.agent == "gemini"]
    observer.notes.append(f"{len(rows)} families listed for {len(usual)} jobs")
    if [row["recommended_action"] for row in rows].count("review") != len(unsure) or len(rows) < len(usual):
        observer.faults.append(f"its plan is {[(row['cmd_short'], row['reason']) for row in rows]}")
    observer.expect("--mine", ended=[job for job in usual if job not in unsure], spared=[jobs.MCP_SERVER, *unsure])


def _scenes():
    for agent in AGENTS:
        yield agent, "ends its own", ends_its_own
        yield agent, "SIGKILL under pt run", functools.partial(sigkilled, False)
        yield agent, "SIGKILL with pt run", functools.partial(sigkilled, True)
    for agent in ("claude", "codex"):
        yield agent, "handed on under pt run", handed_on


SCENES = {f"{agent}, {name}": (agent, scene) for agent, name, scene in _scenes()}
