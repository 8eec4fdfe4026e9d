"""Replays what the real agents left behind. `make test-agents ARGS=--record` records it anew."""

import functools

import pytest

from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.view import View
from tests.agents import labels, recordings
from tests.agents.agents import AGENTS
from tests.support.snapshots import shipped_policy

RECORDINGS = {recording.scene: recording for recording in recordings.load()}


@functools.cache
def verdicts_of(scene):
    recording, rows = RECORDINGS[scene], []
    for found in Judgement(View(recording.snapshot, shipped_policy())).listed:
        row = candidate_of(found)
        launcher = row.started_by and row.started_by.name
        rows.append(labels.Row(set(found.family.members), row.recommended_action, launcher, row.action_rationale))
    return labels.verdicts(recording.sightings, rows)


def every_verdict():
    return [verdict for scene in RECORDINGS for verdict in verdicts_of(scene)]


@pytest.mark.parametrize("scene", RECORDINGS)
def test_leaks_are_listed_under_their_agent_and_nothing_else_is_killed(scene):
    assert [str(verdict) for verdict in verdicts_of(scene) if verdict.fault] == []


def test_nine_in_ten_leaks_are_killed():
    misses = [verdict for verdict in every_verdict() if verdict.sighting.label == "leak" and verdict.action != "kill"]
    assert labels.enough_are_killed(every_verdict()), "\n".join(map(str, misses))


def test_all_that_a_killed_claude_code_leaves_is_killed_unless_it_was_detached():
    actions = {verdict.sighting.job: verdict.action for verdict in verdicts_of("claude, SIGKILL: over")}
    assert actions.pop("nohup job") == actions.pop("setsid vite &") == "review"
    assert actions.keys() >= {"polling loop", "vite &", "MCP server"}
    assert set(actions.values()) == {"kill"}


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_is_recorded_with_every_label(agent):
    sightings = [one for recording in RECORDINGS.values() if recording.agent == agent for one in recording.sightings]
    assert {one.label for one in sightings} == {"leak", "detached", "wanted"}
