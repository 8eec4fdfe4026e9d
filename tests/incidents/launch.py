"""Ways to start a scene's programs. Each returns the PID."""

import os
import signal
import sys
from pathlib import Path

from tests.incidents.facts import wait_for_log
from tests.support import sandbox
from tests.support.processes import program, start, state, wait_until

SPECIMENS = Path(__file__).with_name("specimens")


def run(name, *command, **options):
    """Both of its outputs go to NAME.log."""
    with open(f"{name}.log", "a") as log:
        options = {"stdout": log, "stderr": log, "start_new_session": True, **options}
        return start(list(map(str, command)), **options).pid


def script(name, code, *arguments, **options):
    """From a file, so that pt cannot read the cause in its arguments."""
    return run(name, *program(f"{name}.py", code, *arguments), **options)


def ready_script(name, code, *arguments, **options):
    """The same, once it has printed `ready`."""
    pid = script(name, code, *arguments, **options)
    wait_for_log(name, "ready")
    return pid


def shell(name, code, **options):
    return run(name, "bash", sandbox.write(f"{name}.sh", code), **options)


def specimen(name, *arguments):
    """The command for one of the Python specimens."""
    return [sys.executable, "-uS", str(SPECIMENS / f"{name}.py"), *map(str, arguments)]


def on_terminal(*command):
    """Also returns a function that gives all that the terminal has shown."""
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    pid = start(["setsid", "--ctty", *command], stdin=terminal, stdout=terminal, stderr=terminal).pid
    seen = bytearray()

    def shown():
        try:
            while True:
                seen.extend(os.read(screen, 65536))
        except BlockingIOError:
            return seen.decode(errors="replace")

    return pid, shown


def under_supervisord(name, *command):
    """Restarts it whenever it ends. Its output goes to NAME.log, and supervisord's to supervisord.log."""
    config = f"""
[supervisord]
nodaemon=true
logfile=/dev/null
logfile_maxbytes=0
[program:{name}]
command={" ".join(map(str, command))}
autorestart=true
startsecs=0
redirect_stderr=true
stdout_logfile={sandbox.HOME}/{name}.log
"""
    return run("supervisord", "supervisord", "-c", sandbox.write("supervisord.conf", config))


def stop(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(state(pid) == "T" for pid in pids), f"{pids} to stop")


def small_disk(options):
    """A tmpfs with these limits."""
    folder = sandbox.HOME / "data"
    folder.mkdir()
    sandbox.as_admin(sandbox.mount, "none", folder, "tmpfs", 0, f"mode=777,{options}")
    return folder
