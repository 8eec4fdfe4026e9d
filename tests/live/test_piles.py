"""Ending a pile of copies, and a private message bus."""

import pytest

from tests.support import processes, sandbox, warm_cli
from tests.zoo import staging
from tests.zoo.scenes import daemons, piles
from tests.zoo.stage import Stage

pytestmark = pytest.mark.live
COPIES = 10


def stage():
    return Stage(sandbox.HOME / "scene", staging.FIRST_PORT)


def test_killing_a_piles_row_ends_its_copies_and_neither_their_parent_nor_its_other_children():
    s = stage()
    notes, other = (s.python(piles.SERVE_STDIO, name=f"mcp-server-{name}") for name in ("notes", "mail"))
    *copies, youngest, sibling = piles.kept_by_a_host(s, [notes] * COPIES + [other])
    parent = processes.parent_of(sibling)
    warm_cli.pt("kill", youngest, "--yes", expect=0)  # not the row's PID, so it names that copy alone
    assert list(filter(processes.alive, [*copies, youngest])) == copies
    row = warm_cli.plan().candidate(copies[0])
    assert (staging.pids_of(row), row["recommended_action"]) == (set(copies), "review")
    warm_cli.pt("kill", row["pid"], "--yes", expect=0)
    assert list(filter(processes.alive, [parent, sibling, *copies])) == [parent, sibling]


def test_a_copy_that_was_started_after_the_row_was_shown_stays():
    server = stage().python(piles.SERVE_STDIO, name="mcp-server-notes")

    def start_a_copy():
        copy = processes.start(server, **processes.PIPES)
        processes.read_line(copy.stdout)
        return copy.pid

    shown = [start_a_copy() for _ in range(COPIES)]
    plan = warm_cli.plan()
    [row] = plan["candidates"]
    assert staging.pids_of(row) == set(shown)
    newcomer = start_a_copy()
    warm_cli.pt("kill", row["pid"], "--yes", "--session", plan["session_id"], expect=0)
    assert list(filter(processes.alive, [*shown, newcomer])) == [newcomer]


@pytest.mark.needs("dbus-daemon")
def test_a_bus_is_protected_only_while_it_has_a_client():
    s = stage()
    unused, used = daemons.message_bus(s, "unused"), daemons.message_bus(s, "used")
    daemons.join_bus(s, "used")
    reply = warm_cli.pt("kill", unused, used, "--yes")
    assert (processes.alive(unused), processes.alive(used)) == (False, True)
    assert "protected program (system service)" in reply.stdout + reply.stderr
