"""Node servers and clients."""

from tests.incidents import peers
from tests.incidents.facts import (
    accept_queue,
    computes,
    connections_to,
    descendant_titled,
    descriptors,
    logged,
    logs_again,
    rises,
    sleeps_in,
    wait_for_listener,
    wait_for_log,
)
from tests.incidents.launch import on_terminal, run, shell, under_supervisord
from tests.incidents.peers import UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox

NEEDS = ("node", "supervisord", "prlimit")
QUEUED = 7
SERVER = f"""
const routes = {{
    '/match': () => /^(a+)+$/.test('a'.repeat(64) + '!'),
    '/convert': () => require('child_process').execFileSync('sleep', ['3600']),
    '/leak': () => {{
        try {{ for (;;) require('fs').openSync(__filename) }} catch (error) {{ console.error(error.message) }}
    }},
}}
const server = require('http').createServer((request, response) => {{
    console.log('GET', request.url)
    routes[request.url]?.()
    response.end('ok')
}})
server.keepAliveTimeout = 0
server.listen({WEB}, '127.0.0.1')
"""


def server_command():
    return "node", sandbox.write("server.js", SERVER)


def node_server(*wrapper):
    pid = run("server", *wrapper, *server_command())
    wait_for_listener(WEB)
    return pid


def held_up_by(route):
    server = node_server()
    run("first", "node", "-e", f"require('http').get('http://127.0.0.1:{WEB}{route}')")
    wait_for_log("server", route)
    waiting_clients(QUEUED)
    return server


@incident("A regular expression blocks its event loop, and clients queue.", "saturated", "spinning")
def node_with_a_blocked_event_loop():
    server = held_up_by("/match")
    return Staged(server, lambda: accept_queue(WEB) == QUEUED and computes(server))


@incident("A handler waits for a child that never ends, and clients queue.", "waiting_on_child", "saturated")
def node_in_a_synchronous_child():
    server = held_up_by("/convert")
    return Staged(server, lambda: accept_queue(WEB) == QUEUED, [descendant_titled(server, "sleep 3600")])


@incident("Its fetch is never answered.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def node_in_a_hung_fetch():
    upstream = peers.upstream("silent")
    client = run("sync", "node", sandbox.write("sync.js", f"fetch('{UPSTREAM_URL}').then(console.log)"))
    return Staged(client, lambda: logged("upstream", "request") and sleeps_in(client, "poll"), [upstream])


@incident("Its request is never answered, while a spinner turns.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def node_in_a_hung_request_under_a_spinner():
    upstream = peers.upstream("silent")
    code = f"""
        let turn = 0
        setInterval(() => process.stdout.write('\\r' + '|/-+'[turn++ % 4] + ' Deploying'), 100)
        require('http').get('{UPSTREAM_URL}')
    """
    client, shown = on_terminal("node", sandbox.write("deploy.js", code))
    return Staged(client, lambda: logged("upstream", "request") and rises(lambda: len(shown())), [upstream])


@incident("Its server exits at once, because an old copy holds the port.", "crash_looping", words=(str(WEB),))
def node_on_a_taken_port_under_a_restart_loop():
    holder = node_server()
    loop = shell("restart", "while true; do node server.js; sleep 2; done")
    return Staged(loop, lambda: logs_again("restart", "listen EADDRINUSE"), [holder])


@incident("Its program exits at once, because an old copy holds the port.", "crash_looping", words=(str(WEB),))
def node_on_a_taken_port_under_supervisord():
    holder = node_server()
    supervisor = under_supervisord("web", *server_command())
    return Staged(supervisor, lambda: logs_again("web", "listen EADDRINUSE"), [holder])


@incident("A handler has leaked files up to the limit of 64 descriptors.", "resource_exhausted", words=("64",))
def node_out_of_descriptors():
    server = node_server("prlimit", "--nofile=64")
    waiting_clients(1, request=get("/leak"))
    return Staged(server, lambda: logged("server", "EMFILE") and descriptors(server) == 64)


@healthy("No request has come.")
def node_idle():
    server = node_server()
    return Staged(server, lambda: accept_queue(WEB) == 0 and sleeps_in(server, "poll"))


@healthy("It answers a steady load, and other clients keep idle connections.")
def node_under_load_with_keep_alive_clients():
    server = node_server()
    waiting_clients(8)
    answers = steady_load(keep_alive=True)
    return Staged(server, lambda: answers() and connections_to(WEB) == 9)


@healthy("Its one program started once, and serves.")
def supervisord_with_a_serving_program():
    supervisor = under_supervisord("web", *server_command())
    wait_for_listener(WEB)
    answers = steady_load()
    return Staged(supervisor, lambda: answers() and logged("supervisord", "spawned:") == 1)
