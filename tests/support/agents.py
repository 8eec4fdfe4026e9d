"""A stand-in for a coding agent's session: a program named claude that marks what it starts."""

import json
import os
import subprocess

from tests.support.processes import program, read_line, start

STARTS_COMMANDS = """
import json, subprocess
marks = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": sys.argv[1], "CLAUDE_PID": str(os.getpid())}
children = []
for line in sys.stdin:
    children.append(subprocess.Popen(json.loads(line), env=os.environ | marks, stdin=-1, stdout=-1))
    print(children[-1].pid, children[-1].stdout.readline().decode().strip())
"""


class Session:
    def __init__(self, session_id, folder, through=()):
        os.makedirs(folder, exist_ok=True)
        command = [*through, *program("claude", STARTS_COMMANDS, session_id)]
        self.process = start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder)
        self.pid = self.process.pid

    def start(self, command):
        """Returns the last number that the command printed when it was ready, or else its PID."""
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()
        return [int(word) for word in read_line(self.process.stdout).split() if word.isdigit()][-1]

    def crash(self):
        self.process.kill()
        self.process.wait()
