"""The command tree: `pt`, `pt agent`, and what happens between parsing and running a command."""

import gc
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import click

from process_triage.cli.invocation import Invocation
from process_triage.cli.main import AGENT_COMMANDS, COMMANDS, LONG_RUNNING
from process_triage.cli.options import COMMON_OPTIONS, SELECTION_OPTIONS, Command, examples, selection_options
from process_triage.cli.output import check_output_flags
from process_triage.model.version import VERSION

COMPLETION_VARIABLE = "_PT_COMPLETE"


class Group(Command, click.Group):
    """Imports a command when it is asked for, and suggests the nearest one after a typo."""

    def __init__(self, *args: Any, table: Mapping[str, str] | None = None, **settings: Any) -> None:
        super().__init__(*args, **{"no_args_is_help": False, **settings})
        self.table = table or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table or self.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.table and cmd_name not in self.commands:
            module, _, function = self.table[cmd_name].partition(":")
            self.commands[cmd_name] = _equip(getattr(import_module(module), function))
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing:
            if args[0] not in self.table and args[0] not in self.commands:
                ctx.fail(f"No such command {args[0]!r}.{self._suggestion(ctx, args[0])}")
            ctx.obj.path = (*_path_of(ctx), args[0])
        return super().resolve_command(ctx, args)

    def _suggestion(self, ctx: click.Context, typed: str) -> str:
        from difflib import get_close_matches

        here = " ".join(("pt", *_path_of(ctx)))
        known = {name: f"pt agent {name}" for name in AGENT_COMMANDS} | {name: f"pt {name}" for name in COMMANDS}
        known |= {name: f"{here} {name}" for name in (*self.table, *self.commands)}
        if typed.lstrip(":").isdigit():
            return f" Did you mean 'pt why {typed}'?"
        known |= {"help": f"{here} --help", "version": "pt --version"}
        nearest = get_close_matches(typed.lower(), known, n=1)
        return f" Did you mean '{known[nearest[0]]}'?" if nearest else ""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        with formatter.section("Commands"):  # click would cut each summary at the margin
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands.items() if each])
        super().format_options(ctx, formatter)


def _path_of(ctx: click.Context) -> tuple[str, ...]:
    return (*_path_of(ctx.parent), str(ctx.info_name)) if ctx.parent else ()


def _equip(command: click.Command) -> click.Command:
    """Gives a command, and those under it, the common flags and the checks that come before it runs."""
    if vars(command).get("is_equipped"):
        return command
    vars(command)["is_equipped"] = True
    taken = {flag for param in command.params for flag in param.opts}
    command.params.extend(option for option in COMMON_OPTIONS if taken.isdisjoint(option.opts))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _equip(subcommand)
    elif command.callback:
        command.callback = _after_checks(command.callback)
    return command


def _after_checks(callback: Callable[..., Any]) -> Callable[..., Any]:
    def checked(**arguments: Any) -> Any:
        _begin(click.get_current_context())
        return callback(**arguments)

    return checked


def _begin(ctx: click.Context) -> None:
    invocation: Invocation = ctx.obj
    invocation.path = _path_of(ctx)
    for option in SELECTION_OPTIONS:  # given before the subcommand, where `pt` accepts them for itself
        if option.field in invocation.selection and option not in ctx.command.params:
            has_its_own = any(option.opts[0] in param.opts for param in ctx.command.params)
            where = " before its name" if has_its_own else ""
            ctx.fail(f"{ctx.command_path} does not take {option.opts[0]}{where}.")
    check_output_flags(invocation)
    if LONG_RUNNING.intersection(invocation.path):
        gc.enable()


@click.group(
    "pt",
    cls=Group,
    table=COMMANDS,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "pt                  # what is left over, and why",
        "pt clean            # end the clear leaks, after asking",
        "pt why :3000        # who holds this port?",
        "pt --min-age 0      # include what started in the last minute",
    ),
)
@click.version_option(VERSION, message="pt %(version)s")
@selection_options
@click.pass_context
def root(ctx: click.Context) -> None:
    """Find abandoned processes, end them safely, and tell why a stuck one is stuck.

    With no command, shows the plan as a table. That never acts or asks.
    """
    if ctx.invoked_subcommand is None:
        from process_triage.cli.plan import show_plan

        _begin(ctx)
        show_plan()


def _agent_group(name: str, description: str) -> Group:
    epilog = examples(
        f"pt {name} plan",
        f"pt {name} apply --session SESSION --recommended --yes",
        f"pt {name} verify --session SESSION",
    )
    return Group(name, table=AGENT_COMMANDS, help=description, epilog=epilog)


agent = _agent_group("agent", "Commands for programs: JSON, and never a prompt.")
robot = _agent_group("robot", "Another name for `pt agent`.")
_equip(root)


def dispatch(invocation: Invocation) -> None:
    """Runs the command. click's own `main` is not used, as it exits 1 and 2 on failures."""
    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        if shell_complete(root, {"obj": invocation}, "pt", COMPLETION_VARIABLE, instruction):
            raise click.UsageError(f"{COMPLETION_VARIABLE} is set, but not by a completion script.")
        return
    try:
        with root.make_context("pt", list(invocation.arguments), obj=invocation) as ctx:
            root.invoke(ctx)
    except click.exceptions.Exit as leaving:
        invocation.exit_code = leaving.exit_code
