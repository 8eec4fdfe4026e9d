"""How a command is declared, found in the table, shown in help, and started.

@command("pt check --min-age 10m", settings=SELECTION_FLAGS)    # its examples, and the settings that it takes
def check() -> None:
    with configured() as context:
        emit(make_plan(context, chosen_selection(context)))
"""

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import click

from process_triage.cli import (
    AGENT_COMMANDS,
    AGENT_GROUPS,
    COMMANDS,
    COMPLETION_VARIABLE,
    EVERYDAY_COMMANDS,
    LONG_RUNNING,
)
from process_triage.cli.flags import COMMON_OPTIONS, SETTING_OPTIONS, SettingOption, option_for, parse_typed
from process_triage.cli.invocation import CURRENT, Invocation
from process_triage.cli.output import check_output_flags
from process_triage.model.errors import nearest
from process_triage.model.version import VERSION
from process_triage.options import SELECTION_FLAGS, Setting

HELP_HEADINGS = ("Options", "Which processes", "Safety limits", "Output and set-up")


def _load(entry: str) -> Any:
    module, _, name = entry.partition(":")
    return getattr(import_module(f"process_triage.cli.{module}"), name)


def _path_of(ctx: click.Context) -> tuple[str, ...]:
    return (*_path_of(ctx.parent), str(ctx.info_name)) if ctx.parent else ()


class Command(click.Command):
    """Has a flag for each of its settings, and each common flag that it does not declare itself."""

    def __init__(
        self,
        *args: Any,
        examples: Sequence[str],
        settings: Sequence[Setting] = (),
        common: Sequence[click.Option] = COMMON_OPTIONS,
        **more: Any,
    ) -> None:
        super().__init__(*args, **more)
        self.examples = examples
        self.params += map(option_for, settings)
        taken = {flag for param in self.params for flag in param.opts}
        self.params += [option for option in common if taken.isdisjoint(option.opts)]

    def invoke(self, ctx: click.Context) -> Any:
        if not isinstance(self, click.Group):
            _begin(ctx)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_for_programs = any(word in AGENT_GROUPS for word in _path_of(ctx))
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        shown = [option for option in options if is_for_programs or not getattr(option, "for_programs", False)]
        for heading in HELP_HEADINGS:
            members = (option for option in shown if getattr(option, "heading", "Options") == heading)
            _write_section(formatter, heading, [record for each in members if (record := each.get_help_record(ctx))])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write("\nExamples:\n" + "".join(f"  {line}\n" for line in self.examples))


def _write_section(formatter: click.HelpFormatter, heading: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows)


def command(*examples: str, settings: Sequence[Setting] = ()) -> Callable[[Callable[..., Any]], Command]:
    return click.command(cls=Command, examples=examples, settings=settings)


class CommandGroup(Command, click.Group):
    """Imports a command when it is asked for, and suggests the nearest one after a typo."""

    def __init__(self, *args: Any, table: Mapping[str, str] | None = None, **more: Any) -> None:
        super().__init__(*args, no_args_is_help=False, **more)
        self.table = table or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table or self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(self.table[cmd_name]) if cmd_name in self.table else self.commands.get(cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click takes milliseconds to find that none of the group's flags was given, so it is spared the search."""
        if args and args[0] in self.list_commands(ctx):
            return click.Group(add_help_option=False).parse_args(ctx, args)
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing:
            if args[0] not in self.list_commands(ctx):
                ctx.fail(f"No such command {args[0]!r}.{self._suggestion(ctx, args[0])}")
            ctx.obj.path = (*_path_of(ctx), args[0])
            ctx.obj.first_word = ctx.obj.path[0]
        return super().resolve_command(ctx, args)

    def _suggestion(self, ctx: click.Context, typed: str) -> str:
        if typed.lstrip(":").isdigit():
            return f" Did you mean 'pt why {typed}'?"
        known = {name: f"pt agent {name}" for name in AGENT_COMMANDS} | {name: f"pt {name}" for name in COMMANDS}
        known |= {name: f"{ctx.command_path} {name}" for name in self.list_commands(ctx)}
        known |= {"help": f"{ctx.command_path} --help", "version": "pt --version"}
        return f" Did you mean '{known[meant]}'?" if (meant := nearest(typed, known)) else ""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        # click would cut each summary at the margin.
        rows = [(name, each.get_short_help_str(200)) for name, each in commands.items() if each]
        everyday = [] if ctx.parent else [row for row in rows if row[0] in EVERYDAY_COMMANDS]
        _write_section(formatter, "Everyday commands", everyday)
        _write_section(formatter, "Other commands" if everyday else "Commands", rows[len(everyday) :])
        super().format_options(ctx, formatter)


def _begin(ctx: click.Context) -> None:
    """Between parsing a command and running it."""
    invocation: Invocation = ctx.obj
    invocation.path = _path_of(ctx)
    for field in invocation.typed:  # a group accepts a selection flag before it knows its command
        if field not in (param.setting.field for param in ctx.command.params if isinstance(param, SettingOption)):
            option = SETTING_OPTIONS[field]
            has_its_own = any(option.opts[0] in param.opts for param in ctx.command.params)
            ctx.fail(f"{ctx.command_path} does not take {option.opts[0]}{' before its name' * has_its_own}.")
    invocation.given = parse_typed(invocation.typed, for_other_hosts=invocation.first_word == "fleet")
    check_output_flags(invocation)
    invocation.is_parsed = True
    if LONG_RUNNING.intersection(invocation.path):
        gc.enable()


@click.group(
    "pt",
    cls=CommandGroup,
    table=COMMANDS,
    settings=SELECTION_FLAGS,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    examples=(
        "pt                  # list what was left running, and why",
        "pt clean            # kill what is clearly abandoned, after asking",
        "pt why :3000        # who holds this port?",
        "pt --min-age 0      # include what started in the last minute",
    ),
)
@click.version_option(VERSION, message="pt %(version)s")
@click.pass_context
def root(ctx: click.Context) -> None:
    """Find abandoned processes, end them safely, and tell why a stuck one is stuck.

    A family is a process with its descendants and any orphans piped to it.

    With no command, pt lists the suspect families and marks each one: kill (clearly abandoned), review (for you to
    decide) or spare. That list is the plan, and making it touches no process. A session is a stored plan,
    with what was done about it.
    """
    if ctx.invoked_subcommand is None:
        _begin(ctx)
        _load("plan:show_plan")()


def _agent_group(name: str, description: str) -> CommandGroup:
    verbs = ("plan", "apply --session SESSION --recommended --yes", "verify --session SESSION")
    examples = [f"pt {name} {verb}" for verb in verbs]
    return CommandGroup(name, table=AGENT_COMMANDS, settings=SELECTION_FLAGS, help=description, examples=examples)


agent = _agent_group("agent", "Commands for scripts and AI agents: they print JSON, and never prompt.")
robot = _agent_group("robot", "Another name for `pt agent`.")


def dispatch(invocation: Invocation) -> None:
    """Runs the command. click's own `main` is not used, as it exits 1 and 2 on failures."""
    CURRENT.set(invocation)
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete  # noqa: PLC0415 - only a shell's Tab key needs it

        if shell_complete(root, {"obj": invocation}, "pt", COMPLETION_VARIABLE, instruction):
            raise click.UsageError(f"{COMPLETION_VARIABLE} is set, but not by a completion script.")
        return
    try:
        with root.make_context("pt", list(invocation.arguments), obj=invocation) as ctx:
            root.invoke(ctx)
    except click.exceptions.Exit as leaving:
        invocation.exit_code = leaving.exit_code
