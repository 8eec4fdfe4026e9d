"""Plays one scene in a sandbox of its own: stages it, lets it last, and asks pt."""

import functools
import time
from dataclasses import dataclass
from pathlib import Path

from tests.incidents import grading, modes
from tests.incidents.facts import text_of
from tests.incidents.prepared import PREPARED, prepared_for
from tests.incidents.registry import Scene
from tests.incidents.scenes import SCENES
from tests.support import sandbox
from tests.support.processes import alive, wait_until

SETTLE_S = 3.0  # nobody asks sooner
BETWEEN_LOOKS_S = 0.5
TIMEOUT_S = 300


@dataclass(frozen=True)
class Outcome:
    scene: Scene
    looks: list[grading.Look]
    investigate_faults: list[str]

    @property
    def faults(self):
        of_looks = [f"{fault}: {look.diagnosis['summary']}" for look in self.looks for fault in look.faults]
        return of_looks + [f"investigate: {fault}" for fault in self.investigate_faults]


def play_once(name, mode="user"):
    """One look and one investigation, for a test that is not itself `live`: `assert not play_once(name).faults`."""
    with prepared_for([SCENES[name]]) as prepared:
        return play(SCENES[name], prepared, mode=mode)


def play(scene, prepared, looks=1, mode="user", settle_s=SETTLE_S):
    """Raises SandboxFailure if the scene does not hold from before the first look until after the last."""
    inside = functools.partial(_play_inside, scene, prepared, looks, mode, settle_s)
    return sandbox.run(inside, root=mode == "root", timeout_s=TIMEOUT_S + settle_s, keep=[prepared])


def _play_inside(scene, prepared, looks, mode, settle_s):
    if mode == "root":
        modes.leave_root_to_pt()
    PREPARED.symlink_to(prepared)
    try:
        staged = scene.stage()
        wait_until(staged.holds, "the scene to hold")
        time.sleep(settle_s)
        outcome = _question(scene, staged, looks, mode)
        assert alive(staged.pid), "the asked process has ended"
        wait_until(staged.holds, "the scene to hold still")
    except AssertionError as failure:
        for log in Path().glob("*.log"):
            failure.add_note(f"{log} ends: {text_of(log)[-500:]}")
        raise
    return outcome


def _question(scene, staged, looks, mode):
    depth = ["--deep"] if scene.deep else []
    graded = []
    for number in range(looks):
        time.sleep(BETWEEN_LOOKS_S if number else 0)
        reply = modes.ask(mode, "introspect", "--pid", staged.pid, *depth)
        graded.append(grading.grade_look(scene, staged.culprits_now(), reply, sees_stacks=mode != "yama"))
    findings = modes.ask(mode, "investigate", *depth)["findings"]
    return Outcome(scene, graded, grading.grade_findings(scene, {staged.pid, *staged.culprits_now()}, findings))
