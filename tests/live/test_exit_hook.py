"""`pt hook`, called by stand-ins that leave what the real agents leave. `make test-agents` runs the real ones."""

import json
import os

import psutil
import pytest

from process_triage.store import locks, paths
from tests.support import cli
from tests.support.launchers import ended_claude
from tests.support.processes import PIPES, alive, leak, program, read_line, start, wait_until
from tests.support.sandbox import HOME

pytestmark = pytest.mark.live
LOG = HOME / ".local/state/pt-exit-hook.log"
SERVER = """
    listener = socket.create_server(("127.0.0.1", 0))
    print(os.getpid(), os.getsid(0))
    signal.pause()
"""
# Runs each line of its input as Python, and answers it.
AGENT = """
    import subprocess

    def serve(command, orphaned=True, **marks):
        shell = ["bash", "-c", '"$@" &' if orphaned else 'exec "$@"', "bash", *command]
        pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        child = subprocess.Popen(shell, env=os.environ | marks, cwd="/tmp", start_new_session=True, **pipes)
        if orphaned:
            child.wait()
        return child.stdout.readline().decode().strip()

    def hook(command, event):
        done = subprocess.run(["sh", "-c", f"sh -c '{command}; exit'; exit"], input=event.encode(), capture_output=True)
        return done.returncode, done.stdout + done.stderr

    if sys.argv[1:] == ["wrapped"]:
        subprocess.run([sys.executable, "-uS", sys.argv[0]])
    for line in sys.stdin:
        print(eval(line))
"""


class Agent:
    def __init__(self, name, *arguments, under=()):
        self.name = name
        self.process = start([*under, *program(name, AGENT, *arguments)], **PIPES)

    def _ask(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()
        return read_line(self.process.stdout)

    def serve(self, name="flask", **options):
        """The server's PID, and that of the shell which started it."""
        return tuple(map(int, self._ask(f"serve({program(name, SERVER, 'run')}, **{options})").split()))

    def call_hook(self, **event):
        assert self._ask(f"hook('{cli.PT} hook {self.name}', {json.dumps(event)!r})") == "(0, b'')"

    def exit(self):
        return self.process.communicate()[1].decode()


def waiters():
    return [each.pid for each in psutil.process_iter(["cmdline"]) if "--after" in (each.info["cmdline"] or ())]


def test_one_waiter_ends_the_clear_leaks_of_every_session_of_its_agent_and_no_others():
    claude = Agent("claude")
    marks = {"CLAUDECODE": "1", "CLAUDE_PID": str(claude.process.pid)}
    before_clear, _ = claude.serve(**marks, CLAUDE_CODE_SESSION_ID="first")
    claude.call_hook(session_id="first")
    after_clear, _ = claude.serve(**marks, CLAUDE_CODE_SESSION_ID="second")
    unproved, _ = claude.serve("uploader.py", **marks, CLAUDE_CODE_SESSION_ID="second")
    server = program("flask", SERVER, "run")
    resumed, strangers = (leak(command=server, env=ended_claude(session)) for session in ("second", "another"))
    nobodys = leak()
    claude.call_hook(session_id="second")
    (waiter,) = waiters()
    assert not cli.plan().candidate(waiter)
    assert alive(before_clear)

    with locks.sole_apply(paths.data_folder()):
        claude.exit()
        wait_until(lambda: LOG.exists() and f"left {unproved} " in LOG.read_text(), "the waiter's plan")
        assert alive(before_clear)
    wait_until(lambda: not alive(waiter), "the waiter to end")
    everything = (before_clear, after_clear, resumed, unproved, strangers, nobodys)
    assert list(filter(alive, everything)) == [unproved, strangers, nobodys]
    assert f"killed {before_clear} " in LOG.read_text()


def test_gemini_is_served_by_descent_and_by_its_transcript_once_both_its_processes_have_gone():
    gemini = Agent("gemini", "wrapped")
    task, _ = gemini.serve(orphaned=False, GEMINI_CLI="1")
    recorded, shell = gemini.serve(GEMINI_CLI="1")
    strangers = leak(command=program("flask", SERVER, "run"), env={**os.environ, "GEMINI_CLI": "1"})
    (HOME / "chat.jsonl").write_text(json.dumps({"output": f"Background PIDs: 1\nProcess Group PGID: {shell}"}))
    gemini.call_hook(transcript_path=str(HOME / "chat.jsonl"))
    (waiter,) = waiters()
    assert psutil.Process(waiter).cmdline()[-1].endswith(f":{gemini.process.pid}")
    gemini.exit()
    wait_until(lambda: not alive(waiter), "the waiter to end")
    assert list(filter(alive, (task, recorded, strangers))) == [strangers]


def test_a_gemini_that_went_before_its_hook_looked_is_served_by_its_transcript():
    marked = {"command": program("flask", SERVER, "run"), "env": {**os.environ, "GEMINI_CLI": "1"}}
    task, strangers = (leak(**marked, start_new_session=True) for _ in range(2))
    (HOME / "chat.jsonl").write_text(json.dumps({"output": f"Command moved to background (PID: {task})."}))
    cli.pt("hook", "gemini", input=json.dumps({"reason": "exit", "transcript_path": str(HOME / "chat.jsonl")}))
    wait_until(lambda: LOG.exists() and "Acted on" in LOG.read_text(), "the waiter to act")
    assert (alive(task), alive(strangers)) == (False, True)


def test_trouble_goes_to_the_log_and_never_to_the_agent():
    assert cli.pt("hook", "claude", input="not JSON") == cli.Reply(0, "", "")
    assert "not started by claude" in LOG.read_text()
    claude = Agent("claude")
    cli.write_config("max_kils = 1")
    claude.call_hook()
    claude.exit()
    wait_until(lambda: "max_kils" in LOG.read_text(), "the waiter to name the typo")


@pytest.mark.parametrize("wrapper", [(), ("sh", "-c", '"$@"; :', "sh")], ids=["its command", "further down"])
def test_under_pt_run_the_waiter_is_no_leftover(wrapper):
    claude = Agent("claude", under=(cli.PT, "run", "--fail-on-leak", "--", *wrapper))
    claude.call_hook(session_id="only")
    assert len(waiters()) == bool(wrapper)
    assert (claude.exit(), claude.process.returncode) == ("", 0)
