"""A process with mounts and a network of its own means other things by a path or a port than pt's user does."""

import os
import shlex
import socket

import pytest

from tests.support import cli, processes, sandbox
from tests.support.processes import wait_until

# Like a stdio server, with the connected pair of sockets that Node gives a child, one end of which has closed.
SERVER = """
listener = socket.create_server(("0.0.0.0", 8000))
mine, theirs = socket.socketpair()
print("ready")
theirs.close()
signal.pause()
"""


def leak_apart():
    """It works in `app`, which outside is `project`, and listens on a port 8000 that is not this host's."""
    for name in ("app", "project"):
        os.mkdir(name)
    server = shlex.join(processes.program("mcp-server-notes", SERVER))
    return processes.leak(command=["unshare", "-rmn", "sh", "-c", f"mount --bind project app; cd app; exec {server}"])


@pytest.mark.needs("unshare")
@pytest.mark.parametrize(
    "who", [pytest.param(who, marks=pytest.mark.live(root=who == "root")) for who in ("user", "root")]
)
def test_folders_ports_and_sockets_are_those_of_its_own_namespaces(who):
    pid = leak_apart()
    plan = cli.plan("--cwd", "project", "--include-root")
    row = plan.candidate(pid)
    assert row["evidence"]["cwd"] == str(sandbox.HOME / "app")
    assert (row["evidence"]["ports"], row["evidence"]["ports_are_private"]) == ([8000], True)
    assert "unexplained" not in [veto["name"] for veto in row["evidence"]["vetoes"]]
    if who == "root":
        return
    for narrower in (("--cwd", "app"), ("--port", "8000")):
        assert cli.pt("agent", "plan", "--session", plan["session_id"], *narrower)["candidates"] == []
    assert cli.pt("why", "./project", "--format", "json")["holders"][0]["pid"] == pid
    cli.pt("why", "./app", expect=10)


@pytest.mark.live
def test_a_socket_that_was_closed_for_writing_has_no_more_input():
    from process_triage.host import HOST

    mine, theirs = socket.socketpair()
    child = processes.start(["sleep", "600"], stdin=theirs)
    row = wait_until(lambda: HOST.process(child.pid))
    assert not HOST.descriptors(row)[0].input_has_ended
    mine.shutdown(socket.SHUT_WR)
    assert (HOST.descriptors(row)[0].input_has_ended, HOST.descriptors(row)[0].far_end) == (True, "live")
    mine.close()
    theirs.close()
