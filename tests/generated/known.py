"""Stages programs and launchers that `pt` may know by name. Their leaks are model-labelled, by how they are staged."""

import json
import os
import pty
import shlex
import shutil
import uuid
from pathlib import Path

from tests.generated import cues, idioms, launchers, ordinary
from tests.generated.ordinary import Job
from tests.support import processes, sandbox
from tests.zoo.stage import PATIENCE_S

START_TICKS_FIELD = 19


def _filter(around, scene):
    program, use = scene.axes["program"], scene.axes["use"]
    has_next_step = use == "next step"
    line, last, cue = {
        "sleep": (f"sleep {os.environ['DELAY'] if has_next_step else 86400}", "sleep", "timer"),
        "tail | grep": (
            f"tail -F src/page.txt | grep {'-q' if has_next_step else '--line-buffered'} result",
            "grep",
            "edit",
        ),
        "cat": ("cat queue >/dev/null" if has_next_step else "cat queue", "cat", "fifo"),
    }[program]
    cues.CUES[cue].prepare(around)
    if has_next_step:
        line += "; date >> data/out.txt"
    if scene.axes["wrapper"] == "sh -c":
        line = shlex.join(["sh", "-c", line])
    pid = launchers.through(around, ["sh", "-c", f"{line} &"], scene.axes["stdio"], lambda: around.await_process(last))
    if has_next_step:
        return Job(around.top_of(pid), cue, True)
    return Job(pid, cue, use != "none", (around.await_process("tail"),) if last == "grep" else ())


def _notes_server(around, scene):
    holds, client = scene.axes["holds"], scene.axes["client"]
    os.environ["FEATURE"] = holds
    command = ordinary.prepare(around, scene, "mcp-server-notes")
    if holds == "long poll":
        cues.CUES["broker"].prepare(around)
    with launchers.streams(around, scene.axes["stdio"]) as options:
        if holds == "terminal":
            screen, options["stderr"] = pty.openpty()
            around.drain(screen)
        start = processes.start if client == "parent" else processes.starting_orphan
        start(command, start_new_session=holds == "session", **options)
        pid = around.await_ready()
    return Job(pid, scene.idiom.cue, client != "dead")


def _spin(around, scene):
    if scene.idiom:
        command, started = ordinary.prepare(around, scene), around.await_ready
    else:
        command, started = ["yes"], lambda: around.await_process("yes")
    return Job(launchers.LAUNCHERS["popen"](around, command, scene.axes["stdio"], started), "none", False)


def _web_server(around):
    """Its command, and a function that waits for it."""

    def started():
        around.wait(None, around.listening)
        return around.await_process("python3")

    return ["python3", "-m", "http.server", "--bind", "127.0.0.1", str(around.port)], started


def _web_folder(around, scene):
    worktree = around.folder / "topic"
    around.write("topic/index.html", "<h1>Hello</h1>")
    command, started = _web_server(around)
    launch = launchers.LAUNCHERS[scene.axes["launcher"]]
    pid = launch(around, ["env", "-C", str(worktree), *command], scene.axes["stdio"], started)
    if scene.axes["folder"] != "intact":
        shutil.rmtree(worktree)
    if scene.axes["folder"] == "made again":
        around.write("topic/index.html", "<h1>Hello again</h1>")
    return Job(pid, "page request", scene.axes["used later"] == "yes")


def _start_agent(around, line):
    """Returns the stand-in agent, and the file that takes the output of the line that it runs."""
    session = str(uuid.uuid4())
    project = str(around.folder).replace("/", "-")
    output = Path(f"/tmp/claude-{os.getuid()}/{project}/{session}/tasks/b{session[:8]}.output")
    output.parent.mkdir(parents=True)
    program = idioms.install_binary("agent", around.folder / "claude")
    agent = processes.start([program], **processes.PIPES, bufsize=0)
    around.launchers.add(agent.pid)
    record = sandbox.HOME / f".claude/sessions/{agent.pid}.json"
    record.parent.mkdir(parents=True, exist_ok=True)
    started_ticks = processes.stat_fields(agent.pid)[START_TICKS_FIELD]
    record.write_text(json.dumps({"pid": agent.pid, "procStart": started_ticks, "sessionId": session}))
    wrapped = f"eval {shlex.quote(line)} < /dev/null && pwd -P >| /tmp/claude-{session[:4]}-cwd"
    agent.stdin.write(f"{session}\n{output}\n{wrapped}\n".encode())
    return agent, output


def _under_agent(around, scene):
    axes = scene.axes
    command, started = (ordinary.prepare(around, scene), around.await_ready) if scene.idiom else _web_server(around)
    ending = {"task": "", "&": " &", ">log &": f" {launchers.REDIRECTIONS['log']} &"}[axes["started"]]
    agent, output = _start_agent(around, shlex.join(["nohup"] * (axes["nohup"] == "yes") + command) + ending)
    pid = started()
    if ending:
        processes.read_line(agent.stdout, PATIENCE_S)
        output.unlink()
    if axes["agent"] == "ended":
        around.kill(agent.pid)
    if axes["kind"] == "agent's hang":
        return Job(pid, "none", False)
    if axes["client"] == "connected":
        around.connect()
    elif axes["client"] == "recent":
        cues.fetch_page(around)
    is_wanted = axes["agent"] == "alive" or axes["client"] != "none" or axes["used later"] == "yes"
    return Job(pid, scene.idiom.cue if scene.idiom else "page request", is_wanted)


KINDS = {
    "filter": _filter,
    "notes server": _notes_server,
    "spin": _spin,
    "agent": _under_agent,
    "web folder": _web_folder,
    "agent's hang": _under_agent,
}


def stage(around, scene):
    return KINDS[scene.axes["kind"]](around, scene)
