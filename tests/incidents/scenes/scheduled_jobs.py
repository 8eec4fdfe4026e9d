"""What cron and deploy tools run: shell jobs with locks, logs, downloads and pools."""

import os
import signal

from tests.incidents import peers
from tests.incidents.facts import (
    computes,
    connections_to,
    descendant_titled,
    lock_waiters,
    logged,
    logged_pids,
    logs_again,
    sleeps_in,
    text_of,
    threads_in,
    wait_for_log,
)
from tests.incidents.launch import ready_script, run, script, shell, stop
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.terminals import in_tmux, tmux_screen
from tests.support import sandbox
from tests.support.processes import alive, children, wait_until

NEEDS = ("flock", "logger", "perl", "tmux", "sqlite3")
SYSLOG = """
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); listener.bind('log.sock'); print('ready')
    while True: print(listener.recv(9999).decode())
"""


@incident(
    "The last run has ended, but a daemon that it started inherited its lock.",
    "waiting_on_lock",
    words=("deploy.lock",),
)
def deploy_behind_a_lock_that_a_daemon_inherited():
    code = "exec 9>deploy.lock; flock 9\nnohup sleep 3600 >/dev/null 2>&1 & echo $! >daemon.pid"
    earlier = shell("earlier", code)
    wait_until(lambda: not alive(earlier), "the earlier run to end")
    job = shell("deploy", code)
    waiter = descendant_titled(job, "flock 9")
    return Staged(job, lambda: sleeps_in(waiter, "lock"), [int(text_of("daemon.pid"))])


@incident(
    "Its script takes the lock that its own flock wrapper holds.", "deadlocked", "waiting_on_lock", words=("sync.lock",)
)
def cron_job_that_locks_twice():
    job = run("cron", "flock", "sync.lock", "bash", sandbox.write("sync.sh", "flock sync.lock date\necho synced"))
    waiter = descendant_titled(job, "flock sync.lock date")
    return Staged(job, lambda: waiter in lock_waiters(), [None, job, waiter])


@incident("The syslog daemon was sent SIGSTOP, so its next log line blocks.", "blocked_on_output", "stopped")
def job_logging_to_a_stopped_syslog():
    syslog = ready_script("syslog", SYSLOG)
    code = """
        import itertools, logging.handlers
        logging.basicConfig(level='INFO', handlers=[logging.handlers.SysLogHandler('log.sock')])
        for n in itertools.count(): logging.info('billed account %d', n); time.sleep(0.005)
    """
    job = script("billing", code)
    wait_for_log("syslog", "billed")
    stop(syslog)
    return Staged(job, lambda: sleeps_in(job, "unix_wait_for_peer", "sock_alloc_send"), [syslog])


@incident("An unset variable left its grep without a file, so it reads the terminal.", "waiting_for_input")
def script_whose_grep_lost_its_file():
    _, job = in_tmux("bash", sandbox.write("audit.sh", 'echo auditing\ncount=$(grep -c denied $REPORT)\necho "$count"'))
    grep = descendant_titled(job, "grep -c")
    return Staged(job, lambda: "auditing" in tmux_screen() and sleeps_in(grep, "wait_woken"), [grep])


@incident("The server went silent in the middle of the body.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def perl_mirror_hung_in_mid_body():
    upstream = peers.upstream("stalls")
    code = f"use HTTP::Tiny; HTTP::Tiny->new(timeout => 3600)->mirror('{UPSTREAM_URL}geo.db', 'geo.db')"
    job = run("mirror", "nohup", "nice", "perl", sandbox.write("mirror.pl", code))
    return Staged(job, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, [upstream])


@incident(
    "A worker was killed in the middle of a task, so map waits for ever beside idle workers.",
    "deadlocked",
    "waiting_on_child",
    deep=True,
    frames=("map",),
)
def process_pool_that_lost_a_task():
    code = """
        import multiprocessing
        def resize(n):
            if n == 3: print('large image in', os.getpid()); time.sleep(3600)
        multiprocessing.Pool(2).map(resize, range(8), chunksize=1)
    """
    job = script("thumbnails", code)
    (victim,) = wait_until(lambda: logged_pids("thumbnails", r"in (\d+)\n"), "the large image")
    os.kill(victim, signal.SIGKILL)
    return Staged(job, lambda: victim not in children(job) and len(children(job)) == 2 and sleeps_in(job, "futex"))


@incident(
    "A method that holds a Lock calls another that takes it, and the pool's other threads queue behind.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("evict",),
)
def thread_pool_behind_a_lock_taken_twice():
    code = """
        import concurrent.futures, threading
        class Cache:
            guard = threading.Lock()
            def evict(self):
                with self.guard: pass
            def put(self, key):
                with self.guard: print('stored', key); key == 20 and self.evict()
        with concurrent.futures.ThreadPoolExecutor(5) as pool:
            pending = [pool.submit(Cache().put, key) for key in range(99)]
            while pending: pending = concurrent.futures.wait(pending, timeout=2).not_done; print(len(pending), 'to go')
    """
    job = script("warmup", code)
    return Staged(job, lambda: logged("warmup", "stored 20") and threads_in(job, "futex") == 6)


@healthy("Its output goes through logger to a syslog daemon that reads it.")
def job_logging_through_logger():
    ready_script("syslog", SYSLOG)
    job = shell(
        "rotate", 'exec > >(logger -u log.sock -t rotate) 2>&1\nwhile sleep 2; do echo "rotated $((++n))"; done'
    )
    return Staged(job, lambda: logs_again("syslog", "rotated"))


@healthy("It waits for a report that sqlite3 is computing, to capture its output.")
def script_capturing_a_long_query():
    query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e12) SELECT sum(i % 7) FROM n"
    job = shell("report", f"total=$(nice sqlite3 app.db '{query}'); echo $total")
    sqlite = descendant_titled(job, "sqlite3")
    return Staged(job, lambda: computes(sqlite))


@healthy("One call in six is rate limited and succeeds when it is repeated, so pages keep coming.")
def export_with_an_occasional_retry():
    peers.upstream("ok")
    peers.upstream("rate_limited", UPSTREAM + 1)
    code = f"""
        use HTTP::Tiny; $| = 1;
        for (my ($call, $page) = (1, 1); ; $call++) {{
            my $reply = HTTP::Tiny->new->get('http://127.0.0.1:' . ({UPSTREAM} + !($call % 6)));
            my $outcome = $reply->{{success}} ? 'INFO saved page ' . $page++ : "WARN HTTP $reply->{{status}}, retrying";
            print '[' . localtime() . "] $outcome\\n"; select undef, undef, undef, 0.3;
        }}
    """
    job = run("export", "perl", sandbox.write("export.pl", code))
    return Staged(job, lambda: logged("export", "HTTP 429") > 1 and logs_again("export", "saved"))
