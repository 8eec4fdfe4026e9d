import os
import signal
import socket
import sqlite3
from pathlib import Path

import pytest

from tests.support import sandbox
from tests.support.cli import QUICK, write_config
from tests.support.processes import (
    HANG,
    age_everything,
    alive,
    homeless_server,
    leak,
    python,
    reuse_pid,
    start,
    stdio_server,
    wait_until,
)
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live


def refusals(reply):
    return [(result["gate"], result["error"] and result["error"]["code"]) for result in reply["results"]]


def test_a_reused_pid_stops_the_whole_run():
    first, second = leak(), leak()
    planned = plan()
    os.kill(second, signal.SIGKILL)
    innocent = reuse_pid(second)
    refused = apply(planned, "--recommended", expect=4)
    details = refused["error"]["details"]
    assert refused["error"]["code"] == "IDENTITY_MISMATCH"
    assert details["expected_start_id"] == planned.candidate(second)["start_id"] != details["actual_start_id"]
    assert innocent.poll() is None
    assert alive(first)


def test_another_executable_is_a_mismatch():
    pid = stdio_server(f"signal.signal(signal.SIGUSR1, lambda *_: os.execvp('sleep', ['sleep', '600'])); {HANG}")
    planned = plan()
    os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
    assert refusals(apply(planned, "--recommended", expect=4)) == [("identity_valid", "IDENTITY_MISMATCH")]


def test_a_stale_start_id_is_a_mismatch_without_a_session():
    pid = leak()
    boot_id, ticks, _ = plan().candidate(pid)["start_id"].split(":")
    stale = f"{boot_id}:{int(ticks) - 1}:{pid}"
    assert pt("agent", "apply", "--yes", "--targets", stale, *QUICK, expect=4)["error"]["code"] == "IDENTITY_MISMATCH"
    assert alive(pid)


def test_a_target_that_is_gone_is_no_failure():
    pid = leak()
    planned = plan()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid))
    (result,) = apply(planned, "--recommended", expect=0)["results"]
    assert (result["outcome"], result["gate"], result["verification"]["process_exited"]) == ("skipped", None, True)


def test_a_leak_that_gained_a_client_is_refused():
    pid = homeless_server(8000)
    planned = plan()
    assert planned["recommended"]["preselected_pids"] == [pid]
    with socket.create_connection(("127.0.0.1", 8000)):
        assert refusals(apply(planned, "--recommended", expect=4)) == [("posterior_threshold", "GATE_FAILED")]
        assert refusals(apply(planned, "--pids", pid, expect=4)) == [("blast_radius_limit", "GATE_FAILED")]
        assert alive(pid)
        apply(planned, "--pids", pid, "--max-risk", "high", expect=2)


def test_init_and_pts_ancestors_are_protected_even_when_named():
    refused = pt("agent", "apply", "--yes", "--pids", f"1,{os.getpid()}", "--max-risk", "critical", *QUICK, expect=4)
    assert refusals(refused) == [("not_protected", "PROTECTED_PROCESS")] * 2


def test_protections_added_after_the_plan_hold():
    pinned, matched = leak(), leak(command=python(HANG, "--token=only-seen-unmasked"))
    planned = plan()
    pt("keep", pinned, expect=0)
    write_config('protected_patterns = ["only-seen-unmasked"]')
    assert refusals(apply(planned, "--recommended", expect=4)) == [("not_protected", "PROTECTED_PROCESS")] * 2
    assert {plan(expect=0).candidate(pid)["recommended_action"] for pid in (pinned, matched)} == {"spare"}


def test_a_config_that_cannot_be_read_stops_apply():
    pid = leak()
    planned = plan()
    write_config("protected_pattern = ['x']")
    assert "protected_patterns" in apply(planned, "--recommended", expect=10)["error"]["recovery_action"]
    assert alive(pid)


def test_thresholds_bind_a_named_target_only_when_asked_for():
    healthy, leaked = start(["sleep", "600"]), leak()
    planned = plan()
    for flags in (["--pids", healthy.pid, "--min-posterior", "0.5"], ["--recommended", "--require-known-signature"]):
        assert refusals(apply(planned, *flags, expect=4)) == [("posterior_threshold", "GATE_FAILED")]
    apply(planned, "--recommended", "--min-posterior", "1", expect=4)
    apply(planned, "--pids", healthy.pid, expect=2)
    assert healthy.wait() == -signal.SIGTERM
    assert alive(leaked)


def test_limits_refuse_only_what_exceeds_them():
    large, small = leak(f"ballast = b'x' * 80_000_000; {HANG}"), [leak(), leak()]
    planned = plan()
    for flag in ("--max-blast-radius", "--max-total-blast-radius"):
        preview = apply(planned, "--recommended", "--dry-run", flag, "50MB", expect=4)
        assert sorted(action["target"]["pid"] for action in preview["actions"]) == small
    limited = apply(planned, "--recommended", "--max-kills", "2", expect=4)
    assert [result["gate"] for result in limited["results"]] == [None, None, "blast_radius_limit"]
    assert not alive(large)
    assert sum(map(alive, small)) == 1


def test_selection_bounds_what_apply_can_reach():
    os.mkdir("project")
    inside, outside = leak(cwd="project"), leak()
    apply(plan("--cwd", "project"), "--recommended", expect=2)
    assert (alive(inside), alive(outside)) == (False, True)


def test_the_budget_refills_with_uptime_and_not_with_the_clock():
    write_config("[budget]\ncapacity = 0.1\nmin_charge = 0.1\nrefill_per_day = 0.1")
    pids = [leak(), leak()]
    planned = plan()
    apply(planned, "--pids", pids[0], "--dry-run", expect=1)
    exhausted = apply(planned, "--recommended", expect=4)
    assert refusals(exhausted) == [(None, None), ("fdr_budget", "BUDGET_EXHAUSTED")]
    assert 86000 < exhausted["error"]["details"]["retry_after_s"] <= 86401
    with sqlite3.connect(sandbox.HOME / ".local/share/process_triage/state.db") as database:
        database.execute("UPDATE budget SET at = at - 864000")  # what moving the clock ten days on comes to
    database.close()
    apply(planned, "--recommended", expect=4)
    age_everything(86400)
    apply(planned, "--recommended", expect=2)
    assert not any(map(alive, pids))


@pytest.mark.live(root=True)
@pytest.mark.needs("real root")
def test_another_users_process_is_counted_and_cannot_be_ended():
    pid = leak()
    user = {"user": sandbox.USER_ID, "env": {"PT_DATA_DIR": "/tmp/state"}}
    planned = plan(expect=0, **user)
    assert (planned["candidates"], planned["summary"]["unreadable"]) == ([], 1)
    assert apply(planned, "--pids", pid, expect=12, **user)["error"]["code"] == "PERMISSION_DENIED"
    assert alive(pid)
