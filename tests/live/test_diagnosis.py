"""Every diagnosis, staged with real processes as an ordinary user."""

import os
import re
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from process_triage.workflow.introspect import local_process_introspect
from tests.support import processes, sandbox
from tests.support.processes import (
    PIPES,
    asleep,
    children,
    descendant_named,
    python,
    read_line,
    start,
    state,
    wait_until,
)
from tests.support.samples import keep_at_work

pytestmark = pytest.mark.live
with_and_without_yama = pytest.mark.parametrize("yama", [False, True], ids=["plain", "yama"])


def ready(command):
    """With nothing open that could count as a wait."""
    return processes.ready(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def logging_to_file(command, until, **options):
    log = Path("agent.log")
    with log.open("a") as stream:
        child = start(command, stdout=stream, stderr=stream, **options)
    wait_until(lambda: until(log.read_text()), "its log")
    return child.pid


def on_terminal(command):
    """Starts it with a controlling terminal, and returns its PID and the terminal's other side."""
    keyboard, terminal = os.openpty()
    return start(["setsid", "--ctty", *command], stdin=terminal, stdout=terminal, stderr=terminal).pid, keyboard


def diagnosis(pid, yama=False):
    if yama:  # Yama refuses this one file to a process that is not an ancestor
        Path("/tmp/refused").touch(mode=0)
        for path in (*Path("/proc").glob("[0-9]*/syscall"), *Path("/proc").glob("[0-9]*/task/*/syscall")):
            if int(path.parts[2]) not in (1, os.getpid()):
                sandbox.as_admin(sandbox.bind, "/tmp/refused", path)
    return local_process_introspect(pid)["diagnosis"]


def verdict(pid, yama=False):
    found = diagnosis(pid, yama)
    return found["state"], found["culprit_pid"]


def serve(status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def test_gone():
    found = local_process_introspect(4242)
    assert (found["diagnosis"]["state"], found["snapshot"], found["stdout_tail"]) == ("gone", None, None)
    assert found["error_counts"] == found["error_signals"] == {}
    assert found["stdout_unavailable"]


def test_unknown_when_it_cannot_be_read():
    hidden = ready(python("import ctypes; ctypes.CDLL(None).prctl(4, 0); print(); time.sleep(600)"))
    found = local_process_introspect(hidden)
    assert (found["diagnosis"]["state"], found["stdout_tail"]) == ("unknown", None)
    assert "as root" in found["stdout_unavailable"]


def test_zombie():
    child = start(["true"])
    wait_until(lambda: state(child.pid) == "Z")
    assert verdict(child.pid) == ("zombie", os.getpid())


def test_a_child_that_has_only_just_exited_raises_no_alarm():
    child = start(["true"])
    wait_until(lambda: state(child.pid) == "Z")
    found = diagnosis(child.pid)
    assert found["severity"] == ("low" if found["stuck_for_s"] < 2 else "medium") or found["stuck_for_s"] == 2


def test_stopped():
    child = start(["sleep", "600"])
    child.send_signal(signal.SIGSTOP)
    wait_until(lambda: state(child.pid) == "T")
    assert verdict(child.pid) == ("stopped", None)


def test_a_background_job_that_read_its_terminal():
    shell, _ = on_terminal(["bash", "-mc", "cat & sleep 600; true"])  # an exec would end a stopped job
    job = descendant_named(shell, "cat")
    wait_until(lambda: state(job) == "T")
    assert "tried to read its terminal" in diagnosis(job)["summary"]


@pytest.mark.parametrize(
    "code",
    [
        "print(); time.sleep(600)",
        "import threading; print(); threading.Event().wait(600)",
        "s = socket.create_server(('127.0.0.1', 0)); print(); s.accept()",
    ],
)
def test_idle(code):
    assert verdict(asleep(ready(python(code)), "sleep", "futex", "accept")) == ("idle", None)


def test_the_growing_log_of_its_reader_is_not_its_own_work():
    code = """
        import subprocess
        child = subprocess.Popen(['sh', '-c', 'echo started; exec sleep 600'], stdout=subprocess.PIPE)
        child.stdout.readline(); log = open('parent.log', 'w', buffering=1); print('.', file=log); print(child.pid)
        while True: log.write('.'); log.flush(); time.sleep(0.02)
    """
    child = int(read_line(start(python(code), **PIPES).stdout))
    assert verdict(asleep(child, "nanosleep")) == ("idle", None)


def test_a_healthy_poller_is_working():
    code = "while True: print('polling: no new jobs, 0 errors'); time.sleep(0.05)"
    assert verdict(keep_at_work(logging_to_file(python(code), lambda log: log.count("\n") > 8))) == ("working", None)


def test_a_busy_process_that_moves_data_is_working():
    assert verdict(keep_at_work(start(["sha256sum", "/dev/zero"]).pid)) == ("working", None)


@pytest.mark.parametrize(("step", "severity"), [("pass", "low"), ("os.read(0, 1)", "high")])
def test_spinning(step, severity):
    found = diagnosis(keep_at_work(ready(python(f"print()\nwhile True: {step}"))))
    assert (found["state"], found["severity"]) == ("spinning", severity)


@pytest.mark.parametrize(("redirection", "expected"), [("<", "waiting_for_input"), (">", "blocked_on_output")])
def test_opening_a_named_pipe_that_has_no_other_end(redirection, expected):
    os.mkfifo("fifo")
    shell = asleep(start(["sh", "-c", f": {redirection} fifo"]).pid, "wait_for_partner", "fifo_open")
    assert verdict(shell) == (expected, None)


@pytest.mark.parametrize(("source", "advises_a_kill"), [("closed", True), ("live", False)])
def test_a_kill_is_advised_only_where_every_input_is_closed(source, advises_a_kill):
    code = f"""
        closed, writer = os.pipe(); os.close(writer)
        {"live, writer = os.pipe(); os.set_blocking(live, False)" * (source == "live")}
        print()
        while True:
            try: os.read({source}, 1)
            except BlockingIOError: pass
    """
    found = diagnosis(keep_at_work(ready(python(code))))
    assert (found["state"], "pt kill" in found["next_steps"][0]) == ("spinning", advises_a_kill)


def test_workers_that_wait_for_their_next_batch_are_not_deadlocked():
    code = """
        import multiprocessing
        jobs, results, all_have_one = multiprocessing.Queue(), multiprocessing.Queue(), multiprocessing.Barrier(3)
        def work(): results.put(jobs.get()); all_have_one.wait(); jobs.get()
        for n in range(3): multiprocessing.Process(target=work).start(); jobs.put(n); results.get()
        print(); time.sleep(600)
    """
    for worker in children(ready(python(code))):
        assert diagnosis(asleep(worker, "futex", "pipe_"))["severity"] in ("none", "low")


def test_a_reader_that_runs_a_command_for_each_line_is_only_slower():
    job = start(["bash", "-c", "seq 999999 | while read -r n; do sleep 600; done"]).pid
    asleep(descendant_named(job, "sleep"), "nanosleep")
    assert diagnosis(asleep(descendant_named(job, "seq"), "pipe_w"))["severity"] == "low"


def test_of_too_many_children_the_stopped_one_is_read():
    job = ready(["bash", "-c", "for n in {1..300}; do sleep 600 & done; kill -STOP $!; echo; wait"])
    stopped = wait_until(lambda: next((pid for pid in children(job) if state(pid) == "T"), None))
    wait_until(lambda: sum(state(pid) != "S" for pid in children(job)) == 1)
    found = diagnosis(asleep(job, "do_wait"))
    assert (found["culprit_pid"], "Only 256" in found["unseen"][-1]) == (stopped, True)


def test_a_parent_that_does_not_read_is_not_sent_back_to_itself():
    parent = start(python("import subprocess; subprocess.Popen(['yes'], stdout=subprocess.PIPE).wait()")).pid
    asleep(descendant_named(parent, "yes"), "pipe_write")
    found = diagnosis(parent)
    assert (found["state"], found["culprit_pid"]) == ("blocked_on_output", parent)
    assert found["next_steps"] == ["Have the reader drain it while it waits, or send the output to a file."]


@pytest.mark.needs("curl")
def test_a_wait_with_a_timeout_for_a_child_that_waits_on_the_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        parent = start(python(f"import subprocess; subprocess.run(['curl', '-s', {url!r}], timeout=600)")).pid
        connection, _ = server.accept()
        with connection:
            connection.recv(4096)
            assert verdict(parent) == ("waiting_on_network", descendant_named(parent, "curl"))


def test_an_idle_parent_mentions_the_child_that_waits_for_it():
    parent = ready(python("import subprocess; cat = subprocess.Popen('cat', stdin=-1); print(); time.sleep(600)"))
    child = asleep(descendant_named(parent, "cat"), "pipe_read")
    found = diagnosis(parent)
    assert (found["state"], found["severity"]) == ("idle", "none")
    assert f"cat (PID {child}) waits for input" in found["evidence"][-1]


def test_disk_wait():
    os.mkfifo("fifo")  # the child opens it before exec, so the parent stays inside vfork
    code = "os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)])"
    parent = start(python(code)).pid
    wait_until(lambda: state(parent) == "D" and children(parent))
    assert verdict(parent) == ("disk_wait", children(parent)[0])


@with_and_without_yama
def test_a_prompt_three_levels_down(yama):
    prompt = "sh -c 'head -n 1 /dev/tty; true'; true"
    code = f"import subprocess; subprocess.run({prompt!r}, shell=True, stdin=subprocess.DEVNULL, capture_output=True)"
    agent, _ = on_terminal(python(code))
    asker = asleep(descendant_named(agent, "head"), "wait_woken")
    found = diagnosis(agent, yama)
    assert (found["state"], found["culprit_pid"], found["severity"]) == ("waiting_for_input", asker, "high")
    assert len(found["chain"]) == 4
    assert any("Yama" in fact for fact in found["unseen"]) == yama


@pytest.mark.needs("node")
def test_an_event_loop_at_a_prompt():
    code = "require('readline').createInterface(process.stdin, process.stdout).question('Go on?\\n', () => {})"
    node, keyboard = on_terminal(["node", "-e", code])
    read_line(keyboard)
    assert verdict(asleep(node, "poll")) == ("waiting_for_input", None)


def test_a_heartbeat_does_not_hide_a_childs_prompt():
    code = """
        import subprocess
        subprocess.Popen(['head', '-n', '1', '/dev/tty']); os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 1)
        while True: print('still working'); time.sleep(0.02)
    """
    agent, _ = on_terminal(python(code))
    asker = asleep(descendant_named(agent, "head"), "wait_woken")
    assert verdict(agent) == ("waiting_for_input", asker)


def test_a_terminal_that_is_open_but_not_read_is_no_prompt():
    assert verdict(asleep(on_terminal(["tail", "-f", "/etc/passwd"])[0], "poll", "sleep")) == ("idle", None)


def test_an_idle_pool_is_not_stuck():
    parent = ready(python("import multiprocessing; pool = multiprocessing.Pool(2); print(); time.sleep(600)"))
    for worker in children(parent):
        asleep(worker, "futex", "pipe_read")
    assert verdict(parent) == ("idle", None)


@pytest.mark.needs("node")
def test_an_event_loop_whose_pipe_is_full():
    node = ready(["node", "-e", "console.log('\\n' + 'x'.repeat(1e6)); setInterval(() => {}, 50)"])
    assert verdict(asleep(node, "poll", "pipe_write")) == ("blocked_on_output", os.getpid())


def test_a_prompt_that_was_answered_is_not_waiting():
    code = "input('Continue? [y/N] '); time.sleep(600)"
    pid = logging_to_file(python(code), lambda log: "[y/N]" in log, stdin=(pipe := os.pipe())[0])
    assert verdict(asleep(pid, "pipe_read"))[0] == "waiting_for_input"
    os.write(pipe[1], b"y\n")
    assert verdict(asleep(pid, "sleep"))[0] == "idle"


def test_a_helper_at_rest_does_not_hold_its_parent_up():
    code = "import subprocess as s; helper = s.Popen('cat', stdin=s.PIPE, stdout=s.PIPE); time.sleep(600)"
    parent = asleep(start(python(code)).pid, "sleep")
    asleep(descendant_named(parent, "cat"), "pipe_read")
    assert verdict(parent) == ("idle", None)


@with_and_without_yama
def test_a_full_pipe_names_its_reader(yama):
    parent = start(python("import subprocess as s; s.Popen('yes', stdout=s.PIPE).wait()")).pid
    writer = asleep(descendant_named(parent, "yes"), "pipe_write")
    assert verdict(writer, yama) == verdict(parent) == ("blocked_on_output", parent)


def test_a_full_socket_names_its_reader():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert verdict(asleep(start(["yes"], stdout=theirs).pid, "sock_alloc")) == ("blocked_on_output", os.getpid())


def test_a_terminal_that_takes_no_output():
    assert verdict(asleep(on_terminal(["yes"])[0], "wait_woken")) == ("blocked_on_output", None)


def test_a_pipe_that_is_drained_is_not_blocked():
    shell = start(["sh", "-c", "yes | sha256sum"]).pid
    descendant_named(shell, "sha256sum")
    assert verdict(keep_at_work(descendant_named(shell, "yes")))[0] == "working"


def test_waiting_on_a_healthy_child():
    shell = start(["sh", "-c", "sleep 600; true"]).pid
    child = asleep(descendant_named(shell, "sleep"), "sleep")
    assert verdict(shell) == ("waiting_on_child", child)


@with_and_without_yama
@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_a_file_lock_names_its_holder(call, yama):
    code = f"import fcntl; f = open('db.lock', 'w'); fcntl.{call}(f, fcntl.LOCK_EX); print(); time.sleep(600)"
    holder = ready(python(code))
    found = diagnosis(asleep(start(python(code)).pid, "lock", "setlk"), yama)
    assert (found["state"], found["culprit_pid"]) == ("waiting_on_lock", holder)
    assert "db.lock" in found["summary"]


@with_and_without_yama
def test_a_lock_inherited_from_a_dead_process_names_the_heir(yama):
    heir = ready(["sh", "-c", "exec 9>db.lock; flock 9; echo; exec sleep 600"])
    assert verdict(asleep(start(["flock", "db.lock", "true"]).pid, "lock"), yama) == ("waiting_on_lock", heir)


def test_a_lock_cycle_is_a_deadlock():
    code = """
        import fcntl
        mine, theirs = (open(name, 'w') for name in sys.argv[1:])
        fcntl.flock(mine, fcntl.LOCK_EX); print(); input(); fcntl.flock(theirs, fcntl.LOCK_EX)
    """
    pair = [start(python(code, *names), **PIPES) for names in ("ab", "ba")]
    for one in pair:
        read_line(one.stdout)
    for one in pair:
        os.write(one.stdin.fileno(), b"\n")
        asleep(one.pid, "lock")
    assert verdict(pair[0].pid) == ("deadlocked", pair[1].pid)


def test_a_child_that_wants_its_parents_lock_is_a_deadlock():
    parent = start(["flock", "a", "flock", "a", "true"]).pid
    asleep(descendant_named(parent, "flock"), "lock_inode")
    assert verdict(parent)[0] == "deadlocked"


@with_and_without_yama
def test_threads_that_hold_each_others_mutex(yama):
    code = """
        import threading
        a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
        def take(first, second): first.acquire(); both.wait(); print(); second.acquire()
        threading.Thread(target=take, args=(a, b)).start(); take(b, a)
    """
    child = start(python(code), stdout=subprocess.PIPE)
    read_line(child.stdout), read_line(child.stdout)
    wait_until(lambda: all("futex" in path.read_text() for path in Path(f"/proc/{child.pid}/task").glob("*/wchan")))
    assert verdict(child.pid, yama)[0] == ("waiting_on_lock" if yama else "deadlocked")


CLIENTS = {
    "urllib": lambda url: python(f"import urllib.request as u; u.urlopen('{url}')"),
    "urllib with timeout": lambda url: python(f"import urllib.request as u; u.urlopen('{url}', timeout=600)"),
    "node": lambda url: ["node", "-e", f"require('http').get('{url}')"],
    "curl": lambda url: ["curl", "-s", url],
}


@pytest.mark.needs("node", "curl")
@pytest.mark.parametrize(("client", "yama"), [*((client, False) for client in CLIENTS), ("urllib", True)])
def test_a_server_that_never_answers(client, yama):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        pid = start(CLIENTS[client](f"http://127.0.0.1:{port}/")).pid
        with server.accept()[0] as connection:
            connection.recv(1)
            found = diagnosis(asleep(pid, "poll", "wait_woken"), yama)
    assert found["state"] == "waiting_on_network"
    assert f"127.0.0.1:{port}" in found["summary"]


@pytest.mark.needs("curl")
def test_curl_retrying_against_a_rate_limit():
    command = ["curl", "--no-progress-meter", "--fail", "--retry", "9", "--retry-delay", "600", serve(429)]
    found = local_process_introspect(logging_to_file(command, lambda log: "retries left" in log))
    assert found["diagnosis"]["state"] == "retrying"
    assert found["error_signals"]["rate_limit"] == found["error_signals"]["retry"] == 1


@pytest.mark.parametrize(("status", "kind"), [(429, "rate_limit"), (529, "http_5xx"), (401, "auth")])
def test_python_tracebacks_against_a_failing_server(status, kind):
    code = f"""
        import traceback, urllib.request
        for _ in range(3):
            try: urllib.request.urlopen('{serve(status)}')
            except OSError: traceback.print_exc(limit=2)
        time.sleep(600)
    """
    found = local_process_introspect(logging_to_file(python(code), lambda log: log.count("HTTP Error") == 3))
    assert {name: count for name, count in found["error_counts"].items() if count} == {kind: 3, "traceback": 3}
    assert found["error_signals"] == found["error_counts"]


@pytest.mark.needs("node")
def test_a_node_trace_for_a_refused_connection():
    code = "require('http').get('http://127.0.0.1:4290').on('error', console.error); setInterval(() => {}, 1e6)"
    counts = local_process_introspect(logging_to_file(["node", "-e", code], lambda log: "}" in log))["error_counts"]
    assert (counts["traceback"], counts["rate_limit"]) == (1, 0)
    assert counts["network"] >= 1


def test_a_silent_agent_that_announced_a_long_retry():
    pid = logging_to_file(python("print('Rate limited. Retrying in 48 minutes'); time.sleep(600)"), bool)
    assert re.search(r"is retrying, next in 4[67]m", diagnosis(pid)["summary"])


def test_times_are_read_in_the_targets_zone():
    code = "import logging; logging.basicConfig(format='%(asctime)s %(message)s'); logging.error('HTTP 503'); input()"
    pid = logging_to_file(python(code), bool, env={"TZ": "JST-9"}, stdin=subprocess.PIPE)
    assert local_process_introspect(pid)["error_signals"]["http_5xx"] == 1


def test_looping():
    code = "while True: print('tool call: edit a.py\\ntool edit failed: text not found'); time.sleep(0.05)"
    assert verdict(keep_at_work(logging_to_file(python(code), lambda log: log.count("failed") > 5))) == (
        "looping",
        None,
    )
