"""What a scene is, and the decorators that write down its cause before pt is asked.

The culprit is the far end of the wait: a lock's holder, a full pipe's reader, a stuck descendant, the holder of a
port, or a local server that does not answer (and if that waits for a lock, the lock's holder). Where a descendant
made that call, it is the descendant. It is None where the asked process is itself at fault, or the other side is no
visible process.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

NOBODY = (None,)


@dataclass(frozen=True)
class Staged:
    pid: int  # the one that an SRE would ask about
    holds: Callable[[], object]  # true, without pt's word, while the scene is as its cause says
    culprits: Collection | Callable[[], Collection] = NOBODY  # a function where they come and go

    def culprits_now(self):
        return set(self.culprits() if callable(self.culprits) else self.culprits)


@dataclass(frozen=True)
class Scene:
    name: str
    theme: str
    cause: str
    stage: Callable[[], Staged]
    needs: tuple  # outside programs, from NEEDS in its module
    states: tuple  # the right ones; none for a healthy scene
    severity: str = "none"  # at least
    words: tuple = ()  # in the summary or the evidence
    deep: bool = False  # only stacks decide it
    frames: tuple = ()  # functions that the stacks must show
    clients_fail_to_log_in: bool = False

    @property
    def is_incident(self):
        return bool(self.states)


SCENES: dict[str, Scene] = {}


def _registering(cause, states, details):
    def register(stage):
        name, theme = stage.__name__, stage.__module__.rpartition(".")[2]
        assert name not in SCENES, f"two scenes are named {name}"
        SCENES[name] = Scene(name, theme, cause, stage, stage.__globals__.get("NEEDS", ()), states, **details)
        return stage

    return register


def incident(cause, state, other_state=None, **details):
    return _registering(cause, (state, other_state) if other_state else (state,), details)


def healthy(cause, **details):
    return _registering(cause, (), details)
