"""Makes sure that something happens while pt takes its sample, however busy the machine is."""

import time

import psutil

from tests.support.processes import wait_until

_sleep = time.sleep


def in_every_sample(action):
    """From now on, each pause of pt's lasts until `action` returns. It holds in this process and for `warm_cli`."""

    def sleep(seconds):
        time.sleep = _sleep  # the action may poll
        _sleep(seconds)
        action()
        time.sleep = sleep

    time.sleep = sleep


def keep_at_work(pid):
    """For a process that works in a loop: it goes round at least once in every pause."""
    process = psutil.Process(pid)

    def progress():
        return process.num_ctx_switches().voluntary + round(100 * sum(process.cpu_times()[:2]))

    def let_it_work():
        before = progress()
        wait_until(lambda: progress() >= before + 2, f"PID {pid} to work")

    in_every_sample(let_it_work)
    return pid
