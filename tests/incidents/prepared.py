"""What is too slow to make for each scene: a PostgreSQL cluster, and compiled Java."""

import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.incidents.launch import SPECIMENS
from tests.support import sandbox

PREPARED = sandbox.HOME / "prepared"  # where a scene finds it
_POSTGRES_FOLDERS = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))


def find_program(name):
    """Debian keeps PostgreSQL's server off the search path, and wraps its clients in Perl."""
    return shutil.which(name, path=":".join([*_POSTGRES_FOLDERS[-1:], sandbox.SEARCH_PATH]))


def _make(folder, needs):
    commands = {
        "initdb": ["--no-sync", "--wal-segsize=1", "--auth=trust", "--locale=C", folder / "cluster"],
        "javac": ["-J-XX:TieredStopAtLevel=1", "-d", folder / "classes", *SPECIMENS.glob("*.java")],
    }
    for name in needs & commands.keys():
        done = subprocess.run([find_program(name), *commands[name]], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def prepared_for(scenes):
    """A folder with what these scenes need."""
    with tempfile.TemporaryDirectory(prefix="pt-incidents-") as name:
        folder = Path(name)
        if sandbox.HAS_REAL_ROOT:
            os.chown(folder, sandbox.USER_ID, sandbox.USER_ID)
        needs = {need for scene in scenes for need in scene.needs}
        sandbox.run(functools.partial(_make, folder, needs), keep=[folder])
        yield folder
