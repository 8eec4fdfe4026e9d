"""Web servers with several workers, a proxy in front or a store behind."""

import os
import signal

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    connections_to,
    descendant_titled,
    grows,
    logged,
    logs_again,
    sleeps_in,
    unread_requests,
    wait_for_listener,
    wait_for_log,
)
from tests.incidents.launch import SPECIMENS, ready_script, run, shell, stop
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import REDIS, WORKERS, gunicorn, redis
from tests.support import sandbox
from tests.support.processes import children, wait_until

NEEDS = ("gunicorn", "uvicorn", "nginx", "redis-server", "curl", "perl", "prlimit")
URL = f"http://127.0.0.1:{WEB}/"
SESSIONS = f"""
import socket
def app(environ, start_response):
    with socket.create_connection(('127.0.0.1', {REDIS})) as store:
        store.sendall(b'GET session\\r\\n'); session = store.recv(99)
    start_response('200 OK', []); return [session]
"""


def uvicorn_with_workers():
    command = "uvicorn", "--app-dir", SPECIMENS, "--workers", 2, "--port", WEB, "quotes:app"
    master = run("uvicorn", "env", f"RATES_URL={UPSTREAM_URL}", *command)
    wait_until(lambda: logged("uvicorn", "startup complete") == 2, "uvicorn's workers")
    wait_for_listener(WEB)
    return master


def edge(location, http=""):
    """An nginx with two workers, and its logs in files."""
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = f"""
        daemon off; pid nginx.pid; worker_processes 2; error_log error.log; events {{}}
        http {{
            {folders} access_log access.log; {http}
            server {{ listen 127.0.0.1:{WEB}; root www; location / {{ {location} }} }}
        }}
    """
    master = run("nginx", "nginx", "-e", "error.log", "-p", sandbox.HOME, "-c", sandbox.write("nginx.conf", config))
    wait_until(lambda: len(children(master)) == 2, "nginx's workers")
    return master


def perl_server(after_reply, *wrapper):
    """It serves one client at a time."""
    code = f"""
        use IO::Socket::INET; my @seen;
        my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:{WEB}', Listen => 20) or die;
        while (1) {{
            my $client = $listener->accept or do {{ warn localtime() . " accept: $!\\n"; sleep 1; next }};
            while (<$client>) {{ last if /^\\r$/ }}
            print $client "HTTP/1.0 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n"; {after_reply};
        }}
    """
    server = run("status", *wrapper, "perl", sandbox.write("status.pl", code))
    wait_for_listener(WEB)
    return server


@incident(
    "It and the other three workers wait for a Redis that was sent SIGSTOP, and requests queue.",
    "waiting_on_network",
    "stopped",
    severity="medium",
)
def gunicorn_worker_on_a_stopped_redis():
    store = redis()
    sandbox.write("sessions.py", SESSIONS)
    flags = "--preload", "-w4", "-t900", f"-b127.0.0.1:{WEB}", "--log-file=web.log", "--capture-output"
    master = run("gunicorn", "gunicorn", *flags, "sessions:app")
    wait_until(lambda: logged("web", "Booting worker") == 4, "gunicorn's workers")
    stop(store)
    waiting_clients(15)
    return Staged(children(master)[2], lambda: unread_requests(REDIS) == 4 and accept_queue(WEB) == 11, [store])


@incident(
    "Every request waits in a pool thread for a silent upstream, while the event loops still accept.",
    "waiting_on_network",
    severity="medium",
    words=UPSTREAM_ADDRESS,
)
def uvicorn_workers_with_threads_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    master = uvicorn_with_workers()
    waiting_clients(14)
    return Staged(master, lambda: logged("upstream", "request") == connections_to(UPSTREAM) == 14, [upstream])


@incident(
    "Its upstream never answers, so every request ends in 504 after 2 s.",
    "waiting_on_network",
    "retrying",
    severity="medium",
    words=UPSTREAM_ADDRESS,
)
def nginx_timing_out_on_its_upstream():
    upstream = peers.upstream("silent")
    master = edge(f"proxy_pass {UPSTREAM_URL}; proxy_read_timeout 2s;")
    shell("visitors", f"while sleep 0.5; do curl -s -o /dev/null {URL} & done")
    return Staged(master, lambda: logs_again("error", "upstream timed out"), [upstream])


@incident(
    "Its only thread reads from a client that sent half a request, and others queue.", "waiting_on_network", "saturated"
)
def perl_server_held_by_one_client():
    server = perl_server("close $client")
    code = (
        f"web = socket.create_connection(('127.0.0.1', {WEB})); web.send(b'GET / HT'); print('ready'); signal.pause()"
    )
    probe = ready_script("probe", code)
    waiting_clients(9)
    return Staged(server, lambda: accept_queue(WEB) == 9, [probe])


@incident(
    "It never closes a connection, and those in CLOSE-WAIT fill its 100 descriptors.",
    "resource_exhausted",
    words=("100",),
)
def perl_server_leaking_closed_connections():
    server = perl_server("push @seen, $client", "prlimit", "--nofile=100")
    run("visitors", "curl", "-s", f"{URL}[1-200]")
    return Staged(server, lambda: logs_again("status", "Too many open files"))


@healthy("Its pool threads call an upstream that takes 0.2 s, for three steady clients.", deep=True)
def uvicorn_workers_with_threads_under_load():
    peers.upstream("unhurried")
    master = uvicorn_with_workers()
    answers, *_ = [steady_load(keep_alive=True) for _ in range(3)]
    return Staged(master, answers)


@healthy("It has just replaced its workers twice on SIGHUP, and answers a steady load.")
def gunicorn_after_two_reloads():
    master = gunicorn()
    for generation in (2, 3):
        os.kill(master, signal.SIGHUP)
        wait_until(lambda wanted=generation * WORKERS: logged("gunicorn", "Booted") == wanted, "the new workers")
        wait_until(lambda: len(children(master)) == WORKERS, "the old workers to end")
    return Staged(master, steady_load())


@healthy("It turns away one greedy client with 429, as configured, and serves the rest.")
def nginx_limiting_a_greedy_client():
    sandbox.write("www/index.html", "shop")
    master = edge("limit_req zone=keys; limit_req_status 429;", "limit_req_zone $http_x_key zone=keys:1m rate=1r/m;")
    shell("scraper", f"while sleep 0.2; do curl -s -o /dev/null -H 'X-Key: a' {URL}index.html; done")
    answers = steady_load(exchanges=[(get("/index.html"), " 200 ")])
    return Staged(master, lambda: answers() and logs_again("error", "limiting requests"))


@healthy("After a reload, an old worker finishes a download to a slow client, and new ones serve.")
def nginx_draining_an_old_worker():
    sandbox.write("www/index.html", "shop")
    os.truncate(sandbox.write("www/image.iso", ""), 2**32)
    master = edge("sendfile on;")
    run("download", "curl", "-sO", "--limit-rate", "500k", f"{URL}image.iso")
    grows("image.iso")
    os.kill(master, signal.SIGHUP)
    descendant_titled(master, "shutting down")
    answers = steady_load()
    return Staged(master, lambda: answers() and connections_to(WEB))


@healthy("Its only thread has answered a client, and waits for the next.")
def perl_server_between_two_clients():
    server = perl_server("close $client")
    run("visitor", "curl", "-si", URL)
    wait_for_log("visitor", "200 OK")
    return Staged(server, lambda: accept_queue(WEB) == 0 and sleeps_in(server, "accept"))
