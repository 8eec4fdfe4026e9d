"""A command under `pt run` behaves as it does without it."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import processes, runs, sandbox
from tests.support.cli import PT, pt
from tests.support.processes import program, python, read_line, start, wait_until
from tests.support.terminal import Terminal
from tests.support.tmux import Pane

pytestmark = pytest.mark.live

# A flag with a value takes another way through pt than a plain call does.
EACH_WAY = pytest.mark.parametrize("words", [("run", "--"), ("--config", os.devnull, "run", "--grace", "1s")])
# It names each signal as it comes. Real-time ones queue, so a second copy cannot hide in the first.
LISTENER = python("""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print(os.getpid())
    while True: print(signal.sigwait(signal.valid_signals()).real)
""")
LAST = signal.SIGRTMAX
RT_SIGACTION = 13 if os.uname().machine == "x86_64" else 134


def signals_until_last(run, next_line):
    """Sent through pt, the last one follows any copy that pt has passed on."""
    os.kill(run, LAST)
    return list(iter(lambda: int(next_line()), LAST))


@EACH_WAY
def test_the_exit_status_is_the_commands_and_nothing_is_printed(words):
    # make leaves signal 32 ignored, and the C library refuses to change that.
    sandbox.check_call(sandbox.libc.syscall(RT_SIGACTION, 32, bytes(64), None, 8), "rt_sigaction")
    for script, status in {
        "true": 0,
        "exit 3": 3,
        "exit 255": 255,
        "kill $$": -15,
        "kill -9 $$": -9,
        "kill -32 $$": 160,
    }.items():
        done = pt(*words, "sh", "-c", script)
        assert (done.code, done.stdout, done.stderr) == (status, "", "")
    assert os.listdir(".local/share/process_triage") == ["runs"]
    assert os.listdir(".local/share/process_triage/runs") == []


def test_pts_own_failures_have_the_codes_of_env():
    Path("plain").write_text("echo ran")
    assert "No such file" in pt("run", "--", "no-such-command", expect=127).stderr
    assert "Permission denied" in pt("run", "./plain", expect=126).stderr
    for words in (("run",), ("run", "--"), ("run", "--grace", "soon", "true"), ("--timeout", "1", "run", "true")):
        assert pt(*words, expect=125).stderr.count("\n") == 1
    os.chmod("plain", 0o755)
    assert pt("run", "./plain", "--help", expect=0).stdout == "ran\n"


@EACH_WAY
def test_it_inherits_the_same_signals_descriptors_environment_and_arguments(words):
    def unusual():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
        os.close(0)

    def output(*command, prepare):
        options = {"env": {"PATH": os.environ["PATH"], "ODD": b"\xff"}, "preexec_fn": prepare, "pass_fds": [extra]}
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout.splitlines()

    extra = os.open(os.devnull, os.O_RDONLY)
    probes = (
        ("grep", "^Sig[BIC]", "/proc/self/status"),
        ("ls", "/proc/self/fd"),
        ("env",),
        ("echo", b"\xff", "", "--"),
    )
    for probe, prepare in (*((probe, unusual) for probe in probes), (probes[0], None)):
        under_pt = [line for line in output(PT, *words, *probe, prepare=prepare) if b"PT_RUN_ID=" not in line]
        assert under_pt == output(*probe, prepare=prepare)


def test_a_descriptor_that_the_command_closes_is_closed():
    reader, writer = os.pipe()
    code = f"os.close(0); os.close(1); os.close({writer}); signal.pause()"
    run = start([PT, "run", *python(code)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[writer])
    os.close(writer)
    assert (run.stdout.read(), os.read(reader, 1)) == (b"", b"")
    with pytest.raises(BrokenPipeError):
        os.write(run.stdin.fileno(), b"x")
    assert run.poll() is None


def test_each_signal_arrives_once_whether_sent_to_pt_or_to_its_group():
    run = start([PT, "run", *LISTENER], stdout=subprocess.PIPE, start_new_session=True)
    read_line(run.stdout)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGTSTP, signal.SIGUSR1, signal.SIGRTMIN):
        for send in (os.killpg, os.kill, os.killpg):
            send(run.pid, number)
            assert int(read_line(run.stdout)) == number
            assert signals_until_last(run.pid, lambda: read_line(run.stdout)) == []


def test_signals_still_arrive_once_after_someone_kills_pts_helper():
    run = start([PT, "run", *LISTENER], stdout=subprocess.PIPE, start_new_session=True)
    command = int(read_line(run.stdout))
    (witness,) = set(processes.children(run.pid)) - {command}
    os.kill(witness, signal.SIGKILL)
    wait_until(lambda: set(processes.children(run.pid)) - {command, witness}, "a new helper")
    os.killpg(run.pid, signal.SIGRTMIN)
    assert signals_until_last(run.pid, lambda: read_line(run.stdout)) == [signal.SIGRTMIN]


def test_a_search_for_python_does_not_find_it():
    assert pt("run", "sh", "-c", "cat /proc/$PPID/cmdline", expect=0).stdout.startswith("pt\0run\0sh\0")


def test_a_command_that_makes_its_own_group_still_hears_pts():
    run = start([PT, "run", *python("os.setpgid(0, 0); print(); signal.pause()")], stdout=-1, start_new_session=True)
    read_line(run.stdout)
    os.killpg(run.pid, signal.SIGTERM)
    assert run.wait(30) == -signal.SIGTERM


def test_a_command_that_is_stopped_and_continued_alone_does_not_leave_pt_stopped():
    run = runs.Run()
    os.kill(run.command_pid, signal.SIGSTOP)
    assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
    os.kill(run.command_pid, signal.SIGCONT)
    assert run.finish() == ""


def test_ctrl_c_ends_the_command_and_then_what_it_left():
    script = f"{runs.background('job', through='setsid')}; echo ready; exec sleep 600"
    text = Terminal("run", "sh", "-c", script).wait_for("ready").type("\x03").finish(expect=-signal.SIGINT)
    assert "ended 1 leftover" in text
    assert runs.living("job") == []


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("start_with", ["", "exec "], ids=["under a shell", "as the session's leader"])
def test_a_closed_terminal_ends_the_command_and_then_what_it_left(start_with):
    Path("script").write_text(f"{runs.background('job', through='setsid')}\nexec {runs.job('command')}")
    pane = Pane()
    pane.run(f"{start_with}pt run -- sh script")
    run = processes.parent_of(runs.pid_of("command"))
    pane.tmux("kill-server")
    processes.wait_for_exit(run)
    assert runs.living("command", "job") == []


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("through", ["", "timeout 100"], ids=["directly", "in a group of its own"])
def test_a_full_screen_program_is_resized_suspended_and_resumed(through):
    code = """
        import curses
        open('pid', 'w').write(str(os.getpid()))
        def show(screen):
            key = None
            while key != 'q':
                screen.clear(); screen.addstr(f'{screen.getmaxyx()} after {key}'); key = screen.getkey()
        curses.wrapper(show); sys.exit(7)
    """
    pane = Pane()
    pane.run(f"pt run -- {through} {shlex.join(program('screen.py', code))}")
    pane.wait_for("(24, 80)")
    pane.tmux("resize-window", "-x", "100", "-y", "30")
    pane.wait_for("(30, 100)")
    for key in "ab":
        pane.press("C-z")
        # Under timeout, the shell may say "Stopped" on the screen that curses is about to put away.
        wait_until(lambda: processes.state(int(Path("pid").read_text())) == "T", "the program to stop")
        pane.run(f"clear; jobs | sed s/Stopped/{key}-stopped/")
        pane.wait_for(f" {key}-stopped ")
        pane.run("clear; fg")
        pane.wait_for("(30, 100)")
        pane.press(key)
        pane.wait_for(f"after {key}")
    pane.press("q")
    wait_until(lambda: "after" not in pane.screen(), "the program to end")
    pane.run("echo status $?")
    pane.wait_for("status 7")


@pytest.mark.needs("tmux")
def test_fg_continues_a_command_in_its_own_group_once():
    """A second SIGCONT would undo a Ctrl-Z that follows at once."""
    code = """
        wanted, heard = {signal.SIGCONT, signal.SIGRTMAX}, []
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted); os.setpgid(0, 0)
        open('run', 'w').write(str(os.getppid())); os.kill(os.getppid(), signal.SIGCHLD)
        while True: heard.append(signal.sigwait(wanted).name); print(*heard, '.')
    """
    pane = Pane()
    pane.run(f"pt run -- {shlex.join(program('listen.py', code))}")
    pane.wait_for("SIGCONT .")
    pane.press("C-z")
    pane.wait_for("Stopped")
    pane.run("fg")
    pane.wait_for("SIGCONT SIGCONT .")
    os.kill(int(Path("run").read_text()), LAST)
    assert "\nSIGCONT SIGCONT SIGRTMAX ." in pane.wait_for("SIGRTMAX")


def test_it_reaps_orphans_as_they_end_and_otherwise_sleeps():
    def wake_ups():
        return Path(f"/proc/{run.pid}/status").read_text().partition("voluntary_ctxt_switches")[2]

    run = runs.Run(f"({runs.background('job')})")
    orphan = runs.pid_of("job")
    assert orphan in processes.children(run.pid)
    os.kill(orphan, signal.SIGKILL)
    processes.wait_for_exit(orphan)
    wait_until(lambda: processes.state(run.pid) == "S", "pt to sleep")
    before = wake_ups()
    pt("agent", "plan", "--sample", "0.5")
    assert wake_ups() == before
    assert run.finish() == ""


def test_with_nothing_left_it_imports_no_library():
    imported = pt("run", "--fail-on-leak", "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0).stderr
    assert "process_triage.host.keeper" in imported
    assert [name for name in ("click", "msgspec", "sqlite3", "psutil", "rich") if f" {name}\n" in imported] == []
