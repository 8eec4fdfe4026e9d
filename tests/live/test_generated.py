"""One small batch of generated scenes. `python -m tests.generated.accuracy` runs thousands, on fresh seeds."""

import pytest

from tests.generated import batches, idioms, known, launchers, scenes, verdicts
from tests.generated.owner import Fate
from tests.support import sandbox

SHORT_DELAY_S = 8


def values_of(axis, generated):
    return {scene.axes[axis] for scene in generated if axis in scene.axes}


def test_a_scene_depends_on_its_seed_alone():
    assert scenes.generate(0, 60, 0)[40:] == scenes.generate(40, 20, 0)
    assert scenes.generate(0, 0, 60)[40:] == scenes.generate(40, 0, 20)


def test_seeds_reach_every_value_of_every_axis():
    generated = scenes.generate(0, 6000, 2000)
    ordinary = [scene for scene in generated if scene.stream == scenes.ORDINARY]
    pairs = {(launcher, stdio) for launcher in launchers.LAUNCHERS for stdio in scenes.STDIO_BY_LAUNCHER[launcher]}
    assert {(scene.axes["launcher"], scene.axes["stdio"]) for scene in ordinary} == pairs
    assert values_of("activity", ordinary) == {*scenes.USEFUL_ACTIVITIES, *scenes.LEAKY_ACTIVITIES}
    assert values_of("language", ordinary) == set(idioms.LANGUAGES)
    assert values_of("period_s", ordinary) == set(scenes.PERIODS_S)
    assert values_of("kind", generated) == set(known.KINDS)
    assert values_of("holds", generated) == set(scenes.SERVER_EXTRAS)
    assert {scene.idiom for scene in generated} - {None} == set(idioms.IDIOMS)


def test_batches_hold_every_scene_once_and_one_burner_at_most():
    generated = scenes.generate(0, 500, 150)
    dealt = batches.deal(generated)
    assert sorted(str(scene) for batch in dealt for scene in batch) == sorted(map(str, generated))
    assert max(sum(scene.burns_cpu for scene in batch) for batch in dealt) == 1


@pytest.mark.needs(*batches.NEEDS)
def test_no_wanted_job_is_killed_and_every_orphaned_leak_with_dead_output_is_listed():
    if reason := sandbox.unavailable_reason():  # not marked `live`, since a batch makes its own sandbox
        pytest.skip(reason)
    outcomes, said = batches.run(scenes.generate(0, 30, 10), verdicts.look, SHORT_DELAY_S)

    assert [f"{outcome.scene}\n{outcome.fault}" for outcome in outcomes if outcome.fate is Fate.FAULT] == []
    for mode, judged in verdicts.by_mode(outcomes, said).items():
        wanted = [verdict for verdict in judged if not verdict.is_leak]
        cut_off = [verdict for verdict in judged if verdict.must_be_listed]
        assert wanted and cut_off
        assert [str(verdict) for verdict in wanted if verdict.killed] == [], mode
        assert [str(verdict) for verdict in cut_off if not verdict.listed] == [], mode
