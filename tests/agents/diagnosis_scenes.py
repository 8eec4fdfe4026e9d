"""Each real agent at rest, with an API that hangs, and with one that answers 429; in tmux and out of it."""

import contextlib
import fcntl
import functools
import os
import shlex
import struct
import termios
import threading
import time

from tests.agents import project
from tests.agents.agents import AGENTS, NODE_MODULES
from tests.agents.mock_model import DIALECTS, MockModel
from tests.support import cli, processes
from tests.support.tmux import Pane

LOOKS, BETWEEN_LOOKS_S = 5, 0.5
SETTLE_S = 6  # for the agent to finish starting, and for the incident to last
PATIENCE_S = 120
REFUSAL = {"type": "error", "error": {"type": "rate_limit_error", "code": 429, "message": "Rate limit reached"}}
AT_REST = ("waiting_for_input", "idle")
RIGHT_STATES = {"at rest": AT_REST, "hangs": ("waiting_on_network",), "429": ("retrying",)}


class Api(MockModel):
    def __init__(self, behaviour, keeps_alive):
        super().__init__([], keeps_alive=keeps_alive)
        self._behaviour, self.asked = behaviour, 0

    def answer(self, path, request):
        if not path.endswith(tuple(DIALECTS)):
            return super().answer(path, request)
        self.asked += 1
        if self._behaviour == "hangs":
            threading.Event().wait()
        return (429, REFUSAL) if self._behaviour == "429" else super().answer(path, request)


def in_tmux(agent):
    pane = Pane(120, 30)
    shell = int(pane.tmux("display-message", "-p", "#{pane_pid}"))
    pane.run(shlex.join(agent.interactive))
    return processes.wait_until(lambda: processes.children(shell))[0]


def on_a_terminal(agent):
    """One that keeps no copy of the screen."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 120, 0, 0))

    def drain():
        with contextlib.suppress(OSError):
            while shown := os.read(master, 65536):
                if b"\x1b[6n" in shown:  # it asks where the cursor is
                    os.write(master, b"\x1b[1;1R")

    threading.Thread(target=drain, daemon=True).start()
    return processes.start(["setsid", "--ctty", *agent.interactive], stdin=slave, stdout=slave, stderr=slave).pid


def headless(agent):
    return processes.start(agent.headless).pid


def diagnosed(behaviour, start, observer, *, keeps_alive):
    agent, api = AGENTS[observer.agent], Api(behaviour, keeps_alive)
    project.create()
    os.environ.update(agent.configure(project.FOLDER, api.url, project.MCP_COMMAND))
    os.environ.update(PATH=f"{NODE_MODULES / '.bin'}:{os.environ['PATH']}", SHELL="/bin/bash")
    os.chdir(project.FOLDER)
    pid = start(agent)
    os.chdir("/")
    # Codex gives up at its first 429, and goes back to its prompt.
    gives_up = (agent.name, behaviour) == ("codex", "429")
    right = AT_REST if gives_up else RIGHT_STATES[behaviour]
    processes.wait_until(lambda: api.asked >= (3 if right == ("retrying",) else 1), "its requests", PATIENCE_S)
    time.sleep(SETTLE_S)
    looks = []
    for _ in range(LOOKS):
        looks.append(cli.pt("agent", "introspect", "--pid", pid)["diagnosis"])
        time.sleep(BETWEEN_LOOKS_S)
    findings = [each for each in cli.pt("agent", "investigate")["findings"] if each["found_as"] == "agent"]
    if [each["pid"] for each in findings] != [pid]:
        observer.faults.append(f"investigate found the agents {[each['cmd_short'] for each in findings]}")
    looks += [each["diagnosis"] for each in findings]
    wrong = [one for one in looks if one["state"] not in right or (right is AT_REST and one["severity"] == "medium")]
    observer.faults += [f"{one['state']}, {one['severity']}: {one['summary']}" for one in wrong]
    observer.notes.append(f"{len(looks) - len(wrong)} of {len(looks)} looks are right: {looks[0]['summary']}")


def _scenes():
    for agent in AGENTS:
        for place, start in {"in tmux": in_tmux, "on a terminal": on_a_terminal, "headless": headless}.items():
            for behaviour in RIGHT_STATES:
                if start is headless and (behaviour == "at rest" or (agent, behaviour) == ("codex", "429")):
                    continue  # it would have exited
                scene = functools.partial(diagnosed, behaviour, start)
                yield agent, f"{behaviour}, {place}", functools.partial(scene, keeps_alive=True)
                if (behaviour, start) == ("429", on_a_terminal):
                    yield agent, f"{behaviour}, {place}, no keep-alive", functools.partial(scene, keeps_alive=False)


SCENES = {f"{agent}, diagnosis: {name}": (agent, scene) for agent, name, scene in _scenes()}
