"""Commands under `pt run`, and the jobs that they leave."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

from tests.support import processes
from tests.support.cli import PT
from tests.support.processes import wait_until


def job(name, code="pass", *, then="signal.pause()"):
    """Shell text for a program that runs `code`, and then writes its PID to NAME.pid."""
    announce = f"open('{name}.new', 'w').write(str(os.getpid())); os.rename('{name}.new', '{name}.pid')"
    return shlex.join(processes.python(f"{code}\n{announce}\n{then}"))


def server(name, port, **options):
    return job(name, f"listener = socket.create_server(('127.0.0.1', {port}))", **options)


def background(name, command=None, *, through=""):
    """Shell text that starts a `job` and waits until it is ready."""
    return f"{through} {command or job(name)} >/dev/null 2>&1 &\nuntil test -e {name}.pid; do sleep 0.01; done"


def pid_of(name):
    return int(wait_until(lambda: Path(f"{name}.pid").exists() and Path(f"{name}.pid").read_text(), name))


def living(*names):
    return [name for name in names if processes.alive(pid_of(name))]


def section(report, heading):
    """The rows under one heading of the report."""
    return report.partition(f"pt run: {heading}")[2].partition("pt run:")[0]


class Run:
    """A shell under `pt run`. Once made, it has run its lines, and waits to be told to exit."""

    def __init__(self, *lines, flags=(), **options):
        self._log = Path(f"run-{os.urandom(4).hex()}.log").absolute()
        script = "\n".join((*lines, 'echo $$; while read -r line; do eval "$line"; done'))
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = processes.start([PT, "run", *flags, "--", "sh", "-c", script], **streams, **options)
        self.pid, self.command_pid = self.process.pid, int(processes.read_line(self.process.stdout))

    def tell(self, text):
        Path("next.sh").write_text(text)
        self.process.stdin.write(b". ./next.sh; echo done\n")
        self.process.stdin.flush()
        assert processes.read_line(self.process.stdout) == "done"

    def end_command(self):
        self.process.stdin.close()
        processes.wait_for_exit(self.command_pid)

    def finish(self, expect=0):
        """The report."""
        self.end_command()
        code, report = self.process.wait(60), self._log.read_text()
        assert code == expect and "Traceback" not in report, f"exit {code}\n{report}"
        return report

    def kill_pt(self):
        others = set(processes.children(self.pid)) - {self.command_pid}
        witnesses = [pid for pid in others if processes.name_of(pid) == "cat"]
        os.kill(self.pid, signal.SIGKILL)
        self.process.wait()
        for pid in witnesses:
            processes.wait_for_exit(pid)
