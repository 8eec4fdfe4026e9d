"""Real processes that use up real limits, each beside a twin that uses little."""

import os
from pathlib import Path

import pytest

from tests.support import cli, processes, sandbox
from tests.support.cgroups import set_limit
from tests.support.processes import PIPES, program, read_line, ready, start
from tests.support.warm_cli import pt

pytestmark = pytest.mark.live

MB = 2**20
READY = "\nprint('ready'); signal.pause()"
WATCHES = """
import ctypes
libc = ctypes.CDLL(None)
def watch(count):
    instance = libc.inotify_init1(os.O_CLOEXEC)
    for number in range(count):
        os.makedirs(folder := f"watched/{os.getpid()}/{instance}/{number}")
        assert libc.inotify_add_watch(instance, folder.encode(), 2) > 0
"""
DELETES = """
log = open(sys.argv[1], "wb", buffering=0)
os.posix_fallocate(log.fileno(), 0, int(sys.argv[2]) * 2**20)
"""


def having_run(name, code, *arguments):
    return ready(program(name, code + READY, *arguments))


def resource(name, *flags):
    reply = pt("agent", "pressure", "--sample", "0.1", *flags, expect=0)
    return next(each for each in reply["resources"] if each["name"] == name)


def holders(use):
    return [(holder["pid"], holder["used"]) for holder in use["holders"]]


def words_of(*arguments):
    return " ".join(pt(*arguments, "--sample", "0.1", expect=0).stdout.split())


def why_running_out(pid):
    return pt("why", pid, "--format", "json", "--sample", "0.1", expect=0)["running_out"]


def lower_inotify_limit(name, limit):
    """In a user namespace of this test's own, where the kernel enforces it."""
    uid = os.getuid()
    sandbox.check_call(sandbox.libc.unshare(sandbox.CLONE_NEWUSER), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    for kind in ("uid", "gid"):
        Path(f"/proc/self/{kind}_map").write_text(f"{uid} {uid} 1")
    Path(f"/proc/sys/user/max_inotify_{name}").write_text(str(limit))


def test_every_resource_is_there_with_its_largest_holder():
    large = having_run("cache.py", f"block = b'x' * {150 * MB}")
    reply = pt("agent", "pressure", "--sample", "0.1", expect=0)
    uses = {each["name"]: each for each in reply["resources"]}
    assert list(uses) == ["memory", "deleted_files", "inotify_watches", "inotify_instances", "descriptors", "processes"]
    top = next(each for each in uses["memory"]["holders"] if each["pid"] not in (1, os.getpid()))  # forks of pytest
    assert (top["pid"], top["cmd_short"], uses["memory"]["unit"]) == (large, "python cache.py", "MB")
    assert 150 < top["used"] < uses["memory"]["used"] < uses["memory"]["limit"]
    assert uses["inotify_watches"]["used"] == 0 < uses["inotify_watches"]["limit"]
    assert max(map(len, pt("pressure", "--sample", "0.1").stdout.splitlines())) <= 80


def test_a_daemon_that_takes_nearly_every_watch_is_named_everywhere():
    lower_inotify_limit("watches", 1000)
    modest = having_run("editor.py", f"{WATCHES}watch(20)")
    assert "Running out of inotify" not in words_of()
    # Its forked worker holds the same instance, and no more watches.
    greedy = having_run("indexer.py", f"{WATCHES}watch(900); watch(50); os.fork() or signal.pause()")
    use = resource("inotify_watches")
    assert (use["used"], use["limit"], holders(use)) == (970, 1000, [(greedy, 950), (modest, 20)])
    sentence = f"Running out of inotify watches: 970 of 1,000 (97%) for user 1000. python indexer.py (PID {greedy})"
    assert sentence in words_of() and sentence in words_of("why", greedy) and sentence in words_of("pressure")
    assert why_running_out(modest) == []
    pt("watch", "--once", "--sample", "0.1", "--metrics-file", "pt.prom", expect=0)
    samples = Path("pt.prom").read_text().splitlines()
    assert 'pt_resource_used{resource="inotify_watches"} 970' in samples
    assert 'pt_resource_limit{resource="inotify_watches"} 1000' in samples


def test_workers_share_an_inherited_instance_but_not_ones_that_only_look_the_same():
    adds = "import ctypes; libc = ctypes.CDLL(None); add = lambda: libc.inotify_add_watch(libc.inotify_init(), b'.', 2)"
    forks = "for _ in range(3): os.fork() or (os.write(1, b'%r\\n' % [{}]), signal.pause())"
    for own, expected in (("", 1), ("add()", 4)):
        parent = start(processes.python(f"{adds}\n{'' if own else 'add()'}\n{forks.format(own)}"), **PIPES)
        for _ in range(3):
            read_line(parent.stdout)
        parent.wait()
        assert resource("inotify_watches")["used"] == expected


def test_clean_gives_back_the_instances_that_pressure_says():
    lower_inotify_limit("instances", 20)
    owned = having_run("editor.py", f"{WATCHES}for _ in range(4): watch(0)")
    left = processes.stdio_server(f"{WATCHES}for _ in range(15): watch(0){READY}")
    assert resource("inotify_instances")["freed_by_clean"] == 0  # it is too young for a plain `pt clean`
    use = resource("inotify_instances", "--min-age", "0")
    assert (use["used"], use["limit"], use["freed_by_clean"]) == (19, 20, 15)
    assert holders(use) == [(left, 15), (owned, 4)]
    pt("clean", *cli.QUICK, "--yes", "--settle", "0", expect=0)
    assert resource("inotify_instances")["used"] == 4


def test_descriptors_count_against_each_processs_own_limit():
    opens = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({0}, {0}))\nfor _ in range({1}): os.dup(0)"
    roomy = having_run("server.py", opens.format(1000, 497))
    having_run("sandboxed.py", opens.format(3, 0))
    assert "Running out of descriptors" not in words_of()
    tight = having_run("leaky.py", opens.format(100, 94))
    use = resource("descriptors")
    assert (use["used"], use["limit"], holders(use)[:2]) == (97, 100, [(tight, 97), (roomy, 500)])
    sentence = f"Running out of descriptors: python leaky.py (PID {tight}) holds 97 of 100 (97%)."
    assert sentence in words_of()
    assert (why_running_out(tight), why_running_out(roomy)) == ([sentence], [])


def test_a_deleted_file_counts_once_and_is_freed_only_with_its_last_holder():
    (disk := sandbox.HOME / "disk").mkdir()
    sandbox.as_admin(sandbox.mount, "none", disk, "tmpfs", 0, "size=220m,mode=777")
    twin = having_run("twin.py", f"{DELETES}os.posix_fallocate(os.memfd_create('x'), 0, 2**23)", "disk/kept.log", "10")
    holder = having_run("server.py", f"{DELETES}os.unlink(sys.argv[1]); os.dup(log.fileno())", "disk/app.log", "200")
    with open(f"/proc/{holder}/fd/3", "rb") as same_file:
        left = processes.leak(stdin=same_file)
    use = resource("deleted_files", "--min-age", "0")
    assert holders(use)[:2] == [(holder, 200), (left, 200)] and twin not in dict(holders(use))
    assert (use["used"], use["limit"], use["freed_by_clean"]) == (200, 210, 0)
    assert use["holders"][0]["path"] == f"{disk}/app.log"
    assert "200 MB of 210 MB (95%)" in words_of()
    (sentence,) = why_running_out(holder)
    assert "holds 200 MB in deleted files" in sentence and f"{disk}/app.log" in sentence and "10 MB is free" in sentence
    assert why_running_out(twin) == []


@pytest.mark.needs("real root")
def test_a_parent_is_named_for_the_children_that_fill_its_users_limit():
    forks = "import resource\nfor _ in range(57): os.fork() or signal.pause()\n"
    parent = having_run("spawner.py", forks + "resource.setrlimit(resource.RLIMIT_NPROC, (64, 64))")
    use = resource("processes")
    assert (use["limit"], use["scope"], holders(use)[0]) == (64, "user 1000", (parent, 58))
    assert 58 < use["used"] < 64 and "Running out of processes" in why_running_out(parent)[0]


@pytest.mark.live(root=True)
@pytest.mark.needs("real root")
@pytest.mark.parametrize("controller", ["memory"])
def test_a_cgroup_stands_for_memory_only_when_it_is_nearly_full(limited_cgroup):
    joins = f"open('{limited_cgroup}/cgroup.procs', 'w').write('0'); block = b'x' * {187 * MB}"
    set_limit(limited_cgroup, dict.fromkeys(("memory.max", "memory.limit_in_bytes"), 400 * MB))
    service = having_run("service.py", joins)
    assert limited_cgroup.name not in resource("memory")["scope"]
    set_limit(limited_cgroup, dict.fromkeys(("memory.max", "memory.limit_in_bytes"), 200 * MB))
    use = resource("memory")
    assert limited_cgroup.name in use["scope"]
    assert (use["limit"], list(dict(holders(use)))) == (200, [service])
