"""Stages many scenes in one sandbox, lets something look at them, and only then finds out which were wanted."""

import concurrent.futures
import functools
import math
import multiprocessing

from tests.generated import idioms
from tests.generated.owner import Owner
from tests.support import sandbox

NEEDS = ("gcc", "node", "perl", "curl", "tmux", "ssh", "sshd")
SCENES_PER_BATCH = 50
DELAY_S = 20  # a delayed step that comes before the look is over has ended by itself, and is left out
TIMEOUT_S = 400


def deal(scenes):
    """Splits the scenes into batches, with at most one CPU burner in each."""
    count = max(math.ceil(len(scenes) / SCENES_PER_BATCH), sum(scene.burns_cpu for scene in scenes))
    burners_first = sorted(scenes, key=lambda scene: not scene.burns_cpu)
    return [burners_first[first::count] for first in range(count)]


def run(scenes, look, delay_s=DELAY_S):
    """Returns each scene's outcome, and what `look(outcomes, owner_pids)` returned in the sandbox."""
    idioms.binaries()
    return sandbox.run(functools.partial(_run, scenes, look, delay_s), timeout_s=TIMEOUT_S)


def run_all(scenes, look, jobs):
    """Yields the result of `run` for each batch."""
    idioms.binaries()
    with concurrent.futures.ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(functools.partial(run, look=look), deal(scenes))


def _run(scenes, look, delay_s):
    owners = []
    for late in (False, True):  # timers start just before the look, and burners slow nobody's start
        wave = [scene for scene in scenes if (scene.runs_on_a_timer or scene.burns_cpu) == late]
        started = [Owner(scene, number, delay_s) for number, scene in enumerate(wave, len(owners))]
        for owner in started:
            owner.await_report()
        owners += started
    seen = look([owner.outcome for owner in owners if owner.outcome.fate is None], {owner.pid for owner in owners})
    _step(owners)
    for should_deliver in (True, False):  # so a leak has had as long to deliver as the slowest wanted job took
        _step([owner for owner in owners if owner.should_deliver == should_deliver])
    return [owner.outcome for owner in owners], seen


def _step(owners):
    for owner in owners:
        owner.next_step()
    for owner in owners:
        owner.await_report()
