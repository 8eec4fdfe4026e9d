"""Deliberate daemons, alone and in piles. Gradle, the editor server and the shim are stand-ins with their shape."""

import os
import re
import tempfile
import uuid
from pathlib import Path

from process_triage.options import Patience
from tests.support import processes
from tests.support.processes import name_of
from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.stage import NULL

PILE = 6
REVIEW = {"recommended_action": "review"}
ONE_OF_A_PILE = REVIEW | {"reason": f"1 of {PILE} copies"}


def pid_in(path):
    return int(processes.wait_until(lambda: os.path.exists(path) and Path(path).read_text(), path))


@healthy("multiplexer", needs=("tmux",))
def tmux_with_a_shell_and_a_job(s):
    s.run("tmux", "-S", "socket", "new-session", "-d", "bash --norc", ";", "new-window", "sleep 600")
    server = int(s.run("tmux", "-S", "socket", "display-message", "-p", "#{pid}"))
    s.wait(server, "sleep")
    return server


@healthy("multiplexer", needs=("tmux",))
def tmux_whose_folder_and_socket_were_removed(s):
    server = tmux_with_a_shell_and_a_job(s)
    s.remove_folder()
    return server


@healthy("multiplexer", needs=("screen",))
def screen_with_a_job(s):
    os.mkdir("sockets", 0o700)
    s.run("screen", "-dm", "sleep", "600", env={**os.environ, "SCREENDIR": f"{s.folder}/sockets"})
    server = int(processes.wait_until(lambda: os.listdir("sockets"))[0].split(".")[0])
    s.wait(server, "sleep")
    return server


def ssh_agent(s):
    return int(re.search(r"SSH_AGENT_PID=(\d+)", s.run("ssh-agent", "-s"))[1])


@healthy("key agent", needs=("ssh-agent",))
def one_ssh_agent(s):
    return ssh_agent(s)


@doubtful_leak("key agent", needs=("ssh-agent",), alone=True, rows=None, expect=REVIEW)
def pile_of_ssh_agents(s):
    return [ssh_agent(s) for _ in range(PILE)]


def gradle_daemon(s):
    return s.stand_in("bin/java", "-cp", "gradle-launcher.jar", "org.gradle.launcher.daemon.bootstrap.GradleDaemon")


@healthy("build daemon", needs=("gcc",))
def one_gradle_daemon(s):
    return gradle_daemon(s)


@doubtful_leak("build daemon", needs=("gcc",), alone=True, rows=None, expect=REVIEW)
def pile_of_gradle_daemons(s):
    return [gradle_daemon(s) for _ in range(PILE)]


@doubtful_leak("editor server", needs=("gcc",), alone=True, rows=None, expect=REVIEW)
def pile_of_remote_editor_servers(s):
    releases = [f".vscode-server/bin/{number:040x}" for number in range(PILE)]
    return [s.stand_in(f"{release}/node", f"{s.folder}/{release}/out/server-main.js") for release in releases]


def unknown_daemons(s, names):
    code = "server = socket.create_server(sys.argv[2], family=socket.AF_UNIX); hang()"
    folders = [tempfile.mkdtemp(dir=s.folder) for _ in names]
    return [
        s.daemon([*s.python(code, name=name), "--listen", f"{folder}/socket", str(uuid.uuid4())], cwd=folder)
        for name, folder in zip(names, folders, strict=True)
    ]


@doubtful_leak("unknown daemon", rows=PILE, expect=ONE_OF_A_PILE)
def pile_of_unknown_daemons_that_differ_in_folders_and_ids(s):
    return unknown_daemons(s, ["syncd.py"] * PILE)


@healthy("unknown daemon")
def as_many_different_unknown_daemons(s):
    return unknown_daemons(s, [f"sync{letter}.py" for letter in "uvwxyz"])


@healthy("unknown daemon")
def as_many_detached_shards_of_one_job(s):
    code = "rows = open(sys.argv[1], 'wb', 0); rows.write(b'.'); ready()\nwhile rows.write(b'.'): time.sleep(0.1)"
    return [s.daemon([*s.python(code, name="crawl.py"), f"{s.folder}/rows-{shard}"]) for shard in range(PILE)]


def message_bus(s, name="bus"):
    address = f"--address=unix:path={s.folder}/{name}"
    return int(s.run("dbus-daemon", "--session", "--fork", "--print-pid", address))


def join_bus(s, name):
    client = s.connect(s.folder / name)
    client.sendall(b"\0AUTH EXTERNAL %s\r\nBEGIN\r\n" % str(os.getuid()).encode().hex().encode())
    assert client.recv(100).startswith(b"OK")


@healthy("message bus", needs=("dbus-daemon",))
def one_private_bus(s):
    return message_bus(s)


@doubtful_leak("message bus", needs=("dbus-daemon",), alone=True, rows=PILE, expect=ONE_OF_A_PILE | {"protected": None})
def pile_of_private_buses(s):
    return [message_bus(s, f"bus{number}") for number in range(PILE)]


@healthy("message bus", needs=("dbus-daemon",))
def buses_that_each_have_a_client(s):
    buses = pile_of_private_buses(s)
    for number in range(PILE):
        join_bus(s, f"bus{number}")
    return buses


@healthy("service", needs=("redis-server",))
def redis_as_a_daemon(s):
    s.run("redis-server", "--bind", "127.0.0.1", "--port", s.port, "--daemonize", "yes", "--pidfile", "redis.pid")
    return pid_in("redis.pid")


@wanted("service", needs=("redis-server",))
def redis_left_on_dead_pipes(s):
    return s.left(["redis-server", "--bind", "127.0.0.1", "--port", str(s.port)], until=b"Ready to accept")


@wanted("service", needs=("redis-server",))
def redis_with_data_whose_folder_was_removed(s):
    server = redis_left_on_dead_pipes(s)
    s.remove_folder()
    return server


@wanted("service", needs=("git",))
def git_credential_cache(s):
    secret = "protocol=https\nhost=example.invalid\nusername=a\npassword=b\n\n"
    os.mkdir("cache", 0o700)
    s.run("git", "credential-cache", f"--socket={s.folder}/cache/socket", "store", stdin=None, input=secret)
    return [pid for pid in processes.children(1) if name_of(pid) == "git"]


@healthy("service")
def double_forked_daemon(s):
    code = "os.chdir('/'); server = socket.create_server(('127.0.0.1', PORT)); rest()"
    return s.left(s.python(code), NULL)


@healthy("service")
def daemon_in_its_own_session(s):
    return s.daemon(s.python("rest()"))


@healthy("service", needs=("runsv",))
def service_under_runit(s):
    os.chmod(s.write("web/run", "#!/bin/sh\nexec sleep 600\n"), 0o755)
    return s.daemon(["runsv", "web"], until="sleep")


@wanted("service", needs=("runsv",))
def runit_left_on_dead_pipes(s):
    os.chmod(s.write("web/run", "#!/bin/sh\nexec sleep 600\n"), 0o755)
    return s.left(["runsv", "web"], until="sleep")


def shim(s):
    arguments = "-namespace", "moby", "-id", "c0" * 32, "-address", "/run/containerd/containerd.sock"
    return s.stand_in("containerd-shim-runc-v2", *arguments, listen=s.folder / "shim.sock")


@clear_leak("shim", needs=("gcc",))
def shim_long_idle_without_children(s):
    return shim(s)


@doubtful_leak("shim", needs=("gcc",), patience=Patience(), expect=REVIEW)
def shim_that_has_just_lost_its_children(s):
    return shim(s)


@wanted("shim", needs=("gcc",))
def shim_that_its_engine_holds(s):
    top = shim(s)
    s.connect(s.folder / "shim.sock")
    return top


@healthy("shim", needs=("gcc",))
def shim_with_a_container(s):
    os.environ["CHILD"] = "1"
    return shim(s)
