"""Every scene gets the answer that its label asks for. `make accuracy` runs all of them in all three modes."""

import pytest

from tests.support import cli, processes, samples, sandbox, warm_cli
from tests.zoo import crowds, scoring, staging
from tests.zoo.scenes import SCENES
from tests.zoo.stage import Stage

SAMPLED_KINDS = {"cut off", "homeless", "unexplained", "server", "shim"}
SAMPLE = [scene for scene in SCENES.values() if scene.kind in SAMPLED_KINDS]
RUNS = [
    pytest.param(mode, batch, id=f"{mode}-{number}")
    for mode in staging.MODES
    for number, batch in enumerate(staging.batches(list(SCENES.values()) if mode == "user" else SAMPLE))
]


@pytest.mark.parametrize(("mode", "batch"), RUNS)
def test_scenes_are_judged_as_labelled(mode, batch):
    if reason := sandbox.unavailable_reason():
        pytest.skip(reason)
    runnable = [scene for scene in batch if not staging.missing_needs(scene, mode)]
    if runnable:
        visit = staging.visit(runnable, mode, stops_burners=True)
        found = [fault for verdict in visit.verdicts for fault in scoring.faults(verdict)]
        assert not found, "\n".join(found)
        assert not visit.bystanders_killed
    if left_out := [scene.name for scene in batch if scene not in runnable]:
        pytest.skip(f"{', '.join(left_out)} need programs that .ci/install-programs installs")


@pytest.mark.live
def test_a_program_has_not_settled_while_it_has_yet_to_reap_a_child(tmp_path):
    stage = Stage(tmp_path / "scene", staging.FIRST_PORT)
    program = stage.owned(stage.python("os.fork() or os._exit(0); ready(); time.sleep(1.5); os.wait(); hang()"))
    stage.settle(program)
    assert processes.children(program) == []


@pytest.mark.live
@pytest.mark.needs("tmux", "redis-server", "runsv", "ssh-agent", "vim.tiny", *crowds.NEEDS)
def test_a_healthy_machine_gives_an_empty_plan():
    names = "redis_as_a_daemon service_under_runit one_ssh_agent tmux_with_a_shell_and_a_job editor_at_a_terminal"
    staging.stage_all([SCENES[name] for name in names.split()])
    crowds.stage_all(Stage(sandbox.HOME / "crowds", staging.FIRST_PORT - 1))
    assert cli.plan(expect=0)["candidates"] == []


@pytest.mark.live
def test_a_program_that_ticks_is_known_to_be_idle_only_from_an_earlier_scan():
    ticker = processes.leak("print('ready')\nwhile True: time.sleep(0.1)")
    samples.keep_at_work(ticker)
    assert warm_cli.plan().candidate(ticker)["evidence"]["idle_minutes"] == 0
    processes.age_everything(3600)
    assert 60 <= warm_cli.plan().candidate(ticker)["evidence"]["idle_minutes"] < 62
