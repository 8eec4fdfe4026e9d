"""Python programs in which one thread's wait or work hides another's."""

from tests.incidents import peers
from tests.incidents.facts import accept_queue, lock_waiters, logged, logs_again, sleeps_in, threads_in
from tests.incidents.launch import ready_script
from tests.incidents.peers import UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, waiting_clients
from tests.incidents.registry import Staged, healthy, incident

BACKLOG = 16
HEARTBEAT = """
import threading
def beat():
    while True: print(time.strftime('%F %T'), 'INFO heartbeat'); time.sleep(0.25)
threading.Thread(target=beat, daemon=True).start(); print('ready')
"""
IDLE_POOL = """
    import concurrent.futures
    pool = concurrent.futures.ThreadPoolExecutor(4); list(pool.map(time.sleep, [0.2] * 4))
    print('ready'); time.sleep(3600)
"""


@incident(
    "Two threads hold each other's lock, beside a sleeping metrics thread.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("transfer",),
)
def python_deadlock_beside_a_metrics_thread():
    code = """
        import threading
        a, b, both_hold_one = threading.Lock(), threading.Lock(), threading.Barrier(2, lambda: print('ready'))
        def transfer(first, second):
            with first:
                both_hold_one.wait()
                with second: pass
        def metrics():
            while True: time.sleep(1)
        threading.Thread(target=metrics, daemon=True).start()
        for locks in ((a, b), (b, a)): (worker := threading.Thread(target=transfer, args=locks)).start()
        worker.join()
    """
    pid = ready_script("ledger", code)
    return Staged(pid, lambda: threads_in(pid, "futex") == 3)


@incident(
    "Its main thread waits for a silent server, beside a heartbeat.", "waiting_on_network", words=UPSTREAM_ADDRESS
)
def hung_call_beside_a_heartbeat():
    upstream = peers.upstream("silent")
    pid = ready_script("worker", f"{HEARTBEAT}import urllib.request; urllib.request.urlopen({UPSTREAM_URL!r})")
    return Staged(pid, lambda: logged("upstream", "request") and logs_again("worker", "heartbeat"), [upstream])


@incident("Its main thread waits for a file lock, beside a heartbeat.", "waiting_on_lock", words=("jobs.lock",))
def file_lock_beside_a_heartbeat():
    holder = peers.file_lock_holder("jobs.lock")
    pid = ready_script("worker", f"{HEARTBEAT}import fcntl; fcntl.flock(open('jobs.lock'), fcntl.LOCK_EX)")
    return Staged(pid, lambda: pid in lock_waiters() and logs_again("worker", "heartbeat"), [holder])


@incident(
    "Its only thread sleeps in a handler, and its accept queue is over its backlog.",
    "saturated",
    words=(str(BACKLOG + 1), str(BACKLOG)),
)
def one_thread_server_stuck_in_a_handler():
    code = f"""
        import http.server
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self): time.sleep(3600)
        http.server.HTTPServer.request_queue_size = {BACKLOG}
        server = http.server.HTTPServer(('127.0.0.1', {WEB}), Handler); print('ready'); server.serve_forever()
    """
    server = ready_script("server", code)
    waiting_clients(BACKLOG + 2)
    return Staged(server, lambda: accept_queue(WEB) == BACKLOG + 1 and sleeps_in(server, "nanosleep"))


@healthy("Its pool of threads waits for the next hourly batch.")
def python_with_an_idle_pool():
    pid = ready_script("scheduler", IDLE_POOL)
    return Staged(pid, lambda: threads_in(pid, "futex") and sleeps_in(pid, "nanosleep"))


@healthy("Its pool of threads waits for the next hourly batch, and its stacks are read.", deep=True)
def python_with_an_idle_pool_in_depth():
    return python_with_an_idle_pool()


@healthy("Its main thread waits for a shutdown event, while another thread works.")
def main_thread_waiting_for_shutdown():
    pid = ready_script("worker", f"{HEARTBEAT}threading.Event().wait()")
    return Staged(pid, lambda: sleeps_in(pid, "futex") and logs_again("worker", "heartbeat"))
