"""Makes pt run as on a Mac, as far as Linux allows. Call `mac.pretend()` in a live test, before pt is started.

pt's own modules get narrowed views of `sys`, `os`, `psutil` and the like, while psutil and the standard library keep
the real ones. A Python that never imports pt is left as it is, and so is the test's own process.
It cannot add what only a Mac has (kqueue), renumber signals, or change what the kernel does.
"""

import builtins
import contextlib
import errno
import functools
import os
import re
import sys
import time
import types
from collections import namedtuple

SITE = "/tmp/.mac"
SITECUSTOMIZE = """\
import sys


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "process_triage":
            import pretended_mac

            pretended_mac.take_effect()
        elif name == "process_triage.host.linux":
            raise ModuleNotFoundError(f"No module named {name!r} on a Mac", name=name)


sys.meta_path.insert(0, Finder())
"""

# From typeshed's stubs for Python 3.11. Only some builds for macOS have F_OFD_*.
LACKS = {
    "os": r"(EFD|GRND|MFD|POSIX_FADV|RWF|SPLICE|XATTR|CLONE|TFD|PIDFD)_.*"
    r"|O_(DIRECT|LARGEFILE|NOATIME|PATH|RSYNC|TMPFILE)"
    r"|P_PIDFD|SCHED_(BATCH|IDLE|RESET_ON_FORK)|ST_(?!RDONLY|NOSUID).*|copy_file_range|(eventfd|timerfd).*|fdatasync"
    r"|getrandom|[gs]etres[ug]id|.*xattr|memfd_create|pidfd_open|pipe2|posix_f.*|sched_(?!get_priority|yield).*|splice"
    r"|waitid.*|setns|unshare",
    "signal": r"SIG(CLD|POLL|PWR|RTMAX|RTMIN|STKFLT)|pidfd_send_signal|sigtimedwait|sigwaitinfo|struct_siginfo",
    "select": r"EPOLL.*|epoll|POLLMSG|POLLRDHUP",
    "resource": r"RLIMIT_(MSGQUEUE|NICE|OFILE|RTPRIO|RTTIME|SIGPENDING)|RUSAGE_THREAD|prlimit",
    "fcntl": r"(DN|F_OFD|F_SEAL)_.*|F_(.*_SEALS|.*64|.ETPIPE_SZ|.ETSIG|EXLCK|SHLCK|NOTIFY)|LOCK_(MAND|READ|RW|WRITE)",
    "socket": r"AF_(?!UNIX|INET|UNSPEC|ROUTE).*|(NETLINK|PACKET|PF|CAN|ALG|TIPC)_.*|SOCK_(CLOEXEC|NONBLOCK)"
    r"|SCM_CREDENTIALS|SO_(BINDTODEVICE|DOMAIN|MARK|PASSCRED|PASSSEC|PEERCRED|PEERSEC|PRIORITY|PROTOCOL)"
    r"|MSG_(CMSG_CLOEXEC|CONFIRM|ERRQUEUE|FASTOPEN|MORE)|TCP_(CORK|DEFER_ACCEPT|INFO|KEEPIDLE|QUICKACK|USER_TIMEOUT)",
    "time": r"CLOCK_BOOTTIME|CLOCK_TAI|pthread_getcpuclockid",
    "psutil": r"(RLIM|IOPRIO).*|PROCFS_PATH|sensors_(temperatures|fans)",
    "sys": r"(?!)",
}
PROCESS_LACKS = ("io_counters", "memory_maps", "ionice", "rlimit", "cpu_affinity", "cpu_num")
OPEN_TO_ALL = (
    "ppid",
    "name",
    "status",
    "uids",
    "gids",
    "terminal",
    "create_time",
    "wait",
    "oneshot_enter",
    "oneshot_exit",
)
HIDES_ITS_ENVIRONMENT = ("sh", "bash", "zsh", "sleep", "cat", "npm")  # Apple's own programs, and one with a title
BOOTED_AT = "PRETENDED_BOOT_TIME"
NEEDS_THE_TASK_PORT = ("memory_full_info", "threads")
PASSES_PATHS_ON = {__name__, "os", "posixpath", "genericpath", "pathlib", "glob", "shutil"}

OpenFile = namedtuple("popenfile", "path fd")
Memory = namedtuple("pmem", "rss vms pfaults pageins")
FullMemory = namedtuple("pfullmem", "rss vms pfaults pageins uss")
CpuTimes = namedtuple("pcputimes", "user system children_user children_system")
MachineCpuTimes = namedtuple("scputimes", "user nice system idle")
MachineMemory = namedtuple("svmem", "total available percent used free active inactive wired")


def pretend():
    """From now on, every pt that this test starts believes that it is on a Mac."""
    from tests.support import sandbox  # pt's processes load this file too, and have no `tests`

    sandbox.require_inside()
    os.makedirs(SITE, exist_ok=True)
    with open(__file__) as this_file:
        for name, text in (("sitecustomize", SITECUSTOMIZE), ("pretended_mac", this_file.read())):
            with open(f"{SITE}/{name}.py", "w") as copy:
                copy.write(text)
    os.environ[BOOTED_AT] = f"{time.time() - time.clock_gettime(time.CLOCK_BOOTTIME):.2f}"
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (SITE, os.environ.get("PYTHONPATH"))))


@functools.cache
def take_effect():
    """Runs in pt's process, just before pt is first imported."""
    real_import = builtins.__import__

    def import_as_on_a_mac(name, globals=None, locals=None, fromlist=(), level=0):
        module = real_import(name, globals, locals, fromlist, level)
        return _view_of(module) if _is_pts(globals or {}) and module.__name__ in LACKS else module

    builtins.__import__ = import_as_on_a_mac
    sys.addaudithook(_audit)
    for name in ("stat", "lstat", "readlink", "access", "statvfs"):  # these raise no audit event
        _guard(name)


def _is_pts(module_globals):
    return (module_globals.get("__package__") or "").partition(".")[0] == "process_triage"


@functools.cache
def _view_of(module):
    lacks = functools.cache(re.compile(LACKS[module.__name__]).fullmatch)
    narrowings = {"sys": lambda _: {"platform": "darwin"}, "os": _narrow_os, "psutil": _narrow_psutil}
    replaced = narrowings.get(module.__name__, lambda _: {})(module)

    class View(types.ModuleType):
        def __getattr__(self, name):
            if lacks(name):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r} on a Mac")
            return replaced[name] if name in replaced else getattr(module, name)

        def __setattr__(self, name, value):
            setattr(module, name, value)

    return View(module.__name__)


def _narrow_os(_):
    def unless_a_zombie(call, pid):
        import psutil

        with contextlib.suppress(psutil.Error):
            if pid and psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
        return call(pid)

    return {call.__name__: functools.partial(unless_a_zombie, call) for call in (os.getsid, os.getpgid)}


def _is_hidden(path):
    """Whether pt itself, not a library, asks for something in /proc or /sys."""
    if not isinstance(path, str | bytes | os.PathLike) or not (os.fsdecode(path) + "/").startswith(("/proc/", "/sys/")):
        return False
    frame = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in PASSES_PATHS_ON:
        frame = frame.f_back
    return bool(frame) and _is_pts(frame.f_globals)


def _audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and _is_hidden(arguments[0]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), arguments[0])


def _guard(name):
    real = getattr(os, name)

    def guarded(path, *arguments, **options):
        if not _is_hidden(path):
            return real(path, *arguments, **options)
        if name == "access":
            return False
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)

    setattr(os, name, guarded)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if real in able:
            able.add(guarded)


def _as_a_mac_answers(call, answer):
    match call:
        case "open_files":
            return [OpenFile(file.path, file.fd) for file in answer]
        case "memory_info":
            return Memory(answer.rss, answer.vms, 0, 0)
        case "memory_full_info":
            return FullMemory(answer.rss, answer.vms, 0, 0, answer.uss)
        case "cpu_times":
            return CpuTimes(answer.user, answer.system, 0.0, 0.0)
        case "net_connections":
            return [end._replace(raddr="") if isinstance(end.laddr, str) else end for end in answer]
        case "status":  # macOS keeps sleep per thread, and calls every process that is not stopped or dead running
            return {"zombie": "zombie", "stopped": "stopped", "tracing-stop": "stopped"}.get(answer, "running")
    return answer


def _narrow_psutil(psutil):
    """Puts a Mac between psutil.Process and its Linux half. Returns the module's names that differ."""
    linux_process = psutil._psplatform.Process

    class MacProcess:
        def __init__(self, pid):
            self.pid, self._name, self._ppid, self._linux = pid, None, None, linux_process(pid)

        def __getattr__(self, call):
            found = getattr(self._linux, call)
            return functools.partial(self._ask, call) if callable(found) else found

        def _ask(self, call, *arguments, **options):
            if call == "create_time":  # from the epoch, also where psutil asks for one that the clock cannot move
                return self._linux.create_time(monotonic=True) + float(os.environ[BOOTED_AT])
            if call == "environ" and self._linux.name().partition(" ")[0] in HIDES_ITS_ENVIRONMENT:
                return {}
            if call == "open_files" and not self._linux.num_fds():
                raise RuntimeError("proc_pidinfo(PROC_PIDLISTFDS) 2/2 syscall failed")
            if call not in OPEN_TO_ALL:
                if self._linux.status() == psutil.STATUS_ZOMBIE:
                    raise psutil.ZombieProcess(self.pid)
                if os.geteuid() and self._is_closed(call):
                    raise psutil.AccessDenied(self.pid)
            return _as_a_mac_answers(call, getattr(self._linux, call)(*arguments, **options))

        def _is_closed(self, call):
            if call in NEEDS_THE_TASK_PORT:
                return self.pid != os.getpid()
            return self._linux.uids().effective != os.geteuid()

    def net_connections(kind="inet"):
        if os.geteuid():
            raise psutil.AccessDenied
        return _as_a_mac_answers("net_connections", psutil.net_connections(kind))

    def virtual_memory():
        memory = psutil.virtual_memory()
        return MachineMemory(*(getattr(memory, field, 0) for field in MachineMemory._fields))

    def cpu_times(percpu=False):
        rows = [MachineCpuTimes(*row[:4]) for row in (psutil.cpu_times(True) if percpu else [psutil.cpu_times()])]
        return rows if percpu else rows[0]

    psutil._psplatform.Process = MacProcess
    for name in PROCESS_LACKS:
        delattr(psutil.Process, name)
        psutil._as_dict_attrnames.discard(name)
    functions = {function.__name__: function for function in (net_connections, virtual_memory, cpu_times)}
    return {"LINUX": False, "MACOS": True, "OSX": True, **functions}
