"""Stages a program that `pt` cannot know."""

from typing import NamedTuple

from tests.generated import idioms
from tests.generated.cues import CUES
from tests.generated.launchers import LAUNCHERS


class Job(NamedTuple):
    pid: int  # the process that does the work, and whose stdout counts
    cue: str
    should_deliver: bool
    siblings: tuple[int, ...] = ()  # the earlier commands of its pipeline


def prepare(around, scene, name=None):
    """Writes the scene's program and what it needs, and returns its command."""
    CUES[scene.idiom.cue].prepare(around)
    return idioms.install(scene.idiom, around.folder / (name or scene.program_name))


def stage(around, scene):
    launch = LAUNCHERS[scene.axes["launcher"]]
    pid = launch(around, prepare(around, scene), scene.axes["stdio"], around.await_ready)
    should_deliver = {
        "prints only": around.read_output,
        "stdio server": around.read_output and around.send_input,
        "hung": False,
    }.get(scene.idiom.activity, True)
    return Job(pid, scene.idiom.cue, bool(should_deliver))
