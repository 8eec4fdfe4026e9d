"""Where each agent and the service manager keep their settings, and what setup puts there."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from msgspec import Struct

from process_triage.model.setup import SetupName
from process_triage.store import user_files
from process_triage.store.documents import Unusable
from process_triage.store.documents.json_text import Json
from process_triage.store.documents.toml_text import Toml
from process_triage.store.locations import Environment
from process_triage.workflow.setup.entries import (
    ALLOW_APPLY,
    Entry,
    ExitHook,
    LaunchAgent,
    Server,
    Unit,
    plist_text,
    unit_program,
    unit_word,
)

SERVER, HOOK = "MCP server", "exit hook"
EMPTY_OBJECT = "{}\n"
# opencode adds this line to a file that lacks it, after which the file would no longer be only setup's.
OPENCODE_BLANK = '{\n  "$schema": "https://opencode.ai/config.json"\n}\n'
CLAUDE_HOOK_TIMEOUT_S = 10  # its own limit for an exit hook is too short for a busy machine
TIMER_NAME = "pt-watch.timer"
SERVICE = """\
[Unit]
Description=End abandoned processes

[Service]
Type=oneshot
ExecStart={program} watch --once --apply
{environment}TimeoutStartSec=4min
Nice=10
"""
TIMER = """\
[Unit]
Description=End abandoned processes every five minutes

[Timer]
OnActiveSec=1min
OnUnitInactiveSec=5min
RandomizedDelaySec=30s

[Install]
WantedBy=timers.target
"""
HAS_LAUNCHD = sys.platform == "darwin"
AGENT_LABEL = "local.process-triage.watch"
# launchd's own PATH lacks the first two, where supervisors' commands are installed.
AGENT_SEARCH_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


class Installation(Struct, frozen=True):
    """This pt, and the user that it is set up for."""

    pt: str
    variables: dict[str, str]  # that pt needs wherever it is started
    environment: Environment
    allow_apply: bool = False

    def folder(self, variable: str, under_home: str) -> str:
        return os.path.abspath(self.environment.get(variable) or os.path.join(self.environment["HOME"], under_home))

    @property
    def config_home(self) -> str:
        return self.variables.get("XDG_CONFIG_HOME") or os.path.join(self.environment["HOME"], ".config")

    @property
    def server_arguments(self) -> list[str]:
        return ["mcp", *[ALLOW_APPLY] * self.allow_apply]

    def server(self) -> dict[str, Any]:
        return {"command": self.pt, "args": self.server_arguments} | ({"env": self.variables} if self.variables else {})

    def hook(self, agent: str) -> dict[str, Any]:
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        words = [*["env"] * bool(settings), *settings, self.pt, "hook", agent]
        return {"type": "command", "command": shlex.join(words)}


def _claude(ours: Installation) -> list[Entry]:
    state = os.path.join(ours.folder("CLAUDE_CONFIG_DIR", ""), ".claude.json")
    settings = os.path.join(ours.folder("CLAUDE_CONFIG_DIR", ".claude"), "settings.json")
    return [
        Server(SERVER, state, EMPTY_OBJECT, {"type": "stdio"} | ours.server(), Json(), "mcpServers"),
        ExitHook(HOOK, settings, EMPTY_OBJECT, ours.hook("claude") | {"timeout": CLAUDE_HOOK_TIMEOUT_S}, Json()),
    ]


def _codex(ours: Installation) -> list[Entry]:
    path = os.path.join(ours.folder("CODEX_HOME", ".codex"), "config.toml")
    return [Server(SERVER, path, "", ours.server(), Toml(), "mcp_servers")]


def _gemini(ours: Installation) -> list[Entry]:
    path, syntax = os.path.join(ours.folder("GEMINI_CLI_HOME", ""), ".gemini/settings.json"), Json(allows_comments=True)
    return [
        Server(SERVER, path, EMPTY_OBJECT, ours.server(), syntax, "mcpServers"),
        ExitHook(HOOK, path, EMPTY_OBJECT, ours.hook("gemini"), syntax),
    ]


def _opencode(ours: Installation) -> list[Entry]:
    """It merges all three files, so the one that has the entry counts, and else the one that would win."""
    folder = os.path.join(ours.config_home, "opencode")
    wanted: dict[str, Any] = {"type": "local", "command": [ours.pt, *ours.server_arguments]}
    wanted |= {"environment": ours.variables} if ours.variables else {}
    syntax = Json(allows_comments=True, allows_trailing_commas=True)
    usual = Server(SERVER, os.path.join(folder, "opencode.json"), OPENCODE_BLANK, wanted, syntax, "mcp")
    paths = (os.path.join(folder, name) for name in ("opencode.jsonc", "opencode.json", "config.json"))
    existing = [replace(usual, path=path) for path in paths if os.path.lexists(path)]
    return [[*filter(_may_be_there, existing), *existing, usual][0]]


def _may_be_there(entry: Entry) -> bool:
    with suppress(Unusable):
        text = (user_files.read(entry.path) or b"").decode("utf-8-sig", "replace")
        return bool(text.strip()) and entry.read(text) is not None
    return True


def units_folder(ours: Installation) -> str:
    return os.path.join(ours.config_home, "systemd/user")


def _units(ours: Installation) -> list[Entry]:
    lines = "".join(f"Environment={unit_word(f'{name}={value}')}\n" for name, value in ours.variables.items())
    service = SERVICE.format(program=unit_program(ours.pt), environment=lines)
    return [
        Unit("service", os.path.join(units_folder(ours), "pt-watch.service"), "", service),
        Unit("timer", os.path.join(units_folder(ours), TIMER_NAME), "", TIMER),
    ]


def agent_path(ours: Installation) -> str:
    return os.path.abspath(os.path.join(ours.environment["HOME"], "Library/LaunchAgents", f"{AGENT_LABEL}.plist"))


def launch_agent(ours: Installation) -> Entry:
    """launchd ends the job's process group with it, which suits: a round leaves nothing that should stay."""
    log = os.path.join(ours.environment["HOME"], "Library/Logs/pt-watch.log")
    job = {
        "Label": AGENT_LABEL,
        # launchd has no time limit, and starts no round while the last one runs.
        "ProgramArguments": [ours.pt, "watch", "--once", "--apply", "--timeout", "240"],
        "EnvironmentVariables": {"PATH": AGENT_SEARCH_PATH, **ours.variables},
        "StartInterval": 300,
        "Nice": 10,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    return LaunchAgent("launchd agent", agent_path(ours), "", plist_text(job), AGENT_LABEL)


def _timer(ours: Installation) -> list[Entry]:
    return [launch_agent(ours)] if HAS_LAUNCHD else _units(ours)


ENTRIES: dict[SetupName, Callable[[Installation], list[Entry]]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "timer": _timer,
}


def is_found(name: SetupName, ours: Installation, entries: list[Entry]) -> bool:
    manager = "launchctl" if HAS_LAUNCHD else "systemctl"
    program = shutil.which(manager if name == "timer" else name, path=ours.environment.get("PATH", ""))
    return bool(program) or any(os.path.lexists(entry.path) for entry in entries)
