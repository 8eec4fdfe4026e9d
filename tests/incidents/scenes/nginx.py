"""nginx as a reverse proxy, asked about by its master's PID."""

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    connections_to,
    descendant_titled,
    descriptors,
    lock_waiters,
    logged,
    logs_again,
    sleeps_in,
)
from tests.incidents.launch import run, shell, stop
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import WORKERS, gunicorn
from tests.support import sandbox
from tests.support.processes import children

NEEDS = ("nginx", "gunicorn", "curl")
CLIENTS = 5


def nginx(settings="", events=""):
    """Its master and its one worker."""
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = f"""
        daemon off; pid nginx.pid; error_log stderr; {settings}
        events {{ {events} }}
        http {{
            {folders} access_log access.log; keepalive_timeout 1h; proxy_read_timeout 1h;
            server {{
                listen 127.0.0.1:{WEB};
                location / {{ proxy_pass http://127.0.0.1:{UPSTREAM}; }}
                location /ping {{ return 200 pong; }}
                location /admin {{ auth_basic staff; auth_basic_user_file staff; }}
            }}
        }}
    """
    master = run("nginx", "nginx", "-e", "stderr", "-p", sandbox.HOME, "-c", sandbox.write("nginx.conf", config))
    return master, descendant_titled(master, "worker process")


@incident("Its upstream reads requests and never answers.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def nginx_before_a_silent_upstream():
    upstream = peers.upstream("silent")
    master, _ = nginx()
    waiting_clients(CLIENTS)
    return Staged(master, lambda: logged("upstream", "request") == connections_to(UPSTREAM) == CLIENTS, [upstream])


@incident("Its upstream was sent SIGSTOP.", "waiting_on_network", "stopped")
def nginx_before_a_stopped_upstream():
    upstream = peers.upstream("ok")
    stop(upstream)
    master, _ = nginx()
    waiting_clients(CLIENTS)
    return Staged(master, lambda: accept_queue(UPSTREAM) == CLIENTS, [upstream])


@incident("The gunicorn behind it waits for a file lock that a backup holds.", "waiting_on_lock", "waiting_on_network")
def nginx_before_gunicorn_on_a_file_lock():
    holder = peers.file_lock_holder("orders.lock")
    workers = set(children(gunicorn(address=UPSTREAM)))
    master, _ = nginx()
    waiting_clients(CLIENTS, request=get("/file-lock"))
    return Staged(master, lambda: accept_queue(UPSTREAM) == CLIENTS - WORKERS and workers <= lock_waiters(), [holder])


@incident("Its worker has used all 32 of its descriptors, and cannot accept.", "resource_exhausted", words=("32",))
def nginx_out_of_descriptors():
    master, worker = nginx("worker_rlimit_nofile 32;")
    waiting_clients(40, request=get("/ping"))
    return Staged(master, lambda: descriptors(worker) == 32 and logged("nginx", "Too many open files"), [worker])


@healthy("No request has come.")
def nginx_idle():
    master, worker = nginx()
    return Staged(master, lambda: accept_queue(WEB) == 0 and sleeps_in(worker, "poll"))


@healthy("It proxies a steady load to an upstream that answers.")
def nginx_under_load():
    peers.upstream("ok")
    return Staged(nginx()[0], steady_load())


@healthy("Clients that were answered keep their connections.")
def nginx_with_keep_alive_clients():
    master, _ = nginx()
    waiting_clients(20, request=get("/ping"))
    return Staged(master, lambda: logged("access", '" 200 ') == connections_to(WEB) == 20)


@healthy("It turns away a client whose password is wrong.", clients_fail_to_log_in=True)
def nginx_whose_clients_fail_to_log_in():
    sandbox.write("staff", "ann:{PLAIN}right\n")
    master, _ = nginx()
    answers = steady_load(exchanges=[(get("/admin", "Authorization: Basic YW5uOndyb25n"), " 401 ")])  # ann:wrong
    return Staged(master, lambda: answers() and logged("nginx", "password mismatch"))


@incident("Nothing listens where its upstream should be, so every request gets 502.", "retrying", "waiting_on_network")
def nginx_before_a_dead_upstream():
    master, worker = nginx()
    answers = steady_load(exchanges=[(get(), " 502 ")])
    return Staged(master, lambda: answers() and logged("nginx", "Connection refused"), [None, worker])


@incident(
    "Slow downloads hold all its worker_connections, and new clients are dropped.", "resource_exhausted", "saturated"
)
def nginx_out_of_worker_connections():
    peers.upstream("slow")
    master, worker = nginx(events="worker_connections 16;")
    shell("visitors", f"while true; do curl -s -o /dev/null http://127.0.0.1:{WEB}/ & sleep 0.2; done")
    return Staged(master, lambda: logs_again("nginx", "worker_connections are not enough"), [None, worker])
