"""What the command tree says of each command and flag, in no markup: the source of the reference and the man page."""

from dataclasses import dataclass

import click

from process_triage.cli.flags import COMMON_OPTIONS, SETTING_OPTIONS
from process_triage.cli.tree import root
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS

SHARED_FLAGS = {
    "Selection flags": [SETTING_OPTIONS[setting.field] for setting in SELECTION_FLAGS],
    "Limit flags": [SETTING_OPTIONS[setting.field] for setting in LIMIT_FLAGS],
    "Common flags": [option for option in COMMON_OPTIONS if not option.for_programs],
    "Flags for programs": [option for option in COMMON_OPTIONS if option.for_programs],
}
UNITS = """Durations are bare seconds, or `90s`, `10m`, `2h`, `1d`, `1h30m`. Sizes are bare MB, or `512MB`, `1GB`, \
`1.5 GiB`, `2g`,
in powers of 1024."""


@dataclass(frozen=True)
class Entry:
    path: str
    same_as: str | None  # the path under which this command was first described
    arguments: str
    paragraphs: list[str]
    own_flags: list[tuple[str, str]]
    shared_titles: list[str]
    examples: tuple[str, ...]


def contexts(context=None):
    """A context for each command, parents first."""
    context = context or click.Context(root, info_name="pt", **root.context_settings)
    yield context
    if isinstance(context.command, click.Group) and context.info_name != "robot":
        for name in context.command.list_commands(context):
            yield from contexts(click.Context(context.command.get_command(context, name), context, name))


def entries():
    first_paths = {}
    for context in contexts():
        command, path = context.command, context.command_path
        first = first_paths.setdefault(command, path)
        options = [param for param in command.params if isinstance(param, click.Option) and param not in COMMON_OPTIONS]
        titles = [title for title, shared in SHARED_FLAGS.items() if set(shared) <= set(options)]
        own = [option for option in options if not any(option in SHARED_FLAGS[title] for title in titles)]
        yield Entry(
            path=path,
            same_as=None if first == path else first,
            arguments=" ".join(command.collect_usage_pieces(context)),
            paragraphs=[" ".join(each.replace("\b", "").split()) for each in command.help.strip().split("\n\n")],
            own_flags=_records(own, context),
            shared_titles=titles,
            examples=command.examples,
        )


def shared_flags():
    return {title: _records(options, click.Context(root)) for title, options in SHARED_FLAGS.items()}


def _records(options, context):
    return [record for option in options if (record := option.get_help_record(context))]
