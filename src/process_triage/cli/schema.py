"""`pt schema`."""

import click
import msgspec

from process_triage.cli import streams
from process_triage.cli.options import command
from process_triage.render.schema import ALIASES, REPLY_TYPES, schema_name_of

NAMES = sorted({*REPLY_TYPES, *filter(None, ALIASES)})


@command("pt schema plan", "pt schema | jq keys")
@click.argument("name", type=click.Choice(NAMES, case_sensitive=False), required=False, metavar="[NAME]")
def schema(name: str | None) -> None:
    """Print the JSON Schema of a command's reply.

    A reply's `command` field is its schema's NAME. Without NAME, prints every schema, by name.
    """
    from process_triage.render.schema import schema_of

    document = schema_of(schema_name_of(name)) if name else {each: schema_of(each) for each in REPLY_TYPES}
    streams.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
