"""Real programs that keep a dozen idle children on purpose. Each function returns once all of them are there."""

import re
import shlex
import urllib.request
from pathlib import Path

from tests.incidents.prepared import find_program
from tests.incidents.scenes.postgres import SHARED_MEMORY_LINE, startup_message
from tests.support import processes
from tests.support.processes import name_of
from tests.zoo.stage import NULL, read_until

DOZEN = 12
NEEDS = ("nginx", "gunicorn", "chromium", "tmux", "make", "psql")


def _has_a_dozen(name):
    return lambda top: [name_of(pid) for pid in processes.descendants(top)].count(name) >= DOZEN


def nginx(s):
    paths = "".join(f"{kind}_temp_path {s.folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    site = f"http {{ access_log off; {paths} server {{ listen unix:{s.folder}/nginx.sock; }} }}"
    config = s.write("nginx.conf", f"daemon off; worker_processes {DOZEN}; pid nginx.pid; events {{}} {site}")
    return s.daemon(["nginx", "-p", s.folder, "-e", "nginx.log", "-c", config], until=_has_a_dozen("nginx"))


def gunicorn(s):
    s.write("shop.py", "def app(environ, start): return []")
    command = ["gunicorn", "--workers", str(DOZEN), "--bind", f"127.0.0.1:{s.port}", "shop:app"]
    return s.owned(command, until=_has_a_dozen("gunicorn"))


def postgres(s):
    s.run(find_program("initdb"), "--no-sync", "--wal-segsize=1", "--auth=trust", "--locale=C", "-U", "dev", "cluster")
    command = [find_program("postgres"), "-D", "cluster", "-h", "", "-k", s.folder, "--shared_buffers=2MB"]
    log = s.folder / "postgres.log"
    top = s.daemon(command, log, stdin=NULL, until=lambda _: "ready to accept" in log.read_text())
    # Its System V segment would outlive the sandbox.
    s.run("ipcrm", "-m", Path("cluster/postmaster.pid").read_text().splitlines()[SHARED_MEMORY_LINE].split()[1])
    for _ in range(DOZEN):
        client = s.connect(s.folder / ".s.PGSQL.5432")
        client.sendall(startup_message("dev").encode("latin-1"))
        read_until(b"Z\0\0\0\5I", client.fileno())  # ready for a query
    return top


def chromium(s):
    flags = "--headless --no-sandbox --disable-gpu --no-first-run --remote-debugging-port=0 --user-data-dir=profile"
    top = s.owned(["chromium", *flags.split(), "about:blank"], "chromium.log", stdin=NULL, until=_debugging_port)
    for tab in range(DOZEN):
        address = f"http://127.0.0.1:{_debugging_port()}/json/new?data:,tab{tab}"
        urllib.request.urlopen(urllib.request.Request(address, method="PUT")).close()
    s.wait(top, lambda _: sum(map(_is_a_renderer, processes.descendants(top))) >= DOZEN)
    return top


def _debugging_port(_pid=None):
    found = re.search(r"ws://127.0.0.1:(\d+)/", Path("chromium.log").read_text())
    return found and found[1]


def _is_a_renderer(pid):
    return "--type=renderer" in processes.command_line(pid)


def tmux(s):
    """The same server runs in each window."""
    server = shlex.join(s.python("held = socket.create_server(('127.0.0.1', 0)); signal.pause()", name="preview.py"))
    windows = [word for _ in range(DOZEN - 1) for word in (";", "new-window", f"exec {server}")]
    s.run("tmux", "-S", "tmux.sock", "new-session", "-d", f"exec {server}", *windows)
    top = int(s.run("tmux", "-S", "tmux.sock", "display-message", "-p", "#{pid}"))
    s.wait(top, _has_a_dozen("python"))
    return top


def make(s):
    """Its jobs are tests that each listen, and wait."""
    test = shlex.join(s.python("held = socket.create_server(('127.0.0.1', 0)); signal.pause()", name="check.py"))
    targets = " ".join(f"part{number}" for number in range(DOZEN))
    s.write("Makefile", f"all: {targets}\n{targets}:\n\t{test} $@\n")
    return s.owned(["make", "-j"], until=_has_a_dozen("python"))


def agent(s):
    """It rests at its prompt, with a dozen different servers."""
    servers = [s.python("sys.stdin.read()", name=f"mcp-server-{letter}") for letter in "abcdefghijkl"]
    code = f"servers = [subprocess.Popen(each, stdin=-1, stdout=-1) for each in {servers!r}]; ready(); input('> ')"
    terminal = s.terminal(s.python(code, name="aider"))
    s.wait(terminal.pid)
    return terminal.pid


def stage_all(s):
    s.settle(*(start(s) for start in (chromium, postgres, gunicorn, nginx, tmux, make, agent)))
