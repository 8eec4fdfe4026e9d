"""Exit codes and the error boundary, through the installed command."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from process_triage.model.version import VERSION
from tests.support import sandbox, warm_cli
from tests.support.cli import PT, QUICK, STATE, Reply, plan, pt, validate, write_config
from tests.support.processes import PIPES, alive, leak, start, wait_channel, wait_until

pytestmark = pytest.mark.live


def assert_failure(reply, code):
    assert reply["error"]["code"] == code
    assert reply["error"]["recovery_action"]
    assert len(reply.stderr.splitlines()) == 1


def break_module(name, code):
    Path("broken").mkdir(exist_ok=True)
    Path(f"broken/{name}.py").write_text(code)
    return {"PYTHONPATH": os.path.abspath("broken")}


def test_success_codes_and_exit_zero():
    assert "error" not in plan(expect=0).json
    leak()
    session = plan(expect=1)["session_id"]
    pt("robot", "plan", "--session", session, expect=1)
    pt("--exit-zero", "agent", "plan", "--session", session, expect=0)
    pt("agent", "plan", "--session", session, env={"PT_EXIT_ZERO": "1"}, expect=0)
    pt("agent", "plan", "--session", session, env={"PT_EXIT_ZERO": "0"}, expect=1)
    pt("agent", "plan", "--exit-zero", "--min-age", "soon", expect=10)
    assert pt(*QUICK, "--format", "json", expect=0)["summary"]["kill_recommended"] == 1


def test_an_unreachable_goal_exits_5_with_the_plan():
    pid = leak()
    reply = plan("--goal", "memory=100GB", expect=5)
    assert_failure(reply, "GOAL_UNREACHABLE")
    assert reply["goal"]["memory_reached_mb"] > 0
    pt("clean", *QUICK, "--yes", "--goal", "memory=100GB", expect=5)
    assert alive(pid)


@pytest.mark.parametrize(
    ("arguments", "command", "hint"),
    [
        ("agent", "error", "Missing command"),
        ("agent plna", "error", "Did you mean 'pt agent plan'?"),
        ("--bogus agent plan", "error", "--bogus"),
        ("agent plan --min-ag 3", "plan", "--min-age"),
        ("agent plan --min-age -5", "plan", "1h30m"),
        ("agent plan --min-idle-minutes nan", "plan", "minutes"),
        ("agent plan --port 70000", "plan", "65535"),
        ("agent plan --patterns ,", "plan", "empty"),
        ("agent plan --user nobody-here", "plan", "no user"),
        ("agent plan --goal disk=1", "plan", "memory=2GB"),
        ("agent plan --max-tokens 5", "plan", "100"),
        ("agent plan --compact --verbose", "plan", "contradict"),
        ("agent plan --config missing.toml", "plan", "missing.toml"),
        ("agent explain", "explain", "--pid"),
        ("agent explain --target 12", "explain", "start id"),
        ("agent apply --recommended", "apply", "--yes"),
        ("agent apply --yes", "apply", "--recommended"),
        ("agent apply --resume", "apply", "--session"),
        ("agent apply --yes --pids 0", "apply", "PID"),
        ("agent apply --yes --recommended --min-posterior 95", "apply", "0 to 1"),
        ("agent verify", "verify", "--session"),
        ("--port 80 agent sessions", "sessions", "does not take --port"),
        ("agent --port 80 sessions", "sessions", "does not take --port"),
        ("agent --patterns x snapshot", "snapshot", "does not take --patterns"),
        ("agent --deep introspect --pid 1", "introspect", "--deep before its name"),
        ("agent --min-age soon plan --min-age 0", "plan", "1h30m"),
        ("fleet --port 80 verify --session x --format json", "fleet-verify", "does not take --port"),
        ("--bogus --patterns check agent plan", "error", "--bogus"),
        ("clean --bogus --format JSON", "clean", "--bogus"),
        ("agent apply --yes --pids 1e3", "apply", "PID"),
        ("kill :http --format=json", "clean", ":PORT"),
        ("schema nope --format json", "error", "plan"),
    ],
)
def test_usage_errors_exit_10(arguments, command, hint):
    reply = warm_cli.pt(*arguments.split(), expect=10)
    assert_failure(reply, "INVALID_ARGUMENTS")
    assert (reply["command"], hint in reply.stderr) == (command, True)


def test_people_get_one_line_and_a_suggestion():
    for typed, meant in {
        "claen": "pt clean",
        "help": "pt --help",
        "plan": "pt agent plan",
        ":3000": "pt why :3000",
    }.items():
        reply = warm_cli.pt(typed, expect=10)
        assert (reply.stdout, reply.stderr) == (
            "",
            f"pt: No such command '{typed}'. Did you mean '{meant}'? See: pt --help\n",
        )


def test_hostile_arguments_stay_text():
    reply = pt("agent", "plan", os.fsdecode(b"\xff\x1b[2J\n"), expect=10)
    assert_failure(reply, "INVALID_ARGUMENTS")
    assert "\x1b" not in reply.stderr


def test_a_mistyped_field_stops_apply_before_it_acts():
    pid = leak()
    reply = pt("agent", "apply", *QUICK, "--recommended", "--yes", "--fields", "outcom", expect=10)
    assert "outcome" in reply["error"]["details"]["valid_fields"]
    assert alive(pid)


def test_no_proc_exits_11():
    sandbox.as_admin(sandbox.mount, "none", "/proc", "tmpfs")
    for verb in ("plan", "capabilities"):
        assert_failure(pt("agent", verb, expect=11), "CAPABILITY_MISSING")


def test_newer_state_exits_13():
    plan()
    database = sqlite3.connect(STATE / "state.db")
    database.execute("PRAGMA user_version = 999")
    database.close()
    for verb in ("plan", "sessions"):
        assert_failure(pt("agent", verb, expect=13), "VERSION_MISMATCH")


@pytest.mark.parametrize(
    "words", ["plan --session", "tail --session", "sessions --session", "diff --base", "export --out x --session"]
)
def test_unknown_and_malformed_sessions_exit_15(words):
    for session in ("pt-20260301-091500-ab12", "../x", ""):
        assert_failure(warm_cli.pt("agent", *words.split(), session, expect=15), "SESSION_NOT_FOUND")
    assert not list(sandbox.HOME.rglob("x"))


def test_an_expired_session_is_told_from_an_unknown_one_even_after_pruning():
    session = plan()["session_id"]
    write_config("retention_days = 0.0000001")
    assert_failure(pt("agent", "plan", "--session", session, expect=15), "SESSION_EXPIRED")
    pruned = pt("agent", "sessions", "--prune", expect=0)
    assert (pruned["pruned"], pruned["sessions"]) == (1, [])
    assert not (STATE / "sessions" / session).exists()
    assert_failure(pt("agent", "verify", "--session", session, expect=15), "SESSION_EXPIRED")


@pytest.mark.parametrize("module", ["click", "msgspec", "sqlite3"])
def test_a_crash_exits_20_even_in_a_library_that_reports_crashes(module):
    env = break_module(module, "raise RuntimeError('broken\\n--password=hunter2')")
    reply = pt("agent", "plan", "--compact", env=env, expect=20)  # a plainer call does without click
    assert_failure(reply, "INTERNAL_ERROR")
    assert "RuntimeError" in reply.stderr
    assert "hunter2" not in reply.stdout + reply.stderr
    assert pt(env=env, expect=20).stdout == ""
    checked = pt("check", env=env, expect=2)
    (line,) = checked.stdout.splitlines()
    assert len(checked.stdout.encode()) <= 80
    assert not checked.stderr or checked.stderr.startswith(line)  # only a line that was cut is repeated whole


@pytest.mark.parametrize("module", ["click", "msgspec", "sqlite3"])
def test_pt_debug_adds_a_masked_and_escaped_traceback(module):
    env = break_module(module, "raise RuntimeError('\\x1b[2J\\n--password=hunter2')")
    quiet = pt("agent", "plan", "--compact", env=env, expect=20)
    assert "PT_DEBUG=1" in quiet.stderr
    done = subprocess.run(
        [PT, "agent", "plan", "--compact"], env=os.environ | env | {"PT_DEBUG": "1"}, text=True, **PIPES
    )
    assert (done.returncode, json.loads(done.stdout)["error"]) == (20, quiet["error"])
    assert done.stderr.count("Traceback") == 1
    assert f'{module}.py", line 1' in done.stderr and "\\x1b[2J" in done.stderr
    assert "hunter2" not in done.stderr and "\x1b" not in done.stderr
    pt("--min-age", "0", "check", env=env, expect=2)


def test_pt_debug_shows_the_log_masked_and_escaped():
    log = "logging.getLogger('process_triage.judge').debug('saw %s', 'a\\n\\x1b --password=hunter2')"
    code = f"import atexit, logging; atexit.register(lambda: {log}); from process_triage.cli.main import main; main()"
    for value, said in {"1": "process_triage.judge: saw a\\n\\x1b --password=[REDACTED]\n", "0": ""}.items():
        command = [sys.executable, "-c", code, "agent", "sessions"]
        done = subprocess.run(command, env=os.environ | {"PT_DEBUG": value}, text=True, **PIPES)
        assert (done.stderr, json.loads(done.stdout)["sessions"]) == (said, [])


def test_a_stray_exit_is_a_crash():
    assert_failure(pt("agent", "plan", env=break_module("sqlite3", "raise SystemExit(1)"), expect=20), "INTERNAL_ERROR")


def test_storage_trouble_exits_21_but_the_table_is_still_shown():
    pid, env = leak(), {"PT_DATA_DIR": "/proc/nowhere"}
    assert_failure(plan(env=env, expect=21), "IO_ERROR")
    shown = pt(*QUICK, env=env, expect=0)
    assert f" {pid} " in shown.stdout
    assert "Nothing was saved" in shown.stderr


def test_a_full_output_exits_21():
    with open("/dev/full", "w") as full:
        for arguments in (["agent", "sessions"], ["--version"], ["--help"]):
            done = subprocess.run([PT, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
            assert (done.returncode, len(done.stderr.splitlines())) == (21, 1), done.stderr


def test_timeout_exits_22():
    assert_failure(pt("--timeout", "0.3", "agent", "plan", "--sample", "10m", expect=22), "TIMEOUT")
    plan("--timeout", "1m", expect=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_exits_6(number):
    child = start([PT, "agent", "plan", "--sample", "10m"], text=True, **PIPES)
    wait_until(lambda: "nanosleep" in wait_channel(child.pid), "the sample")
    child.send_signal(number)
    reply = Reply(6, *child.communicate())
    assert child.returncode == 6
    validate(reply.json, "plan")
    assert_failure(reply, "INTERRUPTED")


def test_a_reader_that_leaves_changes_nothing():
    leak()
    reader, writer = os.pipe()
    os.close(reader)
    for arguments, code in {("agent", "plan", *QUICK): 1, QUICK: 0, ("--help",): 0, ("schema",): 0}.items():
        done = subprocess.run([PT, *arguments], stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (code, b"")
    assert subprocess.run(f"{PT} agent plan --min-age 0 <&- >&- 2>&-", shell=True).returncode == 1


def imported_by(*arguments):
    lines = pt(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_short_commands_import_little():
    leak()
    assert not {"click", "msgspec"} & imported_by("--version")
    planning = imported_by("agent", "plan", *QUICK)
    assert "msgspec" in planning
    assert not {"click", "rich", "psutil", "jinja2", "subprocess", "json", "pathlib", "textual"} & planning


def test_the_module_runs_as_the_command():
    done = subprocess.run([sys.executable, "-m", "process_triage", "--version"], capture_output=True, text=True)
    assert done.stdout == pt("--version", expect=0).stdout == pt("--verbose", "--version").stdout == f"pt {VERSION}\n"


def test_debugging_says_why_each_rule_fired():
    def debugged(*arguments):
        done = subprocess.run([PT, *map(str, arguments)], env=os.environ | {"PT_DEBUG": "1"}, text=True, **PIPES)
        assert json.loads(done.stdout)["schema_version"]
        return done.stderr

    clear, server = leak(), leak("s = socket.create_server(('127.0.0.1', 3000)); print('ready'); s.accept()")
    planning = debugged("agent", "plan", *QUICK)
    assert f"(PID {clear}): ground can_never_wake: nobody reads its output" in planning
    assert f"(PID {server}): veto waiting_for_work, sign listener: it listens on tcp port 3000" in planning
    acting = ("agent", "apply", *QUICK, "--recommended", "--dry-run")
    assert f"PID {clear} passes the gates" in debugged(*acting)
    assert f"PID {clear} is left alone, by blast_radius_limit" in debugged(*acting, "--max-kills", "0")
    assert f"PID {server} is idle" in debugged("agent", "introspect", "--pid", server)
