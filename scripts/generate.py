"""Rewrites schemas/ and docs/commands.md from the code. Run it with `make generated`.

With --baseline it also freezes today's fields as those that no later version may remove or retype. Do that only at a
release.
"""

import json
import sys
from pathlib import Path

import click

from process_triage.cli.flags import COMMON_OPTIONS, SETTING_OPTIONS
from process_triage.cli.tree import root
from process_triage.model.version import SCHEMA_VERSION
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS
from process_triage.render.schema import REPLY_TYPES, schema_of

CHECKOUT = Path(__file__).resolve().parents[1]
BASELINE = CHECKOUT / f"tests/data/schema-{SCHEMA_VERSION}.txt"
SHARED_FLAGS = {
    "Selection flags": [SETTING_OPTIONS[setting.field] for setting in SELECTION_FLAGS],
    "Limit flags": [SETTING_OPTIONS[setting.field] for setting in LIMIT_FLAGS],
    "Common flags": [option for option in COMMON_OPTIONS if not option.for_programs],
    "Flags for programs": [option for option in COMMON_OPTIONS if option.for_programs],
}
INTRODUCTION = """# Command reference

Generated from the command tree by `make generated`. Every command takes the [common flags](#common-flags) and the
[flags for programs](#flags-for-programs), before or after its name. `--help` shows the latter only under `pt agent`.

Durations are bare seconds, or `90s`, `10m`, `2h`, `1d`, `1h30m`. Sizes are bare MB, or `512MB`, `1GB`, `1.5 GiB`, `2g`,
in powers of 1024."""


def generated_files():
    schemas = {f"schemas/{name}.json": json.dumps(schema_of(name), indent=1) + "\n" for name in REPLY_TYPES}
    return schemas | {"docs/commands.md": command_reference()}


def contexts(context=None):
    """A context for each command, parents first."""
    context = context or click.Context(root, info_name="pt", **root.context_settings)
    yield context
    if isinstance(context.command, click.Group) and context.info_name != "robot":
        for name in context.command.list_commands(context):
            yield from contexts(click.Context(context.command.get_command(context, name), context, name))


def command_reference():
    sections, first_seen = [INTRODUCTION], {}
    for context in contexts():
        first = first_seen.setdefault(context.command, context.command_path)
        same = [f"Takes the same flags as [`{first}`](#{first.replace(' ', '-')})."]
        sections += [f"## {context.command_path}", *(describe(context) if first == context.command_path else same)]
    for title, options in SHARED_FLAGS.items():
        sections += [f"## {title}", flag_table(options, click.Context(root))]
    return "\n\n".join(sections) + "\n"


def describe(context):
    command = context.command
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield from (" ".join(paragraph.replace("\b", "").split()) for paragraph in command.help.strip().split("\n\n"))
    own = [param for param in command.params if isinstance(param, click.Option) and param not in COMMON_OPTIONS]
    groups = {title: options for title, options in SHARED_FLAGS.items() if set(options) <= set(own)}
    if own := [option for option in own if not any(option in options for options in groups.values())]:
        yield flag_table(own, context)
    if groups:
        links = (f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in groups)
        yield f"Takes the {' and the '.join(links)}."
    yield "\n".join(["```sh", *command.examples, "```"])


def flag_table(options, context):
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = ((f"`{flag}`".replace("|", "\\|"), meaning.replace("|", "\\|")) for flag, meaning in records)
    return "\n".join(["| Flag | Meaning |", "|---|---|", *(f"| {flag} | {meaning} |" for flag, meaning in rows)])


def promises(name):
    """One line for each thing that a reader of this reply may rely on: a field's types, its words, its presence."""
    schema = schema_of(name)

    def resolve(node):
        if "$ref" in node:
            return resolve(schema["$defs"][node["$ref"].rpartition("/")[2]])
        return [leaf for branch in node["anyOf"] for leaf in resolve(branch)] if "anyOf" in node else [node]

    def children(path, branch):
        yield from ((f"{path}.{field}", node) for field, node in branch.get("properties", {}).items())
        for key, mark in (("items", "[]"), ("additionalProperties", "{}")):
            if isinstance(branch.get(key), dict):
                yield path + mark, branch[key]

    def types(path, node):
        branches = resolve(node)
        kinds = {branch.get("type", "enum" if "enum" in branch else "any") for branch in branches}
        yield f"{path} is {'|'.join(sorted(kinds))}"
        for branch in branches:
            yield from (f"{path} may be {word}" for word in branch.get("enum", ()))
            for child in children(path, branch):
                yield from types(*child)

    def presence(path, node):
        for branch in resolve(node):
            yield from (f"{path}.{field} is present" for field in branch.get("required", ()))
            for child in children(path, branch):
                yield from presence(*child)

    return {*types(name, schema), *presence(name, schema["else"])}


def main():
    files = generated_files()
    for stale in (CHECKOUT / "schemas").glob("*.json"):
        if f"schemas/{stale.name}" not in files:
            stale.unlink()
    if sys.argv[1:] == ["--baseline"]:
        files[BASELINE] = "".join(f"{line}\n" for name in sorted(REPLY_TYPES) for line in sorted(promises(name)))
    for name, text in files.items():
        (CHECKOUT / name).parent.mkdir(parents=True, exist_ok=True)
        (CHECKOUT / name).write_text(text)


if __name__ == "__main__":
    main()
