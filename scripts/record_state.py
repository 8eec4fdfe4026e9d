"""Records what this version stores, as tests/data/state-N, for later versions to open. `make release-data` runs it.

Real commands write it all, in a sandbox whose host name, boot id and paths are made up.
"""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import traceback
import zlib
from contextlib import closing
from pathlib import Path

from process_triage.model.version import VERSION
from process_triage.store.database import FORMAT_VERSION
from tests.support import sandbox
from tests.support.cgroups import CLONE_NEWCGROUP
from tests.support.processes import PIPES, orphan, start, state, wait_until

FOLDER = sandbox.CHECKOUT / f"tests/data/state-{FORMAT_VERSION}"
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
CLONE_NEWUTS = 0x4000000
MADE_UP_PATH = re.compile(r"/tmp/(bin|home|stored|venv)\b|/dev/null|(/usr)?/bin/")
STORED = Path("/tmp/stored")
CONFIG = """protected_patterns = ["nightly-backup"]
retention_days = 36500
min_age = 0
include_root = true
max_blast_radius = "4GB"

[budget]
capacity = 0.5
refill_per_day = 0
min_charge = 0.004

[[signatures]]
name = "example worker"
role = "worker"
programs = "example-worker"
"""


def under_a_plain_init(function):
    """A snapshot holds the path, cgroup and folder of PID 1, so that becomes a `cat`. It ends when the function has."""
    sandbox.check_call(sandbox.libc.unshare(sandbox.CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWCGROUP), "unshare")
    reader, writer = os.pipe()
    if init := os.fork():
        os.close(writer)
        os.waitpid(init, 0)
        return
    try:
        sandbox.mount("proc", "/proc", "proc")
        if os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps the orphans
            os.dup2(reader, 0)
            for output in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
            os.execve("/bin/cat", ["init"], {})
        function()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def disguise_the_machine():
    socket.sethostname("example")
    sandbox.bind(sandbox.write("/tmp/boot_id", "00000000-0000-4000-8000-000000000000\n"), BOOT_ID)
    Path("/tmp/venv").symlink_to(sys.prefix)
    sandbox.write("/tmp/bin/pt", "#!/tmp/venv/bin/python\nfrom process_triage.cli.main import main\nmain()\n", 0o755)
    os.environ["PATH"] = "/tmp/bin:/tmp/venv/bin:/usr/bin:/bin"


def pt(*arguments, expect=0):
    done = subprocess.run(["pt", *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == expect, f"{arguments}: exit {done.returncode}\n{done.stderr}{done.stdout}"
    return done.stdout


def session_of(*arguments, expect=0):
    return json.loads(pt(*arguments, "--format", "json", expect=expect))["session_id"]


def leaked_sleep(seconds, first=":"):
    pid = orphan(["sh", "-c", f"{first}; exec sleep {seconds}"], **PIPES)
    wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n" and state(pid) == "S")
    return pid


def record_sessions():
    leaked_sleep(1001)
    pt("keep", leaked_sleep(1002))
    applied = session_of("agent", "plan", expect=1)
    pt("agent", "apply", "--session", applied, "--recommended", "--yes", expect=2)
    pt("agent", "verify", "--session", applied, "--settle", "0")
    pt("export", "--session", applied, "--out", STORED / "applied.bundle")

    leaked_sleep(1003, first="trap '' TERM")
    snapshot_only = session_of("agent", "snapshot")
    pt("watch", "--once")
    interrupted = session_of("agent", "plan", expect=1)
    applying = start(["pt", "agent", "apply", "--session", interrupted, "--recommended", "--yes", "--grace", "1h"])
    with closing(sqlite3.connect(STORED / "state/state.db")) as database:
        wait_until(lambda: database.execute("SELECT 1 FROM signals WHERE action_id = 2 AND result NOT NULL").fetchall())
    applying.kill()
    applying.wait()
    return {"applied": applied, "snapshot_only": snapshot_only, "interrupted": interrupted}


def record_a_fleet():
    """Its one host is this sandbox, with a state folder of its own."""
    inventory = sandbox.write("inventory.ini", "build1 ansible_connection=local\n")
    remote = sandbox.write("/tmp/bin/host-pt", '#!/bin/sh\nPT_DATA_DIR=/tmp/build1 exec /tmp/bin/pt "$@"\n', 0o755)
    planned = session_of("fleet", "plan", "-i", inventory, "--remote-command", remote)
    pt("fleet", "apply", "--session", planned, "--recommended", "--yes", "--settle", "0")
    return planned


def record_a_setup():
    sandbox.write(".gemini/settings.json", '{"theme": "mine"}\n')
    pt("setup", "gemini", "timer", "--yes")
    for name in (".gemini", ".config", ".local"):
        shutil.copytree(sandbox.HOME / name, STORED / "home" / name)


def record(destination):
    disguise_the_machine()
    os.environ.update(PT_DATA_DIR=f"{STORED}/state", PT_CONFIG=sandbox.write(STORED / "config.toml", CONFIG))
    record_a_setup()
    ids = record_sessions() | {"fleet": record_a_fleet()}
    pt("run", "--report-only", "--", "sh", "-c", "sleep 1004 >/dev/null 2>&1 &")
    pt("hook", "--pid", start(["sleep", "1005"]).pid)  # its note lasts while that process does
    (STORED / "sessions.json").write_text(json.dumps(ids, indent=2) + "\n")
    (STORED / "version").write_text(f"{VERSION}\n")
    shutil.copytree(STORED, destination, ignore=shutil.ignore_patterns("*.lock"))


def contents(folder):
    """The name and text of each file, member of the bundle and value in the database."""
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix not in (".bundle", ".db"):
            yield path.name, path.name + path.read_text()
    with tarfile.open(folder / "applied.bundle") as bundle:
        yield from ((member.name, bundle.extractfile(member).read().decode()) for member in bundle)
    with closing(sqlite3.connect(folder / "state/state.db")) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in database.execute(f"SELECT * FROM {table}"):
                for value in row:
                    yield table, zlib.decompress(value).decode() if isinstance(value, bytes) else str(value)


def traces_of_this_machine(text):
    yield from (path for path in re.findall(r'"(/\w[\w./-]+)', text) if not MADE_UP_PATH.match(path))
    yield from (word for word in (f'"{socket.gethostname()}"', BOOT_ID.read_text().strip()) if word in text)


def main():
    if FOLDER.exists() and (made_by := (FOLDER / "version").read_text().strip()) != VERSION:
        print(f"{FOLDER.name} stays as pt {made_by} made it: the format is the same.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        recorded = Path(scratch, "recorded")
        sandbox.run(lambda: under_a_plain_init(lambda: record(recorded)), root=True, keep=[Path(scratch)])
        assert recorded.exists(), "the recording failed"
        found = {(name, trace) for name, text in contents(recorded) for trace in traces_of_this_machine(text)}
        assert not found, f"the recording names this machine: {sorted(found)}"
        for path in (recorded, *recorded.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o644)  # the tests copy it as another user
        shutil.rmtree(FOLDER, ignore_errors=True)
        shutil.copytree(recorded, FOLDER)


if __name__ == "__main__":
    main()
