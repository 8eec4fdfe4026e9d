"""Real sshd servers on loopback, inside the sandbox, each with a process table and a /tmp/host of its own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from tests.support import processes, sandbox

FOLDER = Path("/tmp/fleet")
PRIVATE = Path("/tmp/host")

# PID 1 of a host: it reaps, runs sshd, and evaluates the expressions that the test sends.
_INIT = """
import json, os, signal, subprocess, sys
from tests.support import processes, sandbox
from tests.support.processes import *
sandbox._line_to_init = "nested"
sandbox.mount("none", "/tmp/host", "tmpfs")
if os.fork():
    while True:
        os.wait()
server = start(sys.argv[1:])
for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
"""


class Host:
    def __init__(self, name, port, init):
        self.name, self.port, self._init = name, port, init

    def evaluate(self, expression):
        """The value of an expression over tests.support.processes, on the host."""
        self._init.stdin.write(expression.encode() + b"\n")
        self._init.stdin.flush()
        return json.loads(processes.read_line(self._init.stdout))

    def leak(self):
        return self.evaluate("leak()")

    def wanted_job(self):
        """An orphan that is writing its result."""
        return self.evaluate("""leak("out = open('/tmp/host/result', 'w'); print(); time.sleep(600)")""")

    def alive(self, *pids):
        return self.evaluate(f"[pid for pid in {pids} if alive(pid)]")

    def configure(self, text):
        folder = f"{PRIVATE}/config/process_triage"
        self.evaluate(f"[os.makedirs({folder!r}), Path({folder!r}, 'config.toml').write_text({text!r})]")

    def stop_sshd(self):
        self.evaluate("[server.terminate(), server.wait()]")


class Fleet:
    """An inventory that grows as hosts are added. Needs a sandbox with root=True."""

    def __init__(self):
        sandbox.require_inside()
        FOLDER.mkdir()
        PRIVATE.mkdir()
        sandbox.mount("none", "/run", "tmpfs", options="mode=755")
        os.mkdir("/run/sshd", 0o755)
        for name in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", FOLDER / name], check=True)
        (FOLDER / "known_hosts").touch()
        (FOLDER / "ssh_config").write_text(
            f"IdentityFile {FOLDER}/user_key\nUserKnownHostsFile {FOLDER}/known_hosts\nBatchMode yes\n"
            "KexAlgorithms curve25519-sha256\n"  # a quarter of the default's CPU
        )
        self.inventory = FOLDER / "inventory.ini"
        self.inventory.write_text(f"[all:vars]\nansible_ssh_common_args='-F {FOLDER}/ssh_config'\n[build]\n")
        self._next_port = 2200

    def list_host(self, name, port=None):
        """Adds an inventory line and returns its port. Without a server there, it is a closed port."""
        self._next_port += 1
        port = port or self._next_port
        with self.inventory.open("a") as inventory:
            inventory.write(f"{name} ansible_host=127.0.0.1 ansible_port={port} ansible_user=root\n")
        return port

    def add(self, name, *, pt_script=None, has_pt=True, known=True):
        """Starts a host. `pt_script` is a shell script that stands in for pt there."""
        port, programs = self.list_host(name), FOLDER / name
        programs.mkdir()
        if pt_script:
            (programs / "pt").write_text(f"#!/bin/sh\n{pt_script}\n")
            (programs / "pt").chmod(0o755)
        elif has_pt:
            (programs / "pt").symlink_to(Path(sys.executable).with_name("pt"))
        if known:
            with (FOLDER / "known_hosts").open("a") as known_hosts:
                known_hosts.write(f"[127.0.0.1]:{port} {(FOLDER / 'host_key.pub').read_text()}")
        config = programs / "sshd_config"
        config.write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {FOLDER}/host_key\nAuthorizedKeysFile {FOLDER}/user_key.pub\n"
            "PidFile none\nMaxStartups 100\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
            f"SetEnv PATH={programs}:/usr/bin:/bin PT_DATA_DIR={PRIVATE}/state XDG_CONFIG_HOME={PRIVATE}/config\n"
        )
        nested = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        init = processes.start(
            [*nested, sys.executable, "-c", _INIT, "/usr/sbin/sshd", "-D", "-f", config],
            env={**os.environ, "PYTHONPATH": str(sandbox.CHECKOUT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        processes.wait_until(lambda: _listens(port), f"sshd of {name}")
        return Host(name, port, init)


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
