"""curl and other clients of one server."""

import os

from tests.incidents import peers
from tests.incidents.facts import (
    SYN_SENT,
    accept_queue,
    connections_to,
    descendant_titled,
    grows,
    logged,
    logs_again,
    sleeps_in,
    tcp_sockets,
)
from tests.incidents.launch import ready_script, run, script, shell, specimen
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.support.processes import wait_until

NEEDS = ("curl", "unshare", "nsenter", "ip")


def curl(*flags, url=UPSTREAM_URL):
    """With its progress meter on, so that its log keeps growing."""
    return run("curl", "curl", "--output", "release.tar", *flags, url)


def request_is_pending():
    return logged("upstream", "request") == connections_to(UPSTREAM) == 1


@incident("The server read the request and never answers.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def curl_hung_before_the_body():
    upstream = peers.upstream("silent")
    return Staged(curl(), request_is_pending, [upstream])


@incident("The server went silent in the middle of the body.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def curl_hung_in_mid_body():
    upstream = peers.upstream("stalls")
    return Staged(curl(), lambda: request_is_pending() and os.path.exists("release.tar"), [upstream])


@incident("A server that is no visible process never answers.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def curl_on_a_silent_remote_server():
    peers.remote_upstream()
    return Staged(curl(), lambda: accept_queue(UPSTREAM) == 1)


@incident("The name server never answers.", "waiting_on_network", words=("53",))
def curl_on_silent_dns():
    name_server = peers.silent_name_server()
    return Staged(curl(url="http://releases.test/"), lambda: logged("dns", "query"), [name_server])


@incident("The name server never answers getaddrinfo.", "waiting_on_network", words=("53",))
def python_on_silent_dns():
    name_server = peers.silent_name_server()
    client = script("sync", "socket.getaddrinfo('releases.test', 80)")
    return Staged(client, lambda: logged("dns", "query") and sleeps_in(client, "poll"), [name_server])


@incident("The server's backlog is full, so the connect never completes.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def curl_in_a_connect_that_never_completes():
    code = f"listener = socket.create_server(('127.0.0.1', {UPSTREAM}), backlog=1); print('ready'); time.sleep(3600)"
    server = ready_script("mirror", code)
    waiting_clients(2, UPSTREAM)
    return Staged(curl(), lambda: connections_to(UPSTREAM, SYN_SENT) == 1, [server])


@incident("A script's `curl | tar` waits for a silent server.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def installer_on_a_hung_download():
    peers.upstream("silent")
    job = shell("install", f"curl -sS {UPSTREAM_URL} | tar xz; echo done")
    return Staged(job, request_is_pending, [descendant_titled(job, "curl")])


@incident("In another network namespace, its server never answers.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def curl_in_its_own_network_namespace():
    isolated = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
    upstream = run("upstream", *isolated, *specimen("upstream", "silent", UPSTREAM))
    wait_until(lambda: tcp_sockets(seen_by=upstream), "the server to listen")
    client = run("curl", "nsenter", "-t", upstream, "--user", "--net", "--preserve-credentials", "curl", UPSTREAM_URL)
    return Staged(
        client,
        lambda: logged("upstream", "request") and connections_to(UPSTREAM, seen_by=client) and not tcp_sockets(),
        [upstream],
    )


@incident("The server answers 429 to every attempt.", "retrying")
def curl_retrying_against_a_rate_limit():
    upstream = peers.upstream("rate_limited")
    client = curl("--no-progress-meter", "--fail", "--retry", 999, "--retry-delay", 1)
    return Staged(client, lambda: logs_again("curl", "error: 429"), [None, upstream])


@incident("Nothing listens where its database should be, and it keeps trying.", "retrying")
def client_retrying_a_refused_connection():
    code = f"""
        import logging; logging.basicConfig(format='%(asctime)s %(levelname)s %(message)s')
        for attempt in range(1, 1000):
            try: socket.create_connection(('127.0.0.1', {UPSTREAM}))
            except OSError as error: logging.error('database: %s; retrying in 1s (attempt %d/999)', error, attempt)
            time.sleep(1)
    """
    return Staged(script("app", code), lambda: logs_again("app", "Connection refused"))


@healthy("The download is slow, and never stops.")
def curl_on_a_slow_download():
    peers.upstream("slow")
    return Staged(curl(), lambda: grows("release.tar"))


@healthy("It was answered, and keeps the connection until its next call.")
def client_resting_on_a_keep_alive_connection():
    peers.upstream("ok")
    code = f"""
        import http.client
        api = http.client.HTTPConnection('127.0.0.1', {UPSTREAM}); api.request('GET', '/'); api.getresponse().read()
        print('ready'); time.sleep(3600)
    """
    return Staged(ready_script("sync", code), lambda: connections_to(UPSTREAM) == 1)


@healthy("It polls a server every second, and is answered.")
def health_check_loop():
    peers.upstream("ok")
    loop = shell("monitor", f'while true; do echo "$(date +%T) $(curl -fsS {UPSTREAM_URL})"; sleep 1; done')
    return Staged(loop, lambda: logs_again("monitor", " ok"))
