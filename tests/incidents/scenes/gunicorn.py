"""gunicorn, asked about by its master's PID."""

import os
import signal

from tests.incidents import peers
from tests.incidents.facts import accept_queue, connections_to, lock_waiters, logged, logged_pids, logs_again, sleeps_in
from tests.incidents.launch import script, stop, under_supervisord
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import WORKERS, gunicorn
from tests.support import sandbox
from tests.support.processes import children

NEEDS = ("gunicorn", "supervisord", "ss")
QUEUED = 6
CALL_UPSTREAM = get(f"/upstream?{UPSTREAM_URL}")
THREADED = ("--worker-class", "gthread", "--threads", 2)


def workers_all_sleep_in(master, *channels):
    return sum(sleeps_in(worker, *channels) for worker in children(master)) == WORKERS


def overrun(request, address=WEB, **options):
    """A master with more requests than workers, and a check that the rest still queue."""
    master = gunicorn(address=address, **options)
    waiting_clients(WORKERS + QUEUED, address, request)
    return master, lambda: accept_queue(address) == QUEUED


@incident(
    "Every sync worker waits for an upstream that never answers, and requests queue.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def gunicorn_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    master, queues = overrun(CALL_UPSTREAM)
    return Staged(master, lambda: queues() and logged("upstream", "request") == WORKERS, [upstream])


@incident(
    "Every worker waits for a silent upstream, and requests queue on a Unix socket.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def gunicorn_on_a_unix_socket_and_a_silent_upstream():
    upstream = peers.upstream("silent")
    master, queues = overrun(CALL_UPSTREAM, str(sandbox.HOME / "web.sock"))
    return Staged(master, lambda: queues() and logged("upstream", "request") == WORKERS, [upstream])


@incident(
    "Every worker waits for a silent upstream that is no visible process.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def gunicorn_on_a_silent_remote_upstream():
    peers.remote_upstream()
    master, queues = overrun(CALL_UPSTREAM)
    return Staged(master, lambda: queues() and connections_to(UPSTREAM) == WORKERS, [None, *children(master)])


@incident(
    "Every thread of the gthread workers waits for a silent upstream, while their main loops still turn.",
    "waiting_on_network",
    severity="medium",
    words=UPSTREAM_ADDRESS,
)
def gunicorn_threads_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    master = gunicorn(*THREADED, "--worker-connections", 6)  # so that one worker cannot take every request
    waiting_clients(12, request=CALL_UPSTREAM)
    return Staged(master, lambda: logged("upstream", "request") == 2 * WORKERS, [upstream])


@incident(
    "Every worker waits for a file lock that a backup holds.",
    "waiting_on_lock",
    severity="high",
    words=("orders.lock",),
)
def gunicorn_on_a_file_lock():
    holder = peers.file_lock_holder("orders.lock")
    master, queues = overrun(get("/file-lock"))
    return Staged(master, lambda: queues() and len(lock_waiters() & set(children(master))) == WORKERS, [holder])


@incident("Every worker is in SQLite's busy handler, behind a migration.", "waiting_on_lock", words=("app.db",))
def gunicorn_on_a_sqlite_lock():
    holder = peers.open_transaction("wal")
    master, queues = overrun(get("/sqlite"))
    return Staged(master, lambda: queues() and workers_all_sleep_in(master, "nanosleep"), [holder])


@incident("Every worker sleeps in a handler, and requests queue.", "saturated", words=(str(QUEUED),))
def gunicorn_asleep_in_its_handlers():
    master, queues = overrun(get("/sleep"))
    return Staged(master, lambda: queues() and workers_all_sleep_in(master, "nanosleep"), [None, *children(master)])


@incident("The log shipper has stopped reading, so every worker blocks on its output.", "blocked_on_output")
def gunicorn_on_a_full_log_pipe():
    drain, output = os.pipe()
    shipper = script("shipper", "time.sleep(3600)", stdin=drain)
    master, queues = overrun(get("/chatty"), stdout=output)
    os.close(drain)
    os.close(output)
    return Staged(master, lambda: queues() and workers_all_sleep_in(master, "pipe_w"), [shipper])


@incident("Every worker was sent SIGSTOP, and requests queue.", "stopped")
def gunicorn_with_stopped_workers():
    master = gunicorn()
    stop(*children(master))
    waiting_clients(QUEUED)
    return Staged(master, lambda: accept_queue(WEB) == QUEUED, children(master))


@incident("Each worker dies a second after it boots, and the master starts another.", "crash_looping")
def gunicorn_whose_workers_keep_dying():
    master = gunicorn(after_boot="threading.Timer(1, os._exit, [1]).start()")
    return Staged(
        master,
        lambda: logs_again("gunicorn", "Booting worker"),
        lambda: [None, *logged_pids("gunicorn", r"with pid: (\d+)")],
    )


@incident("The application fails to import, so gunicorn exits and supervisord starts it again.", "crash_looping")
def gunicorn_that_cannot_boot_under_supervisord():
    sandbox.write("release.py", "import missing_dependency\n")
    supervisor = under_supervisord("web", "gunicorn", "--bind", f"127.0.0.1:{WEB}", "release:app")
    return Staged(
        supervisor,
        lambda: logs_again("web", "Worker failed to boot"),
        lambda: [None, *logged_pids("supervisord", r"with pid (\d+)"), *logged_pids("web", r"with pid: (\d+)")],
    )


@healthy("No request has come.")
def gunicorn_idle():
    master = gunicorn()
    return Staged(master, lambda: accept_queue(WEB) == 0 and workers_all_sleep_in(master, "select", "poll"))


@healthy("It answers a steady load, calling an upstream that answers too.")
def gunicorn_under_load():
    peers.upstream("ok")
    return Staged(gunicorn(), steady_load(exchanges=[(CALL_UPSTREAM, " 200 ")]))


@healthy("Clients that were answered keep their connections to the gthread workers.")
def gunicorn_threads_with_keep_alive_clients():
    master = gunicorn(*THREADED, "--keep-alive", 3600)
    waiting_clients(6)
    return Staged(master, lambda: logged("gunicorn", '" 200 ') == connections_to(WEB) == 6)


@healthy("One route in ten fails with a traceback; the rest are answered.")
def gunicorn_with_one_route_in_ten_failing():
    master = gunicorn()
    answers = steady_load(exchanges=[*[(get(f"/item/{n}"), " 200 ") for n in range(9)], (get("/broken"), " 500 ")])
    return Staged(master, lambda: answers() and logged("gunicorn", "Traceback"))


@healthy("It turns away clients whose keys are wrong.", clients_fail_to_log_in=True)
def gunicorn_whose_clients_fail_to_log_in():
    return Staged(gunicorn(), steady_load(exchanges=[(get("/login"), " 401 "), (get(), " 200 ")]))


@incident(
    "Every worker calls the server itself, and none is left to answer.", "deadlocked", "saturated", severity="high"
)
def gunicorn_calling_itself():
    master = gunicorn()
    workers = children(master)
    stop(*workers)  # so that the outer requests are first in the queue
    waiting_clients(WORKERS, request=get(f"/upstream?http://127.0.0.1:{WEB}/"))
    for worker in workers:
        os.kill(worker, signal.SIGCONT)
    return Staged(
        master, lambda: accept_queue(WEB) == WORKERS and connections_to(WEB) == 2 * WORKERS, [None, master, *workers]
    )


@incident(
    "Its upstream is silent, so each worker reaches its time limit and is replaced.",
    "waiting_on_network",
    "crash_looping",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def gunicorn_timing_out_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    master = gunicorn("--timeout", 4)
    waiting_clients(100, request=CALL_UPSTREAM)
    return Staged(master, lambda: logged("gunicorn", "WORKER TIMEOUT") and accept_queue(WEB), [upstream])


@healthy("It replaces each worker after ten requests, as configured, and answers them all.")
def gunicorn_recycling_its_workers():
    master = gunicorn("--max-requests", 10)
    answers = steady_load()
    return Staged(master, lambda: answers() and logged("gunicorn", "Autorestarting") >= WORKERS)


@healthy("Every worker is busy with an upstream that takes 0.2 s, and a short queue keeps moving.")
def gunicorn_with_a_short_moving_queue():
    peers.upstream("unhurried")
    master = gunicorn()
    answers, *_ = [steady_load(exchanges=[(CALL_UPSTREAM, " 200 ")]) for _ in range(WORKERS + 2)]
    return Staged(master, lambda: answers() and accept_queue(WEB))
