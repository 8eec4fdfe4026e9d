"""How each real agent is pointed at the mock model, started, asked to run a command and told to quit."""

import json
from pathlib import Path

import tomlkit

from tests.agents.mock_model import ToolCall
from tests.support.sandbox import HOME

NODE_MODULES = Path(__file__).with_name("node_modules")
DUMMY_KEY = "dummy-key-for-the-mock-model"
PROMPT = "go"
LONG_TIMEOUT_MS = 600_000


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


class Claude:
    name = "claude"
    interactive = ("claude", "--dangerously-skip-permissions", PROMPT)
    headless = ("claude", "--dangerously-skip-permissions", "-p", PROMPT)
    quit_command = "/exit"

    def __init__(self, session_end_hook=None):
        self._session_end_hook = session_end_hook

    def configure(self, project, model_url, mcp_command):
        """Writes its settings into the empty home, and returns the variables that it needs."""
        state = {
            "hasCompletedOnboarding": True,
            "bypassPermissionsModeAccepted": True,
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
            "mcpServers": {"memory": {"command": mcp_command[0], "args": mcp_command[1:]}},
        }
        settings = {"skipDangerousModePermissionPrompt": True}
        if self._session_end_hook:
            settings["hooks"] = {"SessionEnd": [{"hooks": [{"type": "command", "command": self._session_end_hook}]}]}
        write_json(HOME / ".claude.json", state)
        write_json(HOME / ".claude/settings.json", settings)
        return {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def call(self, command, *, as_task=False):
        return ToolCall("Bash", {"command": command, "run_in_background": as_task, "timeout": LONG_TIMEOUT_MS})


class Codex:
    name = "codex"
    interactive = ("codex", "--dangerously-bypass-approvals-and-sandbox", PROMPT)
    headless = ("codex", "exec", "--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check", PROMPT)
    quit_command = "/quit"

    def configure(self, project, model_url, mcp_command):
        provider = {"name": "mock", "base_url": f"{model_url}/v1", "wire_api": "responses", "env_key": "MOCK_KEY"}
        config = {
            "model": "mock",
            "model_provider": "mock",
            "check_for_update_on_startup": False,
            "model_providers": {"mock": provider},
            "projects": {str(project): {"trust_level": "trusted"}},
            "mcp_servers": {"memory": {"command": mcp_command[0], "args": mcp_command[1:]}},
        }
        (HOME / ".codex").mkdir(exist_ok=True)
        (HOME / ".codex/config.toml").write_text(tomlkit.dumps(config))
        return {"MOCK_KEY": DUMMY_KEY}

    def call(self, command, *, as_task=False):
        """A command that outlasts its yield time goes on as a task."""
        return ToolCall("exec_command", {"cmd": command, "yield_time_ms": 250 if as_task else LONG_TIMEOUT_MS})


class Gemini:
    name = "gemini"
    interactive = ("gemini", "--yolo", "-m", "gemini-2.5-flash", "-i", PROMPT)
    headless = ("gemini", "--yolo", "-m", "gemini-2.5-flash", "-p", PROMPT)
    quit_command = "/quit"

    def configure(self, project, model_url, mcp_command):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "mcpServers": {"memory": {"command": mcp_command[0], "args": mcp_command[1:]}},
        }
        write_json(HOME / ".gemini/settings.json", settings)
        write_json(HOME / ".gemini/trustedFolders.json", {str(project): "TRUST_FOLDER"})
        return {"GEMINI_API_KEY": DUMMY_KEY, "GOOGLE_GEMINI_BASE_URL": model_url}

    def call(self, command, *, as_task=False):
        return ToolCall("run_shell_command", {"command": command, "is_background": as_task})


class Opencode:
    name = "opencode"
    interactive = ("opencode", "--prompt", PROMPT)
    headless = ("opencode", "run", PROMPT)
    quit_command = "/exit"

    def configure(self, _project, model_url, mcp_command):
        provider = {"options": {"baseURL": f"{model_url}/v1", "apiKey": DUMMY_KEY}, "models": {"mock": {}}}
        config = {
            "model": "anthropic/mock",
            "autoupdate": False,
            "permission": "allow",
            "provider": {"anthropic": provider},
            "mcp": {"memory": {"type": "local", "command": mcp_command}},
        }
        write_json(HOME / ".config/opencode/opencode.json", config)
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def call(self, command, *, as_task=False):
        assert not as_task, "opencode has no background tasks"
        return ToolCall("bash", {"command": command, "timeout": LONG_TIMEOUT_MS, "description": "Run a command"})


AGENTS = {agent.name: agent for agent in (Claude(), Codex(), Gemini(), Opencode())}
