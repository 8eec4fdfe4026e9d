"""Traces of a job that opens its output, changes it and closes it again, so that no descriptor shows it."""

import math
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from process_triage.host import closeup, procfs, waits
from process_triage.model.snapshot import Counters, Identity, Process
from process_triage.redact import redact_text

SHORTEST_STARTUP_S, LONGEST_STARTUP_S = 1.0, 30.0
RECENT_WRITE_S = 86400.0
SHORTEST_REST_S = 0.3  # a shorter rest coincides with any busy neighbour's writes, and the sample sees its work anyway
WINDING_DOWN_S = 0.2  # from a step's last write to its sleep, on a busy machine
LONGEST_TICK_S = 1.25  # a one-second timer, and time to finish its turn
COINCIDENCE_S, CLOCK_DRIFT = 0.06, 0.005
MOST_NAMES, MOST_FOLDER_ENTRIES, LONGEST_SCRIPT_BYTES = 64, 128, 16384
INTERPRETERS = ("sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl")
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".rb", ".pl")


class Guess(NamedTuple):
    """Where a process stood when a change was put down to it by timing alone."""

    names: list[str]
    last_ran: float
    cpu_s: float | None
    standing: object


class Trace(NamedTuple):
    paths: tuple[str, ...] = ()
    guess: Guess | None = None


def changed_paths(
    process: Process,
    identity: Identity,
    totals: Counters,
    *,
    age_s: float,
    epochs: dict[int, float],
    ran_in_sample: bool,
    has_children: bool,
) -> Trace:
    """Files and folders that it seems to have changed since it started up. This can block."""
    if age_s <= SHORTEST_STARTUP_S:
        return Trace()
    now = time.time()
    working_since = now - min(age_s - _startup_s(process), RECENT_WRITE_S)
    # A child may act for it at any time. Alone, it changed nothing after it last ran.
    last_ran = max(waits.last_run_times(process, epochs), default=now)
    margin_s = COINCIDENCE_S + CLOCK_DRIFT * (now - last_ran)
    working_until = math.inf if has_children else last_ran + margin_s
    if working_until < working_since:
        return Trace()

    def coincides(status: os.stat_result) -> bool:
        return max(working_since, last_ran - margin_s - WINDING_DOWN_S) < status.st_mtime <= last_ran + margin_s

    def is_output(status: os.stat_result) -> bool:
        """Touching, moving and removing files writes no byte."""
        if stat.S_ISREG(status.st_mode):
            return bool(totals.written_bytes) or not status.st_size
        return (has_children or coincides(status)) and not _is_often_shared(process, status)

    names = _names_in_command(process, identity)
    named = _statuses(process, names)
    changed = [name for name, status in named if working_since < status.st_mtime <= working_until and is_output(status)]
    # Names that it makes up as it goes cannot be looked up. But what changed just as it last ran is likely its work.
    is_out_of_sample = not ran_in_sample or last_ran <= now - SHORTEST_REST_S
    guess = None
    if not changed and (totals.write_calls or 0) > 1 and is_out_of_sample:
        changed = [name for name, status in _statuses(process, _places_near(process, names)) if coincides(status)]
        if changed and now - last_ran < LONGEST_TICK_S:
            guess = Guess(changed, last_ran, procfs.cpu_time_s(process.pid), _standing(process, changed))
    return Trace(tuple(map(redact_text, changed)), guess)


def wait_for_next_ticks(guesses: Iterable[Guess]) -> None:
    wait_s = max(guess.last_ran for guess in guesses) + LONGEST_TICK_S - time.time()
    time.sleep(min(max(0.0, wait_s), LONGEST_TICK_S))


def only_ticked(process: Process, guess: Guess) -> bool:
    """Whether it ran again, to no effect. What wakes that often meets its neighbours' changes by chance."""
    return procfs.cpu_time_s(process.pid) != guess.cpu_s and _standing(process, guess.names) == guess.standing


def _standing(process: Process, names: list[str]) -> object:
    """All that an empty turn leaves as it was. A step under way shows as another wait or descriptor."""
    counters = closeup.read_counters(process, count_descriptors=True)
    # Folders and empty files change without a byte being written.
    byteless = [
        status.st_mtime_ns
        for _, status in _statuses(process, names)
        if stat.S_ISDIR(status.st_mode) or not status.st_size
    ]
    traffic = counters and (counters.read_bytes, counters.written_bytes, counters.descriptor_count)
    return traffic, waits.read_waits(process), byteless


def _startup_s(process: Process) -> float:
    """What it wrote this early is a PID file or a readiness mark. A busy machine stretches a start."""
    stats = (procfs.read_small(f"{folder}/schedstat") or b"" for folder in waits.thread_folders(process))
    runnable_s = max((sum(map(int, raw.split()[:2])) / 1e9 for raw in stats), default=0.0)
    return min(SHORTEST_STARTUP_S + runnable_s, LONGEST_STARTUP_S)


def _is_often_shared(process: Process, folder: os.stat_result) -> bool:
    """Its working folder, or one like /tmp."""
    home = procfs.stat_link(f"{process.pid}/cwd")
    return bool(folder.st_mode & stat.S_ISVTX) or (home is not None and os.path.samestat(home, folder))


def _names_in_command(process: Process, identity: Identity) -> list[str]:
    arguments = (identity.argv or ())[1:]
    is_interpreted = os.path.basename(identity.exe or "").rstrip("0123456789.") in INTERPRETERS
    paths = (
        word for n, word in enumerate(arguments[:3]) if word.endswith(SCRIPT_SUFFIXES) or (is_interpreted and not n)
    )
    scripts = [_read_script(process, path) for path in paths]
    words = re.findall(r"[\w./~-]+", _expand_variables(process, " ".join((*arguments, *scripts))))
    # Its own script is input, and the kernel's files always look new.
    names = (word for word in words if word not in arguments[:1] and not word.startswith(("/proc", "/sys", "/dev")))
    return list(dict.fromkeys(sorted(names, key=lambda name: "." not in name and "/" not in name)))[:MOST_NAMES]


def _expand_variables(process: Process, text: str) -> str:
    """Only variables that hold a full path are filled in, so that no secret becomes a name."""
    if "$" not in text and "~/" not in text:
        return text
    entries = procfs.decode(procfs.read(f"{process.pid}/environ") or b"").split("\0")
    paths = {name: value for name, _, value in (entry.partition("=") for entry in entries) if value.startswith("/")}
    paths["PWD"] = "."
    return re.sub(r'\$\{?(\w+)\}?"?', lambda use: paths.get(use[1], " ")[:256], text.replace("~/", "$HOME/"))


def _places_near(process: Process, names: list[str]) -> list[str]:
    """Its working folder and what that holds, and the paths that it names with their folders."""
    try:
        with os.scandir(f"{procfs.ROOT}/{process.pid}/cwd") as listing:
            entries = [procfs.decode(os.fsencode(entry.name)) for entry in islice(listing, MOST_FOLDER_ENTRIES)]
    except OSError:
        entries = []
    return list(dict.fromkeys((*entries, *names, *filter(None, map(os.path.dirname, names)), ".")))


def _statuses(process: Process, names: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for name in names:
        status = procfs.stat_link(_as_seen_by(process, name))
        if status and status.st_nlink and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            yield name, status


def _as_seen_by(process: Process, path: str) -> str:
    return f"{process.pid}/root{path}" if path.startswith("/") else f"{process.pid}/cwd/{path}"


def _read_script(process: Process, path: str) -> str:
    status = procfs.stat_link(_as_seen_by(process, path))
    if status is None or not stat.S_ISREG(status.st_mode) or b"LEASE" in (procfs.read("locks") or b""):
        return ""  # opening a file under a lease signals the lease's holder
    try:
        descriptor = os.open(f"{procfs.ROOT}/{_as_seen_by(process, path)}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            return procfs.decode(os.pread(descriptor, LONGEST_SCRIPT_BYTES, 0))
        finally:
            os.close(descriptor)
    except OSError:
        return ""
