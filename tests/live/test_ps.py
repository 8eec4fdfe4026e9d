"""`pt ps`: real processes, grouped by who started them."""

import json
import os
import subprocess

import pytest

from tests.support import processes, runs, sandbox
from tests.support.agents import Session
from tests.support.mcp_client import connect
from tests.support.pilot import review
from tests.support.processes import PIPES, alive, program, python, read_line, ready, start, wait_until
from tests.support.tmux import Pane
from tests.support.warm_cli import pt

pytestmark = pytest.mark.live

READY = "print(os.getpid()); signal.pause()"


def holding(name, megabytes=1):
    return program(name, f"block = b'x' * {megabytes * 2**20}; {READY}")


def listening(name, port):
    return program(name, f"listener = socket.create_server(('127.0.0.1', {port})); {READY}")


def ps(*flags):
    return pt("agent", "ps", "--sample", "0.1", *flags, expect=0)


def place_of(reply, pid):
    """The group and the row."""
    (found,) = [(group, row) for group in reply["groups"] for row in group["families"] if row["pid"] == pid]
    return found


def starter_of(reply, pid, *fields):
    starter = place_of(reply, pid)[0]["started_by"]
    return starter and tuple(starter[field] for field in fields)


def test_each_session_has_what_it_started_whether_it_lives_or_not():
    shop, blog, docs = (Session(f"{name}-session", name) for name in ("shop", "blog", "docs"))
    large, server = shop.start(holding("mcp-server-git", 60)), blog.start(listening("vite", 3000))
    detached = blog.start(python(f"os.fork() and os._exit(0); os.setsid(); {READY}"))
    left = docs.start(holding("mcp-server-notes", 30))
    docs.crash()
    stranger = ready(holding("backup.py"))
    reply = ps()

    assert starter_of(reply, large, "name", "id", "pid", "state") == ("claude", "shop-session", shop.pid, "running")
    assert starter_of(reply, left, "id", "state") == ("docs-session", "ended")
    assert starter_of(reply, stranger, "name") != ("claude",)
    group, row = place_of(reply, server)
    assert {each["pid"] for each in group["families"]} == {blog.pid, server, detached}
    assert (group["ports"], row["ports"], group["cwd"]) == ([3000], [3000], str(sandbox.HOME / "blog"))
    assert [place_of(reply, pid)[1]["recommended_action"] for pid in (large, left)] == [None, "kill"]
    assert 60 < place_of(reply, large)[1]["memory_mb"] < 75
    sessions = [group for group in reply["groups"] if (group["started_by"] or {}).get("kind") == "agent"]
    assert [group["started_by"]["id"] for group in sessions] == ["shop-session", "docs-session", "blog-session"]
    for group in sessions:
        assert group["memory_mb"] == pytest.approx(sum(row["memory_mb"] for row in group["families"]), abs=0.1)
    living = [pid for pid in processes.descendants(1) if alive(pid)]
    assert sum(group["process_count"] for group in reply["groups"]) == len([1, *living])

    (holder,) = ps("--port", "3000")["groups"]
    assert (holder["started_by"]["pid"], [row["pid"] for row in holder["families"]]) == (blog.pid, [server])
    assert len(ps("--started-by", "docs-ses", "--min-age", "0")["groups"]) == 1
    assert all(alive(pid) for pid in living)


def test_an_orphan_is_never_given_to_a_session_by_a_guess():
    gemini = program("gemini", READY)
    for folder in ("shop", "blog", "docs"):
        os.mkdir(folder)
    shop, blog = (ready(gemini, cwd=folder) for folder in ("shop", "blog"))
    marked = os.environ | {"GEMINI_CLI": "1"}
    own, stray = (processes.leak(cwd=folder, env=marked) for folder in ("shop", "docs"))
    reply = ps()
    assert [starter_of(reply, pid, "pid", "state") for pid in (own, stray)] == [(shop, "running"), (None, "unknown")]
    assert place_of(reply, blog)[0]["process_count"] == 1


def test_an_agent_that_another_starts_is_a_session_of_its_own_and_so_is_an_unknown_one():
    outer = Session("outer-one", "shop")
    inner = outer.start(program("claude.exe", READY))
    starts = f"import subprocess; child = subprocess.Popen(['sleep', '600'], env={{'AI_AGENT': 'novel'}}); {READY}"
    unknown = ready(program("novel.py", starts))
    reply = ps()
    assert starter_of(reply, outer.pid, "id", "pid") == ("outer-one", outer.pid)
    assert starter_of(reply, inner, "pid") == (inner,)
    group = place_of(reply, unknown)[0]
    assert (group["started_by"]["name"], group["process_count"]) == ("novel", 2)


def test_a_process_whose_main_thread_has_ended_keeps_its_port():
    code = "import ctypes, threading; listener = socket.create_server(('127.0.0.1', 5005)); print(os.getpid())\n"
    pid = ready(python(code + "threading.Thread(target=signal.pause).start(); ctypes.CDLL(None).pthread_exit(0)"))
    wait_until(lambda: processes.state(pid) == "Z")
    assert place_of(ps(), pid)[1]["ports"] == [5005]
    assert pt("why", ":5005", "--format", "json", expect=0)["candidate"]["pid"] == pid


@pytest.mark.needs("tmux")
def test_five_sessions_fit_one_screen_that_tells_who_holds_the_port():
    sessions = [Session(f"{at}" * 36, f"project-{at}") for at in range(5)]
    for at, session in enumerate(sessions):
        for name in ("git", "notes", "fetch", "time"):
            session.start(holding(f"mcp-server-{name}", 8 + at))
    server = sessions[2].start(listening("vite\x1b[2J", 3000))
    pane = Pane(80, 24)
    pane.run("clear; pt ps --sample 0.1")
    screen = pane.wait_for("end a group")
    assert "MEMORY" in screen and all(f"claude {f'{at}' * 8}" in screen for at in range(5))
    title, row = (line for line in screen.splitlines() if "3000" in line)
    assert "claude 22222222" in title and "project-2" in title
    assert row.split()[:2] == [str(server), "vite\\x1b[2J"]
    assert pt("ps", "--sample", "0.1", "--verbose").stdout.count("mcp-server-time") == 5


@pytest.mark.needs("tmux")
def test_jobs_runs_and_terminals_are_groups_and_the_nearest_starter_counts():
    job = ready(listening("deploy.py", 8001), env=os.environ | {"CI_JOB_ID": "77"})
    run = runs.Run(runs.background("server", runs.server("server", 8002)))
    pane = Pane()
    pane.run(f"{runs.job('typed')} &")
    pane.run(f"cp {python('')[0]} claude; ./claude -c 'import time; print(6 * 7); time.sleep(600)'")
    pane.wait_for("42")
    typed = runs.pid_of("typed")
    shell = processes.parent_of(typed)
    (agent,) = set(processes.children(shell)) - {typed}
    reply = ps()
    assert starter_of(reply, job, "name", "kind", "id", "state") == ("gitlab", "ci", "77", "running")
    assert starter_of(reply, run.process.pid, "kind", "state") == ("run", "running")
    assert place_of(reply, run.process.pid)[0]["ports"] == [8002]
    assert starter_of(reply, typed, "kind", "id", "pid") == ("terminal", "pts/0", shell)
    assert starter_of(reply, agent, "kind", "pid") == ("agent", agent)


def test_a_pid_namespace_is_a_container_unless_it_is_an_agents_sandbox():
    isolated = ["unshare", "--user", "--map-current-user", "--pid", "--net", "--fork"]
    inside = program("app.py", "listener = socket.create_server(('0.0.0.0', 8080)); print('ready'); signal.pause()")
    outer = start([*isolated, *inside], **PIPES)
    read_line(outer.stdout)
    session = Session("one", "shop")
    sandboxed = session.start([*isolated, *inside])
    reply = ps()
    (init,) = processes.children(outer.pid)
    assert starter_of(reply, init, "kind", "pid") == ("container", init)
    assert place_of(reply, init)[1]["ports"] == [8080]
    group, row = place_of(reply, sandboxed)
    assert (group["started_by"]["pid"], row["process_count"]) == (session.pid, 2)


def test_hidden_memory_is_null_with_an_upper_bound():
    session = Session("one", "shop")
    code = f"import ctypes; block = b'x' * 30 * 2**20; ctypes.CDLL(None).prctl({sandbox.PR_SET_DUMPABLE}, 0); {READY}"
    hidden = session.start(python(code))
    group, row = place_of(ps(), hidden)
    assert (group["memory_mb"], row["memory_mb"]) == (None, None)
    assert group["memory_at_most_mb"] > row["memory_at_most_mb"] > 30


def test_a_pile_is_one_row_and_a_port_ends_only_its_own_copy():
    session = Session("one", "shop")
    copies = [
        session.start([*listening("mcp-server-db", "int(sys.argv[2])"), "--port", f"{9000 + n}"]) for n in range(10)
    ]
    group, row = place_of(ps(), copies[0])
    assert (len(group["families"]), row["process_count"], row["recommended_action"]) == (2, 10, "review")
    pt("kill", ":9000", ":9004", "--yes", "--sample", "0.1", "--settle", "0", expect=0)
    assert [pid for pid in (session.pid, *copies) if not alive(pid)] == [copies[0], copies[4]]


def test_the_mcp_tool_keeps_the_port_when_it_cuts_a_long_group():
    session = Session("one", "shop")
    for number in range(50):
        session.start(["sh", "-c", f"echo; exec sleep {600 + number}"])
    server = session.start(["sh", "-c", 'exec "$@"', "sh", *listening("vite", 3000)])
    with connect(warm=True) as client:
        reply = client.call("ps", max_tokens=1500, started_by="claude")
        assert [row["pid"] for row in client.call("ps", port=3000)["groups"][0]["families"]] == [server]
        assert len(client.call("pressure")["resources"]) == 6
    assert place_of(reply, server)[1]["ports"] == [3000]
    assert reply["groups"][0]["process_count"] == 52 and "families" in reply["truncated"]["omitted_fields"][0]
    lines = pt("agent", "ps", "--sample", "0.1", "--format", "jsonl", "--fields", "started_by.id").stdout
    assert {"id": "one"} in [json.loads(line).get("started_by") for line in lines.splitlines()]


def test_a_person_ends_one_group_from_the_review_screen():
    ended, kept = Session("ended-one", "shop"), Session("kept-one", "blog")
    doomed = [ended.pid, ended.start(holding("mcp-server-git", 80)), ended.start(listening("vite", 3000))]
    doomed.append(ended.start(python(f"os.fork() and os._exit(0); os.setsid(); {READY}")))
    spared = [kept.pid, kept.start(holding("mcp-server-git"))]

    async def script(person):
        await person.press("g")
        await person.sees("2 agent sessions", "claude ended-one", "3000")
        await person.press("x")
        await person.sees("Kill 2 families?", "and :3000")
        assert all(map(alive, doomed))
        await person.press("y")
        await person.sees("worked on 2 of 2")
        await person.press("enter")
        await person.sees("1 agent session")
        await person.press("home", "down", "down", "down", "x")
        await person.sees("nothing in common")

    review(script)
    assert not any(map(alive, doomed)) and all(map(alive, spared))


@pytest.mark.needs("tmux")
def test_ending_a_terminal_warns_of_the_agent_in_it():
    pane = Pane()
    pane.run(f"cp {python('')[0]} claude; ./claude -c 'import time; print(6 * 7); time.sleep(600)'")
    pane.wait_for("42")

    async def script(person):
        await person.press("g")
        await person.sees("1 terminal")
        kinds = [line.group.started_by and line.group.started_by.kind for line in person.app.screen.table.lines]
        await person.press(*["down"] * kinds.index("terminal"), "x")
        await person.sees("This also reaches: claude.")

    assert review(script).acted_in == []


def test_a_range_of_ports_names_each_listener_in_it():
    inside, outside = [ready(listening("app.py", port)) for port in (3000, 3007)], ready(listening("app.py", 3011))
    client = ready(python(f"line = socket.create_connection(('127.0.0.1', 3011)); {READY}"))
    assert "lower port first" in pt("kill", ":3010-3000", "--yes", expect=10).stderr
    for mistyped in (":3000-", ":-3010", ":3000-70000", ":1-2-3"):
        assert "not a port" in pt("kill", mistyped, "--yes", expect=10).stderr
    assert "ports 4000 to 4010" in pt("kill", ":4000-4010", "--yes", expect=10).stderr
    hides = f"import ctypes; ctypes.CDLL(None).prctl({sandbox.PR_SET_DUMPABLE}, 0)"
    ready(python(f"{hides}; listener = socket.create_server(('127.0.0.1', 3005)); {READY}"))
    done = pt("kill", ":3000-3010", "--yes", "--sample", "0.1", "--settle", "0", expect=0)
    assert "Port 3005 is held by a process that pt cannot see" in done.stderr
    assert [alive(pid) for pid in (*inside, outside, client)] == [False, False, True, True]


def test_why_finds_a_program_by_a_whole_word_of_its_name():
    owned, left = ready(holding("vite", 20)), processes.leak(command=holding("vite"))
    ready(holding("vitest"))
    ready([*python(READY), "vite"])

    def found(name):
        return [each["pid"] for each in pt("why", name, "--format", "json", expect=0)["candidates"]]

    assert found("vite") == [left, owned]
    with open("vite") as script:  # a file that is in use keeps the meaning that it had before there were names
        reader = start(["sleep", "600"], stdin=script).pid
    wait_until(lambda: processes.state(reader) == "S")
    assert found("vite") == [reader]
    assert "no running program has that name" in pt("why", "vit", expect=10, stdin=subprocess.DEVNULL).stderr
