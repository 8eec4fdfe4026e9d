"""When leaks have filled the user's process limit, pt can start neither a thread nor a program."""

import os
import random
import resource

import pytest

from process_triage.host.commands import run_bounded
from process_triage.host.watchdog import read_side_by_side
from tests.support import sandbox
from tests.support.cli import QUICK, apply, plan, pt
from tests.support.processes import alive, leak
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.live(root=True), pytest.mark.needs("real root")]


def become_a_new_user():
    """The kernel counts a user's threads across namespaces, so no other test may have this uid."""
    uid = random.SystemRandom().randrange(100_000, 2**30)
    os.chown(sandbox.HOME, uid, uid)
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    sandbox.libc.prctl(sandbox.PR_SET_DUMPABLE, 1)


def no_room():
    """The limit stays full however many leaks end."""
    resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))


def test_leaks_are_listed_and_ended():
    become_a_new_user()
    first, second, _ = leaks = [leak() for _ in range(3)]
    full = {"preexec_fn": no_room}
    planned = plan(expect=1, **full)
    assert sorted(planned["recommended"]["preselected_pids"]) == leaks
    assert "end the 3 families" in Terminal(*QUICK, **full).finish(expect=0)
    for command in (["why", first], ["ps"], ["pressure"], ["doctor"]):
        assert pt(*command, "--format", "json", **full)["command"] != "error"
    apply(planned, "--pids", first, expect=2, **full)
    pt("agent", "verify", "--session", planned["session_id"], "--settle", 0, expect=0, **full)
    Terminal("kill", second, "--yes", "--settle", 0, **full).finish()
    pt("clean", "--yes", "--settle", 0, *QUICK, **full)
    assert not any(map(alive, leaks))


def test_what_cannot_do_without_a_thread_says_so():
    become_a_new_user()
    for said in (Terminal("tui", preexec_fn=no_room).finish(11), pt("mcp", expect=11, preexec_fn=no_room).stderr):
        assert "process limit" in said
        assert "pt clean" in said
    no_room()
    answers = read_side_by_side(
        ["true"], lambda name: run_bounded([name], timeout_s=60, limit_bytes=1), 60
    )  # as --deep
    assert answers["true"].failure == "true cannot be run: the process limit is reached"
