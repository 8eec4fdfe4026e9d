"""Runs a program that reports on a target: an argument list, a deadline and a cap on its output."""

import os
import pwd
import select
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

TAIL_BYTES = 4 * 1024 * 1024
HELPER_TIMEOUT_S = 2.0
HELPER_LINES = 2000


class CommandOutput(NamedTuple):
    stdout: bytes
    failure: str | None = None


def run_bounded(
    argv: Sequence[str],
    *,
    timeout_s: float,
    limit_bytes: int,
    as_owner: tuple[int, int] | None = None,
    settings: Mapping[str, str] | None = None,
    with_stderr: bool = False,
) -> CommandOutput:
    """The start of the program's output. `as_owner` is a uid and gid for root to step down to."""
    import subprocess  # noqa: PLC0415 - slow to import, and most plans run no program

    uid, gid = as_owner if as_owner and as_owner[0] != 0 and os.geteuid() == 0 else (None, None)
    try:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8", **(settings or {})},
            cwd=None if uid is None else "/",  # root's folder may be closed to that user
            user=uid,
            group=gid,
            extra_groups=None if uid is None else [],
            start_new_session=uid is not None,  # another user's program must not reach root's terminal
        )
    except BlockingIOError:
        return CommandOutput(b"", f"{os.path.basename(argv[0])} cannot be run: the process limit is reached")
    except OSError as error:
        return CommandOutput(b"", f"{os.path.basename(argv[0])} cannot be run: {error.strerror}")
    assert child.stdout and child.stderr
    deadline = time.monotonic() + timeout_s
    stdout, stderr = bytearray(), bytearray()
    open_pipes = {child.stdout.fileno(): stdout, child.stderr.fileno(): stderr}
    poller = select.poll()
    for pipe in open_pipes:
        poller.register(pipe, select.POLLIN)
    with child:
        try:
            while open_pipes and len(stdout) + len(stderr) < limit_bytes:
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise subprocess.TimeoutExpired(argv, timeout_s)
                for pipe, _ in poller.poll(left_s * 1000):
                    open_pipes[pipe].extend(chunk := os.read(pipe, 65536))
                    if not chunk:
                        poller.unregister(pipe)
                        del open_pipes[pipe]
            if not open_pipes and child.wait(max(0.1, deadline - time.monotonic())) != 0:
                reason = stderr.decode(errors="replace").strip().partition("\n")[0][:200]
                return CommandOutput(b"", reason or f"{os.path.basename(argv[0])} exited with {child.returncode}")
        except subprocess.TimeoutExpired:
            return CommandOutput(b"", f"{os.path.basename(argv[0])} did not answer within {timeout_s:g} s")
        finally:
            child.kill()  # pt's own helper, never a target
    return CommandOutput(bytes((stdout + b"\n" + stderr if with_stderr else stdout)[:limit_bytes]))


def own_variables(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def account_of(uid: int) -> tuple[int, dict[str, str]]:
    """A user's group, and the variables by which a program finds that user's own manager or engine."""
    try:
        account = pwd.getpwuid(uid)
        gid, home = account.pw_gid, account.pw_dir
    except KeyError:
        gid, home = uid, "/"
    return gid, {"HOME": home, "XDG_RUNTIME_DIR": f"/run/user/{uid}"}
