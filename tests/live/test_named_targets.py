"""What `--pids` and `--targets` reach, when they name something other than a listed family's top."""

import os
import signal
from pathlib import Path

import pytest

from process_triage.context import open_context
from process_triage.store.journal import Journal
from process_triage.workflow import apply as applying
from tests.support.cli import query
from tests.support.processes import HANG, PIPES, alive, descendants, leak, python, read_line, start, wait_until
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live
THREE_GENERATIONS = f"if os.fork() or os.fork(): signal.pause()\n{HANG}"


def test_nested_targets_are_signalled_and_paid_for_once():
    top = leak(THREE_GENERATIONS)
    child, grandchild = descendants(top)
    os.mkdir("elsewhere")
    done = apply(plan("--cwd", "elsewhere"), "--pids", f"{grandchild},{child},{top}", "--max-kills", "1", expect=2)
    outcomes = [(result["target"]["pid"], result["outcome"]) for result in done["results"]]
    assert outcomes == [(top, "success"), (child, "skipped"), (grandchild, "skipped")]
    assert query("SELECT count(*), count(DISTINCT start_id) FROM signals WHERE name = 'TERM'") == [(3, 3)]
    assert query("SELECT sum(charge) FROM actions") == [(0.004,)]


def test_a_member_means_it_and_its_descendants():
    top = leak(THREE_GENERATIONS)
    family = [top, *descendants(top)]
    apply(plan(), "--pids", family[1], expect=2)
    assert [alive(pid) for pid in family] == [True, False, False]


def test_members_that_outlive_their_top_go_only_under_its_own_start_id():
    top = leak(THREE_GENERATIONS)
    members, planned = descendants(top), plan()
    start_id = planned.candidate(top)["start_id"]
    stale = f"{start_id.partition(':')[0]}:1:{top}"
    os.kill(top, signal.SIGKILL)
    wait_until(lambda: not alive(top))
    apply(planned, "--targets", stale, expect=0)
    apply(planned, "--targets", f"{stale},{start_id}", expect=10)
    assert all(map(alive, members))
    apply(planned, "--targets", start_id, expect=2)
    assert not any(map(alive, members))


def test_a_thread_id_is_answered_with_its_process():
    code = f"import threading; threading.Thread(target=time.sleep, args=[600]).start(); {HANG}"
    worker = start(python(code), **PIPES)
    read_line(worker.stdout)
    (thread_id,) = set(os.listdir(f"/proc/{worker.pid}/task")) - {str(worker.pid)}
    for command in (["agent", "apply", "--yes", "--pids"], ["kill", "--yes"], ["why"]):
        assert f"is a thread of PID {worker.pid}" in pt(*command, thread_id, "--sample", "0", expect=10).stderr
    assert worker.poll() is None


def test_a_named_target_that_a_filter_leaves_out_is_reported():
    pid = leak()
    (result,) = apply(plan(), "--pids", pid, "--patterns", "node", expect=0)["results"]
    assert (result["outcome"], result["warnings"]) == ("skipped", ["The selection flags leave it out."])
    assert alive(pid)


def test_a_snapshot_refuses_a_filter_that_would_bound_nothing():
    pt("agent", "snapshot", "--patterns", "node", expect=10)
    pt("--cwd", ".", "agent", "snapshot", expect=10)


def test_a_resumed_run_checks_the_executable_of_a_target_that_it_had_not_signalled(monkeypatch):
    pid = leak(f"signal.signal(signal.SIGUSR1, lambda *_: os.execvp('sleep', ['sleep', '600'])); {HANG}")
    session_id = plan()["session_id"]

    def fail(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(Journal, "intend_signals", fail)
    with open_context() as context, pytest.raises(OSError, match="full"):
        applying.apply(context, applying.ApplyRequest(session_id=session_id, pids=(pid,)))
    os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
    assert pt("agent", "apply", "--session", session_id, "--resume", expect=4)["error"]["code"] == "IDENTITY_MISMATCH"
    assert alive(pid)


def test_an_unset_shell_variable_does_not_widen_what_is_reached():
    pid = leak()
    pt("agent", "apply", "--session", "", "--recommended", "--yes", "--min-age", "0", expect=15)
    pt("agent", "apply", "--config", "", "--recommended", "--yes", "--min-age", "0", expect=10)
    pt("agent", "explain", "--session", "", "--pid", pid, expect=15)
    assert alive(pid)


def test_verify_knows_the_command_of_a_process_that_the_plan_did_not_examine():
    keeper = start(["sh", "-c", "while true; do sleep 600; done"])
    (pid,) = wait_until(lambda: descendants(keeper.pid))
    done = apply(plan(), "--pids", pid, expect=2)
    verified = pt("agent", "verify", "--session", done["session_id"], "--settle", "60", expect=3)
    assert verified["action_outcomes"][0]["outcome"] == "respawned"
