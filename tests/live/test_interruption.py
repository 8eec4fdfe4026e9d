"""After any interruption the session opens, tells the truth, and can be finished without paying twice."""

import json
import os
import random
import signal
import sqlite3
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from process_triage.context import open_context
from process_triage.model.errors import TriageError
from process_triage.options import Limits, Selection
from process_triage.store.database import Database
from process_triage.workflow import apply as applying
from process_triage.workflow.plan import make_plan
from tests.support import sandbox
from tests.support.cli import PT, QUICK, STATE, query, validate, write_config
from tests.support.processes import PIPES, alive, children, leak, reuse_pid, start, state, wait_until
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live
CHARGE = 0.125
BUDGET = f"[budget]\ncapacity = 64\nrefill_per_day = 0\nmin_charge = {CHARGE}"
# Notes each TERM in a name that needs no open file, and lives on. A folder in its command would pass for its output.
WITNESS = """
    signal.signal(signal.SIGTERM, lambda *_: os.makedirs(os.environ["NOTES"] + str(os.getpid()), exist_ok=True))
    if os.fork(): print("ready")
    while True: signal.pause()
"""
SURVIVES_ONE_TERM = """
    def note(*_):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.makedirs(os.environ["NOTES"] + str(os.getpid()))
    signal.signal(signal.SIGTERM, note)
    {}print("ready")
    while True: signal.pause()
"""
ENDS_ON_SECOND_TERM, PAIR_THAT_ENDS_ON_SECOND_TERM = map(SURVIVES_ONE_TERM.format, ("", "if os.fork(): "))


def stage_witness(code=WITNESS):
    top = leak(code, env={**os.environ, "NOTES": "/tmp/got-term/"})
    return [top, *children(top)]


def got_term(pid):
    return Path(f"/tmp/got-term/{pid}").exists()


def assert_nothing_signalled_unrecorded(pids):
    recorded = {int(start_id.rpartition(":")[2]) for (start_id,) in query("SELECT start_id FROM signals")}
    assert {pid for pid in pids if got_term(pid) or state(pid) not in ("S", "R")} <= recorded


def start_apply(session_id, family, **options):
    command = [PT, "agent", "apply", "--session", session_id, "--recommended", "--yes", "--grace", "10m"]
    running = start(command, **{**PIPES, **options})
    wait_until(lambda: all(map(got_term, family)))
    return running


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_in_the_grace_period(number):
    write_config(BUDGET)
    family, session_id = stage_witness(PAIR_THAT_ENDS_ON_SECOND_TERM), plan()["session_id"]
    running = start_apply(session_id, family)
    running.send_signal(number)
    output, _ = running.communicate()
    if number != signal.SIGKILL:
        assert (running.returncode, json.loads(output)["error"]["code"]) == (6, "INTERRUPTED")
    assert all(map(alive, family))
    assert "interrupted" in pt("agent", "sessions", "--session", session_id, expect=0).stdout
    os.kill(family[0], signal.SIGKILL)  # the family is now half ended, and its top's number is reused
    innocent = reuse_pid(family[0])

    pt("agent", "apply", "--session", session_id, "--resume", expect=2)
    assert not alive(family[1])
    assert innocent.poll() is None
    assert query("SELECT balance FROM budget") == [(64 - CHARGE,)]
    assert "interrupted" not in pt("agent", "sessions", "--session", session_id, expect=0).stdout
    pt("agent", "apply", "--session", session_id, "--resume", expect=0)


def test_a_second_apply_is_locked_out_and_reading_is_not():
    family, planned = stage_witness(), plan()
    running = start_apply(planned["session_id"], family)
    running.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(running.pid) == "T")
    assert apply(planned, "--recommended", expect=14)["error"]["code"] == "LOCK_HELD"
    assert "running" in pt("agent", "sessions", "--session", planned["session_id"], expect=0).stdout
    running.kill()
    running.wait()
    apply(planned, "--recommended", "--grace", "0", expect=2)
    assert query("SELECT COUNT(*) FROM actions WHERE charge > 0") == [(1,)]


def test_resuming_with_the_first_flags_starts_a_run_that_never_began():
    pid, planned = leak(), plan()
    pt("agent", "apply", "--session", planned["session_id"], "--resume", expect=0)
    assert alive(pid)
    apply(planned, "--recommended", "--resume", expect=2)
    assert not alive(pid)


def test_a_closed_output_pipe_does_not_stop_the_work():
    pid, session_id = leak(), plan()["session_id"]
    reader, writer = os.pipe()
    os.close(reader)
    command = [PT, "agent", "apply", "--session", session_id, "--recommended", "--yes"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 2
    assert not alive(pid)
    assert query("SELECT state FROM actions") == [("done",)]


def test_no_signal_is_sent_when_the_journal_cannot_be_written():
    STATE.mkdir(parents=True)
    sandbox.as_admin(sandbox.mount, "none", STATE, "tmpfs", 0, "size=1m,mode=777")
    family, planned = stage_witness(), plan()
    with suppress(OSError):
        (STATE / "ballast").write_bytes(bytes(1 << 20))
    assert apply(planned, "--recommended", expect=21)["error"]["code"] == "IO_ERROR"
    assert not any(map(got_term, family))
    (STATE / "ballast").unlink()
    apply(planned, "--recommended", "--grace", "0", expect=2)


@pytest.mark.parametrize("command", ["agent apply --recommended", "clean", "kill {} {}"])
def test_a_disk_that_fills_in_mid_kill(command):
    disk, config = Path("/tmp/small disk"), Path("/tmp/own.toml")
    disk.mkdir()
    sandbox.as_admin(sandbox.mount, "none", disk, "tmpfs", 0, "size=1m,mode=777")
    config.write_text(BUDGET)
    first, second = (leak(ENDS_ON_SECOND_TERM, env={**os.environ, "NOTES": "/tmp/got-term/"}) for _ in range(2))
    flags = [*QUICK, "--yes", "--grace", "10m", "--config", config, "--format", "json"]
    running = start(
        [PT, *command.format(first, second).split(), *flags], env={**os.environ, "PT_DATA_DIR": str(disk)}, **PIPES
    )
    wait_until(lambda: got_term(first) and got_term(second))
    wait_until(lambda: not query("SELECT 1 FROM signals WHERE result IS NULL", disk))
    with suppress(OSError):
        (disk / "ballast").write_bytes(bytes(1 << 20))
    os.kill(first, signal.SIGTERM)  # pt cannot record that it ended

    reply = json.loads(running.communicate()[0])
    validate(reply, reply["command"])
    error = reply["error"]
    assert (running.returncode, error["code"]) == (21, "IO_ERROR")
    assert f"Ended: PID {first}. Still running: PID {second}." in error["message"]
    assert "sent TERM and CONT to PIDs" in error["message"]
    finish = error["details"]["resume_command"]
    assert error["recovery_action"].endswith(finish)
    assert finish.endswith(f"--session {reply['session_id']} --resume --config {config}")

    def run_it():
        path = f"{Path(PT).parent}:{os.environ['PATH']}"
        return subprocess.run(finish, shell=True, env={**os.environ, "PATH": path}, capture_output=True, text=True)

    if command == "clean":
        assert finish in run_it().stderr  # the disk is still full
    assert alive(second)
    (disk / "ballast").unlink()
    assert run_it().returncode == 2
    assert not alive(second)
    assert query("SELECT balance FROM budget", disk) == [(64 - 2 * CHARGE,)]


def test_storage_that_fails_after_the_kill_still_gives_its_results():
    pid = leak(ENDS_ON_SECOND_TERM, env={**os.environ, "NOTES": "/tmp/got-term/"})
    running = start([PT, "kill", str(pid), *QUICK, "--yes", "--grace", "10m", "--format", "json"], **PIPES)
    wait_until(lambda: got_term(pid))
    next(STATE.rglob("running.lock")).chmod(0)
    os.kill(pid, signal.SIGTERM)
    reply = json.loads(running.communicate()[0])
    assert (running.returncode, reply["summary"]["successful"]) == (21, 1)
    assert reply["error"]["recovery_action"].endswith(f"pt agent verify --session {reply['session_id']}")


def apply_with_a_fault(session_id, step, fault):
    """Applies in a child that meets the fault just before its `step`th write or commit. True if it got that far."""
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] != 0
    steps = 0

    def count(sql):
        nonlocal steps
        steps += not sql.startswith(("SELECT", "PRAGMA", "ROLLBACK"))
        if steps == step and fault != "full disk":
            os.kill(os.getpid(), fault)
        if steps >= step and fault == "full disk":
            raise sqlite3.OperationalError("database or disk is full")

    def failing(method):
        def call(database, sql, *parameters):
            with database._translating_errors():
                count(sql)
            return method(database, sql, *parameters)

        return call

    try:
        for name in ("query", "insert", "execute_many"):
            setattr(Database, name, failing(getattr(Database, name)))
        request = applying.ApplyRequest(session_id=session_id, recommended=True, limits=Limits(grace_s=0.02))
        applying.apply(open_context(), request)
    except TriageError as error:
        Path(f"/tmp/error-{step}").write_text(str(error))
    finally:
        os._exit(steps >= step)


@pytest.mark.live(timeout_s=240)
def test_a_fault_at_every_step():
    write_config(BUDGET)
    faults = random.Random(7)
    step, was_reached = 0, True
    while was_reached:
        step += 1
        pids = [*stage_witness(), leak()]
        with open_context() as context:
            session_id = make_plan(context, Selection(min_age_s=0, sample_s=0)).session_id
        fault = faults.choice([signal.SIGKILL, signal.SIGTERM, "full disk"])
        was_reached = apply_with_a_fault(session_id, step, fault)
        assert_nothing_signalled_unrecorded(pids)
        with open_context() as context:
            if context.store.journal.runs(session_id):
                if was_reached and fault == "full disk":
                    said = Path(f"/tmp/error-{step}").read_text()
                    assert said.endswith(f"pt agent apply --session {session_id} --resume")
                    assert "Left stopped" in said or "T" not in map(state, pids) or "Still exiting" in said
                assert applying.resume(context, session_id).error is None
            else:  # the consent was never recorded, so nothing can have been touched
                assert all(map(alive, pids))
                request = applying.ApplyRequest(session_id=session_id, recommended=True, limits=Limits(grace_s=0))
                applying.apply(context, request)
        assert not any(map(alive, pids))
        assert_nothing_signalled_unrecorded(pids)
        assert query("SELECT balance FROM budget") == [(64 - 2 * CHARGE * step,)]
        assert query("SELECT COUNT(*) FROM runs WHERE finished_at IS NULL") == [(0,)]
    assert step > 20
