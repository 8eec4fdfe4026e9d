"""A gunicorn application that logs nothing, alone and behind nginx."""

import subprocess

from tests.incidents import peers
from tests.incidents.facts import accept_queue, connections_to, logged, logs_again, wait_for_listener
from tests.incidents.launch import ready_script, run, shell
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, WEB, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.nginx import nginx
from tests.support import sandbox
from tests.support.processes import children, wait_until

NEEDS = ("gunicorn", "nginx", "curl")
INVENTORY = 9200
APP = """
import http.client, os, threading, time
def flush_metrics():
    while True: time.sleep(0.5); open(os.devnull, 'w').close()
threading.Thread(target=flush_metrics, daemon=True).start()
def app(environ, respond):
    call = http.client.HTTPConnection('127.0.0.1', %d, timeout=600)
    call.request('GET', '/stock'); body = call.getresponse().read(); call.close()
    respond('200 OK', []); return [body]
open('booted.log', 'a', buffering=1).write('booted\\n')
"""


def quiet_gunicorn(port, calls, workers, *flags):
    sandbox.write("stock.py", APP % calls)
    command = ["gunicorn", "-w", workers, "-t", 900, "-b", f"127.0.0.1:{port}", *flags, "stock:app"]
    master = run("gunicorn", *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: logged("booted", "booted") == workers, "gunicorn's workers")
    wait_for_listener(port)
    return master


@incident(
    "Its three workers, each with a metrics thread, wait for an upstream that never accepts.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def quiet_gunicorn_on_an_upstream_that_never_accepts():
    code = f"listener = socket.create_server(('127.0.0.1', {UPSTREAM})); print('ready'); time.sleep(3600)"
    upstream = ready_script("inventory", code)
    master = quiet_gunicorn(WEB, UPSTREAM, 3)
    waiting_clients(8)
    return Staged(master, lambda: accept_queue(UPSTREAM) == 3 and accept_queue(WEB) == 5, [upstream])


@incident(
    "Its workers wait for a silent upstream, and the queued clients have given up.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def quiet_gunicorn_whose_clients_gave_up():
    upstream = peers.upstream("silent")
    master = quiet_gunicorn(WEB, UPSTREAM, 4)
    shell("curls", f"for _ in $(seq 9); do curl -sm 1 127.0.0.1:{WEB} & done; wait; echo over")
    return Staged(master, lambda: logged("curls", "over") and accept_queue(WEB) == 5, [upstream])


@incident("All four of its threads wait for a silent upstream.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def quiet_gthread_worker_on_a_silent_upstream():
    upstream = peers.upstream("silent")
    master = quiet_gunicorn(WEB, UPSTREAM, 1, "--threads", 4)
    waiting_clients(10)
    return Staged(children(master)[0], lambda: connections_to(UPSTREAM) == 4, [upstream])


@incident("Behind nginx, gunicorn's workers wait for a silent inventory service.", "waiting_on_network")
def curl_through_nginx_and_gunicorn_to_a_silent_service():
    inventory = peers.upstream("silent", INVENTORY)
    quiet_gunicorn(UPSTREAM, INVENTORY, 2)
    nginx()
    wait_for_listener(WEB)
    client = run("curl", "curl", "-s", f"127.0.0.1:{WEB}/")
    return Staged(client, lambda: logged("upstream", "request") == 1, [inventory])


@healthy("Its three workers call an upstream that answers in 0.2 s, for five steady clients.")
def quiet_gunicorn_at_full_use():
    peers.upstream("unhurried")
    master = quiet_gunicorn(WEB, UPSTREAM, 3)
    for _ in range(5):
        shell("curls", f"while curl -sf 127.0.0.1:{WEB}/; do :; done")
    return Staged(master, lambda: logs_again("curls", "ok"))


@healthy("No request has come to this sync worker, whose metrics thread ticks.")
def quiet_gunicorn_worker_at_rest():
    master = quiet_gunicorn(WEB, UPSTREAM, 3)
    return Staged(children(master)[1], lambda: accept_queue(WEB) == 0)
