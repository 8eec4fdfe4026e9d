"""`[[launchers]]` and `dormant_after` reach the judge."""

import os

import pytest

from tests.support.cli import write_config
from tests.support.processes import NAP, leak, start, wait_until
from tests.support.warm_cli import plan

pytestmark = pytest.mark.live


def test_a_configured_launcher_is_named_and_followed_to_its_end():
    write_config("[[launchers]]\nname = 'acme'\nmarkers = 'ACME_RUN'\nid_variables = 'ACME_RUN'\npid_variables = 'BY'")
    launcher = start(["sleep", "600"])
    pid = leak(NAP, env={**os.environ, "ACME_RUN": "r7", "BY": str(launcher.pid)})
    launcher.kill()
    launcher.wait()
    found = plan().candidate(pid)["started_by"]
    assert (found["name"], found["id"], found["state"]) == ("acme", "r7", "ended")


def test_it_replaces_the_built_in_one_of_its_name():
    write_config("[[launchers]]\nname = 'Gemini'\nmarkers = 'OUR_GEMINI'")
    ours, theirs = (leak(NAP, env={**os.environ, marker: "1"}) for marker in ("OUR_GEMINI", "GEMINI_CLI"))
    planned = plan()
    assert planned.candidate(ours)["started_by"]["name"] == "Gemini"
    assert planned.candidate(theirs)["started_by"] is None


def test_dormant_after_turns_a_long_sleep_into_a_kill():
    pid = leak(NAP)
    write_config("dormant_after = '1d'")
    assert plan().candidate(pid)["recommended_action"] == "review"
    write_config("dormant_after = '1s'")
    wait_until(lambda: plan().candidate(pid)["recommended_action"] == "kill", "it to count as dormant")
