"""The commands for people: the table, clean, kill, why, keep, doctor and completion."""

import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from process_triage.cli import boundary
from process_triage.host import HOST
from tests.support import sandbox, seccomp
from tests.support.cli import BRISK, PT, QUICK, write_config
from tests.support.processes import (
    PIPES,
    alive,
    children,
    held_still,
    leak,
    orphan,
    python,
    ready,
    reuse_pid,
    start,
    state,
    wait_channel,
    wait_until,
)
from tests.support.terminal import Terminal
from tests.support.warm_cli import plan, pt

pytestmark = pytest.mark.live
SERVER = "s = socket.create_server(('127.0.0.1', 3000)); os.fork() and print('ready'); time.sleep(600)"
CLIENT = "s = socket.create_connection(('127.0.0.1', 3000)); print('ready'); time.sleep(600)"


def checks(*arguments, **options):
    reply = pt("agent", "capabilities", *arguments, expect=0, **options)
    return {each["name"]: each for each in reply["capabilities"]}


def balance():
    return pt("agent", "capabilities")["budget"]["balance"]


def test_a_clean_machine_gets_one_line():
    assert pt("--sample", "0", expect=0).stdout.count("\n") == 1
    leak()
    assert pt("--sample", "0", expect=0).stdout.endswith("started too recently to check. See: pt --min-age 0\n")


def test_the_table_and_its_next_command():
    os.mkdir("shop")
    pid, doubtful = leak(cwd="shop"), orphan(["sleep", "600"])
    lines = pt(*QUICK, expect=0).stdout.splitlines()
    assert lines[0].split() == ["PID", "WHAT", "FOLDER", "AGE", "MEMORY", "PORTS", "VERDICT", "WHY"]
    assert lines[1].split()[:3] == [str(pid), Path(sys.executable).name, "shop"]
    assert max(map(len, lines)) <= 80
    assert alive(pid)
    offered = next(line for line in lines if line.startswith("  pt clean")).partition("#")[0]
    pt(*offered.split()[1:], "--yes", "--settle", "0", expect=0)
    assert (alive(pid), alive(doubtful)) == (False, True)


def test_terminals_of_every_kind():
    folder = "\x1b[2J日本\n[red]"
    os.mkdir(folder)
    leak(cwd=folder)
    coloured = Terminal(*QUICK).finish()
    assert "\x1b[1;31mkill" in coloured
    assert "\x1b[2J" not in coloured
    narrow = Terminal(*QUICK, columns=40, env={"NO_COLOR": "1", "TERM": "dumb"}).finish()
    assert all(line.isprintable() and len(line) <= 40 for line in narrow.splitlines())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "\\x1b[2J??" in pt(*QUICK, env=ascii_only, expect=0).stdout
    assert plan(env=ascii_only)["candidates"][0]["evidence"]["cwd"].endswith(folder)


def test_a_long_wait_shows_no_progress_without_a_terminal():
    assert pt("--sample", "1.2", expect=0).stderr == ""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 6), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_spinner_counts_seconds_and_leaves_the_cursor_visible(number, code):
    terminal = Terminal("--sample", "10m").wait_for("Looking at processes (").wait_for("s)")
    terminal.process.send_signal(number)
    text = terminal.finish(code)
    assert re.search(r"Looking at processes \([1-9]\d*s\)", text)
    assert text.rfind("\x1b[?25h") >= text.rfind("\x1b[?25l")
    assert number == signal.SIGKILL or "\x1b[2Kpt: Interrupted" in text


def test_without_a_terminal_clean_and_kill_refuse():
    pid = leak()
    assert "--yes" in pt("clean", *QUICK, input="y\n", expect=10).stderr
    pt("kill", pid, input="y\n", expect=10)
    unseen = Terminal("clean", *QUICK, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert unseen.process.wait() == 10
    assert "would act" in pt("clean", *QUICK, "--dry-run", expect=0).stdout
    assert alive(pid)


@pytest.mark.parametrize(("keys", "code"), [("n\n", 0), ("\n", 0), ("\x04", 0), ("\x03", 6)])
def test_anything_but_yes_is_no(keys, code):
    pid = leak()
    Terminal("clean", *BRISK).wait_for("[y/N]").type(keys).finish(code)
    assert alive(pid)


def test_a_confirmed_clean_is_free_and_ends_only_what_was_listed():
    pid = leak()
    terminal = Terminal("clean", *BRISK, env={"NO_COLOR": "1"}).wait_for("Kill 1 family (1 process,")
    assert f" {pid}  python" in terminal.text
    later = leak()
    assert "Verified: 1 of 1" in terminal.type("y\n").finish()
    assert (alive(pid), alive(later), balance()) == (False, True, 0.2)
    Terminal("clean", *BRISK, "--yes").finish()
    assert not alive(later)
    assert balance() < 0.2


def test_a_family_shown_as_refused_stays_out_when_room_appears():
    both = leak(), leak()
    terminal = Terminal("clean", *BRISK, "--max-kills", "1").wait_for("[y/N]")
    (refused,) = (pid for pid in both if f"Left alone: PID {pid} " in terminal.text)
    os.kill(next(pid for pid in both if pid != refused), signal.SIGKILL)
    terminal.type("y\n").finish()
    assert alive(refused)


def test_json_stays_alone_on_standard_output_while_it_asks():
    leak()
    terminal = Terminal("clean", *BRISK, "--format", "json", stdout=subprocess.PIPE)
    terminal.wait_for("VERDICT").wait_for("[y/N]").type("yes\n").finish()
    reply = json.load(terminal.process.stdout)
    assert (reply["summary"]["successful"], reply["action_outcomes"][0]["outcome"]) == (1, "confirmed_dead")


def test_clean_with_nothing_to_kill_asks_nothing():
    orphan(["sleep", "600"])
    assert "pt kill sleep" in Terminal("clean", *BRISK).finish()
    reply = pt("clean", *BRISK, "--yes", "--format", "json", expect=0)
    assert (reply["results"], reply["dry_run"]) == ([], False)


def test_clean_keeps_to_its_limits():
    both = leak(), leak()
    assert "refused" in pt("clean", *BRISK, "--yes", "--max-kills", "1", expect=4).stdout
    assert sorted(map(alive, both)) == [False, True]


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_clean_after_waits_for_the_process_and_not_its_number(has_pidfd):
    if not has_pidfd:
        seccomp.deny(seccomp.PIDFD_OPEN, errno.ENOSYS)
    pid, owner = leak(), start(["sleep", "600"])
    cleaner = start([PT, "clean", *BRISK, "--yes", "--after", str(owner.pid)])
    wait_until(lambda: any(call in wait_channel(cleaner.pid) for call in ("poll", "nanosleep")), "the wait")
    assert alive(pid)
    with held_still(cleaner.pid):
        owner.kill()
        owner.wait()
        heir = reuse_pid(owner.pid)
    assert cleaner.wait() == 0
    assert (alive(pid), alive(heir.pid)) == (False, True)


def test_kill_by_port_ends_the_listener_and_never_its_client():
    server = ready(python(SERVER))
    (worker,), client = children(server), ready(python(CLIENT))
    assert "--max-risk" in pt("kill", ":3000", "--yes", *BRISK, expect=4).stderr
    reply = pt("kill", ":3000", "--yes", "--max-risk", "high", *BRISK, "--format", "json", expect=0)
    assert [result["target"]["pid"] for result in reply["results"]] == [server]
    assert (alive(server), alive(worker), alive(client)) == (False, False, True)
    assert "Nothing listens on port 3000" in pt("kill", ":3000", "--yes", expect=10).stderr


def test_kill_by_port_takes_a_leaked_listeners_wrapper_too():
    wrapper = leak(command=["sh", "-c", '"$@"; sleep 600', "sh", *python(SERVER)])
    pt("kill", ":3000", "--yes", "--settle", "0", expect=0)
    assert not alive(wrapper)
    socket.create_server(("127.0.0.1", 3000)).close()


def test_kill_asks_and_takes_an_action():
    pid = orphan(["sleep", "600"])
    Terminal("kill", pid, "--action", "pause", *BRISK).wait_for("Pause 1 family").type("y\n").finish()
    assert state(pid) == "T"
    pt("kill", pid, "--yes", "--grace", "1", *BRISK, expect=0)
    assert not alive(pid)
    assert "[y/N]" not in Terminal("kill", "1", *BRISK).finish(4)
    assert "There is no process 99999" in pt("kill", "99999", "--yes", expect=10).stderr


def test_kill_lists_exactly_what_it_will_end():
    top = leak("os.fork() and print('ready'); time.sleep(600)")
    (child,) = children(top)
    terminal = Terminal("kill", child, *BRISK, env={"NO_COLOR": "1"}).wait_for("(1 process,")
    assert [line.split()[0] for line in terminal.text.splitlines() if "python" in line] == [str(child)]
    terminal.type("y\n").finish()
    assert (alive(top), alive(child)) == (True, False)


def test_a_pid_reused_while_the_question_waits_is_not_signalled():
    first = start(["sleep", "600"])
    terminal = Terminal("kill", first.pid, *BRISK).wait_for("[y/N]")
    first.kill()
    first.wait()
    heir = reuse_pid(first.pid)
    terminal.type("y\n").finish(4)
    assert alive(heir.pid)


def test_why_a_pid_and_a_port():
    pid, server = leak(), ready(python(SERVER))
    ready(python(CLIENT))
    text = pt("why", pid, expect=0).stdout
    assert all(
        part in text
        for part in (f"PID {pid}, {Path(sys.executable).name}: kill", "Reasons to kill:", "Diagnosis: idle")
    )
    reply = pt("why", ":3000", "--format", "json", expect=0)
    assert (reply["candidate"]["pid"], reply["candidate"]["classification"]) == (server, "useful")
    assert {holder["pid"] for holder in reply["holders"]} == {server, *children(server)}


@pytest.mark.parametrize(
    ("code", "subject", "how"),
    [
        ("import fcntl; f = open('d/f'); fcntl.flock(f, fcntl.LOCK_EX)", "d/f", "locks"),
        ("f = open('d/f', 'a'); os.remove('d/f')", "d/f", "writes"),
        ("os.link('d/f', 'other'); f = open('other')", "d/f", "reads"),
        ("os.symlink('d/f', 'link'); f = open('d/f')", "link", "reads"),
        ("os.chdir('d')", "d/", "works in"),
        ("s = socket.socket(socket.AF_UNIX); s.bind(os.path.abspath('d/s')); s.listen()", "d/s", "listens on"),
        ("s = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); s.bind(('::1', 5353))", ":5353", "listens on"),
    ],
)
def test_why_finds_each_kind_of_holder(code, subject, how):
    os.mkdir("d")
    Path("d/f").touch()
    holder = ready(python(f"{code}; print(); time.sleep(600)"))
    reply = pt("why", subject, "--sample", "0", "--format", "json", expect=0)
    assert reply["holders"] == [{"pid": holder, "how": f"{how} {subject}"}]


def test_why_says_when_there_is_no_holder():
    Path("free").touch()
    assert "No process" in pt("why", "free", expect=10).stderr
    assert "There is no typo" in pt("why", "typo", expect=10).stderr
    ready(python(f"import ctypes; ctypes.CDLL(None).prctl(4, 0); {SERVER}"))  # not dumpable, like another user's
    assert "sudo" in pt("why", ":3000", expect=12).stderr


def test_keep_protects_a_family_by_identity():
    pid = leak("os.fork() and print('ready'); signal.pause()")
    (child,) = children(pid)
    assert f"PID {pid}" in pt("keep", child, expect=0).stdout
    assert [pin["pid"] for pin in pt("keep", "--list", "--format", "json")["pins"]] == [pid]
    assert plan(expect=0).candidate(pid)["recommended_action"] == "spare"
    assert pt("kill", child, "--yes", *BRISK, "--format", "json", expect=4)["error"]["code"] == "PROTECTED_PROCESS"
    pt("keep", "--remove", pid, expect=0)
    assert plan(expect=1).candidate(pid)["recommended_action"] == "kill"
    pt("keep", "--remove", pid, expect=10)


def test_a_pin_does_not_pass_to_a_reused_pid():
    first = start(["sleep", "600"])
    pt("keep", first.pid, expect=0)
    first.kill()
    first.wait()
    reuse_pid(first.pid)
    assert "Nothing is pinned" in pt("keep", expect=0).stdout


def test_doctor_names_each_fallback_with_a_remedy():
    assert {checks()[name]["status"] for name in ("pidfd", "netlink", "hidepid", "config", "state", "budget")} == {"ok"}
    seccomp.deny(seccomp.PIDFD_OPEN, errno.ENOSYS)
    seccomp.deny(seccomp.SOCKET, first_argument=socket.AF_NETLINK)
    sandbox.as_admin(sandbox.mount, "proc", "/proc", "proc", 0, "hidepid=2")
    sandbox.as_admin(sandbox.mount, "none", "/proc/sys/kernel", "tmpfs", 0, "mode=777")
    os.mkdir("/proc/sys/kernel/yama")
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1\n")
    found = checks()
    for name in ("pidfd", "pidfd_getfd", "netlink", "hidepid", "yama", "other_users"):
        assert (found[name]["status"], bool(found[name]["remedy"])) == ("limited", True), name
    text = pt("doctor", expect=0).stdout
    assert "Remedies:" in text
    assert max(map(len, text.splitlines())) <= 80


def test_doctor_reports_a_broken_config_and_state():
    write_config("protected_paterns = 'x'")
    found = checks(env={"PT_DATA_DIR": "/proc/nowhere"})
    assert "protected_patterns" in found["config"]["detail"] + found["config"]["remedy"]
    assert found["state"]["status"] == "missing"


COMPLETERS = {
    "bash": 'eval "$(pt completion bash)"; COMP_WORDS=(pt $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));'
    ' _pt_completion pt; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() { :; }; compadd() { echo $completions; }; _describe() { echo $completions_with_descriptions; };"
    ' eval "$(pt completion zsh)"; words=(pt ${=1}); CURRENT=$#words; _pt_completion',
    "fish": 'pt completion fish | source; complete -C "pt $argv[2]"',
}


@pytest.mark.parametrize("shell", [pytest.param(shell, marks=pytest.mark.needs(shell)) for shell in COMPLETERS])
def test_completion(shell):
    def complete(words):
        return subprocess.run([shutil.which(shell), "-c", COMPLETERS[shell], shell, words], text=True, **PIPES).stdout

    assert "pt-2" not in complete("agent verify --session pt-")
    assert not (sandbox.HOME / ".local/share/process_triage").exists()
    assert "capabilities" in complete("agent cap")
    assert plan()["session_id"] in complete("agent verify --session pt-")


@pytest.mark.parametrize(
    ("words", "scans"), [("why {}", 1), ("investigate", 1), ("kill {} --dry-run", 1), ("kill {} -y", 2)]
)
def test_how_often_a_command_scans(words, scans, monkeypatch):
    """A kill scans for its plan, and again just before the signal."""
    made, scan = [], HOST.scan
    monkeypatch.setattr(HOST, "scan", lambda *arguments: made.append(arguments) or scan(*arguments))
    assert (boundary.run(words.format(leak()).split()), len(made)) == (0, scans)
