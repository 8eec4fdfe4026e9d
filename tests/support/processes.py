"""Starting, orphaning and watching processes inside the sandbox."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import textwrap
import time
from collections import defaultdict
from pathlib import Path

from tests.support import sandbox

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
SILENT = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
HANG = "print('ready'); signal.pause()"
NAP = "print('ready'); time.sleep(600)"
# Outlives TERM, and so keeps a kill open until the test ends it.
STUBBORN = "signal.signal(signal.SIGTERM, lambda *_: os.mkdir('termed')); print('ready')\nwhile True: signal.pause()"
LONGEST_START_TICKS = 20
_kept_open = []


def wait_until(condition, what="a condition", timeout_s=30, poll_s=None):
    """Returns the condition's first true value. Without `poll_s` it asks less often, the longer it has waited."""
    began_s = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began_s
        assert waited_s < timeout_s, f"timed out waiting for {what}"
        time.sleep(poll_s or min(0.005 + waited_s / 10, 0.1))
    return value


def _with_imports(code):
    """Importing `socket` is a fifth of the cost of starting."""
    return f"import os, signal, {'socket, ' * ('socket' in code)}sys, time\n{textwrap.dedent(code)}"


def python(code, *arguments):
    """The command that runs `code`, with the usual modules imported."""
    return [sys.executable, "-uSc", _with_imports(code), *arguments]


def program(name, code, *arguments):
    """The same, from a script of that name, so that a signature can match it."""
    script = sandbox.HOME / name
    script.write_text(_with_imports(code))
    return [sys.executable, "-uS", str(script), *arguments]


def start(command, **options):
    """Starts a child that the test keeps owning. Its stdio is /dev/null unless the options say otherwise."""
    sandbox.require_inside()
    child = subprocess.Popen(command, **{**SILENT, **options})
    _kept_open.append(child)
    return child


def read_line(stream, timeout_s=30):
    """The readiness handshake: one line from a pipe, with nothing read past it."""
    descriptor, line = stream if isinstance(stream, int) else stream.fileno(), b""
    while not line.endswith(b"\n"):
        assert select.select([descriptor], [], [], timeout_s)[0], f"no line after {timeout_s} s; got {line!r}"
        byte = os.read(descriptor, 1)
        assert byte, f"the pipe closed after {line!r}"
        line += byte
    return line.decode(errors="replace").strip()


def cpu_ticks(pids):
    return sum(int(fields[11]) + int(fields[12]) for pid in pids if (fields := stat_fields(pid)))


def wait_for_rest(pid):
    """Until it sleeps or has ended, or has used so much CPU that it must be a spinner."""
    limit = cpu_ticks([pid]) + LONGEST_START_TICKS
    wait_until(lambda: state(pid) not in ("R", "D") or cpu_ticks([pid]) > limit, f"PID {pid} to rest")


def ready(command, **options):
    """Starts a child on pipes, and returns its PID once it has printed a line and come to rest."""
    child = start(command, **{**PIPES, **options})
    read_line(child.stdout)
    wait_for_rest(child.pid)
    return child.pid


def orphan(command, **options):
    """A `starting_orphan` that has come to rest."""
    pid = starting_orphan(command, **options)
    wait_for_rest(pid)
    return pid


def starting_orphan(command, **options):
    """Starts a command from a launcher that exits at once, and returns its PID. Options are Popen's."""
    sandbox.require_inside()
    reader, writer = os.pipe()
    launcher = os.fork()
    if launcher == 0:
        try:
            _kept_open.append(subprocess.Popen(command, **{**SILENT, **options}))
            os.write(writer, b"%d\n" % _kept_open[-1].pid)
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(launcher, 0)
    pid = int(read_line(reader))
    os.close(reader)
    return pid


def leak(code=HANG, *, command=None, spins=False, **options):
    """An orphan on three pipes whose far ends close once it has printed a line. By default it can never wake."""
    stdin, feed = os.pipe()
    drain, output = os.pipe()
    pid = starting_orphan(command or python(code), **{"stdin": stdin, "stdout": output, "stderr": output, **options})
    os.close(stdin)
    os.close(output)
    read_line(drain)
    os.close(feed)
    os.close(drain)
    wait_until(lambda: spins or all(state(each) != "R" for each in (pid, *descendants(pid))), "the leak to sleep")
    return pid


def homeless_leak(*code, folder="gone", **options):
    """A `leak` whose working folder has been removed."""
    os.mkdir(folder)
    pid = leak(*code, cwd=folder, **options)
    os.rmdir(folder)
    return pid


def stdio_server(code, **options):
    """A `leak` that is clear by its name, whatever its code waits for."""
    return leak(command=program("mcp-server-notes", code), **options)


def homeless_server(port, then="signal.pause()", folder="gone"):
    """A dev server whose folder has been removed: a clear leak that holds a port."""
    code = f"listener = socket.create_server(('127.0.0.1', {port})); print('ready')\n{then}"
    return homeless_leak(command=program("flask", code, "run"), folder=folder)


def stat_fields(pid):
    """The fields of /proc/PID/stat after the name, or None if it is gone."""
    with (
        contextlib.suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/stat", "rb", buffering=0) as file,
    ):
        return file.read(4096).rpartition(b")")[2].decode().split()
    return None


def state(pid):
    fields = stat_fields(pid)
    return fields[0] if fields else None


def parent_of(pid):
    fields = stat_fields(pid)
    return int(fields[1]) if fields else None


def alive(pid):
    return state(pid) not in (None, "Z", "X")


def others_alive():
    """Every process but the sandbox's first and the test's own."""
    return set(filter(alive, descendants(1))) - {os.getpid()}


def wait_for_exit(pid, timeout_s=30):
    """Waits until it has been reaped too."""
    wait_until(lambda: state(pid) is None, f"PID {pid} to exit", timeout_s)


def _children_by_parent():
    by_parent = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := stat_fields(name):
            by_parent[int(fields[1])].append(int(name))
    return by_parent


def children(pid):
    return _children_by_parent()[pid]


def descendants(pid):
    """From one pass over the table, so that a family that keeps forking is not chased."""
    by_parent = _children_by_parent()
    found = by_parent.pop(pid, [])
    for member in found:
        found.extend(by_parent.pop(member, ()))
    return found


def descendant_named(pid, name):
    def find():
        return next((one for one in descendants(pid) if name_of(one) == name), None)

    return wait_until(find, name)


def with_descendants(pids):
    return list(dict.fromkeys([*pids, *(below for pid in pids for below in descendants(pid))]))


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return None


def command_line(pid):
    """Empty once it has gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
    return ""


def wait_channel(pid):
    return Path(f"/proc/{pid}/wchan").read_text()


def asleep(pid, *channels):
    """Returns the PID once it sleeps in a kernel function with one of these in its name."""
    wait_until(lambda: any(name in wait_channel(pid) for name in channels), f"{pid} in {channels}")
    return pid


@contextlib.contextmanager
def held_still(pid):
    """Stops a process meanwhile, so that none of its new threads takes a number that the test is about to reuse."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state(pid) == "T", f"PID {pid} to stop")
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def number_next_process(pid):
    """It may take several attempts: a number becomes free a moment after its process has left /proc."""
    sandbox.as_admin(Path("/proc/sys/kernel/ns_last_pid").write_text, str(pid - 1))


def reuse_pid(pid, command=("sleep", "600")):
    """Starts an innocent process under the number of one that has just ended."""
    wait_for_exit(pid)
    time.sleep(0.03)  # start times count in 10 ms ticks, and the two must differ

    def attempt():
        number_next_process(pid)
        innocent = start(command)
        if innocent.pid == pid:
            return innocent
        innocent.kill()
        innocent.wait()
        return None

    return wait_until(attempt, f"PID {pid} to be free")


def age_everything(seconds):
    """Makes every process look older, by covering /proc/uptime. The clock then stands still."""
    uptime_s = float(Path("/proc/uptime").read_text().split()[0])
    fake = Path(f"/tmp/.uptime-{time.monotonic_ns()}")
    fake.write_text(f"{uptime_s + seconds:.2f} 0.00\n")
    sandbox.as_admin(sandbox.bind, fake, "/proc/uptime")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout
