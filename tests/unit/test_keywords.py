import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage.cli.options import LIMIT_OPTIONS, SELECTION_OPTIONS
from process_triage.model.errors import TriageError
from process_triage.options import Goal
from process_triage.workflow import keywords

EVERY_KEYWORD = keywords.SELECTION | keywords.LIMITS


def changes(**given):
    return keywords.selection_changes(given) | keywords.limit_changes(given)


def test_the_keywords_are_the_flags_and_are_all_typed():
    flags = {each.opts[0][2:].replace("-", "_"): each.field for each in (*SELECTION_OPTIONS, *LIMIT_OPTIONS)}
    assert {name: field for name, (field, _) in EVERY_KEYWORD.items()} == flags
    assert keywords.SelectionKeywords.__optional_keys__ == set(keywords.SELECTION)
    assert keywords.ApplyKeywords.__optional_keys__ == set(EVERY_KEYWORD)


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
        ({"min_posterior": 0.99}, {"min_posterior": 0.99, "named_min_posterior": 0.99}),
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
        assert EVERY_KEYWORD[name][0] in changes(**{name: value})
    except TriageError as error:
        assert error.problem.code == "INVALID_ARGUMENTS"
