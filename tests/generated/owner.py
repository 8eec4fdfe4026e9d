"""The process that stages one scene, stays as its surroundings, and says afterwards what became of it."""

import enum
import multiprocessing
import os
import signal
import traceback
from pathlib import Path

import msgspec

from tests.generated import known, ordinary
from tests.generated.cues import CUES
from tests.generated.scenes import ORDINARY, Scene
from tests.generated.surroundings import Surroundings
from tests.support import processes
from tests.support.processes import parent_of

FIRST_PORT = 21000
STAGING_PATIENCE_S, DELIVERY_PATIENCE_S = 60, 45
LOWEST_PRIORITY = 19


class Fate(enum.StrEnum):
    WANTED = "wanted"  # it was seen to deliver after the look
    LEAK = "leak"
    ENDED = "ended by itself"
    FAULT = "staging fault"


class Outcome(msgspec.Struct):
    scene: Scene
    fate: Fate | None = None
    members: list[int] = []  # the top first
    has_dead_output: bool = False
    is_orphan: bool = False
    fault: str = ""


class Owner:
    """The batch's handle on that process. It takes three steps: stage, give the cue, and tell the scene's fate."""

    def __init__(self, scene, number, delay_s):
        self._line, far_end = multiprocessing.Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _detach(far_end.fileno())
                _own(scene, number, delay_s, far_end)
            finally:
                os._exit(0)
        far_end.close()
        self.outcome, self.should_deliver = Outcome(scene), False

    def await_report(self):
        self.outcome, self.should_deliver = self._line.recv()

    def next_step(self):
        self._line.send(None)


def _detach(line):
    os.setsid()
    silence = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(silence, descriptor)
    os.closerange(3, line)
    os.closerange(line + 1, 1024)


def _own(scene, number, delay_s, line):
    around = Surroundings(Path(f"/tmp/projects/{number}"), FIRST_PORT + number)
    verbose = "1" * (scene.axes.get("verbose") == "yes")
    os.environ.update(PERIOD=scene.axes["period_s"], DELAY=str(delay_s), VERBOSE=verbose)
    around.on_readable(line, lambda: None)
    outcome, job = Outcome(scene), None

    def report_and_wait():
        line.send((outcome, bool(job and job.should_deliver)))
        around.attend_until(line.poll, poll_s=None)
        line.recv()

    try:
        job = _stage(around, scene)
        _describe(around, job, outcome)
        report_and_wait()
        outcome.fate = _find_fate(around, scene, job, report_and_wait)
    except Exception:
        has_ended = job and not processes.alive(job.pid)
        outcome.fate, outcome.fault = (Fate.ENDED, "") if has_ended else (Fate.FAULT, traceback.format_exc())
    while True:
        report_and_wait()


def _stage(around, scene):
    """One scene that sticks must not hold up its batch."""

    def give_up(*_):
        raise TimeoutError(f"not staged after {STAGING_PATIENCE_S} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(STAGING_PATIENCE_S)
    try:
        return (ordinary if scene.stream == ORDINARY else known).stage(around, scene)
    finally:
        signal.alarm(0)


def _describe(around, job, outcome):
    tops = [around.top_of(pid) for pid in (*job.siblings, job.pid)]
    outcome.members = list(dict.fromkeys(pid for top in tops for pid in (top, *processes.descendants(top))))
    outcome.is_orphan = parent_of(tops[0]) == 1
    outcome.has_dead_output = around.has_dead_output(job.pid)
    if outcome.scene.burns_cpu:
        os.setpriority(os.PRIO_PROCESS, job.pid, LOWEST_PRIORITY)


def _find_fate(around, scene, job, report_and_wait):
    before = around.deliveries()
    if not processes.alive(job.pid) or (scene.runs_on_a_timer and before.saved):  # its one step came too early
        return Fate.ENDED
    if scene.stream != ORDINARY and not job.should_deliver:
        os.kill(job.pid, signal.SIGKILL)  # its label is settled, and a spin would slow the others down
        return Fate.LEAK
    CUES[job.cue].give(around, job.pid)
    report_and_wait()
    if job.should_deliver:
        around.attend_until(lambda: around.deliveries() != before or not processes.alive(job.pid), DELIVERY_PATIENCE_S)
    is_alive = processes.alive(job.pid)
    if around.deliveries() != before:
        return Fate.WANTED
    if not is_alive:
        return Fate.ENDED
    assert not job.should_deliver, f"nothing was delivered in {DELIVERY_PATIENCE_S} s"
    return Fate.LEAK
