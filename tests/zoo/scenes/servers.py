"""Servers left on their ports, and servers that someone still wants."""

import os
import socket
import sys

from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.stage import DEAD_PIPE, LIVE_PIPE, NULL

SERVE = "server = socket.create_server(('127.0.0.1', PORT)); ready(); clients = [server.accept() for _ in range(9)]"


def vite_command(s):
    s.node_project()
    s.write("vite.config.js", "export default {}")  # loading it starts the esbuild helper
    return ["vite", "--host", "127.0.0.1", "--port", str(s.port)]


def vite(s, start, stdio, **options):
    server = start(vite_command(s), stdio, until=b"ready in", **options)
    s.settle(server)
    return server


@clear_leak("dev server", needs=("vite",), expect={"evidence.ports": bool})
def vite_left_on_its_port(s):
    return vite(s, s.left, DEAD_PIPE, stdin=NULL)


@wanted("dev server", needs=("vite",))
def vite_with_a_browser_tab(s):
    server = vite(s, s.left, DEAD_PIPE, stdin=NULL)
    s.connect()
    return server


@healthy("dev server", needs=("vite",))
def vite_with_its_owner(s):
    return vite(s, s.owned, LIVE_PIPE)


@wanted("dev server", needs=("vite",))
def vite_under_nohup(s):
    server = s.logout(f"nohup {' '.join(vite_command(s))} &", until=s.listening)
    s.settle(server)
    return server


@wanted("dev server", needs=("vite",))
def vite_sent_to_the_background_with_a_log(s):
    server = s.left(vite_command(s), "vite.log", stdin=NULL, until=s.listening)
    s.settle(server)
    return server


@wanted("dev server")
def file_server_left_at_logout(s):
    line = f"{sys.executable} -m http.server -b 127.0.0.1 {s.port} > /dev/null 2>&1 &"
    return s.logout(line, until=s.listening)


@clear_leak("server")
def server_in_a_removed_folder(s):
    server = s.left(s.python(SERVE), stdin=NULL)
    s.remove_folder()
    return server


@wanted("server")
def server_in_a_removed_folder_with_a_client(s):
    server = server_in_a_removed_folder(s)
    s.connect()
    return server


@wanted("server")
def server_with_a_half_closed_client(s):
    server = server_in_a_removed_folder(s)
    s.connect().shutdown(socket.SHUT_WR)
    return server


@wanted("server")
def server_with_a_client_not_yet_accepted(s):
    server = s.left(s.python("server = socket.create_server(('127.0.0.1', PORT)); rest()"), stdin=NULL)
    s.remove_folder()
    s.connect()
    return server


@wanted("server")
def server_that_has_just_answered_a_request(s):
    code = "server = socket.create_server(('127.0.0.1', PORT)); ready()\nwhile True: server.accept()[0].close()"
    server = s.left(s.python(code), stdin=NULL)
    s.remove_folder()
    for _ in range(4):  # now and then a stray reset erases the kernel's record of one
        with s.connect() as client:
            client.recv(1)
    return server


@doubtful_leak("server", expect={"recommended_action": "review"})
def unknown_server_on_dead_pipes(s):
    return s.left(s.python(SERVE))


@healthy("server")
def idle_server_with_a_live_owner(s):
    return s.owned(s.python(SERVE))


@wanted("other sockets")
def ipv6_server_with_a_client(s):
    code = "server = socket.create_server(('::1', PORT), family=socket.AF_INET6); ready(); a = server.accept(); rest()"
    server = s.left(s.python(code))
    s.connect("::1")
    s.remove_folder()
    return server


@wanted("other sockets")
def udp_collector(s):
    return s.left(s.python("udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(('127.0.0.1', PORT)); rest()"))


@wanted("other sockets")
def udp_sender(s):
    return s.left(s.python("udp = socket.socket(type=socket.SOCK_DGRAM); udp.connect(('127.0.0.1', PORT)); rest()"))


@wanted("other sockets")
def unix_datagram_collector(s):
    return s.left(s.python("log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); log.bind('log'); rest()"))


def unix_server(s, then):
    path = s.folder.with_suffix(".sock")
    server = s.left(s.python(f"server = socket.create_server('{path}', family=socket.AF_UNIX); ready(); {then}"))
    s.connect(path)
    s.remove_folder()
    return server


@wanted("other sockets")
def unix_server_with_a_client(s):
    return unix_server(s, "client = server.accept(); rest()")


@wanted("other sockets")
def unix_server_with_a_client_not_yet_accepted(s):
    return unix_server(s, "rest()")


@wanted("other sockets", needs=("unshare", "nsenter", "ip"))
def server_with_a_client_in_another_network_namespace(s):
    holder = s.owned(["unshare", "-rn", "sh", "-c", "ip link set lo up && exec sleep 600"], until="sleep")
    enter = ["nsenter", "-t", str(holder), "-U", "-n", "--preserve-credentials"]
    server = s.left([*enter, *s.python(SERVE)])
    s.owned([*enter, *s.python("line = socket.create_connection(('127.0.0.1', PORT)); rest()")])
    s.remove_folder()
    return server


@wanted("other sockets")
def writer_to_a_half_closed_log_socket(s):
    ours, theirs = socket.socketpair()
    ours.shutdown(socket.SHUT_WR)  # as journald does
    s.kept.append(ours)
    line = theirs.detach()
    job = s.left(s.python(f"os.dup2({line}, 0); os.dup2({line}, 1); rest()"), pass_fds=[line])
    os.close(line)
    return job
