"""Processes that are born during a kill, and resemble the family's children without being any."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.cli import PT
from tests.support.processes import (
    STUBBORN,
    alive,
    held_still,
    leak,
    number_next_process,
    orphan,
    others_alive,
    python,
    read_line,
    start,
    wait_for_exit,
    wait_until,
)

pytestmark = pytest.mark.live
SLEEP = ["sleep", "600"]


def begin_killing(pid):
    running = start([PT, "agent", "apply", "--yes", "--pids", str(pid), "--sample", "0", "--grace", "10m"])
    wait_until(Path("termed").exists)
    return running


def finish(running, survivor):
    os.kill(survivor, signal.SIGKILL)
    assert running.wait() == 2


@pytest.mark.parametrize("is_orphan", [True, False])
def test_a_dead_output_that_others_hold_marks_nobody_as_family(is_orphan):
    drain, output = os.pipe()
    launch = orphan if is_orphan else lambda *command, **options: start(*command, **options).pid
    target = launch(python(STUBBORN), stdout=output, start_new_session=True)
    read_line(drain)
    os.close(drain)
    running = begin_killing(target)
    bystander = launch(SLEEP, stdout=output)
    finish(running, target)
    assert alive(bystander)


def test_a_dead_output_that_only_the_family_holds_marks_its_runaway_child():
    on_term = "os._exit(0) if os.fork() else os.setsid()"
    target = leak(f"signal.signal(15, lambda *_: {on_term}); print('ready')\nwhile True: signal.pause()")
    assert start([PT, "agent", "apply", "--yes", "--pids", str(target), "--grace", "0.5"]).wait() == 2
    assert others_alive() == set()


def test_a_new_group_under_the_familys_old_number_is_a_stranger():
    top = leak(f"if os.fork(): signal.pause()\nos.setsid(); {STUBBORN}", start_new_session=True)
    running = begin_killing(top)
    wait_for_exit(top)

    def stranger_has_the_number():
        number_next_process(top - 1)  # for the launcher
        stranger = orphan(SLEEP, start_new_session=True)
        if stranger != top:
            os.kill(stranger, signal.SIGKILL)
            wait_for_exit(stranger)
        return stranger == top

    with held_still(running.pid):
        wait_until(stranger_has_the_number)
    finish(running, top + 1)
    assert alive(top)
