"""A JVM. It announces a deadlock only after its own detector has found it."""

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    connections_to,
    descendant_titled,
    lock_waiters,
    logged,
    sleeps_in,
    unread_requests,
    wait_for_listener,
    wait_for_log,
)
from tests.incidents.launch import ready_script, run
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, steady_load, waiting_clients
from tests.incidents.prepared import PREPARED
from tests.incidents.registry import Staged, healthy, incident

NEEDS = ("java", "javac")


def java(*arguments, main="Billing"):
    pid = run("billing", "java", "-Xmx32m", "-cp", PREPARED / "classes", main, *arguments)
    wait_for_log("billing", "ready")
    return pid


@incident(
    "Two threads hold each other's monitor, beside a metrics thread.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("transferSynchronized",),
)
def java_deadlock_on_monitors():
    jvm = java("monitors")
    return Staged(jvm, lambda: sleeps_in(jvm, "futex"))


@incident(
    "Two threads hold each other's ReentrantLock, beside a metrics thread.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("transferLocked",),
)
def java_deadlock_on_reentrant_locks():
    jvm = java("locks")
    return Staged(jvm, lambda: sleeps_in(jvm, "futex"))


@incident("It reads from a server that never answers.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def java_in_a_hung_socket_read():
    upstream = peers.upstream("silent")
    jvm = java("fetch", UPSTREAM)
    return Staged(jvm, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, [upstream])


@healthy("A server's pool of threads waits for work.")
def java_with_an_idle_pool():
    return Staged(java("pool", WEB), lambda: accept_queue(WEB) == 0)


@healthy("A server's pool of threads waits for work, and its stacks are read.", deep=True)
def java_with_an_idle_pool_in_depth():
    return java_with_an_idle_pool()


def orders(*arguments):
    return java(*arguments, main="Orders")


def orders_server():
    jvm = orders("serve", WEB, UPSTREAM_URL)
    wait_for_listener(WEB)
    return jvm


@incident("HttpClient's selector thread waits for a silent server.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def java_in_a_hung_http_client():
    upstream = peers.upstream("silent")
    jvm = orders("call", UPSTREAM_URL)
    return Staged(jvm, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, [upstream])


@incident(
    "Every thread of its pool waits for a silent upstream, while its dispatcher still accepts.",
    "waiting_on_network",
    severity="medium",
    words=UPSTREAM_ADDRESS,
)
def java_server_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    jvm = orders_server()
    waiting_clients(8)
    return Staged(jvm, lambda: logged("upstream", "request") == 3 and unread_requests(WEB) == 5, [upstream])


@incident("Another job's POSIX lock holds up its FileChannel.lock.", "waiting_on_lock", words=("index.lock",))
def java_behind_a_posix_lock():
    code = "import fcntl; held = open('index.lock', 'w'); fcntl.lockf(held, fcntl.LOCK_EX); print('ready')\n"
    holder = ready_script("reindex", code + "time.sleep(3600)")
    jvm = orders("lock", "index.lock")
    return Staged(jvm, lambda: jvm in lock_waiters(), [holder])


@incident("It waits for a child whose output it never reads.", "deadlocked", "blocked_on_output")
def java_waiting_for_a_child_that_it_never_reads():
    jvm = orders("run")
    child = descendant_titled(jvm, "seq 999999")
    return Staged(jvm, lambda: sleeps_in(child, "pipe_w"), [None, jvm, child])


@healthy("It answers a steady load, over kept connections to an upstream that answers too.")
def java_server_under_load():
    peers.upstream("ok")
    return Staged(orders_server(), steady_load())
