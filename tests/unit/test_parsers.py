"""Our own parsers give the right value for real input, and survive any other."""

import struct
from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from process_triage.host.linux import (
    cgroup_files,
    connections,
    file_locks,
    limits,
    mounts,
    netlink,
    procfs,
    sockets,
    systemd,
    waits,
)
from process_triage.host.masking import mask_and_cut
from process_triage.host.stacks import java_dump, python_dump
from process_triage.judge.selection import names_match
from process_triage.model.patterns import longest_literal
from process_triage.model.runtime import SystemThread
from process_triage.options import parse_duration_s, parse_size_mb

FUTEX, FUTEX_WAITV = waits.FUTEX_CALL, 449
STAT_TAIL = (
    b" S 1 20 30 0 -1 4194368 0 0 0 0 7 3 2 1 20 0 1 0 4242 1000 55 1 0 0 0 0 0 0 0 1 65536 0 0 0 17 0 0 0 0 0 0"
    b" 0 0 0 0 0 0 0 768\n"
)
TCP = b"header\n 0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 1000 0 555 1\n"
LOCKS = b"1: FLOCK  ADVISORY  WRITE 10 00:2a:5 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 11 00:2a:5 0 EOF\n"
MAPS = b"7f00-7f01 rw-s 00000000 00:2a 77   /tmp/my file\n7f01-7f02 rw-p 00000000 00:2a 78   /tmp/private\n"
STATUS = b"SigIgn:\t0000000000001000\nSigCgt:\t0000000380000202\n"
SCHED = b"x (1, #threads: 1)\n---\nse.exec_start      :   1500.250000\n"
DIAG = struct.pack("IHHII", 48, 20, 0, 0, 0) + struct.pack("BBBxI8x", 1, 1, 1, 9)
DIAG += struct.pack("HHI", 8, sockets.PEER, 0) + struct.pack("HHB3x", 5, sockets.SHUTDOWN, 3)
JCMD = b'7:\n"main" #1 [8] prio=5 nid=8 waiting\n   java.lang.Thread.State: BLOCKED\n\tat A.b(java.base@21/A.java:4)\n'
PY_SPY = b'[{"thread_id": 1, "os_thread_id": 7, "frames": [{"name": "f", "filename": "a.py", "line": 2}]}]'
PARSERS = [
    (python_dump.parse_py_spy, PY_SPY),
    (lambda raw: java_dump.parse_thread_print(raw.decode(errors="replace"), {}), JCMD),
    (procfs.parse_stat, b"5 (x)" + STAT_TAIL),
    (procfs.parse_exit_code, b"5 (x)" + STAT_TAIL),
    (procfs.parse_cmdline, b"a\0b\0"),
    (procfs.parse_cgroup, b"1:name=systemd:/a\n0::/\n"),
    (procfs.parse_maps, MAPS),
    (procfs.parse_shared_addresses, MAPS),
    (procfs.parse_handled_signals, STATUS),
    (procfs.parse_sched, SCHED),
    (lambda raw: procfs.parse_environ(raw, frozenset([b"A"])), b"A=1\0B=2\0"),
    (lambda raw: procfs.numbers_after(raw, b"flags", 8), b"pos:\t0\nflags:\t02004002\n"),
    (lambda raw: sockets.parse_net_table(raw, "tcp"), TCP),
    (sockets.parse_unix_diag, DIAG),
    (file_locks.parse_locks, LOCKS),
    (file_locks.parse_held_locks, LOCKS),
    (connections.parse_tcp_diag, struct.pack("IHHII", 88, 20, 0, 0, 0) + b"\2" * 72),
    (connections.parse_tcp_info, b"\1" * 160),
    (limits.parse_limits, b"Limit\nMax processes   63   70   processes\nMax open files   1024   4096   files\n"),
    (mounts.parse_mountinfo, b"37 36 0:33 / /my\\040disk rw,relatime shared:1 - ext4 /dev/sda rw\n"),
    (cgroup_files.parse_cgroup_paths, b"1:cpu,cpuacct:/a\n0::/\n"),
    (cgroup_files.parse_amount, b"4096\n"),
    (cgroup_files.parse_counts, b"high 0\nmax 12\n"),
    (cgroup_files.parse_cpu_max, b"50000 100000\n"),
    (cgroup_files.parse_full_stall_s, b"some avg10=0.00 total=9\nfull avg10=0.00 total=7\n"),
    (waits.parse_syscall, b"0 0x3 0x7f 0x1 0x0 0x0 0x0 0x7f 0x7f\n"),
    (lambda raw: systemd.parse_show(raw.decode(errors="replace")), b"MainPID=5\nControlGroup=/a.service\n"),
]


@pytest.mark.parametrize(("parse", "sample"), PARSERS)
@given(noise=st.binary(max_size=40), start=st.integers(0, 160), length=st.integers(0, 160))
def test_damaged_input_gives_the_usual_type_or_none(parse, sample, noise, start, length):
    parsed = parse(sample[:start] + noise + sample[start + length :])
    assert parsed is None or type(parsed) is type(parse(sample))


@given(st.binary(max_size=15))
def test_any_name_leaves_the_fields_of_stat_in_place(name):
    process = procfs.parse_stat(b"5 (" + name + b")" + STAT_TAIL)
    assert (process.pid, process.ppid, process.pgid, process.sid, process.start_stamp) == (5, 1, 20, 30, 4242)
    assert (process.cpu_s, process.reaped_cpu_s, process.rss_bytes) == (0.1, 0.03, 55 * procfs.PAGE_BYTES)
    assert (process.ignores(1), process.catches(17), process.forked_without_exec) == (True, True, True)


def test_real_samples():
    assert procfs.parse_exit_code(b"5 (x)" + STAT_TAIL) == 3
    assert procfs.parse_cgroup(b"1:name=systemd:/a\n0::/\n") == "/a"
    assert procfs.parse_maps(MAPS) == [procfs.Mapping(77, "/tmp/my file")]
    assert procfs.parse_shared_addresses(MAPS) == [range(0x7F00, 0x7F01)]
    assert procfs.parse_handled_signals(STATUS) == ("SIGINT", "SIGUSR1", "SIGRT")
    assert procfs.parse_sched(SCHED) == 1.5
    assert procfs.parse_environ(b"A=1\0SECRET=2\0", frozenset([b"A"])) == {"A": "1"}
    assert list(map(astuple, sockets.parse_net_table(TCP, "tcp"))) == [
        ("tcp", ("0100007F", 8080), ("00000000", 0), sockets.LISTEN, 555, 1000, 0, 0, 0, 0)
    ]
    assert list(map(astuple, sockets.parse_unix_diag(DIAG))) == [(9, False, 1, "", 0, (), 3, None, None, None, ())]
    assert file_locks.parse_locks(LOCKS) == {11: (10,)}


def test_a_socket_list_that_broke_off_is_unknown():
    assert [kind for kind, _ in netlink.messages(DIAG + DIAG[:-4])] == [20, netlink.NLMSG_ERROR]


@pytest.mark.parametrize(
    ("sent_ms", "received_ms", "ack_ms", "packets_in", "sent_last"),
    [
        (500, 900, 460, 3, True),
        (900, 500, 500, 3, False),
        (900, 900, 900, 0, True),
        (900, 900, 900, 3, False),
        (900, 900, 860, 3, True),  # the question's delayed ACK
        (90_000, 90_000, 15_000, 3, False),  # the answer to a keep-alive probe
    ],
)
def test_who_spoke_last(sent_ms, received_ms, ack_ms, packets_in, sent_last):
    raw = connections.TCP_TIMES.pack(sent_ms, received_ms, ack_ms, 100, 100, packets_in, 2)
    assert connections.parse_tcp_info(raw).sent_last is sent_last


def test_addresses():
    assert connections.address_text(("0100007F", 80)) == "127.0.0.1:80"
    assert connections.address_text((sockets.IPV6_LOOPBACK, 80)) == "[::1]:80"


def test_a_cut_never_exposes_the_start_of_a_secret():
    argv, is_cut = mask_and_cut(["x" * 2030 + " ghp_" + "a" * 36 + " " + "y" * 9000])
    assert is_cut
    assert "ghp_a" not in argv[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (90, 90), (0.5, 0.5), ("90s", 90), ("10M", 600), ("2h", 7200), ("1d", 86400), (" 1h 30m ", 5400)],
)
def test_durations(text, seconds):
    assert parse_duration_s(text) == seconds


@pytest.mark.parametrize(("text", "mb"), [("512", 512), (2.5, 2.5), ("512MB", 512), ("1.5 GiB", 1536), ("2g", 2048)])
def test_sizes(text, mb):
    assert parse_size_mb(text) == mb


@pytest.mark.parametrize("parse", [parse_duration_s, parse_size_mb])
@pytest.mark.parametrize("text", ["", "-1", "1h30", "nan", "inf", "1,5", "1.2.3", "1 0", "m", "1e3", "9" * 100_000])
def test_what_is_neither_is_refused(parse, text):
    with pytest.raises(ValueError, match="write"):
        parse(text)


@pytest.mark.parametrize("parse", [parse_duration_s, parse_size_mb])
@given(st.text() | st.text("0123456789. smhdgbi"))
def test_any_text_is_a_finite_amount_or_refused(parse, text):
    with suppress(ValueError):
        assert 0 <= parse(text) < float("inf")


@given(st.text("ab*?[]!", max_size=7), st.text("ab[]", max_size=6))
def test_skipping_a_glob_by_its_literal_part_agrees_with_fnmatch(pattern, text):
    assert (longest_literal(pattern) in text and fnmatchcase(text, pattern)) == fnmatchcase(text, pattern)


@pytest.mark.parametrize(
    ("names", "patterns", "exclusions", "is_kept"),
    [
        (["containerd-shim"], ["containerd-shim"], ["containerd"], True),
        (["containerd"], ["containerd-shim"], ["containerd"], False),
        (["containerd-shim", "containerd"], ["containerd-shim"], ["containerd"], False),
        (["node"], ["node"], ["node"], False),
        (["Node"], ["no?E"], [], True),
        (["python", "/srv/node/bin/python"], ["node"], [], False),
        (["python", "/srv/node/bin/python"], ["/srv/node"], [], True),
    ],
)
def test_patterns(names, patterns, exclusions, is_kept):
    assert names_match(names, patterns, exclusions) == is_kept


@pytest.mark.parametrize(
    ("channel", "call", "facts"),
    [
        ("anon_pipe_write", [1, 4, 0, 0, 0, 0, 0], {"kind": "pipe", "fd": 4, "is_writing": True, "has_timeout": False}),
        ("pipe_read", [], {"kind": "pipe", "fd": None, "is_writing": False, "call_is_hidden": True}),
        ("sock_alloc_send_pskb", [], {"kind": "socket", "is_writing": True}),
        ("wait_woken", [], {"kind": "stream", "is_writing": False}),
        (
            "futex_wait",
            [FUTEX, 0x7F00, 137, 0, 0, 0, 0],
            {"has_timeout": False, "is_private": True, "is_shared": False},
        ),
        (
            "futex_wait",
            [FUTEX, 0x7F00, 9, 0, 0x7FFF, 0, 0],
            {"has_timeout": True, "is_private": False, "is_shared": True},
        ),
        ("futex_wait_multiple", [FUTEX_WAITV, 0x1000, 1, 0, 0, 0, 0], {"has_timeout": None, "is_shared": None}),
        ("ep_poll", [], {"kind": "events", "is_event_loop": True, "has_timeout": None}),
        ("do_select", [-1, 0, 0, 0, 0, 0, 0], {"polls_only": "nothing", "has_timeout": None}),
        ("wait_for_partner", [0, 0xFFFFFF9C, 0x7F00, 0o1101, 0, 0, 0], {"kind": "fifo", "is_writing": True}),
        ("do_wait", [], {"kind": "child", "has_timeout": False, "call_is_hidden": False}),
        ("do_wait_intr_irq", [], {"kind": "other", "has_timeout": None}),
    ],
)
def test_the_kernels_names_become_neutral_waits(channel, call, facts):
    wait = waits.wait_in(channel, call, [range(0x7F00, 0x7F01)])
    assert {name: getattr(wait, name) for name in facts} == facts


def test_a_newer_jvm_gives_its_thread_ids_in_decimal():
    (thread,) = java_dump.parse_thread_print(JCMD.decode(), {8: SystemThread(4008, "lock")})
    assert (thread.thread_id, thread.frames, thread.doing) == (4008, ("A.b (A.java:4)",), "acquires")
