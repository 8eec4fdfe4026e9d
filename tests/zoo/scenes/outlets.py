"""Orphans that flood a file, and daemons whose socket has lost its name."""

import os
import re
import shlex
import socket

from tests.zoo.registry import doubtful_leak, healthy, misbehaving
from tests.zoo.stage import NULL

FLOODS = {
    "recommended_action": "review",
    "action_rationale": lambda text: re.match(r"It writes \d+(\.\d)? MB a second to \S+/task.output", text),
}
# It frees the blocks behind it, so the file grows and the disk does not fill.
WRITER = """
    import ctypes
    free, long = ctypes.CDLL(None).fallocate, ctypes.c_long
    ready()
    while True:
        os.write(1, b"retrying" * {words}); free(1, 3, long(0), long(os.fstat(1).st_size)); time.sleep(0.02)
"""


def writer(s, words=40_000):
    return s.python(WRITER.format(words=words))


@misbehaving("flood", expect=FLOODS)
def orphan_that_floods_its_output_file(s):
    return s.left(writer(s), "task.output", stdin=NULL)


@misbehaving("flood", expect=FLOODS)
def detached_script_whose_child_floods_its_output_file(s):
    return s.daemon(f"{shlex.join(writer(s))} >> task.output; true")


@healthy("flood")
def orphan_that_logs_at_an_ordinary_rate(s):
    return s.left(writer(s, words=10), "task.output", stdin=NULL)


@healthy("flood")
def owned_job_that_floods_its_output_file(s):
    return s.owned(writer(s), "task.output", stdin=NULL)


@healthy("flood")
def orphan_that_writes_an_archive_as_fast(s):
    return s.left(writer(s), "backup.tar", stdin=NULL)


@healthy("flood")
def orphan_that_writes_only_its_results_as_fast(s):
    return s.left(writer(s), NULL, stdout="disk.raw")


@healthy("flood", needs=("tmux",))
def job_in_tmux_that_floods_its_output_file(s):
    s.run("tmux", "-S", "socket", "new-session", "-d", f"{shlex.join(writer(s))} >> task.output")
    s.wait(None)
    return int(s.run("tmux", "-S", "socket", "display-message", "-p", "#{pid}"))


def unreachable(loss):
    return {"recommended_action": "review", "action_rationale": lambda text: f"control.sock was {loss}" in text}


def socket_daemon(s, name, then="pass"):
    """Each has a name of its own, or together they would be a pile."""
    code = f"server = socket.create_server({str(s.folder / 'control.sock')!r}, family=socket.AF_UNIX); {then}; hang()"
    return s.daemon(s.python(code, name=name))


@healthy("unreachable")
def daemon_on_its_socket(s):
    return socket_daemon(s, "indexd.py")


@doubtful_leak("unreachable", expect=unreachable("removed"))
def daemon_whose_socket_was_removed(s):
    daemon = socket_daemon(s, "cached.py")
    os.unlink("control.sock")
    return daemon


@doubtful_leak("unreachable", expect=unreachable("replaced"))
def daemon_whose_successor_took_its_socket_and_has_a_client(s):
    daemon = socket_daemon(s, "harnessd.py")
    os.unlink("control.sock")
    successor = socket.create_server(str(s.folder / "control.sock"), family=socket.AF_UNIX)
    s.connect(s.folder / "control.sock")
    s.kept += [successor, successor.accept()]
    return daemon


@healthy("unreachable")
def daemon_with_a_client_from_before_its_socket_was_removed(s):
    daemon = socket_daemon(s, "relayd.py")
    s.connect(s.folder / "control.sock")
    os.unlink("control.sock")
    return daemon


@healthy("unreachable")
def daemon_with_a_port_besides_its_removed_socket(s):
    daemon = socket_daemon(s, "queued.py", "port = socket.create_server(('127.0.0.1', PORT))")
    os.unlink("control.sock")
    return daemon


@healthy("unreachable")
def daemon_that_moved_its_socket_into_place(s):
    return socket_daemon(s, "muxd.py", "os.rename('control.sock', 'final.sock')")
