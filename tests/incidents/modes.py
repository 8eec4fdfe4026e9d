"""Who asks pt: the scene's own user, root, or that user under Yama. The scene itself never runs as root."""

import contextlib
import os
import platform
from pathlib import Path

from tests.support import cli, sandbox, seccomp, warm_cli

MODES = ("user", "root", "yama")
PTRACE, PROCESS_VM_READV = {"x86_64": (101, 310)}.get(platform.machine(), (117, 270))
REFUSED, ROOT_HOME = Path("/tmp/.refused"), Path("/tmp/root")


def leave_root_to_pt():
    """Becomes the ordinary user. Root stays as the saved ID, which an exec drops."""
    ROOT_HOME.mkdir()
    os.chown(sandbox.HOME, sandbox.USER_ID, sandbox.USER_ID)
    os.setgroups([])
    os.setresgid(sandbox.USER_ID, sandbox.USER_ID, 0)
    os.setresuid(sandbox.USER_ID, sandbox.USER_ID, 0)
    sandbox.libc.prctl(sandbox.PR_SET_DUMPABLE, 1)


def _return_to_root():
    os.setresuid(0, 0, 0)
    os.setresgid(0, 0, 0)


def _cover_what_yama_refuses():
    REFUSED.touch(mode=0)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it ended meanwhile
            for folder in (Path("/proc", pid), *Path("/proc", pid, "task").iterdir()):
                for path in (folder / "syscall", folder / "mem"):
                    with contextlib.suppress(FileNotFoundError):
                        if not path.samefile(REFUSED):
                            sandbox.bind(REFUSED, path)


def _deny_tracing():
    for call in (seccomp.PIDFD_GETFD, PROCESS_VM_READV, PTRACE):
        seccomp.deny(call)


def ask(mode, *arguments):
    """The reply of `pt agent ARGUMENTS`."""
    if mode == "user":
        return warm_cli.pt("agent", *arguments, "--exit-zero", expect=0).json
    if mode == "root":
        options = {"preexec_fn": _return_to_root, "env": {"HOME": str(ROOT_HOME)}}
    else:
        sandbox.as_admin(_cover_what_yama_refuses)
        options = {"preexec_fn": _deny_tracing}
    return cli.pt("agent", *arguments, "--exit-zero", expect=0, **options).json
