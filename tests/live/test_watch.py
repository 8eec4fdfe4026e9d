"""`pt watch` and `pt check` on real leaks."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import seccomp
from tests.support.cli import PT, QUICK, STATE, validate, write_config
from tests.support.processes import PIPES, alive, leak, orphan, python, read_line, start, state, wait_until
from tests.support.warm_cli import pt

pytestmark = pytest.mark.live
METRICS = Path("/tmp/pt.prom")


def metrics():
    text = METRICS.read_text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert text.endswith("\n")
    assert {sample.timestamp for sample in samples} == {None}
    return {" ".join((sample.name, *sample.labels.values())): sample.value for sample in samples}


def once(*flags, expect=0):
    reply = pt("watch", "--once", *QUICK, "--format", "json", *flags, expect=expect)
    return [(change["change"], change["target"]["pid"]) for change in reply["changes"]]


def watching(*flags):
    command = [PT, "watch", "--interval", "0.02", *QUICK, "--format", "json", "--metrics-file", METRICS, *flags]
    return start(command, **PIPES)


def next_round(watcher):
    reply = json.loads(read_line(watcher.stdout))
    validate(reply, "watch")
    return reply


def next_changes(watcher):
    return [(change["change"], change["target"]["pid"]) for change in next_round(watcher)["changes"]]


def let_rounds_pass(count):
    seen = set()
    wait_until(lambda: seen.add(metrics()["pt_last_run_timestamp_seconds"]) or len(seen) > count, timeout_s=60)


def stop(watcher):
    """What it had still to say."""
    watcher.send_signal(signal.SIGTERM)
    rest = watcher.communicate(timeout=30)[0]
    assert watcher.returncode == 0
    return rest


def stored_sessions():
    listed = [each["session_id"] for each in pt("agent", "sessions")["sessions"]]
    assert sorted(listed) == sorted(path.name for path in STATE.glob("sessions/*"))
    return listed


def test_it_logs_only_changes_and_kills_nothing_without_apply():
    pid = leak()
    watcher = watching()
    assert next_changes(watcher) == [("new", pid)]
    let_rounds_pass(3)
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)
    assert next_changes(watcher) == [("resolved", pid)]
    assert stop(watcher) == b""
    assert stored_sessions() == []


def test_apply_waits_for_a_second_plan_and_spares_wanted_jobs():
    pid, wanted = leak(), leak("out = open('result', 'w'); print(); signal.pause()")
    watcher = watching("--apply", "--only", "kill")
    assert next_changes(watcher) == [("new", pid)]
    killing = next_round(watcher)
    assert [change["change"] for change in killing["changes"]] == ["killed"]
    let_rounds_pass(2)
    assert stop(watcher) == b""
    assert (alive(pid), alive(wanted)) == (False, True)
    assert stored_sessions() == [killing["session_id"]]
    assert metrics()["pt_kills_total"] == 1
    assert metrics()["pt_budget_remaining"] < 0.2


def test_once_remembers_the_run_before_under_the_same_selection():
    first = leak()
    assert once("--apply") == [("new", first)]
    assert once("--apply", "--patterns", "python") == [("new", first)]
    second = leak()
    assert once("--apply") == [("new", second), ("killed", first)]
    assert (alive(first), alive(second)) == (False, True)


def test_a_plan_that_says_otherwise_restarts_the_count():
    pid = leak()
    once("--apply")
    pt("keep", pid, expect=0)
    assert once("--apply") == [("changed", pid)]
    pt("keep", "--remove", pid, expect=0)
    assert once("--apply") == [("changed", pid)]
    assert alive(pid)


def test_a_lasting_refusal_is_logged_once_stores_nothing_and_can_lift():
    write_config("max_kills = 0")
    pid = leak()
    watcher = watching("--apply")
    assert next_changes(watcher) == [("new", pid)]
    assert next_changes(watcher) == [("refused", pid)]
    let_rounds_pass(3)
    write_config("max_kills = 1")
    killing = next_round(watcher)
    assert [change["change"] for change in killing["changes"]] == ["killed"]
    stop(watcher)
    assert stored_sessions() == [killing["session_id"]]


def test_a_failed_kill_is_not_tried_again():
    pid = leak()
    seccomp.deny(seccomp.PIDFD_SEND_SIGNAL)
    seccomp.deny(seccomp.KILL)
    once("--apply")
    assert once("--apply", "--grace", "0.1", expect=12) == [("failed", pid)]
    assert once("--apply") == []
    assert alive(pid)


def test_term_during_a_kill_ends_it_and_leaves_a_session_to_resume():
    only_once = "lambda *_: (signal.signal(15, signal.SIG_DFL), os.mkdir('asked'))"
    pid = leak(f"signal.signal(15, {only_once}); print()\nwhile True: signal.pause()")
    watcher = watching("--apply", "--grace", "10m")
    next_round(watcher)
    wait_until(Path("asked").exists)
    last = json.loads(stop(watcher))
    assert last["error"]["code"] == "INTERRUPTED"
    pt("agent", "apply", "--session", last["session_id"], "--resume", expect=2)
    assert not alive(pid)


def test_a_broken_config_is_logged_once_and_outlived():
    watcher = watching()
    next_round(watcher)
    write_config("protected_paterns = ['x']")
    assert next_round(watcher)["error"]["code"] == "INVALID_ARGUMENTS"
    let_rounds_pass(3)
    assert metrics()["pt_last_run_success"] == 0
    assert "pt_recoverable_bytes" not in metrics()
    write_config("")
    wait_until(lambda: metrics()["pt_last_run_success"])
    assert stop(watcher) == b""


def test_a_bad_set_up_ends_it_at_once():
    pt("watch", "--interval", "0", expect=10)
    pt("watch", "--metrics-file", "/tmp/no/such/pt.prom", expect=10)
    pt("watch", "--metrics-file", "/tmp", expect=10)
    Path("closed").mkdir(0o500)
    pt("watch", *QUICK, "--metrics-file", "closed/pt.prom", expect=21)
    write_config("nonsense = 1")
    pt("watch", expect=10)


def test_metrics_and_the_text_log():
    pid = leak()
    logged = pt("watch", "--once", *QUICK, "--metrics-file", METRICS, expect=0, umask=0o077).stdout
    assert f" new {pid} " in logged
    found = metrics()
    assert (found["pt_candidates abandoned kill"], found["pt_candidates zombie review"]) == (1, 0)
    assert found["pt_recoverable_bytes"] > 100_000
    assert (found["pt_kills_total"], found["pt_budget_remaining"], found["pt_last_run_success"]) == (0, 0.2, 1)
    assert METRICS.stat().st_mode & 0o777 == 0o644
    assert pt("watch", "--once", *QUICK, expect=0).stdout == ""


def check(*flags, expect, **options):
    line = pt("check", *flags, expect=expect, **options).stdout
    assert line.count("\n") == 1
    assert len(line.encode()) <= 80
    return line


def test_check_counts_a_kill_as_a_problem_and_stores_no_session():
    assert check(*QUICK, expect=0).startswith("OK")
    script = Path("é" * 100 + "\n.py")
    script.write_text("import signal; print(); signal.pause()")
    pid = leak(command=[python("")[0], "-u", script])
    assert f"PID {pid}" in check(*QUICK, expect=1, env={"PT_EXIT_ZERO": "1"})
    check(expect=0)  # too young
    check(*QUICK, "--kill-threshold", "2", expect=0)
    check(*QUICK, "--memory-threshold", "1GB", expect=0)
    check(*QUICK, "--memory-threshold", "0.1", expect=1)
    assert alive(pid)
    assert stored_sessions() == []


def test_check_counts_reviews_and_zombies_when_asked():
    orphan(["sleep", "600"])
    check(*QUICK, expect=0)
    check(*QUICK, "--review-threshold", "1", expect=1)
    forks = "print(*[os.fork() or os._exit(0) for _ in range(3)]); signal.pause()"
    zombies = read_line(start(python(forks), stdout=subprocess.PIPE).stdout).split()
    wait_until(lambda: all(state(pid) == "Z" for pid in zombies))
    assert "3 zombies" in check(*QUICK, "--zombie-threshold", "3", expect=1)
    check(*QUICK, "--zombie-threshold", "4", expect=0)


@pytest.mark.parametrize(
    "flags",
    [
        ("--no-such-flag",),
        ("--min-age", "é" * 60),
        ("--config", "/tmp/missing.toml"),
        ("--timeout", "0.3", "--sample", "20"),
        ("--format", "json"),
    ],
)
def test_check_gives_2_when_it_cannot_tell(flags):
    check(*flags, expect=2)
