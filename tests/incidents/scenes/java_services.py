"""A Java service as it is deployed: under a start script, with executors and java.util.logging."""

from tests.incidents import peers
from tests.incidents.facts import (
    SYN_SENT,
    connections_to,
    descendant_titled,
    logged,
    logs_again,
    sleeps_in,
    wait_for_log,
)
from tests.incidents.launch import ready_script, run, shell
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, WEB, waiting_clients
from tests.incidents.prepared import PREPARED
from tests.incidents.registry import Staged, healthy, incident

NEEDS = ("java", "javac")
JAVA = f"java -Xmx24m -XX:TieredStopAtLevel=1 -cp {PREPARED}/classes Warehouse"


def warehouse(*arguments):
    jvm = run("warehouse", *JAVA.split(), *arguments)
    wait_for_log("warehouse", "starting")
    return jvm


@incident(
    "Two pool threads of its JVM deadlock on a monitor and a ReentrantLock, while a timer logs good health.",
    "deadlocked",
    "waiting_on_lock",
    deep=True,
    frames=("reprice",),
)
def start_script_of_a_deadlocked_jvm():
    wrapper = shell("start", f"{JAVA} reprice 2>&1 | tee -a warehouse.log >/dev/null")
    jvm = descendant_titled(wrapper, "Warehouse")
    return Staged(wrapper, lambda: logged("warehouse", "reserving") and logs_again("warehouse", "UP"), [jvm])


@incident("A pool thread's connect never completes: the backlog is full.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def java_in_a_connect_that_never_completes():
    code = f"listener = socket.create_server(('127.0.0.1', {UPSTREAM}), backlog=2); print('ready'); signal.pause()"
    broker = ready_script("broker", code)
    waiting_clients(3, UPSTREAM)
    return Staged(warehouse("connect", UPSTREAM), lambda: connections_to(UPSTREAM, SYN_SENT) == 1, [broker])


@incident("Its JVM exits on a BindException, logged to a file of its own.", "crash_looping", words=(str(WEB),))
def watchdog_of_a_jvm_on_a_taken_port():
    holder = peers.upstream("ok", WEB)
    loop = shell("watchdog", f"mkdir logs\nuntil {JAVA} listen {WEB} >>logs/warehouse.log 2>&1; do sleep 3; done")
    return Staged(loop, lambda: logged("logs/warehouse", "BindException") > 1, [holder])


@incident("A cache has filled its heap, and every run of its task ends in OutOfMemoryError.", "resource_exhausted")
def java_that_survives_a_full_heap():
    return Staged(warehouse("load"), lambda: logs_again("warehouse", "OutOfMemoryError"))


@healthy("Six threads take turns at one monitor, so five are always blocked, and orders are posted.", deep=True)
def java_with_a_contended_monitor():
    return Staged(warehouse("post"), lambda: logs_again("warehouse", "posted"))


@healthy("Its main thread waits on a shutdown latch, and its daily task has run.", deep=True)
def java_between_two_daily_runs():
    jvm = warehouse("nightly")
    return Staged(jvm, lambda: logged("warehouse", "stock counted") and sleeps_in(jvm, "futex"))
