"""What `pt run` ends, what it leaves, and what the next plan makes of a run that was killed."""

import fcntl
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cli, processes, warm_cli
from tests.support.cli import PT, STATE, pt, write_config
from tests.support.launchers import ended_claude
from tests.support.runs import Run, background, job, living, pid_of, section, server

pytestmark = pytest.mark.live

TMUX = ("tmux", "-f", os.devnull, "-L", "work")
NOT_DUMPABLE = "import ctypes; ctypes.CDLL(None).prctl(4, 0)"
ESCAPES = {
    "ampersand": background("ampersand"),
    "nohup": background("nohup", through="nohup"),
    "setsid": background("setsid", through="setsid"),
    "no_environment": background("no_environment", through="setsid env -i"),
    "forked_twice": background(
        "forked_twice", job("forked_twice", "os.fork() and os._exit(0); os.setsid(); os.fork() and os._exit(0)")
    ),
    "busy": background(
        "busy", job("busy", "out = open('rows', 'w', 1)", then="while not time.sleep(0.01): print(1, file=out)")
    ),
    "unreadable": background("unreadable", job("unreadable", NOT_DUMPABLE)),
}


def client(name, port):
    return background(name, job(name, f"line = socket.create_connection(('127.0.0.1', {port}))"))


def next_tick():
    """Start times count in hundredths of a second, as the uptime does."""
    now = Path("/proc/uptime").read_text().split()[0]
    processes.wait_until(lambda: Path("/proc/uptime").read_text().split()[0] != now)


def clean():
    return warm_cli.pt("clean", "--yes", *cli.BRISK, expect=0)


def by_pt_run(run):
    return run.finish()


def by_pt_clean(run):
    run.kill_pt()
    run.end_command()
    clean()


EACH_ENDING = pytest.mark.parametrize("end", [by_pt_run, by_pt_clean])


@EACH_ENDING
def test_no_way_of_detaching_escapes(end):
    bystander = processes.orphan(["sleep", "600"], start_new_session=True)
    run = Run(*ESCAPES.values())
    run_id = Path(f"/proc/{run.command_pid}/environ").read_text().partition("PT_RUN_ID=")[2].partition("\0")[0]
    with_its_variable = processes.orphan(["sleep", "600"], env={"PT_RUN_ID": run_id}, start_new_session=True)
    end(run)
    assert living(*ESCAPES) == []
    assert processes.alive(bystander) and processes.alive(with_its_variable)


@pytest.mark.live(root=True)
def test_its_kills_are_listed_journalled_free_uncapped_and_reach_roots_processes():
    write_config("max_kills = 1\nmax_blast_radius = 1\nmin_age = '1h'\n[budget]\ncapacity = 0.004")
    stubborn = server("web", 8000).replace("listener =", "signal.signal(15, signal.SIG_IGN); listener =")
    report = Run(
        background("web", stubborn), "for n in $(seq 30); do sleep 600 & done", flags=("--grace", "0.1")
    ).finish()
    assert f"PID {pid_of('web')} python, on :8000" in section(report, "ended 31 leftovers")
    assert processes.children(1) == [os.getpid()]
    session_id = report.partition("(session ")[2].partition(")")[0]
    verified = warm_cli.pt("agent", "verify", "--session", session_id, "--settle", "0", expect=0)
    assert [each["outcome"] for each in verified["action_outcomes"]] == ["confirmed_dead"] * 31
    assert warm_cli.pt("agent", "capabilities")["budget"]["balance"] == 0.004
    assert os.listdir(STATE / "runs") == []


@pytest.mark.needs("redis-server")
def test_a_database_ends_although_the_command_has_just_used_it_and_its_outer_launcher_lives():
    agent = processes.start(processes.program("claude", "signal.pause()"))
    lines = (
        "redis-server --bind 127.0.0.1 --daemonize yes >/dev/null",
        "until redis-cli ping; do :; done >/dev/null 2>&1",
    )
    report = Run(*lines, env={**ended_claude("outer"), "CLAUDE_PID": str(agent.pid)}).finish()
    assert "redis-server, on :6379" in section(report, "ended 1 leftover")


def test_what_a_dying_leftover_leaves_ends_too():
    heir = f"signal.signal(15, lambda *_: os._exit(os.system({background('heir', through='setsid')!r})))"
    Run(background("first", job("first", heir))).finish()
    assert living("first", "heir") == []


@EACH_ENDING
def test_only_a_client_that_stays_keeps_its_server(end):
    front = job(
        "front", "back = socket.create_connection(('127.0.0.1', 8001)); s = socket.create_server(('127.0.0.1', 8000))"
    )
    hidden = job("hidden", f"{NOT_DUMPABLE}; listener = socket.create_server(('127.0.0.1', 8003))")
    run = Run(
        *(background("back", server("back", 8001)), background("front", front)),
        *(background("inner", server("inner", 8002)), client("inner_client", 8002), background("hidden", hidden)),
    )
    with socket.create_connection(("127.0.0.1", 8000)), socket.create_connection(("127.0.0.1", 8003)):
        report = end(run)
        assert living("front", "back", "inner", "inner_client", "hidden") == ["front", "back", "hidden"]
    assert report is None or "is connected to tcp port 8000" in section(report, "left 3 leftovers running")


def test_a_client_keeps_a_server_that_has_closed_its_listener_and_a_call_to_a_server_keeps_nothing():
    once = "line = listener.accept(); listener.close(); open('accepted.pid', 'w').write('1'); signal.pause()"
    with socket.create_server(("127.0.0.1", 0)) as outside:
        run = Run(background("once", server("once", 8000, then=once)), client("caller", outside.getsockname()[1]))
        with socket.create_connection(("127.0.0.1", 8000)):
            pid_of("accepted")
            assert "is connected to it" in run.finish()
    assert living("once", "caller") == ["once"]


def test_what_answers_term_by_starting_again_is_ended_all_the_same():
    code = "signal.signal(15, lambda *_: os.fork() and os._exit(0))"
    report = Run(background("job", job("job", code, then="while True: signal.pause()"))).finish()
    assert processes.children(1) == [os.getpid()] and "still running" not in report


@pytest.mark.parametrize("serve", ["listener.accept()[0].recv(1)", "never_closed = listener.accept()"])
def test_a_server_that_was_left_is_kept_by_a_recent_visit(serve):
    run = Run(background("web", server("web", 8000, then=f"while True: {serve}")))
    with socket.create_connection(("127.0.0.1", 8000)):
        run.finish()
    row = warm_cli.plan().candidate(pid_of("web"))
    assert row["recommended_action"] == "review" and "a client used" in row["action_rationale"]


def test_it_leaves_and_names_what_is_pinned_protected_an_editor_or_a_window():
    os.makedirs("/tmp/.X11-unix")
    display = socket.create_server("/tmp/.X11-unix/X0", family=socket.AF_UNIX)
    window = "screen = socket.socket(socket.AF_UNIX); screen.connect('/tmp/.X11-unix/X{}')".format
    private = "listener = socket.create_server('/tmp/.X11-unix/X9', family=socket.AF_UNIX)"
    write_config("protected_patterns = ['nightly']")
    os.symlink(sys.executable, "gvim")
    run = Run(
        *(background("pinned"), background("nightly"), background("window", job("window", window(0)))),
        background("editor", job("editor").replace(sys.executable, "./gvim")),
        background("xvfb", job("xvfb", private, then="line = listener.accept(); signal.pause()")),
        background("unseen", job("unseen", window(9))),
    )
    with display, display.accept()[0]:
        pt("keep", pid_of("pinned"), expect=0)
        left = section(run.finish(), "left 4 leftovers running")
    assert living("pinned", "nightly", "window", "editor", "xvfb", "unseen") == [
        "pinned",
        "nightly",
        "window",
        "editor",
    ]
    for words in ("is pinned", "matches protected_patterns", "has a window open", "is an editor"):
        assert words in left


def type_in_tmux(name, through):
    """As a person does, who then closes the window."""
    Path(f"{name}.sh").write_text(f"echo $$ >{name}-shell.pid; {background(name, through=through)}")
    keys = ["send-keys", f". ./{name}.sh; exit", "Enter"]
    subprocess.run([*TMUX, "new-window", "-c", os.getcwd(), "bash --norc", ";", *keys], check=True)
    job, shell = pid_of(name), pid_of(f"{name}-shell")
    processes.wait_until(lambda: not processes.alive(shell) and processes.alive(job), "the window to close")


@pytest.mark.needs("tmux")
@EACH_ENDING
def test_a_persons_job_in_the_commands_tmux_is_never_the_runs(end):
    run = Run(f"{shlex.join(TMUX)} new-session -d", ESCAPES["nohup"], ESCAPES["no_environment"])
    type_in_tmux("typed", "nohup")
    type_in_tmux("typed_bare", "env -i nohup")
    type_in_tmux("scripted", """env -i sh -c 'nohup "$@" &' -""")
    report = end(run)
    assert report is None or "holds terminal sessions" in section(report, "left")
    type_in_tmux("later", "nohup")
    type_in_tmux("later_bare", "env -i setsid")
    assert [
        row["pid"] for row in warm_cli.plan()["candidates"] if row["run_id"] or row["recommended_action"] == "kill"
    ] == []
    clean()
    persons = ["typed", "typed_bare", "scripted", "later", "later_bare"]
    assert living("nohup", "no_environment", *persons) == persons


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_persons_daemon_outlasts_the_tmux_that_it_was_started_in(is_killed):
    run = Run(f"{shlex.join(TMUX)} new-session -d")
    tmux = int(subprocess.check_output([*TMUX, "display-message", "-p", "#{pid}"]))
    if is_killed:
        run.kill_pt()
        next_tick()
    type_in_tmux("daemon", "env -i setsid")
    subprocess.run([*TMUX, "kill-server"], check=True)
    processes.wait_for_exit(tmux)
    run.finish(expect=-9 if is_killed else 0)
    clean()
    assert living("daemon") == ["daemon"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_what_a_server_in_use_starts_afterwards_is_not_the_runs(is_killed):
    later = background("later", through="setsid")
    on_request = f"line = listener.accept()[0]; line.recv(1); os.system({later!r}); signal.pause()"
    run = Run(background("web", server("web", 8000, then=on_request)))
    with socket.create_connection(("127.0.0.1", 8000)) as line:
        if is_killed:
            run.kill_pt()
        run.finish(expect=-9 if is_killed else 0)
        next_tick()
        line.send(b"x")
        processes.wait_until(lambda: pid_of("later") in processes.children(1), "the job to be an orphan")
        clean()
    os.kill(pid_of("web"), 9)
    processes.wait_for_exit(pid_of("web"))
    clean()
    assert living("later") == ["later"]


def test_a_run_is_a_living_launcher_until_its_command_exits_even_if_pt_is_killed():
    def verdict(name):
        row = warm_cli.pt("agent", "explain", "--pid", pid_of(name), *cli.QUICK)["candidate"]
        return row["recommended_action"], row["started_by"]["name"], row["started_by"]["state"]

    os.mkdir("gone")
    code = "s = socket.create_server(('127.0.0.1', 8000)); os.chdir('gone'); os.rmdir('../gone')"
    tool = shlex.join(processes.program("flask", f"{code}; print(os.getpid()); signal.pause()", "run"))
    run = Run(f"({tool} >tool.pid &)", "until test -s tool.pid; do sleep 0.01; done")
    assert warm_cli.plan()["candidates"] == []
    assert verdict("tool") == ("spare", "pt-run", "running")
    run.kill_pt()
    run.tell(f"({background('afterwards', through='setsid env -i')})")
    assert warm_cli.plan()["candidates"] == []
    run.end_command()
    assert verdict("tool") == verdict("afterwards") == ("kill", "pt-run", "ended")


def test_a_living_run_does_not_hide_a_server_whose_client_has_gone():
    mcp = processes.program("mcp-server-notes", "open('mcp.pid', 'w').write(str(os.getpid())); time.sleep(600)")
    Run(shlex.join(processes.python(f"import subprocess; subprocess.Popen({mcp!r}, stdin=-1, stdout=-1, stderr=-1)")))
    leak = pid_of("mcp")
    assert [(row["pid"], row["reason"]) for row in warm_cli.plan()["candidates"]] == [(leak, "client gone")]


@EACH_ENDING
def test_report_only_signals_nothing_now_or_later(end):
    report = end(Run(background("web", server("web", 8000)), flags=["--report-only"]))
    assert report is None or ":8000" in section(report, "found 1 leftover, and ended nothing")
    row = warm_cli.plan("--started-by", "pt-run").candidate(pid_of("web"))
    assert (row["recommended_action"], row["evidence"]["grounds"]) == ("review", [])


def test_runs_side_by_side_end_only_their_own_and_wait_for_the_lock():
    names = ["a", "b", "c"]
    waiting, *others = [Run(f"({background(name, through='setsid env -i')})") for name in names]
    with open(STATE / "apply.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for run in others:
            run.end_command()
        processes.wait_until(lambda: len(warm_cli.pt("agent", "sessions")["sessions"]) == 2, "both to have planned")
        assert living(*names) == names
    assert all("ended 1 leftover " in run.finish() for run in others)
    assert living(*names) == ["a"]
    assert "ended 1 leftover " in waiting.finish()


def test_runs_nest():
    def inner(name, *flags, then="true"):
        return shlex.join([PT, "run", *flags, "sh", "-c", f"({background(name, through='setsid')}); {then}"])

    outer = Run(
        background("outers"),
        inner("finished"),
        inner("reported", "--report-only"),
        background("unfinished", inner("unfinished", then="sleep 600")),
    )
    assert living("outers", "finished", "reported", "unfinished") == ["outers", "reported", "unfinished"]
    outer.finish()
    assert processes.children(1) == [os.getpid()]


def test_children_that_pt_had_before_the_command_are_not_the_runs():
    on_signal = f"signal.signal(10, lambda *_: os.system({background('grandchild', through='setsid')!r}))"
    command = f"{background('own')}; kill -USR1 $(cat elder.pid); until test -e grandchild.pid; do sleep 0.01; done"
    elder = background("elder", job("elder", on_signal, then="while True: signal.pause()"))
    script = f"{elder}; exec pt run sh -c {shlex.quote(command)}"
    assert processes.start(["sh", "-c", script]).wait(60) == 0
    assert living("elder", "grandchild", "own") == ["elder", "grandchild"]


@pytest.mark.parametrize("trouble", ["state folder", "config"])
def test_where_protections_cannot_be_read_the_command_runs_and_leftovers_are_only_listed(trouble):
    if trouble == "config":
        write_config("protected_paterns = ['job']")
    else:
        os.mkdir(".local", 0o500)
    report = Run(background("job", through="setsid env -i"), flags=["--fail-on-leak"]).finish(expect=3)
    assert f"PID {pid_of('job')} " in section(report, "found 1 leftover")
    assert ("protected_patterns" if trouble == "config" else "PT_DATA_DIR") in section(
        report, "leftovers were only listed"
    )
    assert living("job") == ["job"]


def test_a_damaged_record_makes_no_kill():
    run = Run(background("job", through="nohup"))
    run.kill_pt()
    run.end_command()
    (record,) = (STATE / "runs").glob("*.json")
    record.write_text(record.read_text()[:20])
    assert warm_cli.plan()["summary"]["kill_recommended"] == 0


SUITE = """
import subprocess, sys, urllib.request

def serve(port):
    command = [sys.executable, "-um", "http.server", "-b", "127.0.0.1", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.PIPE)
    server.stdout.readline()
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}").status == 200
    return server

def test_that_tidies_up():
    server = serve(8000)
    server.kill()
    server.wait()

def test_that_forgets():
    serve(8001)
"""


def test_a_pytest_suite_with_one_leaking_test_fails_and_that_test_is_named():
    Path("test_shop.py").write_text(SUITE)
    suite = ("run", "--fail-on-leak", "--", "pytest", "-q", "-W", "ignore", "test_shop.py")
    done = pt(*suite, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, expect=3)
    assert "2 passed" in done.stdout
    for words in ("ended 1 leftover ", "on :8001", "-um http.server", "test: test_shop.py::test_that_forgets"):
        assert words in done.stderr
    assert "tidies" not in done.stderr and "::error" not in done.stderr


def test_on_github_actions_a_leak_is_annotated_and_its_text_stays_text():
    hostile = shlex.join(["100% ```` <b>\n::add-mask::x ##[error]y \x1b[2J", "--password=hunter2"])
    summary = Path("summary.md")
    summary.write_text("earlier\n")
    variables = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "7", "GITHUB_STEP_SUMMARY": str(summary)}
    command = f"sh -c 'echo $$ >job.pid; sleep 600; :' {hostile}"
    done = pt("run", "--fail-on-leak", "sh", "-c", f"{background('job', command)}; exit 9", env=variables, expect=9)
    (annotation,) = [line for line in done.stderr.splitlines() if line.lstrip().startswith("::")]
    assert annotation.startswith(f"::error title=Leaked process::PID {pid_of('job')} ") and "100%25" in annotation
    earlier, inside, after = summary.read_text().split("`````")
    assert earlier.startswith("earlier\n") and "<b>" in inside and after == "\n"
    assert [word for word in ("hunter2", "##[", "\x1b") if word in done.stderr + inside] == []
    assert done.stdout == ""
