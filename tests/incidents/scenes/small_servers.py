"""Servers made from Python's standard library."""

from tests.incidents import peers
from tests.incidents.facts import accept_queue, computes, descriptors, logged, logs_again, threads_in
from tests.incidents.launch import ready_script, shell
from tests.incidents.peers import UPSTREAM, UPSTREAM_ADDRESS, WEB, get, steady_load, waiting_clients
from tests.incidents.registry import Staged, healthy, incident

NEEDS = ("curl",)
HTTP_SERVER = f"""
    import http.client, http.server, queue, threading
    cache_lock, results = threading.Lock(), queue.Queue()
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == '/report': results.get()
            if self.path == '/rates':
                with cache_lock:
                    call = http.client.HTTPConnection('127.0.0.1', {UPSTREAM})
                    call.request('GET', '/rates'); call.getresponse().read(); call.close()
            if self.path == '/pages':
                page = 1
                while page != 10: page = (page + 2) % 64
            try:
                if self.path == '/average': 1 / 0
                self.send_response(200)
            except ZeroDivisionError:
                import traceback; traceback.print_exc(); self.send_response(500)
            self.end_headers()
    server = getattr(http.server, sys.argv[1])(('127.0.0.1', {WEB}), Handler); print('ready')
    server.serve_forever()
"""


def curls(count, path):
    shell("curls", f"for _ in $(seq {count}); do curl -s 127.0.0.1:{WEB}{path} & sleep 0.05; done; wait")


@incident("Its only thread waits in a handler on a queue that nobody fills.", "saturated", words=("6", "5"))
def http_server_whose_handler_waits_on_a_queue():
    server = ready_script("server", HTTP_SERVER, "HTTPServer")
    curls(10, "/report")
    return Staged(server, lambda: accept_queue(WEB) == 6 and threads_in(server, "futex"))


@incident("Its only thread is in a handler's endless loop, and clients queue.", "saturated", "spinning")
def http_server_whose_handler_loops():
    server = ready_script("server", HTTP_SERVER, "HTTPServer")
    curls(9, "/pages")
    return Staged(server, lambda: accept_queue(WEB) == 6 and computes(server))


@incident(
    "One handler waits for a silent upstream under a lock, and the others queue for the lock.",
    "waiting_on_network",
    words=UPSTREAM_ADDRESS,
)
def threading_server_with_a_hung_call_under_a_lock():
    upstream = peers.upstream("silent")
    server = ready_script("server", HTTP_SERVER, "ThreadingHTTPServer")
    curls(8, "/rates")
    return Staged(server, lambda: logged("upstream", "request") == 1 and threads_in(server, "futex") == 7, [upstream])


@incident("Idle clients hold all 48 of its descriptors, so it cannot accept.", "resource_exhausted", words=("48",))
def asyncio_server_out_of_descriptors():
    code = f"""
        import asyncio, logging, resource
        logging.disable(); resource.setrlimit(resource.RLIMIT_NOFILE, (48, 4096))
        async def serve(reader, writer):
            while await reader.read(999): writer.write(b'OK\\n')
        async def main():
            server = await asyncio.start_server(serve, '127.0.0.1', {WEB}); print('ready')
            await server.serve_forever()
        asyncio.run(main())
    """
    server = ready_script("server", code)
    waiting_clients(60, request="HELLO\n")
    return Staged(server, lambda: descriptors(server) == 48 and accept_queue(WEB))


@incident("It leaks a file for each request, and now spins on a failing accept.", "resource_exhausted", words=("128",))
def selectors_server_leaking_files():
    code = f"""
        import resource, selectors
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        selector = selectors.DefaultSelector()
        listener = socket.create_server(('127.0.0.1', {WEB})); selector.register(listener, selectors.EVENT_READ)
        print('ready')
        while selector.select():
            try:
                client = listener.accept()[0]; client.recv(999); client.sendall(b'OK\\n'); client.close()
                os.open(__file__, os.O_RDONLY)
            except OSError: pass
    """
    server = ready_script("server", code)
    waiting_clients(135)
    return Staged(server, lambda: descriptors(server) == 128 and accept_queue(WEB))


@healthy("One route in ten ends in a traceback and 500; the rest are answered.")
def http_server_with_one_route_in_ten_failing():
    server = ready_script("server", HTTP_SERVER, "ThreadingHTTPServer")
    return Staged(server, steady_load(exchanges=[(get(), " 200 ")] * 9 + [(get("/average"), " 500 ")]))


@healthy("Its handlers take turns at a lock to call an upstream that answers in 0.2 s.")
def threading_server_with_answered_calls_under_a_lock():
    peers.upstream("unhurried")
    server = ready_script("server", HTTP_SERVER, "ThreadingHTTPServer")
    for _ in range(4):
        shell("curls", f"while curl -sf 127.0.0.1:{WEB}/rates; do :; done")
    return Staged(server, lambda: logs_again("server", '" 200 '))


@healthy("It turns away a client whose password is wrong.", clients_fail_to_log_in=True)
def socketserver_whose_clients_fail_to_log_in():
    code = f"""
        import logging, socketserver
        logging.basicConfig(filename='auth.log', format='%(asctime)s %(levelname)s %(message)s')
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                user = self.rfile.readline().split()[1].decode()
                logging.error('authentication failed for user %s from %s: invalid password (401)',
                              user, self.client_address[0])
                self.wfile.write(b'DENIED\\n')
        server = socketserver.ThreadingTCPServer(('127.0.0.1', {WEB}), Handler); print('ready')
        server.serve_forever()
    """
    return Staged(ready_script("server", code), steady_load(exchanges=[("LOGIN bob guess\n", "DENIED")]))


@healthy("Its only thread takes 0.3 s for each request, and a queue of three keeps moving.")
def one_thread_server_with_a_moving_queue():
    code = f"""
        import wsgiref.simple_server as wsgi
        def app(environ, respond): time.sleep(0.3); respond('200 OK', []); return [b'ok']
        wsgi.WSGIRequestHandler.log_message = lambda *_: None
        server = wsgi.make_server('127.0.0.1', {WEB}, app); print('ready'); server.serve_forever()
    """
    server = ready_script("server", code)
    for _ in range(4):
        shell("curls", f"while curl -sf 127.0.0.1:{WEB}/; do :; done")
    return Staged(server, lambda: logs_again("curls", "ok"))
