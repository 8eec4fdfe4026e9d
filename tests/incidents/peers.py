"""The other parties to a scene: upstreams, clients and the holders of locks, each a process of its own."""

import json
import socket
from pathlib import Path

from tests.incidents.facts import grows, wait_for_listener, wait_for_log
from tests.incidents.launch import ready_script, run, specimen
from tests.support import sandbox

# Every sandbox has its own loopback, so the ports can be fixed, and a label can name them.
WEB, UPSTREAM = 8000, 9100
UPSTREAM_URL = f"http://127.0.0.1:{UPSTREAM}/"
UPSTREAM_ADDRESS = ("127.0.0.1", str(UPSTREAM))
_in_flight = []


def upstream(behaviour, port=UPSTREAM):
    pid = run("upstream", *specimen("upstream", behaviour, port))
    wait_for_listener(port)
    return pid


def remote_upstream():
    """A silent listener that no process holds, as on another host: it is in flight over a socket pair."""
    _in_flight.extend(socket.socketpair())
    with socket.create_server(("127.0.0.1", UPSTREAM)) as listener:
        socket.send_fds(_in_flight[-1], [b"."], [listener.fileno()])


def silent_name_server():
    sandbox.as_admin(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text, "0")
    config = sandbox.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    sandbox.as_admin(sandbox.bind, config, "/etc/resolv.conf")
    code = """
        listener = socket.socket(type=socket.SOCK_DGRAM); listener.bind(('127.0.0.1', 53)); print('ready')
        while listener.recv(512): print('query')
    """
    return ready_script("dns", code)


def get(path="/", *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: localhost", *headers, "", ""])


def waiting_clients(count, address=WEB, request=None):
    """Each sends one request, and keeps its connection whatever comes."""
    pid = run("clients", *specimen("waiting_clients", json.dumps([address, count, request or get()])))
    wait_for_log("clients", "ready")
    return pid


def steady_load(address=WEB, exchanges=None, keep_alive=False):
    """Repeats (request, part of the reply) pairs. Returns a check that they are still being answered so."""
    run("load", *specimen("steady_load", json.dumps([address, exchanges or [(get(), " 200 ")], keep_alive])))
    return lambda: grows("answered")


def file_lock_holder(path):
    code = "import fcntl; held = open(sys.argv[1], 'w'); fcntl.flock(held, fcntl.LOCK_EX); print('ready')\n"
    return ready_script("backup", code + "time.sleep(3600)", path)


def open_transaction(journal_mode, begin="BEGIN IMMEDIATE"):
    """Makes app.db, and leaves a transaction on it open."""
    code = """
        import sqlite3
        db = sqlite3.connect('app.db', isolation_level=None)
        db.execute(f'PRAGMA journal_mode={sys.argv[1]}'); db.execute('CREATE TABLE jobs (n)')
        db.execute(sys.argv[2]); db.execute('SELECT * FROM jobs').fetchall(); print('ready'); time.sleep(3600)
    """
    return ready_script("migrate", code, journal_mode, begin)
