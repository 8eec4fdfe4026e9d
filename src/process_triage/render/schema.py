"""Which type each reply has, and the JSON Schema that is generated from it.

`properties` and the plain definitions give each field's type, and hold for any reply. The `Whole...` definitions add
which fields must be there, and hold unless the reply says that it was cut, or is a bare failure.
"""

from importlib import import_module
from typing import Any

import msgspec
from msgspec import inspect

from process_triage.model.candidate import Candidate
from process_triage.model.replies import ENVELOPE_FIELDS, STAMP_FIELDS, Envelope, Extras
from process_triage.model.version import SCHEMA_VERSION
from process_triage.render.shaping import VERBOSE_FIELDS

Schema = dict[str, Any]

REFERENCE = "#/$defs/"
MARKS_OF_A_CUT = ("fields", "truncated", "estimated_tokens", "row_counts", "row_of")
NEVER_CUT = ("Problem", "Truncated")

# After adding a line, run `make generated`. Types are named by strings so that a command imports only its own.
# A reply's `command` -> "module:Type" under process_triage.model. Name it after the command's words: "fleet-plan".
REPLY_TYPES = {
    "error": "replies:Envelope",
    "snapshot": "replies:SnapshotReply",
    "plan": "replies:Plan",
    "explain": "replies:Explanation",
    "apply": "outcomes:Applied",
    "verify": "outcomes:Verified",
    "tail": "replies:Event",
    "diff": "replies:Diff",
    "sessions": "replies:Sessions",
    "export": "bundle:BundleReply",
    "bundle-inspect": "bundle:BundleReply",
    "report": "bundle:ReportReply",
    "introspect": "introspection:IntrospectReply",
    "investigate": "introspection:InvestigateReply",
    "ps": "running:Running",
    "pressure": "pressure:Pressure",
    "capabilities": "replies:Capabilities",
    "clean": "outcomes:Cleaned",
    "why": "introspection:Why",
    "keep": "replies:Kept",
    "setup": "setup:SetupReply",
    "watch": "watch:WatchRound",
    "fleet-plan": "fleet:FleetPlan",
    "fleet-apply": "fleet:FleetApplied",
    "fleet-verify": "fleet:FleetVerified",
}
# Commands whose reply goes by another name.
ALIASES = {"": "plan", "event": "tail", "kill": "clean", "doctor": "capabilities", "bundle-create": "export"}


def schema_name_of(verb: str) -> str:
    name = ALIASES.get(verb, verb)
    return name if name in REPLY_TYPES else "error"


def reply_type(name: str) -> type[Envelope]:
    module, _, attribute = REPLY_TYPES[name].partition(":")
    found: type[Envelope] = getattr(import_module(f"process_triage.model.{module}"), attribute)
    return found


def schema_of(name: str) -> Schema:
    kind = reply_type(name)
    _, definitions = msgspec.json.schema_components((kind, Extras), ref_template=REFERENCE + "{name}")
    structs = _structs_in(inspect.multi_type_info((kind, Extras)))
    for definition in definitions.values():
        if "properties" in definition:
            definition["required"] = _always_present(structs[definition["title"]])
    top, extras = definitions.pop(kind.__name__), definitions.pop(Extras.__name__)
    top["required"].remove("error")
    cuttable = {title for title, each in definitions.items() if "properties" in each and title not in NEVER_CUT}
    wholes = {f"Whole{title}": _presence(definitions[title], cuttable) for title in sorted(cuttable)}
    for title in cuttable:
        del definitions[title]["required"]
    body = [field for field in top["properties"] if field not in ENVELOPE_FIELDS]
    properties = top["properties"] | extras["properties"]
    bare_failure = {"required": ["error"], "properties": dict.fromkeys(body, False)}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": name,
        "description": f"The `{name}` reply of pt, schema {SCHEMA_VERSION}.",
        "type": "object",
        "properties": properties,
        "required": [*STAMP_FIELDS, *(["error"] if name == "error" else [])],
        "if": {"anyOf": [*({"required": [mark]} for mark in MARKS_OF_A_CUT), bare_failure]},
        "else": _presence({**top, "properties": properties}, cuttable),
        "$defs": dict(sorted(definitions.items())) | wholes,
    }


def _structs_in(kinds: tuple[inspect.Type, ...]) -> dict[str, inspect.StructType]:
    found: dict[str, inspect.StructType] = {}
    waiting: list[Any] = list(kinds)
    while waiting:
        kind = waiting.pop()
        if isinstance(kind, inspect.StructType):
            if found.setdefault(kind.cls.__name__, kind).cls is not kind.cls:
                raise TypeError(f"two types in one reply are both named {kind.cls.__name__}")
            waiting.extend(field.type for field in kind.fields)
        waiting.extend((*getattr(kind, "types", ()), *getattr(kind, "item_types", ())))
        waiting.extend(getattr(kind, part) for part in ("item_type", "value_type", "type") if hasattr(kind, part))
    return found


def _always_present(struct: inspect.StructType) -> list[str]:
    """A default makes a field optional to msgspec's reader, but its writer still writes it."""
    omits_defaults = getattr(struct.cls, "__struct_config__").omit_defaults  # noqa: B009 - typed as a plain class
    on_request = (*VERBOSE_FIELDS, "derivation") if struct.cls is Candidate else ()

    def is_written(field: inspect.Field) -> bool:
        defaults_to_unset = field.default is msgspec.NODEFAULT and field.default_factory is msgspec.NODEFAULT
        return field.required or not (omits_defaults or defaults_to_unset)

    return [field.encode_name for field in struct.fields if is_written(field) and field.name not in on_request]


def _presence(schema: Schema, cuttable: set[str]) -> Schema:
    """Only what a schema requires to be present. These keywords ignore null, so a nullable value needs no branch."""
    if (title := schema.get("$ref", "").removeprefix(REFERENCE)) in cuttable:
        return {"$ref": f"{REFERENCE}Whole{title}"}
    if "properties" in schema:
        inner = {name: rule for name, each in schema["properties"].items() if (rule := _presence(each, cuttable))}
        return {"required": schema["required"]} | ({"properties": inner} if inner else {})
    if branches := [rule for each in schema.get("anyOf", ()) if (rule := _presence(each, cuttable))]:
        return branches[0] if len(branches) == 1 else {"anyOf": branches}
    nested = {key: schema[key] for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)}
    return {key: rule for key, each in nested.items() if (rule := _presence(each, cuttable))}
