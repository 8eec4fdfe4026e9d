"""The markers that launchers leave in a process's environment."""

import os

from tests.support.processes import start


def ended_claude(session_id):
    """The environment of a command that Claude Code ran, before it exited."""
    gone = start(["true"])
    gone.wait()
    return {**os.environ, "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session_id, "CLAUDE_PID": str(gone.pid)}
