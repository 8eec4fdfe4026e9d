"""Boots the guest under emulation and runs commands in it over ssh. Run as a module, it keeps one up."""

import contextlib
import json
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.machine import image
from tests.support.cli import validate
from tests.support.sandbox import CHECKOUT

BOOT_TIMEOUT_S = 600
SSH_CONFIG = """
HostName 127.0.0.1
Port {port}
IdentityFile "{folder}/key"
IdentitiesOnly yes
IdentityAgent none
BatchMode yes
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
ConnectTimeout 60
KexAlgorithms curve25519-sha256
ControlMaster auto
ControlPath "{folder}/%r.socket"
ControlPersist yes
"""


class Guest:
    """A running guest. Its users are root, `dev` (who has sudo and Docker) and `guest` (who has neither)."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def ssh(self, script, user="root", options=()):
        """The command that runs a script there. All of a user's commands share one connection, and so one login."""
        return [
            "ssh",
            "-F",
            self.folder / "ssh_config",
            *options,
            f"{user}@guest",
            f"exec bash -ec {shlex.quote(script)}",
        ]

    def sh(self, script, user="root", check=True, timeout_s=180, input=""):
        """Runs a script under `bash -e`. What it leaves running must not hold its output."""
        done = subprocess.run(
            self.ssh(script, user), input=input, capture_output=True, text=True, errors="replace", timeout=timeout_s
        )
        assert not (check and done.returncode), f"exit {done.returncode}: {script}\n{done.stderr}\n{done.stdout}"
        return done

    def until(self, script, user="root", timeout_s=300):
        """Repeats a script until its last command succeeds, and returns what it printed then."""
        loop = f'until said=$({script}\n); do sleep 0.5; done; printf %s "$said"'
        return self.sh(f"timeout {timeout_s} bash -c {shlex.quote(loop)}", user, timeout_s=timeout_s + 60).stdout

    def pt(self, *arguments, user="root", expect=None, under=(), timeout_s=180):
        """The JSON reply of a command, held to its schema. `under` is a command to run it with, such as sudo."""
        words = [*under, "pt", *map(str, arguments)]
        if arguments[0] != "agent" and "--format" not in arguments:
            words += ["--format", "json"]
        done = self.sh(shlex.join(words), user, check=False, timeout_s=timeout_s)
        said = f"exit {done.returncode}: {shlex.join(words)}\n{done.stderr}\n{done.stdout}"
        assert done.stdout.startswith("{") and "Traceback" not in done.stderr, said
        assert expect in (None, done.returncode), said
        reply = json.loads(done.stdout)
        validate(reply, reply["command"])
        return reply

    def put(self, files, folder, beside=CHECKOUT):
        """Copies files and folders, named from `beside`, into a folder there."""
        archive = subprocess.run(["tar", "-C", beside, "--exclude=__pycache__", "-c", *files], capture_output=True)
        assert archive.returncode == 0, archive.stderr
        unpack = f"mkdir -p {folder}; tar -C {folder} -x --no-same-owner; chmod -R a+rX {folder}"
        subprocess.run(self.ssh(unpack), input=archive.stdout, check=True, timeout=180)

    def install_checkout(self):
        """Builds the checkout's wheel and installs it, unless the guest has that very wheel."""
        with tempfile.TemporaryDirectory() as built:
            build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", built]
            subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
            self.sh("rm -rf /opt/wheel")
            self.put(["."], "/opt/wheel", beside=built)
        install = """
            sha256sum --status --check /opt/pt/wheel.sha256 && exit
            /opt/pt/bin/pip install --quiet --no-index --no-deps --force-reinstall /opt/wheel/*.whl
            sha256sum /opt/wheel/*.whl >/opt/pt/wheel.sha256
        """
        self.sh(install, timeout_s=600)


@contextlib.contextmanager
def booted():
    """A new guest with the checkout installed. What it writes to its disk is thrown away."""
    built = image.built()
    with tempfile.TemporaryDirectory(prefix="pt-guest-") as folder:
        guest, port = Guest(folder), _free_port()
        shutil.copy(built / "key", folder)
        Path(folder, "ssh_config").write_text(SSH_CONFIG.format(port=port, folder=folder))
        with subprocess.Popen(_qemu(built, port, guest.folder), stdin=subprocess.DEVNULL) as qemu:
            try:
                _wait_for_ssh(guest, qemu)
                guest.install_checkout()
                guest.sh("systemctl is-system-running --wait || { systemctl --failed; false; }", timeout_s=600)
                for engine in ("docker", "podman"):
                    guest.sh(f"{engine} import /opt/busybox.tar localhost/busybox")
                yield guest
            finally:
                qemu.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _qemu(built, port, folder):
    return [
        *("setpriv", "--pdeathsig", "KILL"),  # it ends with us, even if we are killed
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "2G"),
        *("-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{folder}/console"),
        *("-kernel", built / "vmlinuz", "-initrd", built / "initrd.img"),
        *("-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off"),
        *("-drive", f"file={built}/disk,format=raw,if=virtio,snapshot=on"),
        *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"),
    ]


def _wait_for_ssh(guest, qemu):
    deadline = time.monotonic() + BOOT_TIMEOUT_S
    probe = guest.ssh("true", options=["-o", "ConnectTimeout=5", "-o", "ControlPath=none"])
    while subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        assert qemu.poll() is None, f"QEMU exited {qemu.returncode}"
        assert time.monotonic() < deadline, "The guest did not boot:\n" + (guest.folder / "console").read_text()
        time.sleep(1)


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), booted() as guest:
        print(f"Test:   make test-machine ARGS='--guest {guest.folder}'")
        print(f"Log in: ssh -F {guest.folder}/ssh_config root@guest")
        print("Ctrl-C ends the guest.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
