"""`pt agent investigate` and `introspect`, through the installed command."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.live.test_diagnosis import diagnosis, on_terminal, serve
from tests.support import cli
from tests.support.processes import (
    asleep,
    descendant_named,
    program,
    python,
    ready,
    start,
    state,
    wait_for_rest,
    wait_until,
)
from tests.support.samples import in_every_sample, keep_at_work
from tests.support.warm_cli import pt

pytestmark = pytest.mark.live
TOKEN = "ghp_" + "Zq7" * 12


def agent(name, script):
    """A shell script under an agent's name, on a terminal, with a log of its own."""
    Path(name).write_text(f"exec >{name}.log 2>&1\n{script}\n")
    pid, _ = on_terminal(["sh", name, "--token", TOKEN])
    wait_until(lambda: Path(f"{name}.log").exists() and Path(f"{name}.log").read_text(), name)
    return pid


def test_three_agents_worst_first():
    healthy = agent("aider", "while :; do echo edited a file; sleep 0.1; done")
    asking = agent("codex", "echo pushing; head -n 1 /dev/tty; true")
    retrying = agent("claude", f"echo HTTP 429 for {TOKEN}, retrying in 48 minutes; sleep 600; true")
    asker = asleep(descendant_named(asking, "head"), "wait_woken")
    start(["sh", "-c", "sleep 600; true", "claude"])  # only an argument has the name
    keep_at_work(healthy)
    reply, text = pt("agent", "investigate", expect=0), pt("investigate", expect=0).stdout
    assert [(one["pid"], one["diagnosis"]["state"], one["diagnosis"]["culprit_pid"]) for one in reply["findings"]] == [
        (retrying, "retrying", None),
        (asking, "waiting_for_input", asker),
        (healthy, "working", None),
    ]
    assert text.startswith(f"PID {retrying}, claude: retrying")
    assert "Zq7" not in reply.stdout + text + pt("why", retrying, expect=0).stdout


def test_an_agent_that_turns_a_spinner_between_short_connections_is_retrying():
    code = f"""
        import select, urllib.request
        for frame in range(10**6):
            if frame % 50 == 0 and frame < 200:
                try: urllib.request.urlopen({serve(429)!r})
                except OSError: open('refused', 'a').write('x')
            print('\\r', '|/-'[frame % 3], end=''); select.select([0], [], [], 0.02)
    """
    pid, _ = on_terminal(program("claude", code))
    wait_until(lambda: Path("refused").exists() and Path("refused").read_text() == "xxxx")
    assert diagnosis(keep_at_work(pid))["state"] == "retrying"


def test_patterns_replace_the_agents_and_never_match_pt():
    agent("claude", "echo hello; read answer")
    sleeper = start(["sleep", "600"])
    findings = cli.pt("agent", "investigate", "--patterns", "SLEEP,pt", expect=0)["findings"]
    assert [(one["pid"], one["found_as"]) for one in findings] == [(sleeper.pid, "pattern")]


def test_a_misbehaving_family_needs_no_pattern():
    dead_end, writer = os.pipe()
    os.close(writer)
    spinner = start(python("open('started', 'w').close()\nwhile True: os.read(0, 1)"), stdin=dead_end)
    wait_until(Path("started").exists)
    keep_at_work(spinner.pid)
    (finding,) = pt("agent", "investigate", expect=0)["findings"]
    assert (finding["pid"], finding["found_as"], finding["diagnosis"]["state"]) == (
        spinner.pid,
        "useful_bad",
        "spinning",
    )


def test_introspecting_a_missing_process_succeeds_and_leaves_no_state():
    reply = pt("agent", "introspect", "--pid", 4242, expect=0)
    assert (reply["snapshot"], reply["diagnosis"]["state"]) == (None, "gone")
    assert not Path(".local").exists()


def test_a_process_that_only_the_sample_points_to_is_diagnosed_as_if_it_had_been_named():
    code = """
        import threading
        threading.Thread(target=os.write, args=(1, bytes(1 << 20))).start()
        signal.signal(signal.SIGUSR1, lambda *_: [os.open(os.devnull, os.O_RDONLY) for _ in range(150)])
        time.sleep(600)
    """
    pid = asleep(start(python(code), stdout=subprocess.PIPE).pid, "nanosleep")

    def have_it_leak():
        before = len(os.listdir(f"/proc/{pid}/fd"))
        os.kill(pid, signal.SIGUSR1)
        wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) == before + 150, "its descriptors to pile up")
        wait_for_rest(pid)

    in_every_sample(have_it_leak)
    (finding,) = pt("agent", "investigate", expect=0)["findings"]
    assert (finding["pid"], finding["found_as"], finding["diagnosis"]["state"]) == (
        pid,
        "useful_bad",
        "blocked_on_output",
    )


def test_one_finding_for_each_cause_with_those_who_wait_behind_it():
    holder = ready(python("import fcntl; fcntl.flock(lock := open('db.lock', 'w'), fcntl.LOCK_EX); print(); input()"))
    waiters = [asleep(start(["flock", "db.lock", "echo", name]).pid, "lock") for name in ("a", "b", "c")]
    frozen = start(["sleep", "600"])
    os.kill(frozen.pid, signal.SIGSTOP)
    wait_until(lambda: state(frozen.pid) == "T")
    start(["sleep", "601"])
    by_state = {one["diagnosis"]["state"]: one for one in pt("agent", "investigate", expect=0)["findings"]}
    locked = by_state["waiting_on_lock"]
    assert sorted(by_state) == ["stopped", "waiting_on_lock"] and by_state["stopped"]["pid"] == frozen.pid
    assert [link["pid"] for link in locked["diagnosis"]["links"]] == [locked["pid"], holder]
    assert sorted([locked["pid"], *(link["pid"] for link in locked["waiting_behind"])]) == waiters
    assert "2 processes wait behind it: flock" in pt("investigate", expect=0).stdout
