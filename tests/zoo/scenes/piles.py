"""Many copies of one program under a parent that lives, and pools that only look like that."""

import os
import re
import shlex
import shutil
import socket
import uuid

from tests.support import processes
from tests.zoo.registry import healthy, misbehaving
from tests.zoo.stage import NULL

THIRTY, DOZEN = 30, 12
# Each copy tells its parent that it is ready, and then waits for a request.
SERVE_STDIO = "print(flush=True); sys.stdin.read()"
SERVE_A_PORT = "server = socket.create_server(('127.0.0.1', int(sys.argv[2]))); print(flush=True); signal.pause()"


def pile_of(count):
    says = rf"Its parent python host.py \(PID \d+\) keeps {count} idle copies of .*, which hold \d+(\.\d)? [kKMG]B"
    return {
        "recommended_action": "review",
        "reason": f"{count} idle copies",
        "action_rationale": lambda text: re.match(says, text),
    }


def kept_by_a_host(s, commands):
    """Returns the copies, the oldest first. Each has a folder of its own."""
    code = f"""
        copies = []
        for number, command in enumerate({commands!r}):
            os.mkdir(f"task-{{number}}")
            copies.append(subprocess.Popen(command, cwd=f"task-{{number}}", stdin=-1, stdout=-1))
        for copy in copies: copy.stdout.readline()
        with open("copies", "w") as note: print(*(copy.pid for copy in copies), file=note)
        hang()
    """
    s.owned(s.python(code, name="host.py"), NULL)
    copies = [int(pid) for pid in (s.folder / "copies").read_text().split()]
    s.wait(None, lambda _: all(processes.state(pid) == "S" for pid in processes.with_descendants(copies)))
    return copies


def stdio_servers(s, count):
    server = s.python(SERVE_STDIO, name="mcp-server-notes")
    return kept_by_a_host(s, [[*server, f"{s.folder}/task-{n}", f"--session={uuid.uuid4()}"] for n in range(count)])


@misbehaving("pile", expect=pile_of(THIRTY))
def thirty_stdio_servers_of_one_host(s):
    return stdio_servers(s, THIRTY)


@healthy("pile")
def a_few_stdio_servers_of_one_host(s):
    return stdio_servers(s, 4)


@healthy("pile")
def a_dozen_different_stdio_servers_of_one_host(s):
    return kept_by_a_host(s, [s.python(SERVE_STDIO, name=f"mcp-server-{letter}") for letter in "abcdefghijkl"])


def preview_ports(s):
    return [s.port + 500 * number for number in range(1, DOZEN + 1)]


@misbehaving("pile of listeners", expect=pile_of(DOZEN))
def unknown_servers_each_on_its_own_port(s):
    server = s.python(SERVE_A_PORT, name="preview.py")
    return kept_by_a_host(s, [[*server, "--port", str(port)] for port in preview_ports(s)])


@healthy("pile of listeners")
def unknown_servers_each_with_a_client(s):
    copies = unknown_servers_each_on_its_own_port(s)
    s.kept += [socket.create_connection(("127.0.0.1", port)) for port in preview_ports(s)]
    return copies


@healthy("pile of listeners")
def unknown_servers_that_share_one_port(s):
    server = s.python(SERVE_A_PORT.replace("])))", "])), reuse_port=True)"), name="preview.py")
    return kept_by_a_host(s, [[*server, "--port", str(s.port)]] * DOZEN)


@misbehaving("pile of listeners", needs=("dbus-daemon",), expect=pile_of(DOZEN))
def private_buses_of_one_host(s):
    return kept_by_a_host(s, [["dbus-daemon", "--session", "--nofork", "--print-address"]] * DOZEN)


@healthy("pile of listeners")
def a_dozen_servers_that_a_person_started(s):
    server, terminal = shlex.join(s.python(SERVE_A_PORT, name="preview.py")), s.terminal()
    terminal.type(f"for _ in $(seq {DOZEN}); do {server} --port 0 >> started & done")
    s.wait(None, lambda _: os.path.exists("started") and os.path.getsize("started") == DOZEN)
    return processes.children(terminal.pid)


def agents(s, first="pass"):
    agent = s.python(f"{first}; {SERVE_STDIO}", name="aider")
    return kept_by_a_host(s, [[*agent, "--message", f"Fix the {letter} module"] for letter in "abcdefghijkl"])


@misbehaving("pile of agents", expect=pile_of(DOZEN))
def idle_headless_agents_of_one_host(s):
    return agents(s)


@healthy("pile of agents")
def headless_agents_that_await_their_model(s):
    s.kept.append(socket.create_server(("127.0.0.1", s.port)))
    return agents(s, "call = socket.create_connection(('127.0.0.1', PORT)); call.send(b'POST')")


@healthy("pile of agents")
def headless_agents_that_await_their_commands(s):
    return agents(s, "subprocess.Popen(['sleep', '600'])")


def unknown_programs(s, count, with_lines=False):
    code = f"""
        lines = [socket.socketpair() for _ in range({count})]
        passed = [[far.fileno()] if {with_lines} else [] for _, far in lines]
        copies = [subprocess.Popen(["./convert"], stdin=-1, pass_fds=fds) for fds in passed]
        hang()
    """
    shutil.copy(shutil.which("sort"), "convert")
    host = s.owned(s.python(code, name="host.py"), NULL)
    copies = sorted(processes.children(host))
    s.wait(None, lambda _: all(processes.state(pid) == "S" for pid in copies))
    return copies


@misbehaving("own pool", expect=pile_of(THIRTY))
def thirty_unknown_programs_of_one_host(s):
    return unknown_programs(s, THIRTY)


@healthy("own pool")
def a_dozen_unknown_programs_of_one_host(s):
    return unknown_programs(s, DOZEN)


@healthy("own pool")
def thirty_workers_on_private_lines_to_their_host(s):
    return unknown_programs(s, THIRTY, with_lines=True)


@healthy("own pool")
def spawned_multiprocessing_pool(s):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            started = context.Barrier({DOZEN} + 1)
            pool = context.Pool({DOZEN}, started.wait); started.wait(); hang()
    """
    return s.owned(s.python(code))
