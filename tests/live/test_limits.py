"""Real processes at real limits: ulimits, a small file system, and new cgroups."""

import os
import resource
import select
import struct
import time
from pathlib import Path

import pytest

from process_triage.host.linux import cgroup_limits, procfs
from process_triage.host.linux.descriptors import read_descriptors
from process_triage.host.linux.limits import LimitReader
from process_triage.host.linux.sockets import SocketTables
from tests.support import sandbox
from tests.support.cgroups import set_limit
from tests.support.processes import PIPES, python, read_line, ready, start, wait_until

MB = 2**20
MS_RDONLY, FUSE_INIT = 1, 26


def having_run(code, *arguments, **options):
    return ready(python(code + "\nprint(); signal.pause()", *arguments), **options)


def limits_of(pid, reader=None):
    table = {each: row for each in procfs.list_pids() if (row := procfs.read_process(each))}
    return (reader or LimitReader()).read_limits(table[pid], read_descriptors(pid, str(pid), SocketTables()), table)


def shared_by(sharers, name, pid, reader=None):
    return [each for each in limits_of(pid, reader) if (each.shared_by, each.resource) == (sharers, name)]


def marked(pid):
    reader = LimitReader()
    reader.read_pressure(procfs.read_process(pid))
    return reader


def mounted(name, kind="tmpfs", flags=0, options="size=1m,nr_inodes=8,mode=777"):
    (folder := sandbox.HOME / name).mkdir()
    sandbox.as_admin(sandbox.mount, "none", folder, kind, flags, options)
    return folder


@pytest.mark.live
def test_only_descriptors_below_the_limit_count():
    pid = having_run("os.dup2(0, 100); os.dup(0)")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (16, 200))
    (limit,) = shared_by("process", "descriptors", pid)
    assert (limit.used, limit.limit) == (4, 16)
    hidden = LimitReader().read_limits(procfs.read_process(pid), None, {})
    assert "descriptors" not in [each.resource for each in hidden]


@pytest.mark.live
@pytest.mark.needs("real root")
def test_a_users_threads_are_counted_only_near_the_limit():
    pid = having_run("import threading\nfor _ in range(3): threading.Thread(target=signal.pause).start()")
    resource.prlimit(pid, resource.RLIMIT_NPROC, (500, 500))
    assert not shared_by("user", "processes", pid)
    resource.prlimit(pid, resource.RLIMIT_NPROC, (5, 500))
    (limit,) = shared_by("user", "processes", pid)
    assert (limit.used, limit.limit, limit.scope) == (4 + procfs.read_process(os.getpid()).threads, 5, "uid 1000")


@pytest.mark.live(root=True)
def test_root_has_no_limit_on_its_threads():
    pid = having_run("")
    resource.prlimit(pid, resource.RLIMIT_NPROC, (1, 1))
    assert not shared_by("user", "processes", pid)


@pytest.mark.live
def test_a_full_disk_is_named_once_by_a_masked_file():
    disk = mounted("small disk")
    code = "log, other = (open(name, 'wb', 0) for name in sys.argv[1:]); log.write(bytes(2 << 20))"
    pid = having_run(code, disk / ("ghp_" + "Zq7" * 12), disk / "other", cwd=disk)
    (space,), (inodes,) = (shared_by("file_system", name, pid) for name in ("disk_space", "inodes"))
    assert (space.used, space.limit, space.is_working_folder) == (MB, MB, False)
    assert (inodes.used, inodes.limit) == (3, 8)
    assert space.scope.startswith(f"{disk}/") and "Zq7" not in space.scope


@pytest.mark.live
def test_a_working_folder_is_marked_and_a_file_that_is_only_read_is_not_counted():
    here, other = mounted("here"), mounted("other")
    (other / "input").touch()
    (space,) = shared_by("file_system", "disk_space", having_run("file = open('../other/input')", cwd=here))
    assert (space.used, space.limit, space.scope, space.is_working_folder) == (0, MB, str(here), True)


@pytest.mark.live(root=True)
def test_a_disk_in_another_mount_namespace():
    os.mkdir("inner")
    script = "mount -t tmpfs -o size=2m none inner && cd inner && exec 3>log && echo && read never"
    child = start(["unshare", "--mount", "sh", "-c", script], **PIPES)
    read_line(child.stdout)
    assert [each.limit for each in shared_by("file_system", "disk_space", child.pid)] == [2 * MB]


@pytest.mark.live
def test_file_systems_that_cannot_fill_up_are_left_out():
    folders = mounted("fixed", flags=MS_RDONLY), mounted("endless", options="size=0,nr_inodes=0"), "/proc"
    for folder in folders:
        assert "file_system" not in [each.shared_by for each in limits_of(having_run("", cwd=folder))]


@pytest.mark.live(root=True, timeout_s=30)
@pytest.mark.needs("real root")
@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs FUSE")
def test_a_fuse_mount_that_never_answers_is_not_asked():
    os.mkdir("mute")
    server = os.open("/dev/fuse", os.O_RDWR)
    sandbox.mount("none", "mute", "fuse", options=f"fd={server},rootmode=40000,user_id=0,group_id=0")
    child = start(python("os.chdir('mute'); print(); signal.pause()"), **PIPES)
    while child.stdout not in select.select([server, child.stdout], [], [])[0]:  # answers until the child is in
        _, operation, request_id = struct.unpack_from("IIQ", os.read(server, 1 << 20))
        body = struct.pack("II56x", 7, 23) if operation == FUSE_INIT else b""
        os.write(server, struct.pack("IiQ", 16 + len(body), 0, request_id) + body)
    assert os.readlink(f"/proc/{child.pid}/cwd").endswith("/mute")
    assert "file_system" not in [each.shared_by for each in limits_of(child.pid)]


def member_of(cgroup, code):
    """It joins the cgroup, and runs `code` when it is sent a line."""
    joins = "with open(sys.argv[1], 'w') as members: members.write('0')\nprint(); input()\n"
    child = start(python(f"{joins}{code}\nprint(); signal.pause()", cgroup / "cgroup.procs"), bufsize=0, **PIPES)
    read_line(child.stdout)
    return child


def let_go(child):
    child.stdin.write(b"\n")
    read_line(child.stdout)


@pytest.mark.live(root=True)
@pytest.mark.parametrize("controller", ["pids"])
def test_a_fork_that_an_ancestors_limit_refuses(limited_cgroup):
    set_limit(limited_cgroup, {"pids.max": 1})
    (inner := limited_cgroup / "inner").mkdir()
    child = member_of(inner, "try: os.fork()\nexcept BlockingIOError: pass")
    reader = marked(child.pid)
    let_go(child)
    (limit,) = shared_by("group", "processes", child.pid, reader)
    assert (limit.used, limit.limit, limit.is_refusing) == (1, 1, True)
    assert Path(limit.scope).name == limited_cgroup.name
    assert not shared_by("group", "processes", child.pid, marked(child.pid))[0].is_refusing


@pytest.mark.live(root=True)
@pytest.mark.parametrize("controller", ["memory"])
def test_a_child_that_is_killed_for_memory(limited_cgroup):
    set_limit(limited_cgroup, {"memory.max": 64 * MB, "memory.limit_in_bytes": 64 * MB})
    if len(Path("/proc/swaps").read_text().splitlines()) > 1:
        set_limit(limited_cgroup, {"memory.swap.max": 0, "memory.swappiness": 0})
    greedy = "echo 1000 >/proc/self/oom_score_adj; exec dd if=/dev/zero of=/dev/null bs=200M count=1"
    child = member_of(limited_cgroup, f"kept = b'x' * (16 << 20); os.system({greedy!r})")
    reader = marked(child.pid)
    let_go(child)
    (limit,) = shared_by("group", "memory", child.pid, reader)
    assert (limit.limit, limit.is_refusing, limit.oom_kills) == (64 * MB, True, 1)
    assert 8 * MB < limit.used <= 64 * MB


@pytest.mark.live(root=True)
@pytest.mark.parametrize("controller", ["cpu"])
def test_a_throttled_loop(limited_cgroup):
    set_limit(limited_cgroup, {"cpu.max": "2000 100000", "cpu.cfs_quota_us": 2000})
    child = start(["sh", "-c", "while :; do :; done"])
    (limited_cgroup / "cgroup.procs").write_text(str(child.pid))
    reader, marked_s = marked(child.pid), time.monotonic()

    def throttlings():
        return int((limited_cgroup / "cpu.stat").read_text().partition("nr_throttled")[2].split()[0])

    before = throttlings()
    wait_until(lambda: throttlings() > before + 3 and time.monotonic() > marked_s + cgroup_limits.SHORTEST_SAMPLE_S)
    (limit,) = shared_by("group", "cpu", child.pid, reader)
    assert (limit.limit, limit.is_refusing) == (0.02, True)
    assert 0 < limit.stalled_share <= 1
