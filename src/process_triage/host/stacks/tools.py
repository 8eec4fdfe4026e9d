"""Finds and runs py-spy and jcmd."""

import os
import shutil
import sys

from process_triage.host.commands import CommandOutput, run_bounded
from process_triage.model.runtime import Runtime

LONGEST_DUMP_BYTES = 16 << 20
ATTACH_TIMEOUT_MS = 4000  # so that jcmd gives up by itself, and removes the file that it put in the target's folder


def find_py_spy() -> str | None:
    search_path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)))
    return shutil.which("py-spy", path=search_path)


def run_py_spy(program: str, pid: int, timeout_s: float) -> CommandOutput:
    """Does not pause the process."""
    argv = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    return run_bounded(argv, timeout_s=timeout_s, limit_bytes=LONGEST_DUMP_BYTES)


def find_jcmd(runtime: Runtime) -> str | None:
    return shutil.which("jcmd") or runtime.own_jcmd


def run_jcmd(program: str, pid: int, runtime: Runtime, timeout_s: float) -> CommandOutput:
    """Sends the process SIGQUIT, unless something has attached to it before."""
    assert runtime.language == "java" and runtime.why_not_attach is None
    argv = [program, f"-J-Dsun.tools.attach.attachTimeout={ATTACH_TIMEOUT_MS}", str(pid), "Thread.print", "-l"]
    return run_bounded(argv, timeout_s=timeout_s, limit_bytes=LONGEST_DUMP_BYTES, as_owner=runtime.owner)
