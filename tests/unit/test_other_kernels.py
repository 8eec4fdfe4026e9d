"""The recorded zoo, rewritten as other kernels would have shown it."""

import functools
import os
from signal import SIGHUP

import pytest
from msgspec.structs import replace

from process_triage.host.linux import waits
from process_triage.model.snapshot import Wait
from tests.unit.test_judgement_properties import HIDERS, RECORDINGS, check_only_leaks_are_killed, scenes_killed
from tests.zoo.scenes import SCENES

OPENAT = {"x86_64": 257}.get(os.uname().machine, 56)
NAMES_IN_LINUX_4 = {
    "anon_pipe_read": "pipe_wait",
    "anon_pipe_write": "pipe_wait",
    "wait_for_partner": "pipe_wait",
    "__futex_wait": "futex_wait_queue_me",
    "do_epoll_wait": "ep_poll",
    "do_select": "poll_schedule_timeout.constprop.11",
    "do_sys_poll": "poll_schedule_timeout.constprop.11",
}


def with_waits(snapshot, rewrite):
    details = {
        pid: replace(one, waits=one.waits and tuple(map(rewrite, one.waits))) for pid, one in snapshot.details.items()
    }
    return replace(snapshot, details=details)


def hiding(snapshot, fact):
    return replace(snapshot, machine=replace(snapshot.machine, hidden_facts=(*snapshot.machine.hidden_facts, fact)))


def call_of(wait):
    if wait.kind == "fifo":
        return [OPENAT, waits.AT_FDCWD, 0x7F00, os.O_WRONLY * wait.is_writing, 0, 0, 0]
    return [(waits.WRITE_CALLS if wait.is_writing else waits.READ_CALLS)[0], wait.fd, 0x7F00, 1, 0, 0, 0]


def linux_4(snapshot):
    def rewrite(wait):
        name = NAMES_IN_LINUX_4.get(wait.channel, wait.channel)
        if name == "pipe_wait":
            return waits.wait_in(name, call_of(wait), [])
        return replace(wait, channel=name, kind=waits.kind_of(name)) if name else wait  # its call is the same

    return with_waits(snapshot, rewrite)


def linux_4_with_yama(snapshot):
    def rewrite(wait):
        return waits.wait_in(NAMES_IN_LINUX_4.get(wait.channel, wait.channel), [], []) if wait.channel else wait

    return with_waits(snapshot, rewrite)


def without_wchan(snapshot):
    return hiding(with_waits(snapshot, lambda wait: Wait("", kind="unknown") if wait.channel else wait), "waits")


def without_signal_masks(snapshot):
    table = [replace(row, ignored_signals=0, caught_signals=0) for row in snapshot.processes]
    return hiding(HIDERS["handled_signals"](replace(snapshot, processes=table), snapshot.details), "signals")


def gvisor(snapshot):
    snapshot = replace(snapshot, processes=[replace(row, forked_without_exec=False) for row in snapshot.processes])
    absent = ("pss_kb", "since_last_run_s", "has_timer", "unix sockets", "locks")
    snapshot = functools.reduce(lambda so_far, fact: HIDERS[fact](so_far, so_far.details), absent, snapshot)
    return without_wchan(without_signal_masks(snapshot))


KERNELS = [linux_4, linux_4_with_yama, without_wchan, without_signal_masks, gvisor]
FIFO_SCENE = "waiting_to_open_a_named_fifo"


@pytest.mark.parametrize("kernel", KERNELS)
def test_nothing_wanted_is_killed(kernel):
    for recording in RECORDINGS:
        check_only_leaks_are_killed(recording, kernel(recording.snapshot))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_job_that_went_back_to_its_fifo_during_the_sample_is_not_killed(kernel):
    recording = next(each for each in RECORDINGS if FIFO_SCENE in each.members)
    (pid,), snapshot = recording.members[FIFO_SCENE], recording.snapshot
    snapshot = replace(snapshot, cpu_used_s=snapshot.cpu_used_s | {pid: 0.0001})
    assert FIFO_SCENE not in scenes_killed(recording, kernel(snapshot))


def test_linux_4_misses_no_leak_where_system_calls_can_be_read():
    for recording in RECORDINGS:
        found = scenes_killed(recording, linux_4(recording.snapshot))
        assert {name for name in scenes_killed(recording) - found if SCENES[name].is_leak} == set()


def test_without_signal_masks_nothing_is_killed_that_nohup_would_have_saved():
    for recording in RECORDINGS:
        table = [replace(row, ignored_signals=1 << (SIGHUP - 1)) for row in recording.snapshot.processes]
        under_nohup = replace(recording.snapshot, processes=table)
        assert scenes_killed(recording, without_signal_masks(under_nohup)) <= scenes_killed(recording, under_nohup)
