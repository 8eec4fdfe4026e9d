"""The stacks of real Python, gunicorn and Java processes, and that reading them harms none."""

import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from process_triage.look import Look
from process_triage.workflow import stacks
from process_triage.workflow.stacks import grouped, read_dumps
from tests.support import sandbox
from tests.support.processes import (
    alive,
    children,
    held_still,
    program,
    python,
    ready,
    start,
    wait_until,
)
from tests.support.snapshots import shipped_policy

pytestmark = pytest.mark.live
TOKEN = "ghp_" + "Zq7" * 12
LET_PY_SPY_IN = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))\n"  # where Yama is on
THREADS = LET_PY_SPY_IN + textwrap.dedent(f"""
    import concurrent.futures, logging, queue, threading
    first, handler = threading.Lock(), logging.StreamHandler()
    first.acquire(); handler.acquire()
    def enters():
        with first:
            pass
    def calls():
        first.acquire()
    def takes_work():
        queue.SimpleQueue().get()
    def reads():
        os.read(0, 1)
    exec("def generated(): first.acquire()")
    jobs = dict(
        enters=enters, enters_too=enters, calls=calls, generated=generated, takes_work=takes_work, reads=reads,
        logs=lambda: handler.handle(logging.makeLogRecord(dict())), imports=lambda: __import__("endless"),
        event=threading.Event().wait, queue=queue.Queue().get, {TOKEN}=lambda: time.sleep(600),
    )
    pool = concurrent.futures.ThreadPoolExecutor(1, "pool"); pool.submit(int).result()
    sys.path.insert(0, ".")
    import endless
""")
ENDLESS_MODULE = """
import __main__, threading
threads = [threading.Thread(target=job, name=name) for name, job in __main__.jobs.items()]
for thread in threads: thread.start()
print(); threads[0].join()
"""
JAVA = """
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

public class Stuck {
    static Thread started(String name, Callable<?> job) {
        Thread thread = new Thread(new FutureTask<>(job), name);
        thread.start();
        return thread;
    }

    public static void main(String[] names) throws Exception {
        Object monitor = new Object();
        ReentrantLock lock = new ReentrantLock();
        CyclicBarrier both = new CyclicBarrier(2);
        Thread one = started("one", () -> { synchronized (monitor) { both.await(); lock.lock(); } return 0; });
        Thread two = started("two", () -> { lock.lock(); both.await(); synchronized (monitor) { return 0; } });
        Thread idle = started(names[0], () -> new LinkedBlockingQueue<>().take());
        while (!lock.hasQueuedThread(one) || one.getState() != Thread.State.WAITING
            || two.getState() != Thread.State.BLOCKED || idle.getState() != Thread.State.WAITING) Thread.sleep(5);
        System.out.println();
    }
}
"""
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def dumps_of(*pids):
    look = Look(shipped_policy())
    look.finish(0)
    return read_dumps(look.read_close_up(pids), pids)


def wait_for_every_thread_to_sleep(pid):
    """A thread that waits for the GIL wakes every few milliseconds, and only while another runs."""

    def marks():
        return [(task / "status").read_text() for task in sorted(Path(f"/proc/{pid}/task").iterdir())]

    def is_still():
        first = marks()
        return all("State:\tS" in each for each in first) and marks() == first

    wait_until(is_still, "its threads to sleep")


@pytest.mark.needs("py-spy")
@pytest.mark.parametrize("is_a_file", [True, False])
def test_what_each_python_thread_is_doing(is_a_file):
    sandbox.write("endless.py", ENDLESS_MODULE)
    pid = ready(program("job.py", THREADS) if is_a_file else python(THREADS))
    wait_for_every_thread_to_sleep(pid)
    dumps = dumps_of(pid)
    threads = dumps.by_pid[pid]
    acquiring = {each.name for each in threads if each.doing == "acquires"}
    assert acquiring == {"enters", "enters_too", "calls", "generated", "logs", "imports"}
    assert [each.name for each in threads if each.doing == "other"] == ["reads"]
    assert {each.thread_id for each in threads} == set(map(int, os.listdir(f"/proc/{pid}/task")))
    assert (dumps.unavailable, dumps.attached) == (None, ())
    assert "Zq7" not in repr(dumps) and "first" not in repr(dumps)
    top = grouped(dumps.by_pid)[0]
    assert (top.frames[0].split()[0], top.alike, top.pids) == ("enters", 2, (pid,))


@pytest.mark.needs("py-spy")
def test_idle_pool_workers_rest_although_they_queue_on_a_lock(monkeypatch):
    code = "import multiprocessing\npool = multiprocessing.get_context('fork').Pool(3, exec, (%r,)); print(); input()"
    pid = ready(python(code % f"{LET_PY_SPY_IN}import os; open(f'{{os.getpid()}}.up', 'w').close()"))
    workers = children(pid)
    for worker in workers:
        wait_until(Path(f"{worker}.up").exists)
        wait_for_every_thread_to_sleep(worker)
    assert [each.doing for threads in dumps_of(*workers).by_pid.values() for each in threads] == ["rests"] * 3
    monkeypatch.setattr(stacks, "MOST_PROCESSES", 2)
    dumps = dumps_of(*workers)
    assert list(dumps.by_pid) == workers[:2] and "2 of 3" in dumps.unavailable


@pytest.mark.needs("py-spy", "gunicorn")
def test_gunicorn_workers_that_hang_alike_are_one_stack():
    app = """
        import os, threading
        lock = threading.Lock()
        def app(environ, respond):
            with lock:
                open(f"{os.getpid()}.in", "w").close()
                with lock:
                    pass
    """
    sandbox.write("site_app.py", LET_PY_SPY_IN + textwrap.dedent(app))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = ["gunicorn", "--workers=2", "--timeout=0", f"--bind=fd://{listener.fileno()}", "site_app:app"]
        master = start(command, pass_fds=[listener.fileno()]).pid
        clients = [socket.create_connection(listener.getsockname()) for _ in range(2)]
    for client in clients:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
    wait_until(lambda: len(list(Path().glob("*.in"))) == 2, "both workers to take a request")
    workers = sorted(int(each.stem) for each in Path().glob("*.in"))
    for worker in workers:
        wait_until(lambda worker=worker: "futex" in Path(f"/proc/{worker}/wchan").read_text())
    dumps = dumps_of(master, *workers)
    top = grouped(dumps.by_pid)[0]
    assert (top.frames[0].split()[0], top.alike, top.pids) == ("app", 2, tuple(workers))
    assert [(each.thread_id, each.doing) for each in dumps.by_pid[workers[0]]] == [(workers[0], "acquires")]


@pytest.fixture(scope="module")
def java_class(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    (folder / "Stuck.java").write_text(JAVA)
    subprocess.run(["javac", *(f"-J{flag}" for flag in QUICK_JVM), "Stuck.java"], cwd=folder, check=True)
    return (folder / "Stuck.class").read_bytes()


def stuck_jvm(java_class, *flags, before=(), **options):
    Path("Stuck.class").write_bytes(java_class)
    return ready([*before, "java", *QUICK_JVM, *flags, "-cp", ".", "Stuck", TOKEN], **options)


def assert_deadlock_is_read(pid):
    dumps = dumps_of(pid)
    assert (dumps.unavailable, dumps.attached) == (None, (pid,))
    stuck = [each for each in dumps.by_pid[pid] if each.doing == "acquires"]
    assert [(each.name, each.lock_holder, each.is_in_deadlock) for each in stuck] == [
        ("one", "two", True),
        ("two", "one", True),
    ]
    assert [Path(f"/proc/{pid}/task/{each.thread_id}/comm").read_text() for each in stuck] == ["one\n", "two\n"]
    found = grouped(dumps.by_pid)
    assert [each.thread for each in found[:2]] == ["one", "two"] and all(each.frames for each in found)
    assert {each.doing for each in dumps.by_pid[pid] if each.frames} == {"acquires", "rests"}
    assert "Zq7" not in repr(dumps) and alive(pid)


@pytest.mark.needs("javac", "jcmd")
def test_a_java_deadlock_with_the_jcmd_beside_its_java(java_class):
    pid = stuck_jvm(java_class)
    os.environ["PATH"] = "/nowhere"
    assert_deadlock_is_read(pid)


@pytest.mark.live(root=True)
@pytest.mark.needs("javac", "jcmd", "real root")
def test_root_runs_jcmd_as_the_owner_of_a_jvm_in_another_pid_namespace(java_class):
    as_user = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
    (pid,) = children(stuck_jvm(java_class, before=["unshare", "--pid", "--fork", "--mount-proc", *as_user]))
    sandbox.write("bin/jcmd", f'#!/bin/sh\nid -u >/tmp/ran-as\nexec {shutil.which("jcmd")} "$@"\n', 0o755)
    os.environ["PATH"] = f"{sandbox.HOME}/bin:{os.environ['PATH']}"
    assert_deadlock_is_read(pid)
    assert Path("/tmp/ran-as").read_text() == "1000\n"


@pytest.mark.needs("javac", "jcmd")
def test_a_jvm_that_sigquit_would_end_and_a_stopped_one_are_left_alone(java_class):
    deaf, stopped = stuck_jvm(java_class, "-Xrs"), stuck_jvm(java_class)
    with held_still(stopped):
        dumps = dumps_of(deaf, stopped)
    assert (dumps.by_pid, dumps.attached) == ({}, ())
    assert "-Xrs" in dumps.unavailable and "stopped" in dumps.unavailable
    assert alive(deaf) and alive(stopped)


@pytest.mark.needs("jcmd")
def test_other_programs_named_java_survive():
    shutil.copy(shutil.which("sh"), "java")
    plain = ready(["./java", "-c", "echo; read never"])
    quits = ready(["./java", "-c", "trap exit QUIT; echo; read never"])
    dumps = dumps_of(plain, quits)
    assert dumps == stacks.Dumps({}, stacks.ONLY_SOME_LANGUAGES)
    assert alive(plain) and alive(quits)


def test_a_tool_that_hangs_costs_one_deadline(monkeypatch):
    pids = [ready(python("print(); signal.pause()")) for _ in range(2)]
    sandbox.write("bin/py-spy", "#!/bin/sh\nexec sleep 600\n", 0o755)
    monkeypatch.setattr(sys, "executable", f"{sandbox.HOME}/bin/python")
    monkeypatch.setattr(stacks, "DEADLINE_S", 0.3)
    dumps = dumps_of(*pids)
    assert not dumps.by_pid and all(f"PID {pid}" in dumps.unavailable for pid in pids)
