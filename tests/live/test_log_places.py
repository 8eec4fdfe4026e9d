"""Finding the real log of real programs, and never showing a file that is not one."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.judge.stuck.repeats import crash_of
from process_triage.judge.stuck.waits import Accounts, Observed
from process_triage.judge.view import View
from process_triage.look import Look
from process_triage.model.settings import Policy
from process_triage.store import model_data
from process_triage.workflow.introspect import local_process_introspect
from process_triage.workflow.logs import LogReader
from tests.support import sandbox
from tests.support.processes import (
    NAP,
    PIPES,
    alive,
    children,
    command_line,
    descendant_named,
    python,
    read_line,
    ready,
    start,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.live
POSTGRESQL = str(max(Path("/usr/lib/postgresql").glob("*/bin"), default="/usr/lib/postgresql/bin"))
PORT = 8123
SPEAKER = 'echo "$1 got HTTP 429"; echo $$ > "$1.pid"; exec sleep 600\n'


def wait_for_text(pattern, text, times=1):
    def is_there():
        return any(path.read_text(errors="replace").count(text) >= times for path in Path().glob(pattern))

    wait_until(is_there, f"{text!r} in {pattern}")


def pid_of(name):
    wait_for_text(f"{name}.pid", "\n")
    return int(Path(f"{name}.pid").read_text())


def having_run(code, *arguments, **options):
    return ready(python(f"{code}\n{NAP}", *arguments), **options)


def shown(pid):
    found = local_process_introspect(pid)
    return found["stdout_tail"], found["stdout_source"]


def looked_at(*pids):
    look = Look(Policy(model_data.likelihoods(), signatures=()))
    reader = LogReader(look.watch(pids), pids, 50, len(pids))
    look.finish(0.01)
    return reader, look.read_close_up(pids)


def readings(*pids):
    """What the rules are handed, for each process."""
    reader, view = looked_at(*pids)
    return [reader.read(view, pid) for pid in pids]


def get(path):
    with contextlib.suppress(urllib.error.HTTPError):
        urllib.request.urlopen(f"http://127.0.0.1:{PORT}{path}").close()


def node_parent(code):
    spawn = "const child = require('child_process').spawn('sh', ['speak', 'app']), fs = require('fs');"
    return shlex.join(["node", "-e", spawn + code])


COPYING_PARENT = """
    import subprocess
    child = subprocess.Popen(['sh', 'speak', 'app'], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with open('copy.txt', 'wb', buffering=0) as copy:
        for line in child.stdout: copy.write(line)
"""
ROUTES = {
    "cat": ("sh speak app 2>&1 | cat > copy.txt", "through cat"),
    "tee -a": ("sh speak app 2>&1 | tee -a copy.txt", "through tee"),
    "sed": ("sh speak app 2>&1 | sed -u 's/^/> /' > copy.txt", "through sed"),
    "process substitution": ("exec > >(tee copy.txt) 2>&1; sh speak app", "through tee"),
    "named pipe": ("mkfifo line; cat line > copy.txt & sh speak app > line; :", "through cat"),
    "stamping loop": ('sh speak app | while read -r x; do echo "INFO $x"; done 3> copy.txt >&3', "reads its output"),
    "script": ("script -qfc 'sh speak app' copy.txt < <(sleep 600)", "through script"),
    "svlogd": ("mkdir main; sh speak app 2>&1 | svlogd -tt main", "main/current through svlogd"),
    "python parent": (shlex.join(python(COPYING_PARENT)), "reads its output"),
    "node parent": (
        node_parent("for (const it of ['stderr', 'stdout']) child[it].pipe(fs.createWriteStream(it + '.txt'))"),
        "stdout.txt, written by node",
    ),
}
PROGRAMS = {"script": ["script"], "svlogd": ["svlogd"], "node parent": ["node"]}


@pytest.mark.parametrize(
    "route", [pytest.param(route, marks=pytest.mark.needs(*PROGRAMS.get(route, ["bash"]))) for route in ROUTES]
)
def test_one_step_to_the_file_that_the_reader_writes(route):
    command, source = ROUTES[route]
    Path("speak").write_text(SPEAKER)
    start(["bash", "-c", command])
    pid = pid_of("app")
    wait_for_text("main/current" if route == "svlogd" else "*.txt", "429")
    found = local_process_introspect(pid)
    assert found["stdout_tail"].endswith("app got HTTP 429")
    assert source in found["stdout_source"]
    assert found["error_counts"]["rate_limit"] == 1


@pytest.mark.needs("supervisord")
def test_supervisord_and_each_of_its_children():
    Path("speak").write_text(SPEAKER)
    Path("s.conf").write_text("[supervisord]\nnodaemon=true\nsilent=true\nchildlogdir=.\n[include]\nfiles=*.ini\n")
    Path("programs.ini").write_text(
        "[program:web]\ncommand=sh speak web\nstdout_logfile=%(here)s/second.txt\nredirect_stderr=true\n"
        "[program:auto]\ncommand=sh speak auto\n"
        "[program:mute]\ncommand=sh speak mute\nstdout_logfile=NONE\n"
        "[program:job]\ncommand=sh speak job%(process_num)d\nnumprocs=2\n"
        "process_name=job_%(process_num)02d\nstdout_logfile=%(program_name)s-%(process_num)02d.log\n"
        "[program:bad]\ncommand=false\nstartsecs=0\nautorestart=true\n"
    )
    supervisord = start(["supervisord", "-c", "s.conf"]).pid
    files = {"web": "second.txt", "auto": "auto-stdout*", "job0": "job-00.log", "job1": "job-01.log"}
    for pattern in files.values():
        wait_for_text(pattern, "429")
    wait_for_text("supervisord.log", "not expected", times=2)
    *theirs, mute, own = readings(*map(pid_of, (*files, "mute")), supervisord)
    assert [logs[0].tail for logs in theirs] == [f"{name} got HTTP 429" for name in files]
    assert mute[0].tail is None
    assert "exited: bad (exit status 1; not expected)" in own[1].crash.cause
    assert {log.stream for log in own if "429" in (log.tail or "")} == {"kept"}
    assert "supervisord.log" in shown(supervisord)[1]


@pytest.mark.needs("pm2")
def test_pm2():
    Path("speak.sh").write_text(SPEAKER)
    Path(".pm2").mkdir()
    Path(".pm2/touch").write_text("0")  # without this mark of an earlier run, pm2 asks its makers for news
    Path("apps.json").write_text(
        '[{"name": "a", "script": "speak.sh", "args": "one"}, {"name": "b", "script": "speak.sh", "args": "two"}]'
    )
    start(["env", "PM2_DISABLE_VERSION_CHECK=true", "pm2", "start", "apps.json", "--no-vizion"])
    wait_for_text(".pm2/logs/b-out.log", "429")
    tail, source = shown(pid_of("two"))
    assert (tail, "b-out.log through PM2" in source) == ("two got HTTP 429", True)


@pytest.mark.needs("gunicorn")
def test_gunicorn_with_one_failing_route():
    Path("site_.py").write_text(
        "def app(request, begin):\n    1 / len(request['PATH_INFO'][1:])\n    begin('200 OK', [])\n    return []"
    )
    logs = ["--error-logfile", "errors.txt", "--access-logfile", "requests.txt"]
    master = start(["gunicorn", "-b", f"127.0.0.1:{PORT}", *logs, "site_:app"]).pid
    wait_for_text("errors.txt", "Booting worker")
    for path in ("/fine", "/fine", "/") * 5:
        get(path)
    wait_for_text("requests.txt", '" 500', times=5)
    found = local_process_introspect(master)
    assert "errors.txt" in found["stdout_source"]
    assert found["error_signals"]["traceback"] == found["error_signals"]["http_5xx"] == 5
    for logs in readings(master, children(master)[0]):
        assert [(log.refuses_clients, log.loop_line, log.retry_line) for log in logs[1:]] == [(True, None, None)] * 2


@pytest.mark.needs("nginx")
def test_nginx_and_a_client_with_a_wrong_password():
    folders = "".join(f"{name}_temp_path .;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{PORT}; auth_basic x; auth_basic_user_file users; }}"
    Path("users").write_text("ann:{PLAIN}right\n")
    Path("n.conf").write_text(
        f"daemon off; pid n.pid; events {{}} http {{ {folders} access_log access.log; {server} }}"
    )
    start(["nginx", "-p", str(sandbox.HOME), "-e", "error.log", "-c", "n.conf"])
    master = pid_of("n")
    for _ in range(5):
        with socket.create_connection(("127.0.0.1", PORT)) as client:
            client.sendall(b"GET / HTTP/1.0\r\nAuthorization: Basic YW5uOndyb25n\r\n\r\n")
            client.recv(1)
    wait_for_text("access.log", " 401 ", times=5)
    found = local_process_introspect(children(master)[0])
    assert '" 401 ' in found["stdout_tail"]
    assert "password mismatch" in found["stderr_tail"]
    assert found["error_signals"]["auth"] == 10
    assert [(log.refuses_clients, log.retry_line) for log in readings(master)[0][1:]] == [(True, None)] * 2


@pytest.mark.needs(f"{POSTGRESQL}/postgres")
def test_postgresqls_collector_in_a_zone_of_its_own():
    subprocess.run(
        [f"{POSTGRESQL}/initdb", "--no-sync", "-A", "scram-sha-256", "--pwfile=/proc/version", "-U", "ann", "data"],
        check=True,
        capture_output=True,
    )
    settings = ["-c", "logging_collector=on", "-c", "log_timezone=America/Los_Angeles", "-h", "", "-k", "/tmp"]
    server = start([f"{POSTGRESQL}/postgres", "-D", "data", *settings]).pid
    wait_for_text("data/log/*", "ready to accept")
    for _ in range(4):
        subprocess.run([f"{POSTGRESQL}/psql", "host=/tmp user=ann password=wrong"], capture_output=True)
    wait_for_text("data/log/*", "password authentication failed", times=4)
    lasting = min(pid for pid in children(server) if "checkpointer" in command_line(pid))
    for (log,) in readings(server, lasting):
        assert "through postgres" in log.source
        assert (log.signals["auth"], log.refuses_clients, log.retry_line, log.crash) == (4, True, None, None)


@pytest.mark.needs("redis-server")
def test_the_log_of_the_right_redis_and_never_its_data():
    servers = {}
    for name in ("a", "b"):
        options = [
            "--port",
            "0",
            "--unixsocket",
            f"{name}.sock",
            "--appendonly",
            "yes",
            "--appenddirname",
            f"{name}-log",
        ]
        servers[name] = start(["redis-server", *options, "--logfile", f"{name}.log"]).pid
        wait_for_text(f"{name}.log", "eady to accept")
    for name, logs in zip(servers, readings(*servers.values()), strict=True):
        assert [log.source for log in logs[1:]] == [f"file {sandbox.HOME}/{name}.log, a log whose lines bear its PID"]


@pytest.mark.needs("java")
def test_javas_own_log_file():
    Path("Main.java").write_text(
        "import java.util.logging.*; class Main { public static void main(String[] none) throws Exception {"
        'var file = new FileHandler("app.log"); file.setFormatter(new SimpleFormatter());'
        'Logger.getGlobal().addHandler(file); Logger.getGlobal().severe("HTTP 503"); Thread.sleep(600000); } }'
    )
    pid = start(["java", "-XX:TieredStopAtLevel=1", "Main.java"]).pid
    wait_for_text("app.log", "503")
    assert shown(pid)[0].endswith("SEVERE: HTTP 503")


@pytest.mark.parametrize("name", ["app.log", "messages"])
def test_a_file_handler_stands_in_for_an_empty_stdout(name):
    code = f"import logging; logging.basicConfig(filename='{name}'); logging.error('HTTP 503'); time.sleep(600)"
    with open("nohup.out", "w") as empty:
        pid = start(python(code), stdout=empty).pid
    wait_for_text(name, "503")
    assert shown(pid) == ("ERROR:root:HTTP 503", f"file {sandbox.HOME}/{name}, a log that it has open")


def test_a_log_that_only_an_argument_names():
    pid = having_run("open('now.txt', 'a').write('started')", "--log-file=now.txt")
    assert shown(pid) == ("started", f"file {sandbox.HOME}/now.txt, a log that its arguments name")


def test_data_files_are_not_logs():
    code = r"""
import sqlite3
database = sqlite3.connect('log.db'); database.executescript('pragma journal_mode=wal; create table t(x)')
files = {'000003.log': b'a', 'binary.log': b'\1\0\2', 'commands.log': b'*1\r\n$4\r\nPING\r\n', 'names.txt': b'Ann\n',
    'rows.csv': b'2026-01-01 10:00:00,INFO\n', 'catalog.json': b'{}', 'input.log': b'read, not written'}
kept = [open(name, 'ab', buffering=0) for name in files]
for file in kept: file.write(files[file.name])
kept.pop().close(); reading = open('input.log')"""
    assert shown(having_run(code, "--log", "input.log")) == (None, None)


def test_the_output_of_the_next_stage_is_not_its_log():
    Path("speak").write_text(SPEAKER)
    start(["sh", "-c", "sh speak app | while read -r x; do echo a result; done > results"])
    wait_for_text("results", "result")
    assert shown(pid_of("app")) == (None, None)


@pytest.mark.parametrize("is_inline", [True, False])
def test_a_restart_loop_whose_server_cannot_bind(is_inline):
    server = shlex.join(python(f"socket.socket().bind(('127.0.0.1', {PORT}))", "--port", str(PORT)))
    script = f'LOG=app.txt\nwhile :; do echo port {PORT} >> $LOG; {server} >> "$LOG" 2>&1; read -r _; done'
    Path("restart.sh").write_text(script)
    with socket.create_server(("127.0.0.1", PORT)):
        shell = start(["sh", "-c", script] if is_inline else ["sh", "restart.sh"], stdin=subprocess.PIPE)
        os.write(shell.stdin.fileno(), b"\n\n")
        wait_for_text("app.txt", "in use\n", times=3)
    log = readings(shell.pid)[0][1]
    assert log.source.endswith("app.txt, where its loop sends a command's output")
    assert (log.crash.cause, log.crash.repeats) == ("OSError: [Errno 98] Address already in use", 3)
    assert log.crash.port_hints == (PORT,)


def test_a_named_pipe_or_a_leased_file_is_left_unopened():
    os.mkfifo("fifo.log")
    code = """
import fcntl
log = open('leased.log', 'w'); log.write('x'); log.flush(); fcntl.fcntl(log, fcntl.F_SETLEASE, fcntl.F_WRLCK)"""
    pid = having_run(code, "--log", "fifo.log", "--error-log", "leased.log")
    assert shown(pid) == (None, None)
    assert alive(pid)
    assert "ACTIVE" in Path("/proc/locks").read_text()


@pytest.mark.live(root=True)
@pytest.mark.needs("real root")
def test_root_shows_only_what_the_user_could_read():
    os.chdir("/tmp")
    os.mkdir("closed", 0o700)
    for name, owner in (("roots.log", 0), ("closed/users.log", sandbox.USER_ID), ("own.log", sandbox.USER_ID)):
        Path(name).write_text(name)
        os.chmod(name, 0o640)
        os.chown(name, owner, 0)
    os.symlink("roots.log", "link.log")
    later = "; ".join(f": >> {name}" for name in ("roots.log", "link.log", "closed/users.log", "own.log"))
    script = f"echo; while read -r _; do {later}; done"
    shell = start(["sh", "-c", script], **PIPES, user=sandbox.USER_ID, group=sandbox.USER_ID)
    read_line(shell.stdout)
    for name in ("roots.log", "closed/users.log", "own.log"):
        os.utime(name)
    assert [log.tail for log in readings(shell.pid)[0] if log.tail] == ["own.log"]


def test_a_shared_log_is_read_once(monkeypatch):
    reads, read_output = [], HOST.read_output
    monkeypatch.setattr(HOST, "read_output", lambda *arguments: reads.append(1) or read_output(*arguments))
    with open("log", "w") as log:
        print("HTTP 429", file=log, flush=True)
        pids = [start(["sleep", "600"], stdout=log, stderr=log).pid for _ in range(5)]
    assert [logs[0].tail for logs in readings(*pids)] == ["HTTP 429"] * 5
    assert len(reads) == 1


def test_a_child_that_ends_as_its_log_is_read_leaves_the_log_to_its_parent():
    with open("shared.log", "w") as log:
        parent = start(["bash", "-c", "echo started; sleep 600; exec sleep 600"], stdout=log, stderr=log).pid
    child = descendant_named(parent, "sleep")
    reader, view = looked_at(parent, child)
    assert reader.read_apart(view, child, parent) == []  # it has now found the way to the child's log
    os.kill(child, signal.SIGKILL)
    wait_for_exit(child)
    assert "closed" in reader.read(view, child)[0].unavailable
    assert "started" in reader.read(view, parent)[0].tail


@pytest.mark.parametrize(("share_of_life", "is_a_loop"), [(0.55, True), (0.9, False)])
def test_two_deaths_are_a_loop_until_the_child_after_them_has_lasted(share_of_life, is_a_loop):
    script = "for pause in 0.1 600; do sh -c 'echo FATAL: no disk; exit 1'; sleep $pause; done"
    with open("loop.log", "w") as log:
        parent = start(["bash", "-c", script], stdout=log, stderr=log).pid
    wait_for_text("loop.log", "FATAL", times=2)
    child = descendant_named(parent, "sleep")
    reader, view = looked_at(parent, child)
    parent_start_s, child_start_s = (view.table[pid].started_uptime_s for pid in (parent, child))
    then_s = parent_start_s + (child_start_s - parent_start_s) / (1 - share_of_life)
    then = View(replace(view.snapshot, uptime_s=then_s), view.policy)
    assert bool(crash_of(Observed(then, parent, Accounts(lambda pid: reader.read(view, pid))))) == is_a_loop
