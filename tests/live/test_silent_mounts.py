"""A mount whose server takes requests and never answers holds up neither pt nor whoever reads its output."""

import json
import os

import pytest

from process_triage.workflow.introspect import introspect_reply
from tests.support import fuse, sandbox
from tests.support.cli import PT, QUICK, Reply, validate
from tests.support.processes import (
    PIPES,
    alive,
    children,
    leak,
    python,
    read_line,
    start,
    state,
    wait_channel,
    wait_until,
)

pytestmark = [
    pytest.mark.live(root=True),
    pytest.mark.needs("real root"),
    pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this kernel has no FUSE"),
]
MOUNT = f"{sandbox.HOME}/far"
PATIENCE_S = 60
AS_ROOT = (*QUICK, "--include-root")


def pt(*arguments):
    """Fails unless pt both ends and closes its output. `subprocess.run` would wait for one that cannot be killed."""
    stdout, stderr = start([PT, *map(str, arguments), "--format", "json"], **PIPES).communicate(timeout=PATIENCE_S)
    reply = Reply(None, stdout.decode(), stderr.decode())
    validate(reply.json, reply["command"])
    return reply


def logger(**options):
    return leak(f"log = open('{MOUNT}/app.log', 'a'); print('ready'); signal.pause()", **options)


def waiter(server, code, requests, *arguments):
    """A child that is left waiting in `code`, where `file` is open on the mount."""
    child = start(python(f"file = open('{MOUNT}/data', 'rb'); print('ready'); input(); {code}", *arguments), **PIPES)
    read_line(child.stdout)
    fuse.stop_answering(server, requests)
    child.stdin.write(b"\n")
    child.stdin.flush()
    wait_until(lambda: state(child.pid) in "SD" and "pipe" not in wait_channel(child.pid) != "0", "it to wait")
    return child.pid


def unkillable():
    return [pid for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if state(pid) == "D"]


def test_pt_ends_and_what_the_mount_hides_is_never_a_kill():
    with fuse.mounted(MOUNT) as server:
        clear, logs_there, works_there = leak(), logger(), leak(cwd=f"{MOUNT}/shop.d")
        os.mkdir("linked")
        os.symlink(f"{MOUNT}/run.d", "linked/run")  # where a PID file might be
        linked = leak(cwd="linked")
        os.symlink(MOUNT, "shortcut")
        fuse.stop_answering(server)

        planned = pt("agent", "plan", *AS_ROOT)
        assert planned["recommended"]["preselected_pids"] == [clear]
        assert {planned.candidate(pid)["recommended_action"] for pid in (logs_there, works_there, linked)} == {"review"}
        under = pt("agent", "plan", *AS_ROOT, "--cwd", "shortcut/shop.d")
        assert [each["pid"] for each in under["candidates"]] == [works_there]
        assert [each["pid"] for each in pt("why", "shortcut/app.log")["holders"]] == [logs_there]
        assert "does not answer" in pt("why", f"{MOUNT}/unused")["error"]["message"]
        assert len(unkillable()) == 1  # the first run's helper, which tells later runs not to ask
        pt("kill", works_there, "--yes", "--include-root")
        assert not alive(works_there)


def test_a_watch_ends_though_the_mount_was_detached():
    with fuse.mounted(MOUNT) as server:
        logger()
        fuse.stop_answering(server)
        sandbox.check_call(sandbox.libc.umount2(MOUNT.encode(), 2), "umount -l")
        watch = start([PT, "watch", *AS_ROOT, "--interval", "1", "--format", "jsonl"], **PIPES)
        json.loads(read_line(watch.stdout))
        watch.terminate()
        watch.communicate(timeout=PATIENCE_S)
        assert len(unkillable()) == 1


def test_a_reader_waits_on_the_mount_and_its_server_is_named():
    with fuse.mounted(f"{MOUNT}-healthy"), fuse.mounted(MOUNT) as server:
        with open(f"{MOUNT}/out.log", "a") as log:
            writer = start(python("signal.pause()"), stdout=log)
        assert "served from afar" in str(introspect_reply(writer.pid, lines=5, deep=False))
        assert len(children(os.getpid())) == 3  # no helper stays, which `pt run` would take for a leftover

        reader = waiter(server, "file.read()", [fuse.READ])  # all else is answered, so only reading can tell
        assert "served from afar" not in pt("agent", "introspect", "--pid", writer.pid).stdout
        looker = waiter(server, "file.close(); os.stat(sys.argv[1])", [fuse.READ, fuse.LOOKUP], f"{MOUNT}/other")
        for pid in (reader, looker):
            diagnosis = pt("why", pid)["diagnosis"]
            assert (diagnosis["state"], diagnosis["culprit_pid"]) == ("disk_wait", server.pid)
            assert f"{MOUNT} " in diagnosis["summary"]
