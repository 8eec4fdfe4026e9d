"""Clients that wait in a handshake, an upload or a retry, over TLS, SSH, SMTP and HTTP."""

import os
import subprocess
import sys

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    connections_to,
    grows,
    logged,
    logs_again,
    sleeps_in,
    unread_requests,
    wait_for_log,
)
from tests.incidents.launch import ready_script, run, script
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB
from tests.incidents.prepared import find_program
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox
from tests.support.processes import descendants, state

NEEDS = ("curl", "wget", "git", "ssh", "sshd", "ssh-keygen", "node")
SSH = "ssh", "-F", "/dev/null", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=no"


def server_that_never_reads(host="127.0.0.1", family="AF_INET"):
    code = f"""
        listener, clients = socket.create_server(({host!r}, {UPSTREAM}), family=socket.{family}), []; print('ready')
        while True: clients.append(listener.accept())
    """
    return ready_script("gateway", code)


@incident("Its TLS hello, over IPv6, is never read.", "waiting_on_network", words=("::1", str(UPSTREAM)))
def python_in_a_tls_handshake_over_ipv6():
    server = server_that_never_reads("::1", "AF_INET6")
    client = script("billing", f"import urllib.request; urllib.request.urlopen('https://[::1]:{UPSTREAM}/', None, 900)")
    return Staged(client, lambda: unread_requests(UPSTREAM) == 1, [server])


@incident("Its ssh never gets the server's banner.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def git_clone_over_ssh_without_a_banner():
    peers.upstream("silent")
    git = run("git", "git", "-c", f"core.sshCommand={' '.join(SSH)}", "clone", f"ssh://127.0.0.1:{UPSTREAM}/app.git")
    return Staged(
        git, lambda: logged("upstream", "request") and connections_to(UPSTREAM) == 1, lambda: descendants(git)[-1:]
    )


@incident("The mail server, which speaks first, never accepts it.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def mailer_without_a_greeting():
    code = f"listener = socket.create_server(('127.0.0.1', {UPSTREAM})); print('ready'); time.sleep(3600)"
    server = ready_script("relay", code)
    client = script("mailer", f"import smtplib; smtplib.SMTP('127.0.0.1', {UPSTREAM})")
    return Staged(client, lambda: accept_queue(UPSTREAM) == 1, [server])


@incident("The server does not read its upload.", "waiting_on_network", "blocked_on_output", words=UPSTREAM_ADDRESS)
def curl_in_a_stalled_upload():
    server = server_that_never_reads()
    os.truncate(sandbox.write("backup.tar", ""), 2**30)
    client = run("curl", "curl", "-H", "Expect:", "--upload-file", "backup.tar", UPSTREAM_URL)
    return Staged(client, lambda: unread_requests(UPSTREAM) == 1 and sleeps_in(client, "poll"), [server])


@incident("The server hung up, and it reads the end of the stream over and over.", "spinning")
def consumer_spinning_on_a_closed_connection():
    code = f"""
        listener = socket.create_server(('127.0.0.1', {UPSTREAM})); print('ready')
        while True: listener.accept()[0].close(); print('closed')
    """
    ready_script("broker", code)
    code = f"""
        feed, line = socket.create_connection(('127.0.0.1', {UPSTREAM})), b''
        while not line.endswith(b'\\n'): line += feed.recv(4096)
    """
    client = script("consumer", code)
    return Staged(client, lambda: logged("broker", "closed") and state(client) == "R")


@incident("Its token is refused at every attempt, which it logs as JSON.", "retrying")
def node_retrying_with_a_revoked_token():
    upstream = peers.upstream("unauthorized")
    code = f"""
        const log = (level, fields) => console.log(JSON.stringify({{level, time: Date.now(), ...fields}}))
        setInterval(async () => {{
            const {{ok, status}} = await fetch('{UPSTREAM_URL}events')
            ok ? log(30, {{msg: 'flushed'}}) : log(50, {{res: {{statusCode: status}}, msg: 'flush failed, will retry'}})
        }}, 700)
    """
    client = run("shipper", "node", sandbox.write("shipper.js", code))
    return Staged(client, lambda: logs_again("shipper", "401"), [None, upstream])


@healthy("It limits its own rate, so its socket is always full and it mostly sleeps.")
def wget_with_a_rate_limit():
    os.truncate(sandbox.write("mirror/image.iso", ""), 2**30)
    run("mirror", sys.executable, "-uSm", "http.server", "-d", "mirror", "-b", "127.0.0.1", UPSTREAM)
    wait_for_log("mirror", "Serving")
    return Staged(run("wget", "wget", "-q", "--limit-rate=40k", f"{UPSTREAM_URL}image.iso"), lambda: grows("image.iso"))


@healthy("Its tunnel is up, and nobody is using it.")
def ssh_with_an_idle_tunnel():
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    key = sandbox.HOME / "key"
    config = f"ListenAddress 127.0.0.1:2222\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none"
    run("sshd", find_program("sshd"), "-De", "-f", sandbox.write("sshd.conf", config))
    wait_for_log("sshd", "listening")
    tunnel = run("ssh", *SSH, "-i", key, "-p", 2222, "-NL", f"127.0.0.1:{WEB}:127.0.0.1:{UPSTREAM}", "127.0.0.1")
    return Staged(tunnel, lambda: accept_queue(WEB) == 0 and connections_to(2222) == 1)


@healthy("Its server was down when it started, and has answered ever since.")
def client_that_has_recovered():
    code = f"""
        import itertools, logging, urllib.request
        logging.basicConfig(format='%(asctime)s %(levelname)s %(message)s', level='INFO')
        for n in itertools.count(1):
            try: urllib.request.urlopen({UPSTREAM_URL!r}).read(); logging.info('synced page %d', n); time.sleep(1)
            except OSError as error: logging.error('%s; retrying (attempt %d/999)', error, n); time.sleep(0.2)
    """
    client = script("sync", code)
    wait_for_log("sync", "attempt 8/")
    peers.upstream("ok")
    return Staged(client, lambda: logs_again("sync", "synced"))
