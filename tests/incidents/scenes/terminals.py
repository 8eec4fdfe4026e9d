"""Jobs on terminals: prompts, pagers, job control and flow control."""

import os
import subprocess
import termios

from tests.incidents.facts import descendant_titled, logged, sleeps_in, text_of
from tests.incidents.launch import on_terminal, run
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.git import COMMIT, repository
from tests.support import sandbox
from tests.support.processes import output_of, state, wait_until

NEEDS = ("make", "script", "git", "less", "timeout", "tmux", "sqlite3")


def in_tmux(*command):
    """The PIDs of the server and of the new pane."""
    return map(int, output_of("tmux", "new-session", "-dP", "-F", "#{pid} #{pane_pid}", *command).split())


def type_in_tmux(line):
    subprocess.run(["tmux", "send-keys", f"{line}\r"], check=True)


def tmux_screen():
    return output_of("tmux", "capture-pane", "-p")


@incident("A recipe's rm asks about a write-protected file, in a detached tmux.", "waiting_for_input")
def make_whose_rm_asks_for_confirmation():
    sandbox.write("old.pack", "x", 0o444)
    sandbox.write("Makefile", "clean: ; @rm old.pack\n")
    _, build = in_tmux("make", "clean")
    return Staged(build, lambda: "remove write-protected" in tmux_screen(), [descendant_titled(build, "rm old")])


@incident("git log opened a pager on the terminal that script gives a CI job.", "waiting_for_input")
def ci_job_in_a_pager():
    repository()
    subprocess.run([*COMMIT, "-m", "A change\n" * 200], check=True, capture_output=True)
    steps = sandbox.write("steps.sh", "git -C repo -c core.pager=less log\necho done")
    job = run("ci", "script", "-qec", f"bash {steps}", "/dev/null", stdin=subprocess.PIPE)
    pager = descendant_titled(descendant_titled(job, "git -C"), "less")
    return Staged(job, lambda: logged("ci", "A change") and state(pager) == "S", [pager])


@incident("timeout put its command in the background, so its prompt earned it SIGTTIN.", "stopped")
def script_whose_command_under_timeout_reads_the_terminal():
    sandbox.write("live.conf", "")
    job, _ = on_terminal("bash", sandbox.write("deploy.sh", "timeout 1h cp -i deploy.sh live.conf\necho done"))
    copy = descendant_titled(descendant_titled(job, "timeout"), "cp -i")
    return Staged(job, lambda: state(copy) == "T", [copy])


@incident("Its terminal's output was suspended, as by Ctrl-S.", "blocked_on_output")
def job_on_a_suspended_terminal():
    job, shown = on_terminal("bash", sandbox.write("import.sh", "for n in {1..9999}; do echo row $n; sleep 0.1; done"))
    wait_until(lambda: "row 2" in shown(), "some output")
    termios.tcflow(os.open(f"/proc/{job}/fd/1", os.O_WRONLY | os.O_NOCTTY), termios.TCOOFF)
    return Staged(job, lambda: sleeps_in(job, "wait_woken"), [None, os.getpid()])


@incident("Someone left a transaction open in a sqlite3 shell in tmux.", "waiting_on_lock", words=("app.db",))
def sqlite_cli_behind_a_forgotten_shell():
    _, console = in_tmux("sqlite3", "app.db")
    type_in_tmux("CREATE TABLE jobs (n); BEGIN EXCLUSIVE; SELECT 6 * 7;")
    wait_until(lambda: "42" in tmux_screen(), "the transaction")
    job = run("report", "sqlite3", "-cmd", ".timeout 3600000", "app.db", "SELECT count(*) FROM jobs")
    return Staged(job, lambda: sleeps_in(job, "nanosleep") and f" {console} " in text_of("/proc/locks"), [console])


@healthy("Its one shell rests at the prompt, after a command that failed.")
def tmux_with_a_shell_at_its_prompt():
    server, _ = in_tmux("bash", "--norc")
    type_in_tmux("ls missing")
    return Staged(server, lambda: "No such file" in tmux_screen())
