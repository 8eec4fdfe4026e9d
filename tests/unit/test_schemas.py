"""The checked-in schemas and command reference: fresh, strict, and never taking back a promise."""

import copy
import json

import jsonschema
import pytest

from process_triage.render.schema import REPLY_TYPES, schema_of
from process_triage.render.shaping import Shape, render_json
from scripts import generate, manual
from tests.support.cli import validate
from tests.support.replies import make_candidate, make_plan


def test_generated_files_are_fresh():
    files = generate.generated_files()
    stale = [name for name, text in files.items() if (generate.CHECKOUT / name).read_text() != text]
    assert not stale, "run: make generated"
    assert {path.stem for path in (generate.CHECKOUT / "schemas").iterdir()} == set(REPLY_TYPES)


def test_no_field_of_the_baseline_is_removed_or_retyped():
    promised = generate.promised()
    assert "plan.candidates[].blast_radius.memory_mb is null|number" in promised
    assert "apply.results[].target.start_id is present" in promised
    kept = {line for name in REPLY_TYPES for line in generate.promises(name)}
    # The one exception: a rate that cannot be known is null, as every other unknown measurement is.
    rates = {line for line in promised if line.endswith("error_signals{} is integer")}
    promised = promised - rates | {f"{line}|null" for line in rates}
    assert not sorted(promised - kept), "scripts rely on these: add fields, but remove and retype none"


@pytest.mark.parametrize("name", REPLY_TYPES)
def test_each_schema_is_valid(name):
    jsonschema.Draft202012Validator.check_schema(schema_of(name))


def test_every_command_has_examples():
    for context in manual.contexts():
        assert "Examples:" in context.get_help(), context.command_path


def paths_in(value, path=()):
    if isinstance(value, dict | list) and path[-1:] != ("factors",):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from [(*path, key)] if isinstance(key, str) else []
            yield from paths_in(value[key], (*path, key))


def test_a_whole_reply_must_have_every_field():
    whole = json.loads(render_json(make_plan(make_candidate()), Shape()))
    validator = jsonschema.Draft202012Validator(schema_of("plan"))
    validator.validate(whole)
    for *parents, name in paths_in(whole):
        holder = reply = copy.deepcopy(whole)
        for key in parents:
            holder = holder[key]
        del holder[name]
        assert not validator.is_valid(reply), (*parents, name)


def test_a_cut_reply_still_has_its_types_checked():
    cut = json.loads(render_json(make_plan(make_candidate()), Shape(fields=("pid",))))
    validate(cut, "plan")
    cut["candidates"][0]["pid"] = "4242"
    with pytest.raises(jsonschema.ValidationError):
        validate(cut, "plan")
