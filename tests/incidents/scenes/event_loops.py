"""asyncio programs, and the connections that are quiet by design: long polls, event streams and WebSockets."""

import sys

from tests.incidents import peers
from tests.incidents.facts import accept_queue, connections_to, logged, logs_again, wait_for_listener, wait_for_log
from tests.incidents.launch import SPECIMENS, run, script
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, UPSTREAM_URL, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident
from tests.incidents.scenes.nginx import nginx
from tests.support import sandbox

NEEDS = ("uvicorn", "curl", "nginx")
QUEUED = 5


def uvicorn(port=WEB):
    pid = run("uvicorn", "uvicorn", "--app-dir", SPECIMENS, "--lifespan", "off", "--port", port, "storefront:app")
    wait_for_listener(port)
    return pid


@incident(
    "A blocking call to a silent upstream holds its event loop, and clients queue.",
    "waiting_on_network",
    severity="high",
    words=UPSTREAM_ADDRESS,
)
def uvicorn_in_a_blocking_call():
    upstream = peers.upstream("silent")
    server = uvicorn()
    run("first", "curl", "-s", f"http://127.0.0.1:{WEB}/upstream?{UPSTREAM_URL}")
    wait_for_log("upstream", "request")
    waiting_clients(QUEUED)
    return Staged(server, lambda: accept_queue(WEB) == QUEUED, [upstream])


@incident("Of the calls that it gathers, one is never answered.", "waiting_on_network", words=UPSTREAM_ADDRESS)
def asyncio_gather_with_one_hung_call():
    upstream = peers.upstream("silent")
    peers.upstream("ok", WEB)
    code = f"""
        import asyncio
        pool = []
        async def call(port):
            reader, writer = await asyncio.open_connection('127.0.0.1', port); pool.append(writer)
            writer.write({get().encode()!r}); await reader.read(999); print('fetched')
        async def main(): await asyncio.gather(*map(call, [{WEB}, {WEB}, {UPSTREAM}, {WEB}]))
        asyncio.run(main())
    """
    job = script("report", code)
    return Staged(job, lambda: logged("report", "fetched") == 3 and connections_to(UPSTREAM) == 1, [upstream])


@healthy("It parks some long polls, and answers a steady load meanwhile.")
def uvicorn_with_parked_long_polls():
    server = uvicorn()
    waiting_clients(10, request=get("/poll?600"))
    answers = steady_load()
    return Staged(server, lambda: answers() and connections_to(WEB) >= 10)


@healthy("Each of its long polls is answered after 4 s, and it starts the next at once.")
def client_in_a_long_poll():
    uvicorn()
    code = f"""
        import http.client
        queue = http.client.HTTPConnection('127.0.0.1', {WEB}, timeout=60)
        while True: queue.request('GET', '/poll?4'); queue.getresponse().read(); print(time.ctime(), 'no new messages')
    """
    return Staged(script("consumer", code), lambda: logs_again("consumer", "no new"))


@healthy("It follows an event stream that has only keep-alive comments to send.")
def curl_on_a_quiet_event_stream():
    uvicorn()
    client = run("curl", "curl", "-sN", "-H", "Accept: text/event-stream", f"http://127.0.0.1:{WEB}/events")
    return Staged(client, lambda: logs_again("curl", "ping"))


@healthy("It proxies event streams that have only keep-alive comments to send.")
def nginx_before_quiet_event_streams():
    uvicorn(UPSTREAM)
    master, _ = nginx()
    waiting_clients(6, request=get("/events"))
    return Staged(master, lambda: logged("uvicorn", " 200 ") == connections_to(UPSTREAM) == 6)


@healthy("Its WebSocket is open and quiet, with a ping every 20 s.")
def client_on_a_quiet_websocket():
    code = f"""
import asyncio, sys, tornado.web, tornado.websocket
async def serve():
    tornado.web.Application([('/', tornado.websocket.WebSocketHandler)]).listen({WEB}, '127.0.0.1')
    await asyncio.Event().wait()
async def follow():
    feed = await tornado.websocket.websocket_connect('ws://127.0.0.1:{WEB}/', ping_interval=20); print('connected')
    while message := await feed.read_message(): print(message)
asyncio.run(globals()[sys.argv[1]]())
"""
    chat = sys.executable, "-u", sandbox.write("chat.py", code)
    run("hub", *chat, "serve")
    wait_for_listener(WEB)
    return Staged(run("bot", *chat, "follow"), lambda: logged("bot", "connected") and connections_to(WEB) == 1)
