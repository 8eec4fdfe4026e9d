"""A Python process's stacks, through py-spy, without pausing it."""

import json
import os
import shutil
import sys
from typing import Any

from process_triage.host import procfs
from process_triage.host.commands import run_bounded
from process_triage.model.errors import missing_extra
from process_triage.model.introspection import Stack
from process_triage.redact import redact_text

TIMEOUT_S = 10.0
MOST_THREADS, MOST_FRAMES = 32, 30


def is_python(pid: int) -> bool:
    return os.path.basename(procfs.read_link(f"{pid}/exe") or "").startswith(("python", "uwsgi"))


def read_stacks(pid: int) -> tuple[tuple[Stack, ...] | None, str | None]:
    """The stacks, or the reason that there are none."""
    search_path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)))
    program = shutil.which("py-spy", path=search_path)
    if program is None:
        return None, str(missing_extra("stacks", "A Python stack"))
    argv = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
    listing, failure = run_bounded(argv, timeout_s=TIMEOUT_S, limit_bytes=4 << 20)
    try:
        threads = json.loads(listing)[:MOST_THREADS]
        return tuple(_stack(pid, thread) for thread in threads), None
    except (ValueError, KeyError, TypeError):
        reason = redact_text(failure or "its answer could not be read").rstrip(".")
        return None, f"py-spy failed on PID {pid}: {reason}. Where Yama restricts ptrace, run pt as root."


def _stack(pid: int, thread: dict[str, Any]) -> Stack:
    frames = (f"{frame['name']} ({frame['filename']}:{frame['line']})" for frame in thread["frames"][:MOST_FRAMES])
    name = thread.get("thread_name") or thread["thread_id"]
    return Stack(pid, redact_text(str(name)), tuple(map(redact_text, frames)))
