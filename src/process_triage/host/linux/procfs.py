"""Reads files under /proc, and parses them. Parsers are pure, and named after the kernel's file."""

import errno
import os
import re
import signal
import time
from collections.abc import Iterator
from functools import cache, lru_cache

from msgspec import Struct

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.snapshot import HiddenFact, Machine, Process

ROOT = "/proc"
DELETED_SUFFIX = " (deleted)"
CHUNK_BYTES = 65536
TICKS_PER_S, PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
PF_EXITING, PF_FORKNOEXEC, PF_KTHREAD = 0x4, 0x40, 0x200000
MINOR_BITS = 20  # of a device number as the kernel keeps it, which some of its reports show
FIRST_PID_NAMESPACE = "pid:[4026531836]"  # a fixed number in the kernel
NAMELESS_SLEEPERS_AS_PROOF = 16  # one that has only just gone to sleep shows no name on any kernel


def decode(raw: bytes) -> str:
    # Names and arguments may be invalid UTF-8, and neither msgspec nor sqlite3 takes surrogates.
    return raw.decode("utf-8", "backslashreplace")


def read(path: str, limit_bytes: int = 1 << 26) -> bytes | None:
    """A file under /proc, or None if it is gone, denied or too long to read whole."""
    try:
        descriptor = os.open(f"{ROOT}/{path}", os.O_RDONLY)
        try:
            chunks = []
            while limit_bytes > 0 and (chunk := os.read(descriptor, min(limit_bytes, CHUNK_BYTES))):
                chunks.append(chunk)
                limit_bytes -= len(chunk)
            return b"".join(chunks) if limit_bytes > 0 else None
        finally:
            os.close(descriptor)
    except OSError as error:
        return _absent(error)


def read_small(path: str) -> bytes | None:
    """Like `read`, in one call, for the files that the kernel writes whole into one page."""
    try:
        descriptor = os.open(f"{ROOT}/{path}", os.O_RDONLY)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    except OSError as error:
        return _absent(error)


def _absent(error: OSError) -> bytes | None:
    # Running out of descriptors says nothing about the target, and must not pass for "gone".
    if error.errno in (errno.ENFILE, errno.EMFILE):
        raise TriageError(
            ErrorCode.IO_ERROR, "pt ran out of file descriptors.", "Raise the limit: ulimit -n 256"
        ) from error
    return None


def read_link(path: str) -> str | None:
    try:
        return decode(os.readlink(f"{ROOT}/{path}".encode()))
    except OSError:
        return None


def stat_link(path: str) -> os.stat_result | None:
    """What a link under /proc leads to. Only for a local file system: `any_path` is for any."""
    try:
        return os.stat(f"{ROOT}/{path}")
    except OSError:
        return None


def list_numbers(path: str = "") -> list[int] | None:
    """The processes, or the entries of a folder such as PID/fd or PID/task."""
    try:
        return [int(name) for name in os.listdir(f"{ROOT}/{path}") if name.isdigit()]
    except OSError as error:
        _absent(error)
        return None


def list_pids() -> list[int]:
    return list_numbers() or []


def thread_ids(pid: int) -> list[int]:
    return list_numbers(f"{pid}/task") or []


def thread_folders(process: Process) -> list[str]:
    if process.threads == 1:
        return [str(process.pid)]
    return [f"{process.pid}/task/{thread_id}" for thread_id in thread_ids(process.pid)]


def stat_fields(folder: str) -> list[bytes]:
    """From the state on; empty if the thread has ended."""
    return (read_small(f"{folder}/stat") or b"").rpartition(b")")[2].split()


def read_process(pid: int) -> Process | None:
    raw = read_small(f"{pid}/stat")
    return parse_stat(raw) if raw else None


def live_folder(process: Process) -> str:
    """Where to read a process. When its main thread has ended, only the other threads' folders hold anything."""
    if process.threads > 1 and read_link(f"{process.pid}/exe") is None:
        for thread_id in thread_ids(process.pid):
            if thread_id != process.pid:
                return f"{process.pid}/task/{thread_id}"
    return str(process.pid)


def parse_stat(raw: bytes) -> Process | None:
    # The name may hold ")", spaces and newlines, so it ends at the last ")".
    head, _, tail = raw.rpartition(b") ")
    pid, _, comm = head.partition(b" (")
    fields = tail.split(b" ", 32)
    try:
        state, flags, threads, start_ticks = fields[0].decode(), int(fields[6]), int(fields[17]), int(fields[19])
        return Process(
            int(pid),
            int(fields[1]),
            int(fields[2]),
            int(fields[3]),
            comm.decode("utf-8", "backslashreplace"),
            "S" if state == "Z" and threads > 1 else state,  # only its main thread has ended
            threads,
            start_ticks,
            start_ticks / TICKS_PER_S,
            (int(fields[11]) + int(fields[12])) / TICKS_PER_S,
            (int(fields[13]) + int(fields[14])) / TICKS_PER_S,
            int(fields[21]) * PAGE_BYTES,
            int(fields[30]),
            int(fields[31]),
            int(fields[4]),
            int(fields[5]),
            flags & PF_KTHREAD != 0,
            flags & PF_FORKNOEXEC != 0,
            flags & PF_EXITING != 0,
        )
    except (IndexError, ValueError):
        return None


def parse_exit_code(raw_stat: bytes) -> int | None:
    """A zombie's exit code; minus the signal's number if one ended it."""
    try:
        return os.waitstatus_to_exitcode(int(raw_stat.rpartition(b") ")[2].split()[49]))
    except (IndexError, ValueError, OverflowError):
        return None


def numbers_after(raw: bytes | None, key: bytes, base: int = 10) -> list[int]:
    """The numbers on the line `key: ...` of status, io, fdinfo, meminfo or smaps_rollup."""
    _, found, rest = (b"\n" + (raw or b"")).partition(b"\n" + key + b":")
    if not found:
        return []
    try:
        return [int(word, base) for word in rest.partition(b"\n")[0].split() if word.isdigit()]
    except ValueError:
        return []


def number_after(raw: bytes | None, key: bytes, base: int = 10) -> int | None:
    return numbers[0] if (numbers := numbers_after(raw, key, base)) else None


def parse_cmdline(raw: bytes) -> list[str]:
    return decode(raw.rstrip(b"\0")).split("\0") if raw.strip(b"\0") else []


def parse_environ(raw: bytes, keys: frozenset[bytes]) -> dict[str, str]:
    entries = (entry.partition(b"=") for entry in raw.split(b"\0"))
    return {key.decode(): decode(value[:1024]) for key, _, value in entries if key in keys}


def parse_cgroup(raw: bytes) -> str | None:
    """The path that systemd or a container engine manages: the unified one, else systemd's own, else any."""
    paths = {parts[1]: parts[2] for line in raw.splitlines() if len(parts := line.split(b":", 2)) == 3}
    ranked = [paths.get(b""), paths.get(b"name=systemd"), *paths.values()]
    return decode(next((path for path in ranked if path and path != b"/"), b"/")) if paths else None


def parse_sched(raw: bytes) -> float | None:
    """When the thread last ran, in seconds on the scheduler's clock."""
    line = raw.rpartition(b"\nse.exec_start ")[2].partition(b"\n")[0]
    whole, _, fraction = line.rpartition(b":")[2].strip().partition(b".")
    if not (whole.isdigit() and fraction.isdigit() and len(whole) < 20):
        return None
    return int(whole) / 1000 or None


class Mapping(Struct, frozen=True):
    inode: int
    path: str


def parse_maps(raw: bytes) -> list[Mapping]:
    """The shared, writable mappings."""
    if b" rw-s " not in raw and b" rwxs " not in raw:
        return []
    rows = (line.split(None, 5) for line in raw.split(b"\n"))
    shared = (row for row in rows if len(row) == 6 and row[1] in (b"rw-s", b"rwxs") and row[4].isdigit())
    return list(dict.fromkeys(Mapping(int(row[4][:20]), decode(row[5])) for row in shared))


def parse_shared_addresses(raw_maps: bytes) -> list[range]:
    """Where memory that other processes may map lies."""
    # With a literal at its start, the search skips from line to line.
    found = re.findall(rb"\n([0-9a-f]++)-([0-9a-f]++) ...s ", b"\n" + raw_maps) if b"s 0" in raw_maps else []
    return [range(int(start, 16), int(end, 16)) for start, end in found]


def parse_handled_signals(raw_status: bytes) -> tuple[str, ...] | None:
    """`stat` has only the first 31. The C library takes 32 and 33 for its threads."""
    if not (mask := re.search(rb"\nSigCgt:\s*([0-9a-f]{1,32})\n", raw_status)):
        return None
    return _signal_names(int(mask[1], 16))


@lru_cache(256)
def _signal_names(mask: int) -> tuple[str, ...]:
    numbers = (number for number in range(1, 65) if mask >> (number - 1) & 1 and number not in (32, 33))
    return tuple(signal.Signals(number).name if number < 32 else "SIGRT" for number in numbers)


def cpu_time_s(pid: int) -> float | None:
    """CPU used by all threads, to the nanosecond, through the process's CPU clock. Far cheaper than any file."""
    try:
        return time.clock_gettime((~pid << 3) | 2)
    except OSError:
        return None


def uptime_s() -> float:
    return float((read_small("uptime") or b"0").split()[0])


def precise_uptime_s() -> float:
    """On the clock that start times count on. /proc/uptime is rounded, and lxcfs gives a container its own."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    return decode(read_small("sys/kernel/random/boot_id") or b"unknown").strip()


def host_name() -> str:
    return decode(os.fsencode(os.uname().nodename))


def hidepid() -> str | None:
    """The option's value on the /proc in use, which is the last one mounted."""
    mounts = [line.split() for line in decode(read("self/mounts") or b"").split("\n")]
    options = [fields[3].split(",") for fields in mounts if fields[1:3] == [ROOT, "proc"]]
    values = (option.partition("=")[2] for last in options[-1:] for option in last if option.startswith("hidepid="))
    return next((value for value in values if value not in ("0", "off")), None)


def _hidden_facts() -> tuple[HiddenFact, ...]:
    """What this kernel hides or fakes, found by asking it for facts whose answer is known."""
    found: dict[HiddenFact, bool] = {"waits": _hides_waits(), "signals": _hides_signals()}
    return tuple(fact for fact, is_hidden in found.items() if is_hidden)


def _hides_waits() -> bool:
    """There is no wchan file, or it names nothing for the sleeping processes that pt may read."""
    if read_small("self/wchan") is None:
        return True
    nameless = 0
    for pid in _parent_then_newest():
        if (read_small(f"{pid}/wchan") or b"0") != b"0":
            return False
        nameless += read_link(f"{pid}/exe") is not None and stat_fields(str(pid))[:1] == [b"S"]
        if nameless == NAMELESS_SLEEPERS_AS_PROOF:
            break
    return nameless > 0


def _parent_then_newest() -> Iterator[int]:
    """The parent nearly always waits for pt, which settles it in one read."""
    yield (parent := os.getppid())
    yield from (pid for pid in reversed(list_pids()) if pid not in (parent, os.getpid()))


def _hides_signals() -> bool:
    """Python ignores these two from its start, so pt's own mask must have them."""
    ignored = (each for each in (signal.SIGPIPE, signal.SIGXFSZ) if signal.getsignal(each) == signal.SIG_IGN)
    own = read_process(os.getpid())
    return own is None or not all(map(own.ignores, ignored))


def read_machine() -> Machine:
    # A /proc from another PID namespace would have pt judge one process and signal another.
    if read_link("self") != str(os.getpid()):
        raise TriageError(
            ErrorCode.CAPABILITY_MISSING,
            "pt needs Linux, with /proc mounted for its own PID namespace.",
            "Mount it: mount -t proc proc /proc",
        )
    return Machine(
        host_id=host_name(),
        boot_id=boot_id(),
        memory_bytes=PAGE_BYTES * os.sysconf("SC_PHYS_PAGES"),
        observer_pid=os.getpid(),
        observer_uid=os.geteuid(),
        is_sandboxed=read_link("self/ns/pid") != FIRST_PID_NAMESPACE,
        hides_other_users=os.geteuid() != 0 and hidepid() is not None,
        hidden_facts=_hidden_facts(),
    )
