"""Rewrites schemas/, the command reference and the man page from the code. Run it with `make generated`.

With --baseline it also freezes the fields that this version adds, so that no later one may remove or retype them.
`make release-data` does that.
"""

import json
import re
import sys
from pathlib import Path

from process_triage.model.version import VERSION
from process_triage.render.schema import REPLY_TYPES, schema_of
from scripts.command_reference import command_reference
from scripts.man_page import man_page

CHECKOUT = Path(__file__).resolve().parents[1]
BASELINE = CHECKOUT / f"tests/data/schema-{VERSION}.txt"


def generated_files():
    schemas = {f"schemas/{name}.json": json.dumps(schema_of(name), indent=1) + "\n" for name in REPLY_TYPES}
    return schemas | {"docs/commands.md": command_reference(), "deploy/man/pt.1": man_page(release_date())}


def release_date():
    heading = re.search(rf"^## {re.escape(VERSION)} \((.+)\)$", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert heading, f"CHANGELOG.md needs the heading: ## {VERSION} (YYYY-MM-DD)"
    return heading[1]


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


def promised():
    """What the releases so far have frozen."""
    return {line for path in BASELINE.parent.glob("schema-*.txt") for line in path.read_text().splitlines()}


def main():
    files = generated_files()
    for stale in (CHECKOUT / "schemas").glob("*.json"):
        if f"schemas/{stale.name}" not in files:
            stale.unlink()
    if sys.argv[1:] == ["--baseline"]:
        BASELINE.unlink(missing_ok=True)
        added = {line for name in REPLY_TYPES for line in promises(name)} - promised()
        files[BASELINE] = "".join(f"{line}\n" for line in sorted(added))
    for name, text in files.items():
        (CHECKOUT / name).parent.mkdir(parents=True, exist_ok=True)
        (CHECKOUT / name).write_text(text)


if __name__ == "__main__":
    main()
