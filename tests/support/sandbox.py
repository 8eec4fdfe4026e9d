"""Runs a function with a private process table, network, terminals, /tmp and home.

The function sees and can signal only what it started, and all of that ends when it returns.
Root gets real namespaces and a real second user; anyone else goes through a user namespace.
"""

import ctypes
import fcntl
import functools
import multiprocessing
import os
import select
import signal
import socket
import stat
import struct
import sys
import threading
import traceback
import warnings
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = Path("/tmp/home")
USER_ID = 1000
HAS_REAL_ROOT = os.geteuid() == 0
NODE_PROGRAMS = CHECKOUT / "tests/programs/node_modules/.bin"
DOCKER_SOCKET = "/tmp/docker.sock"  # so that no test reaches the engine of the machine that it runs on
SEARCH_PATH = f"{Path(sys.executable).parent}:{NODE_PROGRAMS}:{os.environ['PATH']}:/usr/sbin"

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG, PR_SET_DUMPABLE = 1, 4
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
CAPABILITY_VERSION_3 = 0x20080522
ARGUMENT_BOUNDS, ENVIRONMENT_BOUNDS = slice(45, 47), slice(47, 49)  # in /proc/PID/stat, after the name

libc = ctypes.CDLL(None, use_errno=True)
_line_to_init = None


class SandboxFailure(AssertionError):
    """The function raised or ran out of time; the text is its traceback."""


def check_call(result, what):
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source, target, kind="", flags=0, options=""):
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    check_call(libc.mount(*arguments), f"mount {target}")


def bind(source, target):
    mount(source, target, flags=MS_BIND | MS_REC)


def as_admin(function, *args):
    """Has the sandbox's PID 1 call a module-level function, for what an ordinary user may not do."""
    _line_to_init.send((function, args))
    failure = _line_to_init.recv()
    if failure:
        raise SandboxFailure(failure)


def inside():
    return _line_to_init is not None


def require_inside():
    assert inside(), "this starts or scans processes: mark the test `live`, or use sandbox.run"


@functools.cache
def unavailable_reason():
    try:
        run(os.getpid)
    except SandboxFailure as failure:
        return f"no private PID namespace here: {str(failure).splitlines()[-1]}"
    return None


def run(function, *, root=False, timeout_s=120, keep=()):
    """Returns function(), called in a new sandbox as an ordinary user or as root.

    The result must pickle. `keep` names folders under /tmp that stay in sight.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    sys.stderr.flush()
    keeper = _fork(functools.partial(_keep_namespace, function, 0 if root else USER_ID, keep, sender), sender)
    sender.close()
    try:
        if not select.select([receiver], [], [], timeout_s)[0]:
            raise SandboxFailure(f"still running after {timeout_s} s")
        succeeded, value = receiver.recv()
    except EOFError:
        raise SandboxFailure("the sandbox ended without a result") from None
    finally:
        receiver.close()
        os.kill(keeper, signal.SIGTERM)
        os.waitpid(keeper, 0)
    if not succeeded:
        raise SandboxFailure(value)
    return value


def _fork(body, sender):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the child uses none of the runner's threads
        pid = os.fork()
    if pid:
        return pid
    try:
        body()
    except BaseException:
        sender.send((False, traceback.format_exc()))
    finally:
        os._exit(0)


def _keep_namespace(function, uid, keep, sender):
    """Stays outside, and ends the namespace's PID 1, and so all in it, when told to."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD})
    outer_uid, outer_gid = os.geteuid(), os.getegid()
    flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | (0 if HAS_REAL_ROOT else CLONE_NEWUSER)
    check_call(libc.unshare(flags), "unshare")
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if not HAS_REAL_ROOT:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {outer_uid} 1")
        Path("/proc/self/gid_map").write_text(f"{uid} {outer_gid} 1")
    init = _fork(functools.partial(_be_init, function, uid, keep, sender), sender)
    sender.close()
    signal.sigwait({signal.SIGTERM, signal.SIGINT, signal.SIGCHLD})
    os.kill(init, signal.SIGKILL)
    os.waitpid(init, 0)


def _be_init(function, uid, keep, sender):
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, set())
    retitle(b"sandbox")  # a fork of pytest would pass for a living launcher
    _furnish(uid, keep)
    requests, line = multiprocessing.Pipe()
    body = _fork(functools.partial(_call, function, uid, sender, line), sender)
    threading.Thread(target=_serve_admin, args=(requests,), daemon=True).start()
    while os.wait()[0] != body:
        pass


def _overwrite(bounds, data):
    """False if it had to be cut."""
    first, last = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[bounds])
    ctypes.memmove(first, data.ljust(last - first, b"\0"), last - first)
    return len(data) < last - first


def retitle(title):
    """Overwrites the caller's own arguments, as setproctitle does."""
    _overwrite(ARGUMENT_BOUNDS, title)
    Path("/proc/self/comm").write_bytes(os.path.basename(title))


def show_environment():
    """Has /proc show the caller's variables, in place of the runner's. False if they need more room than those."""
    return _overwrite(ENVIRONMENT_BOUNDS, b"\0".join(map(b"=".join, os.environb.items())))


def _serve_admin(requests):
    while True:
        try:
            function, args = requests.recv()
        except EOFError:
            return
        try:
            function(*args)
            requests.send(None)
        except Exception:
            requests.send(traceback.format_exc())


def _furnish(uid, keep):
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    mount("devpts", "/dev/pts", "devpts", options="newinstance,ptmxmode=666")
    bind("/dev/pts/ptmx", "/dev/ptmx")
    mount("none", "/dev/shm", "tmpfs")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    _cover_folders_but_keep([CHECKOUT, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), *keep])
    HOME.mkdir(exist_ok=True)
    os.chown(HOME, uid, uid)
    for name, text in {
        "passwd": f"root:x:0:0::{HOME}:/bin/sh\ndev:x:{USER_ID}:{USER_ID}::{HOME}:/bin/bash\n"
        "sshd:x:101:65534::/tmp:/bin/false\n",
        "group": f"root:x:0:\ndev:x:{USER_ID}:\n",
    }.items():
        Path(f"/tmp/.{name}").write_text(text)
        bind(f"/tmp/.{name}", f"/etc/{name}")
    if os.path.isdir("/etc/process_triage"):
        mount("none", "/etc/process_triage", "tmpfs")
    os.chdir(HOME)


def _cover_folders_but_keep(needed):
    """Makes /tmp private, and opens a way to the interpreter where it lies under a closed folder such as /root."""
    covered = {Path("/tmp")}
    if HAS_REAL_ROOT:
        covered |= {up for path in needed for up in path.parents if not up.stat().st_mode & stat.S_IXOTH}
    kept = {path: os.open(path, os.O_PATH) for path in needed if covered.intersection(path.parents)}
    os.umask(0o022)
    for folder in covered:
        if not covered.intersection(folder.parents):
            mount("none", folder, "tmpfs", options="mode=1777" if folder == Path("/tmp") else "mode=755")
    for path in sorted(kept):
        path.mkdir(parents=True, exist_ok=True)
        bind(f"/proc/self/fd/{kept[path]}", path)
        os.close(kept[path])


def _drop_the_runners_output():
    """pt would take the file that pytest's report goes to for a log of the test's process."""
    with open(os.devnull, "w") as nothing:
        for fd in map(int, os.listdir("/proc/self/fd")):
            is_file = fd > 2 and os.path.isfile(f"/proc/self/fd/{fd}")
            if is_file and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_WRONLY:
                os.dup2(nothing.fileno(), fd, inheritable=False)


def _call(function, uid, sender, line):
    global _line_to_init  # noqa: PLW0603 - set once, in a forked child
    _line_to_init = line
    os.setsid()
    _drop_the_runners_output()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):  # a runner started by nohup or & passes these on
        signal.signal(number, signal.SIG_DFL)
    if uid and HAS_REAL_ROOT:
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
        libc.prctl(PR_SET_DUMPABLE, 1)
    elif uid:
        check_call(libc.capset(struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24)), "capset")
    path = ":".join(folder for folder in SEARCH_PATH.split(":") if os.access(folder, os.X_OK))
    os.environ.clear()
    os.environ.update(HOME=str(HOME), LANG="C.UTF-8", TERM="xterm", PATH=path, DOCKER_HOST=f"unix://{DOCKER_SOCKET}")
    value = function()
    sys.stdout.flush()
    sys.stderr.flush()
    sender.send((True, value))


def write(name, text, mode=0o644):
    """A file in the sandbox's home."""
    path = HOME / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return str(path)
