import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage import options
from process_triage.cli.flags import SETTING_OPTIONS
from process_triage.model.errors import TriageError
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, Goal, Limits
from process_triage.workflow.api import given_settings

EVERY_KEYWORD = {setting.name: setting.field for setting in SELECTION_FLAGS + LIMIT_FLAGS}


def changes(**given):
    return given_settings(given, SELECTION_FLAGS + LIMIT_FLAGS)


def test_the_keywords_are_the_flags_and_are_all_typed():
    flags = {option.opts[0][2:].replace("-", "_"): field for field, option in SETTING_OPTIONS.items()}
    assert flags == EVERY_KEYWORD
    assert options.SelectionKeywords.__optional_keys__ == {setting.name for setting in SELECTION_FLAGS}
    assert options.ApplyKeywords.__optional_keys__ == set(EVERY_KEYWORD)


def test_a_min_posterior_given_with_the_call_binds_named_targets_too():
    assert options.limits_for_call(Limits(), changes(min_posterior=0.99)) == Limits(0.99, named_min_posterior=0.99)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"min_age": 90, "grace": "1h30m"}, {"min_age_s": 90, "grace_s": 5400}),
        ({"max_blast_radius": "1.5 GiB"}, {"max_blast_radius_mb": 1536}),
        (
            {"patterns": "node, vitest", "exclude_patterns": []},
            {"patterns": ("node", "vitest"), "exclude_patterns": ()},
        ),
        ({"user": "root", "only": "Kill", "port": None}, {"uid": 0, "only": "kill"}),
        ({"goal": ["memory=2GB", "port=3000"]}, {"goal": Goal(2048, (3000,))}),
        ({"cwd": "."}, {"cwd": os.path.realpath(".")}),
    ],
)
def test_numbers_and_text_become_settings(given, expected):
    assert changes(**given) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("min_age", value) for value in (-1, True, math.nan, "soon")),
        *(("patterns", value) for value in ("", [], [""], 5)),
        *(("min_posterior", value) for value in (99, math.nan, "high")),
        ("max_kills", 1.5),
        ("include_root", "false"),
        ("goal", "cpu=1"),
        ("user", "no-such-user"),
        ("cwd", ""),
    ],
)
def test_a_bad_value_names_its_keyword(name, value):
    with pytest.raises(TriageError, match=f"Bad {name}: "):
        changes(**{name: value})


SCALARS = st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@given(st.sampled_from(sorted(EVERY_KEYWORD)), SCALARS | st.lists(SCALARS))
def test_any_value_is_taken_or_refused_as_an_argument(name, value):
    try:
        assert EVERY_KEYWORD[name] in changes(**{name: value})
    except TriageError as error:
        assert error.problem.code == "INVALID_ARGUMENTS"
