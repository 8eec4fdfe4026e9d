"""Programs that share their work among processes: multiprocessing, subprocess and a pre-forking Perl server."""

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    computes,
    connections_to,
    descendant_titled,
    lock_waiters,
    logged,
    logged_pids,
    logs_again,
    sleeps_in,
    threads_in,
    wait_for_listener,
)
from tests.incidents.launch import run, script, under_supervisord
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox
from tests.support.processes import children, wait_until

NEEDS = ("perl", "supervisord", "node")


def first_child(pid):
    return wait_until(lambda: children(pid), "a child")[0]


@incident("The last task of its map waits for a silent server.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def process_pool_with_one_hung_task():
    peers.upstream("silent")
    code = f"""
        import multiprocessing, urllib.request
        def crawl(n): urllib.request.urlopen({UPSTREAM_URL!r}) if n == 7 else print('crawled', n)
        multiprocessing.Pool(3).map(crawl, range(12), chunksize=1)
    """
    job = script("crawler", code)
    return Staged(
        job,
        lambda: logged("crawler", "crawled") == 11 and connections_to(UPSTREAM) == 1,
        lambda: [worker for worker in children(job) if sleeps_in(worker, "wait_woken", "sk_wait")],
    )


@incident("It joins a child before it drains the queue that the child fills.", "deadlocked", "blocked_on_output")
def join_before_draining_a_queue():
    code = """
        import multiprocessing
        results = multiprocessing.Queue()
        worker = multiprocessing.Process(target=results.put, args=[bytes(10**6)]); worker.start(); worker.join()
        results.get()
    """
    job = script("etl", code)
    worker = first_child(job)
    return Staged(job, lambda: threads_in(worker, "pipe_w") and sleeps_in(job, "do_wait"), [None, job, worker])


@incident("It reads its child's stdout to the end, while the child fills stderr.", "deadlocked", "blocked_on_output")
def reader_of_stdout_whose_child_fills_stderr():
    code = """
        from subprocess import PIPE, Popen
        Popen(['perl', '-e', 'warn "bad frame $_" for 1..99999'], stdout=PIPE, stderr=PIPE).stdout.read()
    """
    job = script("transcode", code)
    child = descendant_titled(job, "perl")
    return Staged(job, lambda: sleeps_in(child, "pipe_w") and sleeps_in(job, "pipe_r"), [None, job, child])


@incident(
    "Its child was forked while a thread held a lock, and waits for that lock.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("record",),
)
def child_forked_with_a_held_lock():
    code = """
        import multiprocessing, threading
        lock, held, forked = threading.Lock(), threading.Event(), threading.Event()
        def flush():
            with lock: held.set(); forked.wait()
        def record():
            with lock: print('recorded')
        threading.Thread(target=flush).start(); held.wait()
        worker = multiprocessing.Process(target=record); worker.start(); forked.set(); worker.join()
    """
    job = script("train", code)
    worker = first_child(job)
    return Staged(job, lambda: sleeps_in(worker, "futex") and sleeps_in(job, "do_wait"), [worker])


@incident("Its worker runs out of heap soon after each start.", "crash_looping")
def node_out_of_heap_under_supervisord():
    code = "console.log('loading'); const rows = []; for (;;) rows.push({id: rows.length})"
    supervisor = under_supervisord("indexer", "node", "--max-old-space-size=16", sandbox.write("indexer.js", code))
    return Staged(
        supervisor,
        lambda: logged("indexer", "loading") > 1 and logs_again("indexer", "heap out of memory"),
        lambda: [None, *logged_pids("supervisord", r"with pid (\d+)")],
    )


@healthy("One worker computes the last task, while the parent and the other workers wait on locks and pipes.")
def process_pool_on_its_last_task():
    code = """
        import concurrent.futures
        def solve(size): print(f'{size} in {os.getpid()}'); return sum(n % 7 for n in range(size))
        list(concurrent.futures.ProcessPoolExecutor(3).map(solve, [1, 2, 3, 10**12]))
    """
    job = script("solver", code)
    (busy,) = wait_until(lambda: logged_pids("solver", r"000 in (\d+)"), "the last task")
    return Staged(job, lambda: computes(busy))


@healthy("Its idle workers queue for the lock that lets one of them accept.")
def perl_server_with_an_accept_lock():
    code = f"""
        use IO::Socket::INET; use Fcntl ':flock';
        my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:{WEB}', Listen => 16) or die;
        for (1..4) {{
            next if fork;
            open my $lock, '>', 'accept.lock';
            while (1) {{
                flock $lock, LOCK_EX; my $client = $listener->accept; flock $lock, LOCK_UN;
                <$client>; print $client "HTTP/1.0 200 OK\\r\\n\\r\\n";
            }}
        }}
        wait;
    """
    master = run("server", "perl", sandbox.write("server.pl", code))
    wait_for_listener(WEB)
    return Staged(master, lambda: len(lock_waiters()) == 3 and accept_queue(WEB) == 0)


@healthy("Its worker ends with status 0 after each batch, as designed, and is started again.")
def supervisord_with_a_worker_that_ends_after_each_batch():
    work = sandbox.write("work.sh", "sleep 1.5; date '+%F %T processed 50 jobs, exiting to free memory'")
    return Staged(under_supervisord("queue", "bash", work), lambda: logs_again("queue", "processed"))
