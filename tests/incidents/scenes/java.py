"""A JVM. It announces a deadlock only after its own detector has found it."""

from tests.incidents import peers
from tests.incidents.facts import accept_queue, connections_to, logged, sleeps_in, wait_for_log
from tests.incidents.launch import run
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, WEB
from tests.incidents.prepared import PREPARED
from tests.incidents.registry import Staged, healthy, incident

NEEDS = ("java", "javac")


def java(*arguments):
    pid = run("billing", "java", "-Xmx32m", "-cp", PREPARED / "classes", "Billing", *arguments)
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
