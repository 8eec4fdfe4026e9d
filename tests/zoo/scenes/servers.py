"""Servers left on their ports, and servers that someone still wants."""

import os
import socket
import sys

from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.stage import DEAD_PIPE, LIVE_PIPE, NULL

SERVE = "server = socket.create_server(('127.0.0.1', PORT)); ready(); clients = [server.accept() for _ in range(9)]"


def vite_command(s, *, with_config=True):
    """Loading a config starts the esbuild helper. Deleting it restarts the server, which may then exit."""
    s.node_project()
    if with_config:
        s.write("vite.config.js", "export default {}")
    return ["vite", "--host", "127.0.0.1", "--port", str(s.port)]


def vite(s, start, stdio, **options):
    server = start(vite_command(s), stdio, until=b"ready in", **options)
    s.settle(server)
    return server


@doubtful_leak("dev server", needs=("vite",), expect={"evidence.ports": bool, "recommended_action": "review"})
def vite_left_on_its_port(s):
    return vite(s, s.left, DEAD_PIPE, stdin=NULL)


@wanted("dev server", needs=("vite",))
def vite_with_a_browser_tab(s):
    server = vite_in_a_removed_worktree_with_its_log_elsewhere(s)
    s.connect()
    return server


@healthy("dev server", needs=("vite",))
def vite_with_its_owner(s):
    return vite(s, s.owned, LIVE_PIPE)


@wanted("dev server", needs=("vite",))
def vite_under_nohup(s):
    server = s.logout(f"nohup {' '.join(vite_command(s, with_config=False))} &", until=s.listening)
    s.settle(server)
    s.remove_folder()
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
    server = s.left(s.dev_server(SERVE), stdin=NULL)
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
    server = s.left(s.dev_server("server = socket.create_server(('127.0.0.1', PORT)); rest()"), stdin=NULL)
    s.remove_folder()
    s.connect()
    return server


@wanted("server")
def server_that_has_just_answered_a_request(s):
    code = "server = socket.create_server(('127.0.0.1', PORT)); ready()\nwhile True: server.accept()[0].close()"
    server = s.left(s.dev_server(code), stdin=NULL)
    s.remove_folder()
    for _ in range(4):  # now and then a stray reset erases the kernel's record of one
        with s.connect() as client:
            client.recv(1)
    return server


@clear_leak("server", needs=("vite",))
def vite_in_a_removed_worktree_with_its_log_elsewhere(s):
    server = s.left(vite_command(s, with_config=False), f"../{s.port}.log", stdin=NULL, until=s.listening)
    s.settle(server)
    s.remove_folder()
    return server


@clear_leak("server")
def server_that_made_its_cache_again_in_a_removed_folder(s):
    server = server_in_a_removed_folder(s)
    s.write(".vite/deps/package.json", "{}")
    return server


@wanted("server")
def server_whose_folder_was_made_again(s):
    server = server_in_a_removed_folder(s)
    s.write("index.html", "")
    return server


def file_server(s, folder, *arguments, remove=os.rmdir):
    os.mkdir(folder)
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(s.port), *arguments]
    environment = {**os.environ, "PWD": os.path.abspath(folder)}
    server = s.left(command, stdin=NULL, cwd=folder, env=environment, until=s.listening)
    s.settle(server)
    remove(folder)
    return server


@clear_leak("server")
def file_server_in_a_removed_folder(s):
    return file_server(s, "topic")


@wanted("server")
def file_server_that_names_another_folder(s):
    return file_server(s, "topic", "--directory", str(s.folder))


@wanted("server")
def file_server_whose_folder_was_swapped_for_a_new_one(s):
    def swap(folder):
        os.rename(folder, "old")
        s.write(f"{folder}/index.html", "")
        os.rmdir("old")

    return file_server(s, "docs", remove=swap)


@wanted("server")
def preview_server_in_the_middle_of_a_rebuild(s):
    return file_server(s, "dist")


@wanted("server", needs=("node",))
def deployed_server_whose_release_was_pruned(s):
    command = s.node("require('http').createServer().listen(PORT, '127.0.0.1', ready)", name="server.js")
    s.run("setsid", "-w", "sh", "-c", f"nohup {' '.join(command)} > app.log 2>&1 &")
    s.wait(None)
    servers = s.strays()
    s.remove_folder()
    return servers


@wanted("server", needs=("node",))
def watched_server_whose_script_is_elsewhere(s):
    os.mkdir("scratch")
    server = s.left(["node", "--watch", s.node("rest()")[1]], stdin=NULL, cwd="scratch")
    os.rmdir("scratch")
    return server


@doubtful_leak("server", expect={"recommended_action": "review"})
def unknown_server_in_a_removed_folder(s):
    server = s.left(s.python(SERVE), stdin=NULL)
    s.remove_folder()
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
    server = s.left(s.dev_server(code))
    s.connect("::1")
    s.remove_folder()
    return server


@wanted("other sockets")
def udp_collector(s):
    return s.left(s.python("udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(('127.0.0.1', PORT)); hang()"))


@wanted("other sockets")
def udp_sender(s):
    return s.left(s.python("udp = socket.socket(type=socket.SOCK_DGRAM); udp.connect(('127.0.0.1', PORT)); hang()"))


@wanted("other sockets")
def unix_datagram_collector(s):
    return s.left(s.python("log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); log.bind('log'); hang()"))


def unix_server(s, then):
    path = s.folder.with_suffix(".sock")
    server = s.left(s.dev_server(f"server = socket.create_server('{path}', family=socket.AF_UNIX); ready(); {then}"))
    s.connect(path)
    s.remove_folder()
    return server


@wanted("other sockets")
def unix_server_with_a_client(s):
    return unix_server(s, "client = server.accept(); rest()")


@wanted("other sockets")
def unix_server_that_has_just_answered_a_request(s):
    server = unix_server(s, "server.accept()[0].close(); server.accept()")
    with s.kept.pop() as client:
        client.recv(1)
    return server


@wanted("other sockets")
def unix_server_with_a_client_not_yet_accepted(s):
    return unix_server(s, "rest()")


@wanted("other sockets", needs=("unshare", "nsenter", "ip"))
def server_with_a_client_in_another_network_namespace(s):
    holder = s.owned(["unshare", "-rn", "sh", "-c", "ip link set lo up && exec sleep 600"], until="sleep")
    enter = ["nsenter", "-t", str(holder), "-U", "-n", "--preserve-credentials"]
    server = s.left([*enter, *s.dev_server(SERVE)])
    s.owned([*enter, *s.python("line = socket.create_connection(('127.0.0.1', PORT)); rest()")])
    s.remove_folder()
    return server


@wanted("other sockets")
def writer_to_a_half_closed_log_socket(s):
    ours, theirs = socket.socketpair()
    ours.shutdown(socket.SHUT_WR)  # as journald does
    s.kept.append(ours)
    line = theirs.detach()
    job = s.left(s.python(f"os.dup2({line}, 0); os.dup2({line}, 1); hang()"), pass_fds=[line])
    os.close(line)
    return job
