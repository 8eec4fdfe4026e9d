"""The ways in which a scene starts a program: owned, left behind, daemonised, or at a terminal."""

import contextlib
import enum
import itertools
import os
import pty
import select
import shlex
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import processes, sandbox
from tests.support.processes import cpu_ticks, name_of, wait_until

PATIENCE_S = 90
PYTHON_PRELUDE = """\
import fcntl, mmap, os, select, signal, socket, subprocess, sys, time
PORT = int(os.environ["PORT"])
def ready(): open(os.environ["READY"], "w").close()
def rest(): ready(); time.sleep(600)
def hang(): ready(); signal.pause()
"""
NODE_PRELUDE = """\
const fs = require("fs"), PORT = +process.env.PORT;
const ready = () => fs.writeFileSync(process.env.READY, ""), rest = () => { ready(); setInterval(() => {}, 1000) };
"""


class End(enum.Enum):
    """What a standard stream leads to. A string in its place names a file."""

    DEAD_PIPE = enum.auto()  # the far end closes once the program is ready
    DEAD_SOCKET = enum.auto()
    LIVE_PIPE = enum.auto()  # the scene keeps the far end
    LIVE_SOCKET = enum.auto()
    NULL = enum.auto()


DEAD_PIPE, DEAD_SOCKET, LIVE_PIPE, LIVE_SOCKET, NULL = End


def asleep(top, name):
    """The first process of that name, from `top` down, that has gone to sleep."""
    family = [top, *processes.descendants(top)]
    return next((pid for pid in family if name_of(pid) == name and processes.state(pid) == "S"), None)


class Stage:
    """One scene's folder and port. It lives in a process of its own, which plays every live owner and client."""

    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.kept = []
        self._serial = itertools.count()
        self._ready = folder.with_suffix(".ready")
        folder.mkdir(parents=True)
        os.chdir(folder)
        os.environ.update(PORT=str(port), READY=str(self._ready))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return str(path)

    def python(self, code, name=None):
        script = self.write(name or f"job{next(self._serial)}.py", PYTHON_PRELUDE + textwrap.dedent(code))
        return [sys.executable, "-S", script]

    def dev_server(self, code):
        """Any code, under the name of Django's dev server."""
        return [*self.python(code, name="manage.py"), "runserver"]

    def node(self, code, name=None):
        return ["node", self.write(name or f"job{next(self._serial)}.cjs", NODE_PRELUDE + textwrap.dedent(code))]

    def node_project(self):
        self.write("package.json", '{"name": "app", "type": "module"}')
        (self.folder / "node_modules").mkdir()
        for entry in sandbox.NODE_PROGRAMS.parent.iterdir():  # one by one, so that caches can be written beside them
            (self.folder / "node_modules" / entry.name).symlink_to(entry)
        os.environ.update(npm_config_update_notifier="false", npm_config_offline="true")

    def stand_in(self, name, *arguments, listen="0"):
        """Starts stand_in.c as a daemon under that name."""
        program = self.folder / name
        if not program.exists():
            program.parent.mkdir(parents=True, exist_ok=True)
            self.run("gcc", "-o", program, Path(__file__).with_name("stand_in.c"))
        before = set(self.folder.glob("started-*"))
        return self.daemon(
            [program, *arguments],
            env={**os.environ, "LISTEN": str(listen)},
            until=lambda _: set(self.folder.glob("started-*")) - before,
        )

    def run(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, **options}
        return subprocess.run(list(map(str, command)), check=True, text=True, **options).stdout

    def owned(self, command, stdio=LIVE_PIPE, **options):
        """A child of the scene."""
        return self._launch(lambda *given, **more: processes.start(*given, **more).pid, command, stdio, **options)

    def left(self, command, stdio=DEAD_PIPE, **options):
        """An orphan. Its launcher led a session, and has exited."""
        return self._launch(_orphan_of_dead_session, command, stdio, **options)

    def left_in_session(self, command, stdio=DEAD_PIPE, **options):
        """An orphan whose session's leader lives on."""
        return self._launch(processes.starting_orphan, command, stdio, **options)

    def daemon(self, command, stdio=NULL, **options):
        return self.left(command, stdio, start_new_session=True, **options)

    def _launch(self, starter, command, stdio, *, until=None, stdin=None, stdout=None, stderr=None, **options):
        """A string runs in a shell. `until` is as for `wait`; bytes wait for that text in the output."""
        near, far, doomed = {}, {}, []
        for stream, end in {"stdin": stdin or stdio, "stdout": stdout or stdio, "stderr": stderr or stdio}.items():
            near[stream], far[stream] = self._open(end, reading=stream == "stdin")
            if end in (DEAD_PIPE, DEAD_SOCKET):
                doomed.append(far[stream])
        pid = starter(["bash", "-c", command] if isinstance(command, str) else command, **near, **options)
        for descriptor in near.values():
            os.close(descriptor)
        if isinstance(until, bytes):
            read_until(until, far["stdout"], far["stderr"])
        else:
            self.wait(pid, until)
        for descriptor in doomed:
            os.close(descriptor)
        return pid

    def _open(self, end, reading):
        if end in (DEAD_PIPE, LIVE_PIPE):
            return os.pipe()[:: 1 if reading else -1]
        if end in (DEAD_SOCKET, LIVE_SOCKET):
            return [one.detach() for one in socket.socketpair()]
        flags = os.O_RDONLY if reading else os.O_WRONLY | os.O_CREAT | os.O_APPEND
        return os.open(os.devnull if end is NULL else self.folder / end, flags | os.O_NOCTTY, 0o644), None

    def wait(self, pid, until=None):
        """Waits for the program's ready(), for a process of the given name to sleep, or for a function of the PID."""
        if until is None:
            wait_until(self._ready.exists, "ready()", PATIENCE_S)
            self._ready.unlink()
        elif isinstance(until, str):
            wait_until(lambda: asleep(pid, until), f"{until} to sleep", PATIENCE_S)
        else:
            wait_until(lambda: until(pid), "the program", PATIENCE_S)

    def wait_for_exit(self, orphan):
        processes.wait_for_exit(orphan, PATIENCE_S)

    def settle(self, *tops):
        """Waits until a large program has finished starting: for many looks no member runs, and none is new."""
        pids, history = processes.with_descendants(tops), []

        def quiet():
            nonlocal pids
            history.append(cpu_ticks(pids) if not any(map(_any_thread_runs, pids)) else None)
            recent = history[-15:]
            if len(recent) < 15 or recent.count(None) > 2 or len(set(recent) - {None}) != 1:
                return False
            history.clear()
            watched, pids = pids, processes.with_descendants(tops)
            # A busy machine's Chromium sleeps for two seconds before it reaps a renderer.
            return set(pids) <= set(watched) and "Z" not in map(processes.state, pids)

        wait_until(quiet, "the program to settle", PATIENCE_S, poll_s=0.03)

    def listening(self, _pid=None):
        tables = Path("/proc/net/tcp").read_text() + Path("/proc/net/tcp6").read_text()
        return any(f":{self.port:04X} " in line and " 0A " in line for line in tables.splitlines())

    def connect(self, address=None):
        """Becomes a live client of the scene's port, or of a socket file."""
        if isinstance(address, Path):
            client = socket.socket(socket.AF_UNIX)
            client.connect(str(address))
        else:
            client = socket.create_connection((address or "127.0.0.1", self.port))
        self.kept.append(client)
        return client

    def kill(self, pid):
        """Ends an owner as a crash would."""
        os.kill(pid, 9)
        wait_until(lambda: processes.state(pid) in (None, "Z"), "the owner to die")
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)

    def remove_folder(self):
        os.chdir("/")
        shutil.rmtree(self.folder)

    def strays(self):
        """Orphans that work in this scene's folder, such as helpers that detached themselves."""
        return [pid for pid in processes.children(1) if _folder_of(pid) == str(self.folder)]

    def terminal(self, command=("bash", "--norc", "-i")):
        return Terminal(self, command)

    def logout(self, line, until=None):
        """Types a line that starts a background job, logs out, and closes the terminal. Returns the job's PID."""
        terminal = self.terminal()
        job = terminal.background(line, until)
        terminal.logout()
        return job


class Terminal:
    """A program, by default an interactive shell, on a terminal whose other side the scene holds."""

    def __init__(self, stage, command):
        self.stage = stage
        self.master, slave = pty.openpty()
        self.pid = processes.start(["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave).pid
        os.close(slave)

    def type(self, line):
        os.write(self.master, (line if isinstance(line, str) else shlex.join(line)).encode() + b"\n")

    def background(self, line, until=None):
        line = line if isinstance(line, str) else shlex.join(line) + " &"
        note = self.stage.folder / "job-number"
        self.type(f"{line}\necho $! > {note}")
        job = int(wait_until(lambda: note.exists() and note.read_text(), "the job's PID", PATIENCE_S))
        self.stage.wait(job, until)
        return job

    def logout(self):
        self.type("exit")
        os.waitpid(self.pid, 0)
        os.close(self.master)


def read_until(text, *descriptors):
    seen, descriptors = b"", [one for one in descriptors if one is not None]
    while text not in seen:
        readable = select.select(descriptors, [], [], PATIENCE_S)[0]
        chunk = b"".join(os.read(one, 65536) for one in readable)
        assert chunk, f"no {text!r} in {seen!r}"
        seen += chunk


def _orphan_of_dead_session(command, **options):
    reader, writer = os.pipe()
    launcher = os.fork()
    if launcher == 0:
        try:
            os.setsid()
            os.write(writer, b"%d\n" % processes.start(command, **options).pid)
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(launcher, 0)
    with open(reader) as line:
        return int(line.readline())


def _folder_of(pid):
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/cwd")
    return None


def _any_thread_runs(pid):
    with contextlib.suppress(OSError):
        return any(processes.state(f"{pid}/task/{thread}") in ("R", "D") for thread in os.listdir(f"/proc/{pid}/task"))
    return False
