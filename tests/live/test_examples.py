import json
import os
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from process_triage.model.errors import EXIT_CODES
from tests.support import cli, processes, sandbox
from tests.support.processes import alive

pytestmark = pytest.mark.live
EXAMPLES = sandbox.CHECKOUT / "examples"
GUIDE = sandbox.CHECKOUT / "docs/agents.md"


def run(example, *arguments, expect=0, answer="", **environment):
    command = [sys.executable if example.endswith(".py") else "bash", EXAMPLES / example, *arguments]
    done = subprocess.run(command, input=answer, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == expect and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stdout


def show_free_memory(percent):
    fake = Path(f"/tmp/meminfo-{percent}")
    fake.write_text(f"MemTotal: 10000000 kB\nMemFree: 1000 kB\nMemAvailable: {percent * 100000} kB\n")
    sandbox.as_admin(sandbox.bind, fake, "/proc/meminfo")


def start_webhook():
    """Gives its URL, and the list that receives each message."""
    messages = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Webhook)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/hook", messages


@pytest.mark.needs("jq")
def test_the_workstation_cleaner_acts_only_when_memory_is_short():
    leaks = [processes.leak(), processes.leak()]
    show_free_memory(60)
    assert "nothing to do" in run("workstation_cleaner.sh", MIN_AGE="0")
    show_free_memory(5)
    assert "no process is a clear leak" in run("workstation_cleaner.sh")
    assert all(map(alive, leaks))

    said = run("workstation_cleaner.sh", MIN_AGE="0", MAX_KILLS="1")
    (spared,) = filter(alive, leaks)
    assert f"Refused by blast_radius_limit: PID {spared}" in said and "confirmed_dead" in said

    assert "Refused" not in run("workstation_cleaner.sh", MIN_AGE="0")
    assert not alive(spared)
    run("workstation_cleaner.sh", MIN_AGE="soon", expect=10)


@pytest.mark.needs("jq", "curl")
def test_the_ci_monitor_posts_a_summary_and_kills_nothing():
    awkward = sandbox.HOME / 'a"b\\c.py'
    awkward.write_text("import signal; print('ready', flush=True); signal.pause()")
    leaks = [processes.leak(), processes.leak(command=[sys.executable, awkward])]
    url, messages = start_webhook()
    assert "Nothing was left" in run("ci_monitor.sh", WEBHOOK_URL=url)
    assert messages == []

    run("ci_monitor.sh", *cli.QUICK, WEBHOOK_URL=url)
    cli.write_config("max_kills = 1")
    run("ci_monitor.sh", *cli.QUICK, WEBHOOK_URL=url)
    allowed, refused = messages
    stored = cli.pt("agent", "plan", "--session", allowed["session_id"], "--include-prose")
    assert (allowed["text"], allowed["refusals"]) == (stored["prose_summary"]["executive"], [])
    assert [refusal["gate"] for refusal in refused["refusals"]] == ["blast_radius_limit"]
    assert "would be refused" in refused["text"]
    assert all(map(alive, leaks))


@pytest.mark.live(root=True)
def test_the_node_cleaner_ends_roots_sure_leaks_within_its_limits():
    leaks, doubtful = [processes.leak(), processes.leak()], processes.orphan(["sleep", "600"])
    said = run("node_cleaner.py", "--min-age", "0", "--max-kills", "1", expect=4)
    (spared,) = filter(alive, leaks)
    assert f"Refused by blast_radius_limit: PID {spared}" in said
    assert f"PID {spared}: confirmed_dead" in run("node_cleaner.py", "--min-age", "0")
    assert alive(doubtful) and not alive(spared)
    run("node_cleaner.py", "--min-age", "soon", expect=10)


def test_the_assistant_explains_previews_and_asks():
    leaks = [processes.leak(), processes.leak()]
    said = run("assistant.py", *cli.QUICK, answer="n\n")
    assert said.count("P(abandoned) went from") == 2 and "Nothing was touched" in said
    assert all(map(alive, leaks))

    cli.write_config("max_kills = 1")
    said = run("assistant.py", *cli.QUICK, answer="y\n")
    (spared,) = filter(alive, leaks)
    (ended,) = set(leaks) - {spared}
    assert f"Refused by blast_radius_limit: PID {spared}" in said
    assert f"End PID {ended}? " in said and f"PID {ended}: confirmed_dead" in said

    cli.write_config("require_known_signature = true")
    assert "Refused by posterior_threshold" in run("assistant.py", *cli.QUICK, answer="y\n", expect=4)
    assert alive(spared)


@pytest.mark.needs("git")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_mcp_client_finds_the_cause_for_each_agent_of_the_incident(mode):
    said = run("incident/walkthrough.py", "--json", "--mode", mode)
    causes = json.loads(said)
    alpha, beta, gamma = causes["alpha"], causes["beta"], causes["gamma"]
    assert list(causes)[-1] == "gamma"
    assert alpha["first_look"] == alpha["state"] == "retrying"
    assert alpha["errors_last_minute"]["rate_limit"] >= 4
    assert beta["first_look"] == beta["state"] == "waiting_for_input"
    assert beta["culprit_pid"] not in (None, beta["pid"]) and "git" in beta["summary"]
    assert gamma["first_look"] == gamma["state"] == "working"
    assert gamma["errors_last_minute"] == beta["errors_last_minute"] == {}
    assert "api_key=" in said and "0123456789abcdef" not in said
    processes.wait_until(lambda: processes.descendants(1) == [os.getpid()], "the scene to be gone")


def test_the_assistant_spares_a_leak_that_came_into_use_while_it_asked():
    leak = processes.homeless_server(8000)
    assistant = processes.start([sys.executable, EXAMPLES / "assistant.py", *cli.QUICK], **processes.PIPES)
    said = b""
    while b"[y/N]" not in said:
        said += (more := assistant.stdout.read1())
        assert more, said
    with socket.create_connection(("127.0.0.1", 8000)):
        assert b"Refused by posterior_threshold" in assistant.communicate(b"y\n")[0]
    assert assistant.returncode == 4 and alive(leak)


def test_the_python_in_the_guide_runs():
    server = sandbox.HOME / "vitest.py"
    server.write_text("import signal; print('ready', flush=True); signal.pause()")
    leak = processes.leak(command=[sys.executable, server])
    processes.age_everything(3600)
    blocks = re.findall(r"^```python\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    blocks = [block for block in blocks if "@tool(" not in block]  # that one needs OpenSRE
    done = subprocess.run([sys.executable, "-c", "\n".join(blocks)], capture_output=True, text=True)
    assert done.stdout.startswith(f"{leak} kill") and done.stdout.endswith("success\n"), done.stdout + done.stderr
    assert done.returncode == 0 and not alive(leak)


def test_the_guide_gives_each_error_code_beside_its_exit_code():
    rows = GUIDE.read_text().splitlines()
    for error_code, exit_code in EXIT_CODES.items():
        assert any(row.startswith(f"| {exit_code:d} |") and f"`{error_code}`" in row for row in rows), error_code
