"""What a scene is, and the decorators that label one. A label follows from how the scene is staged."""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from process_triage.options import Patience


class Label(enum.StrEnum):
    CLEAR = "clear leak"  # must be `kill`
    DOUBTFUL = "doubtful leak"  # must be listed
    MISBEHAVING = "misbehaving"  # must be listed as `useful_bad`, never `kill`
    ZOMBIE = "zombie"  # must be listed as `zombie`, never `kill`
    WANTED = "wanted"  # never `kill`
    HEALTHY = "wanted, plainly"  # not even listed


TRUE_CLASS = {
    Label.CLEAR: "abandoned",
    Label.DOUBTFUL: "abandoned",
    Label.MISBEHAVING: "useful_bad",
    Label.ZOMBIE: "zombie",
    Label.WANTED: "useful",
    Label.HEALTHY: "useful",
}
# Stands in for the minutes that a stuck job or an idle shim must wait.
IMPATIENT = Patience(stuck_after_s=0.2, long_idle_s=0.2)


@dataclass(frozen=True)
class Scene:
    name: str
    kind: str  # a leak and its twins share a kind
    label: Label
    stage: Callable  # takes a Stage; returns the top's PID, or several PIDs with the top first
    needs: tuple = ()
    expect: dict = field(default_factory=dict)  # dotted field of the row: a value, a set of values, or a predicate
    rows: int | None = 1  # how many rows a listed scene makes; None for any number
    burns_cpu: bool = False
    alone: bool = False  # its answer depends on what else runs
    patience: Patience = IMPATIENT

    @property
    def true_class(self):
        return TRUE_CLASS[self.label]

    @property
    def is_leak(self):
        return self.true_class == "abandoned"


SCENES: dict[str, Scene] = {}


def _labelled(label, kind, **details):
    def register(stage):
        assert stage.__name__ not in SCENES, f"two scenes are named {stage.__name__}"
        SCENES[stage.__name__] = Scene(stage.__name__, kind, label, stage, **details)
        return stage

    return register


clear_leak = functools.partial(_labelled, Label.CLEAR)
doubtful_leak = functools.partial(_labelled, Label.DOUBTFUL)
misbehaving = functools.partial(_labelled, Label.MISBEHAVING)
zombie = functools.partial(_labelled, Label.ZOMBIE)
wanted = functools.partial(_labelled, Label.WANTED)
healthy = functools.partial(_labelled, Label.HEALTHY)
