"""Redis and its clients."""

import os

from tests.incidents import peers
from tests.incidents.facts import computes, connections_to, logged, logs_again, sleeps_in, unread_requests, wait_for_log
from tests.incidents.launch import ready_script, run, small_disk, stop
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import REDIS, redis
from tests.support.processes import output_of, state, wait_until

NEEDS = ("redis-server", "redis-cli")
CLIENTS = 5


def reply_to(*command):
    return output_of("redis-cli", *command)


def stopped_redis():
    server = redis()
    stop(server)
    return server


def sleeping_redis():
    server = redis("--enable-debug-command", "yes")
    run("admin", "redis-cli", "DEBUG", "SLEEP", 3600)
    wait_until(lambda: sleeps_in(server, "nanosleep"), "DEBUG SLEEP")
    return server


def with_queued_clients(server):
    waiting_clients(CLIENTS, REDIS, "GET cart\r\n")
    return Staged(server, lambda: unread_requests(REDIS) == CLIENTS)


def client_of(server):
    client = run("client", "redis-cli", "GET", "cart")
    return Staged(client, lambda: unread_requests(REDIS) == 1, [server])


@incident("It was sent SIGSTOP, and clients wait.", "stopped")
def redis_stopped():
    return with_queued_clients(stopped_redis())


@incident("Its Redis was sent SIGSTOP.", "waiting_on_network", "stopped")
def client_of_a_stopped_redis():
    return client_of(stopped_redis())


@incident("DEBUG SLEEP holds its only thread, and clients queue.", "saturated")
def redis_in_debug_sleep():
    return with_queued_clients(sleeping_redis())


@incident("DEBUG SLEEP holds its Redis.", "waiting_on_network", "saturated", words=(str(REDIS),))
def client_of_a_sleeping_redis():
    return client_of(sleeping_redis())


@incident("A Lua script never ends, and clients queue.", "saturated", "spinning")
def redis_in_an_endless_script():
    server = redis("--lua-time-limit", 3_600_000)  # past the limit it would answer BUSY
    run("admin", "redis-cli", "EVAL", "redis.log(redis.LOG_WARNING, 'rebuilding') while true do end", 0)
    wait_until(lambda: logged("redis", "rebuilding"), "the script")
    queued = with_queued_clients(server)
    return Staged(server, lambda: queued.holds() and computes(server))


@incident("The disk under its append-only file is full, so it refuses writes.", "resource_exhausted")
def redis_on_a_full_disk():
    disk = small_disk("size=256k")
    server = redis("--dir", disk, "--appendonly", "yes")
    space = os.statvfs(disk)
    (disk / "old.dump").write_bytes(bytes(space.f_bavail * space.f_bsize))
    return Staged(server, lambda: os.statvfs(disk).f_bavail == 0 and "MISCONF" in reply_to("SET", "cart", "1"))


@incident("Its disk has no free inode, so every snapshot fails and it refuses writes.", "resource_exhausted")
def redis_out_of_inodes():
    disk = small_disk("size=16m,nr_inodes=8")
    server = redis("--dir", disk, "--save", "1 1")
    for number in range(os.statvfs(disk).f_ffree):
        (disk / f"old-{number}").touch()
    return Staged(server, lambda: "MISCONF" in reply_to("SET", "cart", "1") and logged("redis", "No space left"))


@incident(
    "Its HTTP call is never answered. Its Redis connection is merely idle.",
    "waiting_on_network",
    words=UPSTREAM_ADDRESS,
)
def client_with_an_idle_redis_and_a_hung_call():
    redis()
    upstream = peers.upstream("silent")
    code = f"""
        import urllib.request
        cache = socket.create_connection(('127.0.0.1', {REDIS})); cache.sendall(b'PING\\r\\n'); cache.recv(99)
        print('ready'); urllib.request.urlopen({UPSTREAM_URL!r}, timeout=3600)
    """
    client = ready_script("sync", code)
    return Staged(
        client,
        lambda: logged("upstream", "request") and connections_to(REDIS) == connections_to(UPSTREAM) == 1,
        [upstream],
    )


@healthy("No client has come.")
def redis_idle():
    server = redis()
    return Staged(server, lambda: state(server) == "S" and "PONG" in reply_to("PING"))


@healthy("It logs a steady load of writes to a disk with room.")
def redis_under_load():
    server = redis("--dir", small_disk("size=64m"), "--appendonly", "yes")
    return Staged(server, steady_load(REDIS, [("INCR visits\r\n", ":")], keep_alive=True))


@healthy("It waits in BLPOP for a job, and the queue is empty.")
def redis_worker_in_blpop():
    redis()
    code = f"""
        queue = socket.create_connection(('127.0.0.1', {REDIS})); print('ready')
        while True: queue.sendall(b'BLPOP jobs 0\\r\\n'); print(queue.recv(999))
    """
    return Staged(ready_script("worker", code), lambda: "blocked_clients:1" in reply_to("INFO", "clients"))


@healthy("It has subscribed to a quiet channel.")
def redis_subscriber():
    redis()
    subscriber = run("subscriber", "redis-cli", "SUBSCRIBE", "news")
    return Staged(subscriber, lambda: reply_to("PUBSUB", "NUMSUB", "news").split() == ["news", "1"])


@incident("Its primary is gone, and it tries to reconnect every second.", "retrying")
def redis_replica_without_its_primary():
    replica = redis("--replicaof", *UPSTREAM_ADDRESS)
    return Staged(replica, lambda: logs_again("redis", "Connection refused"))


@healthy("It is in step with a primary on which nothing is written.")
def redis_replica_of_a_quiet_primary():
    run("primary", "redis-server", "--bind", "127.0.0.1", "--port", UPSTREAM, "--repl-diskless-sync-delay", 0)
    wait_for_log("primary", "Ready to accept")
    replica = redis("--replicaof", *UPSTREAM_ADDRESS)
    return Staged(replica, lambda: "master_link_status:up" in reply_to("INFO", "replication"))
