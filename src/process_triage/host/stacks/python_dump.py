"""Parses `py-spy dump --json`, and tells what each thread is doing."""

import re
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec import Struct

from process_triage.host.stacks.frames import innermost, masked
from process_triage.model.introspection import Doing, ThreadDump
from process_triage.model.runtime import Sleep, SystemThread

SourceOf = Callable[[str], Sequence[str]]  # a file's lines

# By the end of the innermost frame's file name. Several of these rest by acquiring a lock of their own.
RESTING_FUNCTIONS = {
    "/threading.py": ("wait", "join", "_wait_for_tstate_lock", "_shutdown"),
    "/concurrent/futures/thread.py": ("_worker",),
    "/multiprocessing/synchronize.py": ("wait",),
    "/multiprocessing/pool.py": ("_handle_tasks",),
    "/multiprocessing/popen_fork.py": ("poll",),
    "/selectors.py": ("select",),
    "/socket.py": ("accept",),
    "/subprocess.py": ("_try_wait",),
}
ACQUIRING_FUNCTIONS = {
    "/threading.py": ("acquire", "__enter__", "_acquire_restore"),
    "/multiprocessing/synchronize.py": ("__enter__",),
    "/logging/__init__.py": ("acquire", "_acquireLock"),
    "importlib._bootstrap>": ("acquire",),
}
# By its caller. Idle workers queue on a lock for their turn to read the next task.
RESTING_CALLERS = {"/multiprocessing/queues.py": ("get",), "/multiprocessing/pool.py": ("_handle_results",)}
SEMAPHORE_CALLERS = {"/threading.py": ("acquire",)}

TAKES_LOCK = re.compile(r"\.acquire\(|^with\s+[\w.\[\]'\", ]+:|^with\s.*(?i:lock|mutex)")
RESTS = re.compile(r"\b(sleep|select|poll|pause|wait|waitpid|accept)\(|\.(join|get)\((\)|timeout|block|True|\d)")
LONGEST_LINE = 500


class Frame(Struct, frozen=True):
    name: str
    filename: str
    line: int

    @property
    def function(self) -> str:
        """Without its class, which py-spy gives from Python 3.11 on."""
        return self.name.rpartition(".")[2]

    def is_among(self, functions: Mapping[str, Sequence[str]]) -> bool:
        return any(self.filename.endswith(end) and self.function in names for end, names in functions.items())


class PythonThread(Struct, frozen=True):
    thread_id: int
    frames: list[Frame]
    thread_name: str | None = None
    os_thread_id: int | None = None
    owns_gil: bool = False


def parse_py_spy(raw: bytes) -> list[PythonThread] | None:
    try:
        return msgspec.json.decode(raw, type=list[PythonThread])
    except ValueError:
        return None


def dumps_of(
    threads: Sequence[PythonThread], pid: int, system: Mapping[int, SystemThread], source_of: SourceOf
) -> tuple[ThreadDump, ...]:
    main = next((each for each in system.values() if each.thread_id == pid), None)
    is_gil_taken = any(thread.owns_gil for thread in threads)
    dumps = []
    for thread in threads:
        # py-spy has no id before Python 3.11 or in a container, and a stale one after some forks.
        is_main = thread.thread_name == "MainThread" or len(system) == 1
        seen = system.get(thread.os_thread_id or 0, main if is_main else None)
        frames = innermost(f"{frame.name} ({frame.filename}:{frame.line})" for frame in thread.frames)
        doing = _doing(thread, seen.sleep if seen else None, source_of, is_gil_taken)
        name = thread.thread_name or str(seen.thread_id if seen else thread.thread_id)
        dumps.append(ThreadDump(masked(name), frames, seen.thread_id if seen else None, doing))
    return tuple(dumps)


def _doing(thread: PythonThread, sleep: Sleep | None, source_of: SourceOf, is_gil_taken: bool) -> Doing:
    if thread.owns_gil or not thread.frames:
        return "other"
    frame, callers = thread.frames[0], thread.frames[1:4]
    if sleep == "rest" or any(caller.is_among(RESTING_CALLERS) for caller in callers):
        return "rests"
    if frame.is_among(RESTING_FUNCTIONS):
        # A semaphore guards a resource as often as it announces work.
        return "other" if callers and callers[0].is_among(SEMAPHORE_CALLERS) else "rests"
    if sleep == "other":
        return "other"
    if frame.is_among(ACQUIRING_FUNCTIONS):
        return "acquires"
    # Locks are written in C and have no frame, so only the line that calls one shows it.
    line = _line_of(frame, source_of(frame.filename))
    if line is None:
        return "acquires" if sleep == "lock" and not is_gil_taken else "other"
    if TAKES_LOCK.search(line) or (line.startswith("with ") and sleep == "lock" and not is_gil_taken):
        return "acquires"
    return "rests" if RESTS.search(line) else "other"


def _line_of(frame: Frame, source: Sequence[str]) -> str | None:
    if not 0 < frame.line <= len(source):
        return None
    # Code from `exec` has the same file name as code from -c.
    is_generated = frame.filename == "<string>" and not frame.function.startswith("<")
    if is_generated and not any(f"def {frame.function}(" in line for line in source[: frame.line]):
        return None
    return source[frame.line - 1].strip()[:LONGEST_LINE].partition("#")[0]
