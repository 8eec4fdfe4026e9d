"""The commands that describe pt itself: `doctor`, `schema` and `completion`."""

import click
import msgspec
from click.shell_completion import get_completion_class

from process_triage.cli import COMPLETION_VARIABLE, streams
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.tree import command, root
from process_triage.render.schema import ALIASES, REPLY_TYPES, schema_name_of, schema_of
from process_triage.workflow.capabilities import capabilities as find_capabilities

SCHEMA_NAMES = sorted({*REPLY_TYPES, *filter(None, ALIASES)})


@command("pt doctor", "pt agent capabilities")
def capabilities() -> None:
    """Show what pt can see and do on this host as this user, and how to fix what it cannot."""
    emit(find_capabilities(current().config_path))


@command("pt schema plan", "pt schema | jq keys")
@click.argument("name", type=click.Choice(SCHEMA_NAMES, case_sensitive=False), required=False, metavar="[NAME]")
def schema(name: str | None) -> None:
    """Print the JSON Schema of a command's reply.

    A reply's `command` field is its schema's NAME. Without NAME, prints every schema, by name.
    """
    document = schema_of(schema_name_of(name)) if name else {each: schema_of(each) for each in REPLY_TYPES}
    streams.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


@command(
    'eval "$(pt completion bash)"    # in ~/.bashrc',
    'eval "$(pt completion zsh)"     # in ~/.zshrc, after compinit',
    "pt completion fish > ~/.config/fish/completions/pt.fish",
)
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish"), case_sensitive=False))
def completion(shell: str) -> None:
    """Print the shell script that completes pt's commands, flags and session ids."""
    completer = get_completion_class(shell)
    assert completer is not None  # click has all three
    streams.write_text(completer(root, {}, "pt", COMPLETION_VARIABLE).source())
