"""Which language runtime a process has, its threads and its source. All of this can block: use the watchdog."""

import os
import re
import signal
from contextlib import suppress
from functools import partial

from process_triage.host.linux import any_path, named_files, procfs
from process_triage.model.runtime import Runtime, Sleep, SystemThread
from process_triage.model.snapshot import Process

PYTHON_PROGRAM = re.compile(r"(platform-)?python[\d.]*[a-z]{0,2}|uwsgi")
PYTHON_LIBRARY = re.compile(rb"/libpython\d[^/\n]*\.so")
JVM_LIBRARY, OPENJ9_LIBRARY = b"/libjvm.so", b"/libj9vm"
JVM_SIGNAL_THREAD = b"Signal Dispatch\n"  # names are cut at 15 bytes
RESTING_CHANNEL = re.compile(rb"nanosleep|select|poll|pause|sigsuspend|sigtimedwait|accept|^do_wait")
LONGEST_SOURCE_BYTES = 4 << 20


def read_runtime(process: Process) -> Runtime | None:
    """Going by what it has loaded, as a server's workers change their titles. None for any other program."""
    folder = procfs.live_folder(process)
    exe = (procfs.read_link(f"{folder}/exe") or "").removesuffix(procfs.DELETED_SUFFIX)
    status = procfs.read(f"{folder}/status") or b""
    uids, gids = procfs.numbers_after(status, b"Uid"), procfs.numbers_after(status, b"Gid")
    if not exe or len(uids) < 2 or len(gids) < 2:
        return None
    owner = uids[1], gids[1]
    if PYTHON_PROGRAM.fullmatch(os.path.basename(exe)):
        return Runtime("python", owner)
    maps = procfs.read(f"{folder}/maps") or b""
    if JVM_LIBRARY in maps:
        return Runtime("java", owner, _why_not_attach(process, maps), _jcmd_beside(exe, folder, status))
    return Runtime("python", owner) if PYTHON_LIBRARY.search(maps) else None


def _why_not_attach(process: Process, maps: bytes) -> str | None:
    """jcmd sends SIGQUIT, which ends a process unless the JVM's own handler gets it."""
    if process.state in ("T", "t"):
        return "it is stopped, and could not answer"
    if OPENJ9_LIBRARY in maps:
        return "it runs OpenJ9, which answers SIGQUIT by writing dump files"
    # A program that embeds a JVM under -Xrs may catch SIGQUIT in order to quit. Such a JVM has no signal thread.
    names = (procfs.read_small(f"{folder}/comm") for folder in procfs.thread_folders(process))
    if not process.catches(signal.SIGQUIT) or JVM_SIGNAL_THREAD not in names:
        return "its JVM does not handle SIGQUIT (as under -Xrs), so attaching could end it"
    return None


def _jcmd_beside(exe: str, folder: str, status: bytes) -> str | None:
    """The target chose this program, so running it must give nobody a right that the target lacks."""
    links = ("ns/mnt", "ns/user", "root")
    if any(procfs.read_link(f"{folder}/{link}") != procfs.read_link(f"self/{link}") for link in links):
        return None
    is_root = 0 in procfs.numbers_after(status, b"Uid")
    if is_root and _capabilities(status) != _capabilities(procfs.read("self/status") or b""):
        return None
    bin_folder = os.path.dirname(exe)
    for path in (f"{bin_folder}/jcmd", f"{bin_folder.removesuffix('/jre/bin')}/bin/jcmd"):  # the second is Java 8's
        with suppress(OSError):
            if any_path.touch(path, partial(_is_program_of, path, any_path.stat(exe).st_uid)):
                return path
    return None


def _is_program_of(path: str, uid: int) -> bool:
    return os.lstat(path).st_uid == uid and os.access(path, os.X_OK)


def _capabilities(status: bytes) -> bytes:
    return status.partition(b"\nCapEff:")[2].partition(b"\n")[0]


def read_threads(process: Process) -> dict[int, SystemThread]:
    """By the id that the process itself knows each by, which differs in a container."""
    threads = {}
    for thread_id in procfs.thread_ids(process.pid):
        folder = f"{process.pid}/task/{thread_id}"
        ids = procfs.numbers_after(procfs.read_small(f"{folder}/status"), b"NSpid") or [thread_id]
        threads[ids[-1]] = SystemThread(thread_id, _sleep_in(procfs.read_small(f"{folder}/wchan") or b"0"))
    return threads


def _sleep_in(channel: bytes) -> Sleep | None:
    if channel == b"0":
        return None
    return "lock" if b"futex" in channel else "rest" if RESTING_CHANNEL.search(channel) else "other"


def read_source(process: Process, path: str) -> list[str]:
    """The lines of a file that a Python frame names, unmasked: never show them."""
    if path == "<string>":
        argv = procfs.parse_cmdline(procfs.read(f"{process.pid}/cmdline") or b"")
        flags = (at for at, word in enumerate(argv[:-1]) if re.fullmatch(r"-[A-Za-z]*c", word))
        return next((argv[at + 1].split("\n") for at in flags), [])
    return (named_files.read(process, path, LONGEST_SOURCE_BYTES) or "").split("\n")
