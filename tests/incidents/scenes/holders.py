"""Waits for a lock or a pipe that another thread or process holds."""

import subprocess

from tests.incidents import peers
from tests.incidents.facts import descendant_titled, logged, logs_again, sleeps_in, text_of, threads_in, title
from tests.incidents.launch import ready_script, run, script
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.java import java
from tests.incidents.scenes.postgres import UPDATE, client_left_open, postgres, psql
from tests.support import sandbox
from tests.support.processes import alive, children, wait_until

NEEDS = ("java", "javac", "initdb", "postgres", "psql", "ipcrm")
TRANSFERS = """
    import logging, threading
    logging.basicConfig(level='INFO', format='%(asctime)s %(threadName)s %(message)s')
    checking, savings, both = threading.RLock(), threading.RLock(), threading.Barrier(2)
    def move_funds(source, target):
        with source:
            both.wait()
            with target: logging.info('moved')
    def metrics():
        while True: logging.info('metrics flushed'); time.sleep(2)
    threading.Thread(target=move_funds, args=(savings, checking)).start()
"""


@incident("Its main thread and a worker hold each other's RLock, beside metrics.", "deadlocked", "waiting_on_lock")
def main_thread_deadlocked_with_a_worker():
    code = TRANSFERS + "    threading.Thread(target=metrics, daemon=True).start(); move_funds(checking, savings)"
    pid = script("bank", code)
    return Staged(pid, lambda: threads_in(pid, "futex") == 2 and logged("bank", "metrics"))


@incident(
    "Two workers hold each other's RLock, while the main thread logs metrics.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("move_funds",),
)
def workers_deadlocked_under_a_ticking_main_thread():
    pid = script(
        "bank", TRANSFERS + "    threading.Thread(target=move_funds, args=(checking, savings)).start(); metrics()"
    )
    return Staged(pid, lambda: threads_in(pid, "futex") == 2 and logged("bank", "metrics"))


@incident(
    "Its main thread and an auditor hold each other's monitor, while metrics are logged.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("reconcile",),
)
def java_main_thread_deadlocked_with_an_auditor():
    return Staged(java(main="Ledger"), lambda: logs_again("billing", "metrics"))


@incident("A pool thread is in SQLite's busy handler, behind an exclusive transaction.", "waiting_on_lock")
def asyncio_job_with_a_busy_sqlite_thread():
    holder = peers.open_transaction("DELETE", "BEGIN EXCLUSIVE")
    code = """
        import asyncio, sqlite3
        def save(): sqlite3.connect('app.db', timeout=120).execute('INSERT INTO jobs VALUES (2)')
        async def main():
            saving = asyncio.create_task(asyncio.to_thread(save))
            while not saving.done(): print('heartbeat'); await asyncio.sleep(1)
        asyncio.run(main())
    """
    pid = script("importer", code)
    return Staged(pid, lambda: threads_in(pid, "nanosleep") == 1, [holder])


@incident("It polls every second for a POSIX lock that another job holds.", "waiting_on_lock")
def job_polling_for_a_posix_lock():
    code = """
        import fcntl
        lock = open('sync.lock', 'a'); print('started')
        while True:
            try: fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB); break
            except OSError: time.sleep(1)
        print('ready'); time.sleep(3600)
    """
    holder = ready_script("first", code)
    pid = script("second", code)
    return Staged(pid, lambda: logged("second", "started") and not logged("second", "ready"), [holder])


@incident("Its DELETE is second in line for a row that an idle transaction selected for update.", "waiting_on_lock")
def postgres_backend_second_in_line_for_a_row():
    postmaster = postgres()
    client_left_open("BEGIN; SELECT * FROM accounts FOR UPDATE")
    holder = descendant_titled(postmaster, "idle in transaction")
    run("first", *psql(), "-c", UPDATE)
    descendant_titled(postmaster, "UPDATE waiting")
    run("second", *psql(), "-c", "DELETE FROM accounts")
    backend = descendant_titled(postmaster, "DELETE waiting")
    return Staged(backend, lambda: title(backend).endswith("waiting"), [holder])


@incident(
    "Its script has ended, but left a daemon whose stderr is still the pipe.", "waiting_on_child", "waiting_for_input"
)
def timed_capture_of_a_daemon_that_kept_stderr():
    sandbox.write("start.sh", "setsid python3 -m http.server -b 127.0.0.1 8000 >/dev/null </dev/null &\necho $! >pid")
    pid = script("deploy", "import subprocess; subprocess.run(['sh', 'start.sh'], capture_output=True, timeout=900)")
    daemon = int(wait_until(lambda: text_of("pid").strip(), "the daemon"))
    return Staged(pid, lambda: alive(daemon) and not any(map(alive, children(pid))), [daemon])


@incident("The harness that started it never reads its log's pipe.", "blocked_on_output")
def threads_logging_into_a_pipe_that_nobody_reads():
    code = """
        import logging, threading
        def work():
            while True: logging.warning('row skipped: %s', 'x' * 200)
        for _ in range(3): threading.Thread(target=work).start()
    """
    sandbox.write("rows.py", "if True:" + code)
    code = f"import subprocess; job = subprocess.Popen([sys.executable, 'rows.py'], stderr={subprocess.PIPE})\n"
    harness = ready_script("harness", code + "print('ready'); time.sleep(3600)")
    (job,) = children(harness)
    return Staged(job, lambda: threads_in(job, "pipe_write") == 1, [harness])


@healthy("Its consumers wait on an empty queue and its main thread joins them, beside metrics.")
def consumers_joined_on_an_empty_queue():
    code = """
        import queue, threading
        jobs = queue.Queue()
        def consume():
            while True: print('handled', jobs.get())
        def watch_inbox():
            while True:
                for name in os.listdir('inbox'): jobs.put(name)
                time.sleep(1)
        os.mkdir('inbox')
        threads = [threading.Thread(target=target) for target in (consume, consume, watch_inbox)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """
    pid = script("spooler", code)
    return Staged(pid, lambda: threads_in(pid, "futex") == 3)


@healthy("It waits on an event that its handler of SIGTERM sets.")
def daemon_waiting_on_an_event_for_a_signal():
    code = """
        import threading
        ending = threading.Event(); signal.signal(signal.SIGTERM, lambda *_: ending.set())
        print('ready'); ending.wait()
    """
    pid = ready_script("keeper", code)
    return Staged(pid, lambda: sleeps_in(pid, "futex"))


@healthy("Its pipe is full, and a loop that takes 2 s for each line keeps reading it.")
def seq_before_a_quiet_and_slower_loop():
    sh = run("batch", "sh", "-c", "seq 1 500000 | while read n; do sleep 2; touch done.$n; done")
    seq = wait_until(lambda: next((one for one in children(sh) if title(one).startswith("seq")), None), "seq")
    return Staged(seq, lambda: sleeps_in(seq, "pipe_write"))


@healthy("It captures the output of tar | xz, which is still compressing.")
def capture_of_a_working_tar_and_xz():
    command = "tar cf - /usr/lib 2>/dev/null | xz -3 -T2 | sha256sum"
    pid = script("archive", f"import subprocess; subprocess.run({command!r}, shell=True, capture_output=True)")
    xz = descendant_titled(pid, "xz -3")
    return Staged(pid, lambda: alive(xz))
