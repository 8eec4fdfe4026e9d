"""What `pt setup` does for each real agent. A scene takes an Observer, and runs in a sandbox of its own."""

import functools
import json
import os
import re
import shutil
import subprocess
import urllib.request
from dataclasses import replace

from tests.agents import jobs, project
from tests.agents.agents import AGENTS, NODE_MODULES
from tests.agents.mock_model import LAST_WORDS, MockModel
from tests.agents.scenes import expect_a_clean_up, waiters
from tests.agents.session import ENDINGS, Session
from tests.support import cli, launchers, processes
from tests.support.sandbox import HOME

READ_ONLY_TOOLS = {"plan", "explain", "verify", "investigate", "local_process_introspect", "ps", "pressure"}
ODD_FOLDER = HOME / 'Zoë\'s "odd" tools'
ELSEWHERE = HOME / "elsewhere"
# The variable that moves an agent's settings, and where each then lies.
MOVES = {
    "claude": ("CLAUDE_CONFIG_DIR", {".claude/settings.json": "settings.json", ".claude.json": ".claude.json"}),
    "codex": ("CODEX_HOME", {".codex/config.toml": "config.toml"}),
    "gemini": ("GEMINI_CLI_HOME", {".gemini": ".gemini"}),
    "opencode": ("XDG_CONFIG_HOME", {".config/opencode/opencode.json": "opencode/opencode.jsonc"}),
}
COMMENTED = {
    "codex": ("config.toml", "#"),
    "gemini": (".gemini/settings.json", "//"),
    "opencode": ("opencode/opencode.jsonc", "//"),
}
# Unlike vite, it outlives the hang-up that ends Gemini CLI's commands.
HARDY_SERVER = jobs.Job(
    "a server that handles SIGHUP",
    "NODE_OPTIONS=--require=./hardy.cjs vite --port 5106 >hardy.log 2>&1",
    "--port 5106",
    port=5106,
)


def set_up(*arguments):
    """By a path that needs quoting."""
    ODD_FOLDER.mkdir(exist_ok=True)
    pt = shutil.copy(cli.PT, ODD_FOLDER)
    subprocess.run([pt, "setup", *arguments, "--yes"], check=True, stdout=subprocess.DEVNULL)


def with_setup(name):
    class SetUp(type(AGENTS[name])):
        def configure(self, *arguments):
            variables = super().configure(*arguments)
            (project.FOLDER / "hardy.cjs").write_text("process.on('SIGHUP', () => {})")
            set_up(name)
            return variables

    return SetUp()


def _move_settings(name):
    variable, moves = MOVES[name]
    for old, new in moves.items():
        (ELSEWHERE / new).parent.mkdir(parents=True, exist_ok=True)
        (HOME / old).rename(ELSEWHERE / new)
    if name in COMMENTED:
        file, mark = COMMENTED[name]
        (ELSEWHERE / file).write_text(f"{mark} mine\n{(ELSEWHERE / file).read_text()}")
    os.environ[variable] = str(ELSEWHERE)


def _tools_offered(agent, model):
    """pt's tools, and whether the user's own server's are among the rest, in one run's requests to the model."""
    model.requests.clear()
    subprocess.run(agent.headless, cwd=project.FOLDER, check=True, timeout=120, **processes.SILENT)
    assert model.finished.is_set()
    offered = json.dumps(model.requests)  # Claude Code names them in a message, and loads each on demand
    ours = re.findall(r"process.triage_+([a-z_]+)", offered)
    for request in model.requests:  # Codex groups them by server
        groups = (tool for tool in request.get("tools") or () if re.search("process.triage", tool.get("name", "")))
        ours += [tool["name"] for group in groups for tool in group.get("tools", ())]
    return set(ours), "read_graph" in offered


def lists_the_tools(observer, *, is_moved):
    agent = AGENTS[observer.agent]
    project.create()
    # An agent may ask its first question before its servers have answered.
    report = f"sleep 5; for each in $(pgrep -f 'tools/[p]t mcp'); do cat /proc/$each/environ; done >{HOME}/environ"
    model = MockModel([agent.call(report)])
    os.environ.update(agent.configure(project.FOLDER, model.url, ["mcp-server-memory"]))
    os.environ.update(PATH=f"{NODE_MODULES / '.bin'}:{os.environ['PATH']}", SHELL="/bin/bash")
    if is_moved:
        _move_settings(agent.name)
    os.environ["PT_DATA_DIR"] = str(HOME / "pins")
    set_up(agent.name, *["--allow-apply"] * is_moved)
    del os.environ["PT_DATA_DIR"]

    tools, has_own_server = _tools_offered(agent, model)
    observer.notes.append(f"offered to the model: {', '.join(sorted(tools))}")
    if tools != READ_ONLY_TOOLS | ({"apply"} if is_moved else set()) or not has_own_server:
        observer.faults.append("the tools are not those of pt and of the user's own server")
    if f"PT_DATA_DIR={HOME}/pins" not in (HOME / "environ").read_text():
        observer.faults.append("PT_DATA_DIR did not reach the server")
    set_up("--undo")
    if _tools_offered(agent, model) != (set(), True):
        observer.faults.append("--undo did not leave the user's own server, and only that")


def _session_with_a_strangers_leak(observer, started, **options):
    session = Session(with_setup(observer.agent), started, **options)
    server = processes.program(
        "flask", "listener = socket.create_server(('127.0.0.1', 0)); print(); signal.pause()", "run"
    )
    marks = launchers.ended_claude("another") if observer.agent == "claude" else {**os.environ, "GEMINI_CLI": "1"}
    stranger = processes.leak(command=server, env=marks, cwd=project.FOLDER)
    for job in session.jobs:
        observer.pids(job)
    return session, stranger


def _expect_only_the_strangers_leak(observer, session, stranger):
    expect_a_clean_up(observer, session)
    if cli.plan()["recommended"]["preselected_pids"] != [stranger]:
        observer.faults.append("another session's leak is not the one clear leak that is left")


def _usual_jobs(name):
    in_background = f"{HARDY_SERVER.command} & until grep -q ready hardy.log; do sleep 0.1; done"
    # Last, so that it inherits the terminals of Gemini CLI's tasks.
    return (*jobs.USUAL[name], replace(HARDY_SERVER, command=in_background))


def leaves_no_server(ending, observer, *, headless=False):
    started = _usual_jobs(observer.agent)
    if headless and observer.agent == "claude":  # it would wait for its tasks
        started = [job for job in started if not job.is_task]
    session, stranger = _session_with_a_strangers_leak(observer, started, headless=headless)
    ending(session)
    _expect_only_the_strangers_leak(observer, session, stranger)


def cleared_then_ended(observer):
    """The server is the first session's, and has a visitor just before the exit."""
    session, stranger = _session_with_a_strangers_leak(observer, _usual_jobs(observer.agent)[-1:])
    session.pane.tmux("send-keys", "-l", "/clear")
    session.wait_for("/clear")
    session.pane.press("Enter")
    session.wait_until(lambda: waiters() and LAST_WORDS not in session.pane.screen(), "a waiter and a new session")
    observer.expect("/clear", ended=(), spared=session.jobs)
    urllib.request.urlopen(f"http://localhost:{HARDY_SERVER.port}/").read()
    session.exit()
    _expect_only_the_strangers_leak(observer, session, stranger)


def _scenes():
    for agent in AGENTS:
        yield agent, "tools", functools.partial(lists_the_tools, is_moved=False)
        yield agent, "tools with moved settings", functools.partial(lists_the_tools, is_moved=True)
    for agent in ("claude", "gemini"):
        for name in ("exit", "closed terminal"):
            yield agent, name, functools.partial(leaves_no_server, ENDINGS[name])
        yield agent, "headless", functools.partial(leaves_no_server, Session.exit, headless=True)
        yield agent, "/clear", cleared_then_ended


SCENES = {f"{agent}, setup: {name}": (agent, scene) for agent, name, scene in _scenes()}
