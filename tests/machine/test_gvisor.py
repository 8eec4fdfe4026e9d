"""gVisor has no wchan, and shows every signal mask as 0. One sandbox serves all these checks."""

import json

import pytest

from tests.support.cli import Reply, validate


@pytest.fixture(scope="module")
def scene(guest):
    guest.put(["tests/machine/gvisor_scene.py"], "/opt/scenes")
    command = "runsc --network=none do python3 /opt/scenes/tests/machine/gvisor_scene.py"
    return json.loads(guest.sh(f"timeout 600 {command}", timeout_s=660).stdout)


def reply_of(scene, command):
    reply = Reply(**scene["said"][command])
    assert reply.stdout.startswith("{") and "Traceback" not in reply.stderr, reply
    validate(reply.json, reply["command"])
    return reply


def test_a_nohup_server_and_a_fifos_reader_are_not_kill(scene):
    plan = reply_of(scene, "plan")
    assert plan["summary"]["kill_recommended"] == 0


@pytest.mark.parametrize("name", ["server", "waiter", "leak"])
def test_what_has_a_ground_is_listed_with_what_is_hidden(scene, name):
    row = reply_of(scene, "plan").candidate(scene["pids"][name])
    assert row["evidence"]["grounds"] and row["recommended_action"] == "review"
    assert any("nohup" in veto["detail"] for veto in row["evidence"]["vetoes"])


def test_doctor_and_check_say_that_pt_is_half_blind(scene):
    found = {each["name"]: each["detail"] for each in reply_of(scene, "capabilities")["capabilities"]}
    assert "half blind" in found["waits"] and "half blind" in found["signals"]
    check = Reply(**scene["said"]["check"])
    assert check.code == 0 and "half blind (no waits or signals)" in check.stdout


def test_kill_ends_the_leak_and_nothing_else(scene):
    assert reply_of(scene, "kill").code == 0
    assert scene["alive"] == ["server", "waiter"]


def test_run_says_that_it_may_miss_leftovers(scene):
    run = Reply(**scene["said"]["run"])
    assert run.code == 0 and "some may be left" in run.stderr
