"""Limits from folders of files in the kernel's formats, for the cgroup layouts that one machine cannot all have."""

import pytest

from process_triage.host.linux.cgroup_limits import CgroupLimits
from process_triage.host.linux.mounts import parse_mountinfo
from process_triage.model.limits import Limit

MEMBERSHIP = b"0::/app.slice/web.service\n"
PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total=9000000\nfull avg10=0.00 avg60=0.00 avg300=0.00 total={}"


class Hierarchy:
    def __init__(self, folder, kind="cgroup2 cgroup2 rw", root="/"):
        self.folder, self.now_s = folder, 0.0
        mounts = parse_mountinfo(f"30 24 0:26 {root} {folder} rw,nosuid shared:4 - {kind}\n".encode())
        self.limits = CgroupLimits(mounts, lambda: self.now_s)

    def write(self, path, files):
        (self.folder / path).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.folder / path / name).write_text(f"{text}\n")

    def after_a_second(self, path="", changes=None, membership=MEMBERSHIP):
        self.limits.mark(membership)
        self.write(path, changes or {})
        self.now_s += 1
        return list(self.limits.read(membership))


@pytest.fixture
def v2(tmp_path):
    hierarchy = Hierarchy(tmp_path)
    unlimited = {"pids.max": "max", "memory.max": "max", "memory.high": "max", "cpu.max": "max 100000"}
    hierarchy.write("app.slice", unlimited)
    hierarchy.write("app.slice/web.service", unlimited)
    return hierarchy


def test_what_is_unlimited_or_of_unknown_use_is_left_out(v2):
    v2.write("app.slice", {"pids.max": 5, "memory.max": 4096, "memory.current": 4096})
    assert v2.after_a_second() == []


def test_the_limit_with_least_room_is_the_tightest(v2):
    v2.write("app.slice", {"pids.max": 100, "pids.current": 100, "pids.events": "max 3"})
    v2.write("app.slice/web.service", {"pids.max": 10, "pids.current": 2, "pids.events": "max 0"})
    found = v2.after_a_second("app.slice", {"pids.events": "max 4"})
    assert found == [Limit("processes", 100, 100, "/app.slice", "group", is_refusing=True)]


@pytest.mark.parametrize(("changed", "is_refusing"), [("memory.events.local", True), ("memory.events", False)])
def test_memory_without_its_cache_and_without_a_siblings_hits(v2, changed, is_refusing):
    events = "low 0\nhigh {}\nmax 0\noom 0\noom_kill 2"
    stat = "anon 500\nfile 400\nshmem 100\ninactive_file 200\nactive_file 100\nslab_reclaimable 50"
    v2.write("app.slice", {"memory.max": 2000, "memory.high": 1000, "memory.current": 990, "memory.stat": stat})
    v2.write("app.slice", dict.fromkeys(("memory.events", "memory.events.local"), events.format(7)))
    v2.write("app.slice", {"memory.pressure": PRESSURE.format(100_000)})
    found = v2.after_a_second("app.slice", {changed: events.format(9), "memory.pressure": PRESSURE.format(700_000)})
    assert found == [Limit("memory", 640, 1000, "/app.slice", "group", is_refusing, 0.6, oom_kills=2)]


def test_the_quota_that_throttles_is_the_tightest(v2):
    stat = "usage_usec {}\nnr_periods 50\nnr_throttled {}\nthrottled_usec {}"
    v2.write("app.slice", {"cpu.max": "200000 100000", "cpu.stat": stat.format(0, 0, 0)})
    v2.write("app.slice/web.service", {"cpu.max": "50000 100000", "cpu.stat": stat.format(0, 0, 0)})
    found = v2.after_a_second("app.slice", {"cpu.stat": stat.format(2_000_000, 10, 3_000_000)})
    assert found == [Limit("cpu", 2.0, 2.0, "/app.slice", "group", is_refusing=True, stalled_share=1.0)]


def test_without_a_mark_old_hits_do_not_count(v2):
    v2.write("app.slice", {"cpu.max": "50000 100000", "cpu.stat": "usage_usec 9\nnr_throttled 9\nthrottled_usec 9"})
    assert list(v2.limits.read(MEMBERSHIP)) == [Limit("cpu", None, 0.5, "/app.slice", "group")]


def test_a_container_that_has_only_its_own_v1_cgroup_mounted(tmp_path):
    v1 = Hierarchy(tmp_path, "cgroup cgroup rw,memory", root="/docker/ab")
    stat = "total_cache 900\ntotal_inactive_anon 60\ntotal_active_anon 40"
    v1.write("", {"memory.limit_in_bytes": 1000, "memory.stat": stat, "memory.oom_control": "under_oom 1"})
    v1.write("job", {"memory.limit_in_bytes": 9223372036854771712, "memory.stat": stat})
    found = v1.after_a_second(membership=b"4:memory:/docker/ab/job\n0::/\n")
    assert found == [Limit("memory", 100, 1000, "/docker/ab", "group", is_refusing=True)]
    assert v1.after_a_second(membership=b"4:memory:/docker/abc\n") == []


def test_a_cgroup_outside_the_namespace_does_not_get_its_limits(v2):
    v2.write("", {"pids.max": 5, "pids.current": 5})
    assert v2.after_a_second(membership=b"0::/../other\n") == []
