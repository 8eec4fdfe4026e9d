"""Stages the incident: a model API on loopback, and three agents that each have a terminal and a log file."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

AGENT = Path(__file__).resolve().with_name("staged_agent.py")
MADE_UP_KEY = "sk-staged-0123456789abcdefghijklmnop"


class ModelApi(BaseHTTPRequestHandler):
    """Rate-limits alpha, sends beta to a repository that wants a password, and serves gamma."""

    def do_GET(self) -> None:
        status, step = {
            "/alpha": (429, {}),
            "/beta": (200, {"run": ["git", "clone", "--quiet", f"http://{self.headers['Host']}/private.git"]}),
            "/gamma": (200, {}),
        }.get(self.path, (401, {}))
        body = json.dumps(step).encode()
        with contextlib.suppress(ConnectionError):  # an agent may be ended in mid-request
            self.send_response(status)
            if status == 401:
                self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Keeps requests out of the walk-through's output."""


@contextlib.contextmanager
def running_agent(url: str, log: Path) -> Iterator[tuple[int, int]]:
    """Gives the agent's PID, and the far end of its terminal."""
    screen, terminal = os.openpty()
    with log.open("w") as output:
        agent = subprocess.Popen(
            [sys.executable, str(AGENT), url],
            stdin=terminal,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env={"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "MODEL_API_KEY": MADE_UP_KEY},
            start_new_session=True,
        )
    try:
        yield agent.pid, screen
    finally:
        os.killpg(agent.pid, signal.SIGKILL)  # the group was made above, and holds only this agent's processes
        agent.wait()
        os.close(screen)
        os.close(terminal)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Could not stage the incident: timed out waiting for {what}.")
        time.sleep(0.02)


@contextlib.contextmanager
def incident() -> Iterator[dict[str, int]]:
    """Gives the agents' PIDs by name once the trouble has begun, and ends all of it afterwards."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="incident-")))
        api = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), ModelApi))
        threading.Thread(target=api.serve_forever, daemon=True).start()
        stack.callback(api.shutdown)
        pids, screens = {}, {}
        for name in ("alpha", "beta", "gamma"):
            url = f"http://127.0.0.1:{api.server_port}/{name}"
            pids[name], screens[name] = stack.enter_context(running_agent(url, folder / f"{name}.log"))
        wait_until(lambda: "attempt 4" in (folder / "alpha.log").read_text(), "alpha's retries")
        wait_until(lambda: select.select([screens["beta"]], [], [], 0)[0], "git's prompt")
        wait_until(lambda: "edited" in (folder / "gamma.log").read_text(), "gamma's first edit")
        yield pids
