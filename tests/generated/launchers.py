"""The ways in which people start a job and leave it.

Each takes the surroundings, the command, the kind of stdio, and a function that waits until the job has started and
returns its PID. Each returns that PID once the launcher has gone, if it is one that goes.
"""

import contextlib
import functools
import getpass
import os
import pty
import shlex
import shutil
import socket
import subprocess

from tests.support import processes
from tests.support.processes import parent_of
from tests.zoo.stage import PATIENCE_S

LOG = "output.log"
REDIRECTIONS = {"null": ">/dev/null 2>&1", "log": f">{LOG} 2>&1", "deleted log": f">{LOG} 2>&1"}
UNTIL_STARTED = "2>&1 | sed /starting/q"  # not `head -n 1`: the first line may be nohup's
SSH_PORT_OFFSET = 1000
JOB_SETTINGS = ("PATH", "PORT", "READY", "PERIOD", "DELAY", "VERBOSE", "TASK")

POPEN = "import subprocess, sys; subprocess.Popen(sys.argv[1:])"
DOUBLE_FORK = """\
import os, signal, sys
if os.fork(): os.wait(); sys.exit()
os.setsid()
if os.fork(): os._exit(0)
for ignored in signal.SIGPIPE, signal.SIGXFSZ: signal.signal(ignored, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""
NODE_SPAWN = """\
const [detached, stdio, program, ...rest] = process.argv.slice(1);
const child = require("child_process").spawn(program, rest, { detached: detached === "True", stdio });
child.stdout ? child.stdout.once("data", () => process.exit()) : child.unref();
"""


def _settle_log(around, stdio):
    if stdio == "log":
        around.read_output = (around.folder / LOG).read_bytes
    elif stdio == "deleted log":
        (around.folder / LOG).unlink()


@contextlib.contextmanager
def streams(around, stdio):
    """Yields Popen's three streams. What is to be dead dies when the block ends."""
    feed = drain = None
    if stdio.endswith("pipes"):
        (stdin, feed), (drain, output) = os.pipe(), os.pipe()
    elif stdio.endswith("sockets"):
        stdin, feed, drain, output = (end.detach() for _ in range(2) for end in socket.socketpair())
    elif stdio == "closed terminal":
        feed, stdin = drain, output = pty.openpty()
    else:
        stdin = os.open(os.devnull, os.O_RDONLY)
        output = os.open(os.devnull if stdio == "null" else around.folder / LOG, os.O_WRONLY | os.O_CREAT, 0o644)
    yield {"stdin": stdin, "stdout": output, "stderr": output}
    doomed = {stdin, output}
    if stdio.startswith("live"):
        around.send_input, around.read_output = lambda text: os.write(feed, text.encode()), around.drain(drain)
    else:
        doomed |= {feed, drain} - {None}
    for descriptor in doomed:
        os.close(descriptor)
    _settle_log(around, stdio)


def through(around, launcher, stdio, started, **options):
    """Runs a launcher that hands its stdio on and exits. Every other one leads a session, which ends with it."""
    with streams(around, stdio) as three:
        subprocess.run(launcher, check=True, **{"start_new_session": around.port % 2 == 0, **three, **options})
        return started()


def from_script(around, command, stdio, started):
    pid = through(around, ["sh", around.write("start.sh", f"{shlex.join(command)} &\n")], stdio, started)
    around.send_input = None  # a script gives its background jobs /dev/null
    return pid


def from_cron(around, command, stdio, started):
    bare = {**_job_settings(), "HOME": os.environ["HOME"], "LOGNAME": getpass.getuser(), "SHELL": "/bin/sh"}
    pid = through(around, ["sh", "-c", f"{shlex.join(command)} &"], stdio, started, env=bare, start_new_session=True)
    around.send_input = None
    return pid


def from_python(code, around, command, stdio, started):
    return through(around, ["python3", "-Sc", code, *command], stdio, started)


def from_node(detached, around, command, stdio, started):
    how = "pipe" if stdio == "dead sockets" else "inherit"
    return through(around, ["node", "-e", NODE_SPAWN, str(detached), how, *command], stdio, started)


def from_terminal(form, around, command, stdio, started):
    terminal = around.terminal()
    around.launchers.add(terminal.pid)
    redirection = UNTIL_STARTED if stdio == "dead pipes" else REDIRECTIONS.get(stdio, "")
    line = form.format(f"{shlex.join(command)} {redirection}")
    if stdio == "live terminal":
        terminal.type(line)
        pid = started()
        around.read_output = around.drain(terminal.master)
    else:
        pid = _start_and_log_out(around, terminal, line, started)
    if stdio == "dead pipes":
        processes.wait_until(lambda: not around.find("sed"), "the reader to exit", PATIENCE_S)
    if (around.folder / "nohup.out").exists():
        around.read_output = (around.folder / "nohup.out").read_bytes
    _settle_log(around, stdio)
    return pid


def _start_and_log_out(around, terminal, line, started):
    """All on one line, since a job that reads the terminal would swallow an `exit` typed later."""
    gate = around.folder / "logout"
    os.mkfifo(gate)
    separator = " " if line.endswith("&") else "; "
    terminal.type(f"{line}{separator}cat {gate}; exit; exit")  # the shell refuses once if a job is stopped
    pid = started()
    gate.write_bytes(b"")
    os.waitpid(terminal.pid, 0)
    os.close(terminal.master)
    return pid


def over_dropped_ssh(around, command, stdio, started):
    key, port = around.folder / "key", around.port + SSH_PORT_OFFSET
    around.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    config = f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
    config += "StrictModes no\nPidFile none\nKexAlgorithms curve25519-sha256\n"
    server = [shutil.which("sshd"), "-De", "-f", around.write("sshd_config", config)]
    sshd = processes.start(server, stderr=subprocess.PIPE)
    while "listening" not in processes.read_line(sshd.stderr, PATIENCE_S):
        pass
    settings = shlex.join(f"{name}={value}" for name, value in _job_settings().items())
    remote = f"cd {around.folder}; export {settings}; {shlex.join(command)} {REDIRECTIONS.get(stdio, '')}"
    options = f"-F none -i {key} -p {port} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    client = processes.start(["ssh", *options.split(), f"{getpass.getuser()}@127.0.0.1", remote], stdin=subprocess.PIPE)
    pid = started()
    around.kill(client.pid)
    processes.wait_until(lambda: _has_left(around, pid), "sshd to let go", PATIENCE_S)
    sshd.terminate()
    sshd.wait()
    _settle_log(around, stdio)
    return pid


def _has_left(around, pid):
    """While the connection lasts, the job's topmost ancestor is sshd, a child of ours."""
    return parent_of(around.top_of(pid)) != os.getpid()


def in_tmux(around, command, stdio, started):
    tmux = functools.partial(around.run, "tmux", "-f", os.devnull, "-S", around.folder / "tmux.sock")
    line = f"{shlex.join(command)} {REDIRECTIONS.get(stdio, '')}"
    around.launchers.add(int(tmux("new-session", "-d", "-P", "-F", "#{pid}", line)))
    pid = started()
    if stdio == "live terminal":
        around.send_input = functools.partial(tmux, "send-keys", "-l")
        around.read_output = functools.partial(_capture_pane, tmux)
    _settle_log(around, stdio)
    return pid


def _capture_pane(tmux):
    with contextlib.suppress(subprocess.CalledProcessError):  # the server exits with its only job
        return tmux("capture-pane", "-p", "-S", "-").encode()
    return b""


def _job_settings():
    return {name: os.environ[name] for name in JOB_SETTINGS if name in os.environ}


LAUNCHERS = {
    "terminal &": functools.partial(from_terminal, "{} &"),
    "disown": functools.partial(from_terminal, "{} & disown"),
    "nohup": functools.partial(from_terminal, "nohup {} &"),
    "setsid": functools.partial(from_terminal, "setsid {} &"),
    "script": from_script,
    "cron": from_cron,
    "ssh": over_dropped_ssh,
    "popen": functools.partial(from_python, POPEN),
    "node spawn": functools.partial(from_node, False),
    "node spawn detached": functools.partial(from_node, True),
    "double fork": functools.partial(from_python, DOUBLE_FORK),
    "tmux": in_tmux,
}
