"""Programs that call an API, some with a spinner or a progress meter."""

import socket

from tests.incidents import peers
from tests.incidents.facts import SYN_SENT, connections_to, grows, logged, logs_again, rises
from tests.incidents.launch import on_terminal, ready_script, run, script
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.servers import REDIS, redis
from tests.support import sandbox
from tests.support.processes import program, with_descendants

NEEDS = ("redis-server", "node", "git")
DOWNLOADER = f"""
    import threading, urllib.request
    done = 0
    def meter():
        while True: print(f'\\r{{done}} bytes, {{time.monotonic():.1f}}', end='', file=sys.stderr); time.sleep(0.2)
    threading.Thread(target=meter, daemon=True).start()
    with urllib.request.urlopen('{UPSTREAM_URL}', timeout=900) as reply, open('image.iso', 'wb', 0) as image:
        while chunk := reply.read(8192): done += image.write(chunk)
"""
ASSISTANT = f"""
    import http.client, itertools, threading
    api = http.client.HTTPConnection('127.0.0.1', {UPSTREAM}, timeout=600)
    def ask():
        while True:
            api.request('POST', '/v1/messages'); reply = api.getresponse(); reply.read()
            if reply.status == 200: return
            api.close(); time.sleep(1.5)
    turn = threading.Thread(target=ask); turn.start()
    for frame in itertools.cycle('|/-'):
        if not turn.is_alive(): break
        print(f'\\r{{frame}} Thinking', end=''); time.sleep(0.08)
    input('\\nDone.\\n> ')
"""


def assistant():
    """Also a check that its screen moves, which drains the terminal as a person's would be."""
    pid, shown = on_terminal(*program("assistant.py", ASSISTANT))
    return pid, shown, lambda: rises(lambda: len(shown()))


@incident(
    "Its HTTP call is never answered, while another task waits on a quiet Redis channel.",
    "waiting_on_network",
    words=UPSTREAM_ADDRESS,
)
def asyncio_client_with_a_subscription_and_a_hung_call():
    redis()
    upstream = peers.upstream("silent")
    code = f"""
        import asyncio
        async def exchange(port, request):
            reader, writer = await asyncio.open_connection('127.0.0.1', port); writer.write(request)
            while await reader.read(999): pass
        async def main():
            await asyncio.gather(exchange({REDIS}, b'SUBSCRIBE settings\\r\\n'),
                                 exchange({UPSTREAM}, b'GET /quote HTTP/1.1\\r\\nHost: api\\r\\n\\r\\n'))
        asyncio.run(main())
    """
    return Staged(script("pricer", code), lambda: logged("upstream", "request") and connections_to(REDIS), [upstream])


@incident("Its download stalled, while a thread redraws the meter.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def urllib_download_stalled_under_a_meter():
    upstream = peers.upstream("stalls")
    return Staged(script("fetch", DOWNLOADER), lambda: logs_again("fetch", "98304 bytes"), [upstream])


@incident("Its HTTP transport waits for a name server that never answers.", "waiting_on_network")
def git_clone_on_silent_dns():
    name_server = peers.silent_name_server()
    git = run("git", "git", "clone", "http://code.example.test/app.git")
    return Staged(git, lambda: logged("dns", "query"), lambda: [name_server, *with_descendants([git])[2:]])


@incident("The server's backlog is full, so its connect never completes.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def node_in_a_connect_beside_a_timer():
    code = f"listener = socket.create_server(('127.0.0.1', {UPSTREAM}), backlog=0); print('ready'); signal.pause()"
    server = ready_script("broker", code)
    socket.create_connection(("127.0.0.1", UPSTREAM)).detach()
    code = f"require('net').connect({UPSTREAM}, '127.0.0.1'); setInterval(() => console.log('uptime ok'), 1000)"
    client = run("producer", "node", sandbox.write("producer.js", code))
    return Staged(client, lambda: connections_to(UPSTREAM, SYN_SENT), [server])


@incident("A thread's call is never answered, while the main one spins.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def assistant_whose_api_hangs():
    upstream = peers.upstream("silent")
    pid, _, moves = assistant()
    return Staged(pid, lambda: logged("upstream", "request") == 1 and moves(), [upstream])


@incident("Each new connection gets 429, and its terminal shows only a spinner.", "retrying")
def assistant_whose_api_answers_429():
    upstream = peers.upstream("rate_limited")
    pid, _, moves = assistant()
    return Staged(pid, lambda: moves() and logs_again("upstream", "request"), [None, upstream])


@healthy("It was answered, and rests at its prompt with a keep-alive connection.")
def assistant_at_its_prompt():
    peers.upstream("unhurried")
    pid, shown, _ = assistant()
    return Staged(pid, lambda: "Done." in shown() and connections_to(UPSTREAM) == 1)


@healthy("Its download is slow and never stops, while a thread redraws the meter.")
def urllib_download_crawling_under_a_meter():
    peers.upstream("slow")
    return Staged(script("fetch", DOWNLOADER), lambda: grows("image.iso"))


@healthy("It polls a job's status on a new connection twice a second, is answered, and logs nothing.")
def quiet_poller_on_new_connections():
    peers.upstream("ok")
    code = f"import urllib.request\nwhile urllib.request.urlopen('{UPSTREAM_URL}').read() == b'ok': time.sleep(0.5)"
    return Staged(script("poller", code), lambda: logs_again("upstream", "request"))


@healthy("It sends metrics to a collector that reads them and, by design, never replies.")
def sender_of_one_way_metrics():
    peers.upstream("silent")
    code = f"""
        graphite = socket.create_connection(('127.0.0.1', {UPSTREAM}))
        while True: graphite.sendall(b'host.load 0.4 %d\\n' % time.time()); time.sleep(5)
    """
    return Staged(script("sampler", code), lambda: logged("upstream", "request") and connections_to(UPSTREAM))
