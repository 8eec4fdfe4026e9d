"""Jobs that go through ssh to a real sshd."""

import os
import subprocess

from tests.incidents.facts import computes, connections_to, descendant_titled, grows, sleeps_in, wait_for_log
from tests.incidents.launch import on_terminal, run, shell
from tests.incidents.prepared import find_program
from tests.incidents.registry import Staged, healthy, incident
from tests.support import sandbox

NEEDS = ("ssh", "sshd", "ssh-keygen", "perl", "tar")
PORT = 2222
SSH = f"ssh -F /dev/null -i key -p {PORT} 127.0.0.1"
TRUSTING_SSH = f"{SSH} -o StrictHostKeyChecking=no"


def sshd():
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    key = sandbox.HOME / "key"
    config = (
        f"ListenAddress 127.0.0.1:{PORT}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none"
    )
    server = run("sshd", find_program("sshd"), "-De", "-f", sandbox.write("sshd.conf", config))
    wait_for_log("sshd", "listening")
    return server


@incident("Its ssh asks whether to trust a new host, on a terminal that nobody watches.", "waiting_for_input")
def deploy_at_a_host_key_prompt():
    sshd()
    job, shown = on_terminal("bash", sandbox.write("deploy.sh", f"{SSH} uptime >deploy.log 2>&1\necho deployed"))
    client = descendant_titled(job, "ssh -F")
    return Staged(job, lambda: "continue connecting" in shown() and connections_to(PORT) == 1, [client])


@healthy("Its remote command computes, and will print only the result.")
def ssh_waiting_for_a_remote_calculation():
    server = sshd()
    os.truncate(sandbox.write("disk.img", ""), 2**40)
    client = run("verify", *TRUSTING_SSH.split(), "nice sha256sum disk.img")
    checksum = descendant_titled(server, "sha256sum")
    return Staged(client, lambda: computes(checksum))


@healthy("Its archive goes over ssh to a slow disk, so its pipe and the channel are mostly full.")
def backup_over_ssh_to_a_slow_reader():
    sshd()
    os.truncate(sandbox.write("disk.img", ""), 2**40)
    store = (
        "open my $out, '>', 'copy'; while (read STDIN, $_, 65536) { print $out $_; select undef, undef, undef, 0.2 }"
    )
    job = shell("backup", f"tar cf - disk.img | {TRUSTING_SSH} perl {sandbox.write('store.pl', store)}")
    tar = descendant_titled(job, "tar cf")
    return Staged(job, lambda: grows("copy") and sleeps_in(tar, "pipe_w"))
