"""The output flags, on made-up plans."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from process_triage.model.errors import ErrorCode, TriageError, problem
from process_triage.model.replies import Envelope, make_stamp
from process_triage.render.shaping import Shape, render_json
from tests.support.cli import validate
from tests.support.replies import SESSION_ID, make_candidate, make_plan

PLAN = make_plan(*(make_candidate(pid) for pid in range(100, 160, 2)))


def shaped(reply=PLAN, **flags):
    document = json.loads(render_json(reply, Shape(**flags)))
    validate(document, reply.command)
    return document


@pytest.mark.parametrize(
    ("flags", "shown"),
    [({}, set()), ({"verbose": True}, {"members", "ancestor_names"}), ({"galaxy_brain": True}, {"derivation"})],
)
def test_detail_is_shown_on_request(flags, shown):
    document = shaped(**flags)
    assert {"members", "ancestor_names", "derivation"} & set(document["candidates"][0]) == shown
    assert "error" not in document


def test_fields_keep_the_envelope_and_summary():
    document = shaped(fields=("PID", "posterior.abandoned", "members.pid", "supervisor", "supervisor.type"))
    assert document["candidates"][0] == {
        "pid": 100,
        "posterior": {"abandoned": 0.995},
        "members": [{"pid": 100}],
        "supervisor": shaped()["candidates"][0]["supervisor"],
    }
    assert (document["summary"], document["session_id"]) == (shaped()["summary"], SESSION_ID)


@pytest.mark.parametrize(
    ("path", "valid"), [("pdi", "cmd_short"), ("posterior.x", "posterior.zombie"), ("pid.x", "pid")]
)
def test_an_unknown_field_lists_the_valid_ones(path, valid):
    with pytest.raises(TriageError, match=valid):
        shaped(fields=(path,))


@settings(max_examples=40)
@given(st.integers(100, 1000) | st.integers(100, 20000), st.booleans(), st.booleans(), st.sampled_from([(), ("pid",)]))
def test_max_tokens_is_never_exceeded_and_keeps_the_top_rows(limit, verbose, prose, fields):
    plan = make_plan(*PLAN.candidates, host="h" * 40)
    data = render_json(plan, Shape(max_tokens=limit, verbose=verbose, include_prose=prose, fields=fields))
    assert len(data) <= 4 * limit
    document = json.loads(data)
    validate(document, "plan")
    pids = [row["pid"] for row in document.get("candidates", ())]
    assert pids == [each.pid for each in plan.candidates[: len(pids)]]
    assert document.get("truncated", {"omitted_rows": 0})["omitted_rows"] == len(plan.candidates) - len(pids)


def test_detail_goes_before_rows():
    whole_tokens = shaped(estimate_tokens=True)["estimated_tokens"]
    assert "truncated" not in shaped(max_tokens=whole_tokens)
    document = shaped(max_tokens=whole_tokens - 1)
    assert len(document["candidates"]) == len(PLAN.candidates)
    assert "uncertainty" in document["truncated"]["omitted_fields"]
    assert f"--session {SESSION_ID}" in document["truncated"]["note"]
    assert "apply still reaches" in document["truncated"]["note"]


def test_a_long_failure_is_cut_to_fit_but_keeps_its_code():
    error = problem(ErrorCode.INVALID_ARGUMENTS, "No. " * 500, "Try. " * 500, valid_fields=["a"] * 500)
    data = render_json(Envelope(**make_stamp("plan", None, 0, "laptop"), error=error), Shape(max_tokens=100))
    validate(json.loads(data), "plan")
    assert len(data) <= 400
    assert json.loads(data)["error"]["code"] == "INVALID_ARGUMENTS"


def test_json_lines_hold_the_head_then_each_row():
    head, *rows = map(json.loads, render_json(PLAN, Shape(as_lines=True, verbose=True)).splitlines())
    assert head["summary"]["candidates_found"] == head["row_counts"]["candidates"] == len(rows)
    validate(head, "plan")
    validate(rows[0], "plan")
    assert [(row["pid"], row["session_id"]) for row in rows] == [(each.pid, SESSION_ID) for each in PLAN.candidates]


@given(st.text())
def test_any_text_survives_as_ascii_and_the_executive_summary_can_be_pasted(text):
    data = render_json(make_plan(make_candidate(name=text), host=text), Shape(include_prose=True))
    document = json.loads(data)
    assert data[:-1].decode("ascii").isprintable()
    assert document["candidates"][0]["cmd_short"] == text
    executive = document["prose_summary"]["executive"]
    assert json.loads(f'"{executive}"') == executive


def test_a_file_name_that_is_not_utf8_survives():
    folder = '/caf\xe9/\udcff"\x7f\U0001f600'
    data = render_json(make_plan(make_candidate(cwd=folder)), Shape())
    assert data.isascii() and json.loads(data)["candidates"][0]["evidence"]["cwd"] == folder
