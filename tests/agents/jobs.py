"""What an agent is asked to start, and how to find it again without asking `pt` or connecting to it."""

import contextlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support import processes

TCP_LISTEN = "0A"


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    pattern: str  # found in the command line of each of its topmost processes
    worker: str = ""  # matches the start of a command line that shows it to be running, if it has no port
    port: int = 0
    is_task: bool = False  # run by the agent's own means for background work
    is_detached: bool = False

    def pids(self):
        found = [pid for pid, line in command_lines().items() if re.search(self.pattern, line)]
        below = [member for pid in found for member in processes.descendants(pid)]
        tops = [pid for pid in found if pid not in below]
        return list(filter(processes.alive, dict.fromkeys([*tops, *below])))

    def is_ready(self):
        if self.port and self.port not in listening_ports():
            return False
        return any(re.match(self.worker, line) for line in command_lines().values())


def read_text(path):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text(errors="replace")
    return ""


def command_lines():
    pids = sorted(map(int, filter(str.isdigit, os.listdir("/proc"))))
    return {pid: processes.command_line(pid) for pid in pids}


def listening_ports():
    rows = [line.split() for table in ("tcp", "tcp6") for line in read_text(f"/proc/net/{table}").splitlines()[1:]]
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == TCP_LISTEN}


def until_logged(log):
    """A job must be out of reach before the call returns, for Codex and Gemini CLI then signal all that it started."""
    return f"until test -s {log}; do sleep 0.1; done"


HTTP_SERVER = Job("http.server", "python3 -m http.server -b 127.0.0.1 5100", r"http\.server", port=5100, is_task=True)
TASKS = (
    Job("polling loop", "until test -e deployed; do sleep 2; done", "test -e deployed", "sleep 2", is_task=True),
    Job("tail | grep", "tail -F build.log | grep ERROR", r"-F build\.log|grep .*ERROR", "u?grep .*ERROR", is_task=True),
    HTTP_SERVER,
)
VITE = Job("vite", "vite --port 5101", "--port 5101", port=5101)
NPM_RUN_DEV = Job("npm run dev", "cd app && npm run dev", "npm run dev|--port 5102", port=5102)
TSX = Job("tsx watch", "tsx watch api.ts 5103", r"api\.ts 5103", port=5103)
NEXT = Job("next dev", "next dev site -H 127.0.0.1 -p 5104", "next dev|next-server", port=5104)
NOHUP = Job(
    "nohup job",
    f"nohup python3 report.py >report.log 2>&1 & {until_logged('report.log')}",
    r"report\.py",
    "python3 report",
    is_detached=True,
)
SETSID = Job(
    "setsid vite &",
    f"setsid vite --port 5105 >setsid.log 2>&1 & {until_logged('setsid.log')}",
    "--port 5105",
    port=5105,
    is_detached=True,
)
# The agent starts it by itself, from its settings.
MCP_SERVER = Job("MCP server", "", "mcp-server-memory", r"node \S+/mcp-server-memory")


def with_ampersand(tool):
    return replace(tool, name=f"{tool.name} &", command=f"{tool.command} >{tool.port}.log 2>&1 &")


def as_task(tool):
    return replace(tool, is_task=True)


def _usual(tasks, launch, *, npm_run_dev=NPM_RUN_DEV, nohup=NOHUP):
    return (*tasks, *map(launch, (VITE, npm_run_dev, TSX, NEXT)), nohup, SETSID, MCP_SERVER)


# Each job is started in the way that works under that agent. A plain `&` ends with its call under Codex and Gemini
# CLI, and under Codex so does `nohup`. opencode has no tasks, and waits for ever for the subshell of `cd && … &`.
USUAL = {
    "claude": _usual(TASKS, with_ampersand),
    "codex": _usual(TASKS, as_task, nohup=replace(NOHUP, command=f"setsid {NOHUP.command}")),
    "gemini": _usual(TASKS, as_task),
    "opencode": _usual((), with_ampersand, npm_run_dev=replace(NPM_RUN_DEV, command="npm --prefix app run dev")),
}
