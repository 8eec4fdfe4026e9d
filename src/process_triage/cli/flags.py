"""The flags that commands share, and the types of their values.

Shared flags reach no function as arguments: they are collected in the Invocation, wherever they stood.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from process_triage import options
from process_triage.cli.invocation import FORMATS, current
from process_triage.context import Context, open_context, with_real_folder
from process_triage.interruption import start_timeout
from process_triage.model.errors import TriageError
from process_triage.model.outcomes import SETTLE_S
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, SWITCH, Parser, Selection, Setting

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

FEWEST_TOKENS = 100  # the envelope and a note of what was left out
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def configured() -> Context:
    """The workflow's context, under `--config`."""
    return open_context(current().config_path)


def chosen_selection(context: Context) -> Selection:
    return options.laid_over(context.config.selection, current().given)


class Parsed(click.types.StringParamType):
    """A value read by a function that raises ValueError with what to write."""

    def __init__(self, name: str, parse: Parser) -> None:
        self.name, self.parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value) if isinstance(value, str) else value
        except ValueError as reason:
            self.fail(str(reason), param, ctx)


class _SessionId(Parsed):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem  # noqa: PLC0415 - only a shell's Tab key needs these

        from process_triage.workflow.sessions import session_ids  # noqa: PLC0415

        try:
            return [CompletionItem(session_id) for session_id in session_ids() if session_id.startswith(incomplete)]
        except (TriageError, OSError):
            return []  # an error would land in the middle of the line being typed


def _parse_start_id(text: str) -> str:
    if not re.fullmatch(r"[^:\s]{1,64}:[0-9]{1,19}:[0-9]{1,10}", text.strip()):
        raise ValueError(f"{text!r} is not a start id; copy a candidate's start_id, BOOT_ID:START_TICKS:PID")
    return options.parse_text(text).lower()


def _parse_positive_duration_s(text: str) -> float:
    if not (seconds := options.parse_duration_s(text)):
        raise ValueError("it must be longer than 0")
    return seconds


def whole_number_from(lowest: int) -> Parsed:
    return Parsed("n", options.number_parser(lowest, whole=True))


POSITIVE_DURATION = Parsed("duration", _parse_positive_duration_s)
PID = Parsed("pid", options.parse_pid)
NAMES = Parsed("name,...", options.parse_list)
SESSION = _SessionId("session", options.valid_text)  # the store checks its form
FILE = click.Path(readable=False)


def _joined(lists: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(lists)))


def list_option(*names: str, **settings: Any) -> Decorator:
    """A flag that takes a list and may be repeated. The command gets one tuple."""
    return click.option(*names, multiple=True, callback=lambda _ctx, _param, lists: _joined(lists), **settings)


def session_option(description: str, *, required: bool = False) -> Decorator:
    return click.option("--session", "session_id", type=SESSION, required=required, help=description)


pids_option = partial(
    list_option, "--pids", "--pid", type=Parsed("pid,...", partial(options.parse_list, parse_item=options.parse_pid))
)
targets_option = list_option(
    "--targets",
    "--target",
    type=Parsed("start_id,...", partial(options.parse_list, parse_item=_parse_start_id)),
    help="Like --pids, but by start_id, which a reused PID cannot match.",
)
settle_option = click.option(
    "--settle",
    "settle_s",
    type=Parsed("duration", options.parse_duration_s),
    default=SETTLE_S,
    help=f"How long to watch whether a killed program starts again. Default: {SETTLE_S:g}s.",
)
dry_run_option = click.option(
    "--dry-run",
    is_flag=True,
    # Whoever asks for a reply's size will ask again for the reply. Click handles an absent flag after the given ones.
    callback=lambda _ctx, _param, given: given or bool(current().common.get("estimate_tokens")),
    help="Run the safety checks and show what would happen, but signal nothing.",
)
recommended_option = click.option("--recommended", is_flag=True, help="Act on the families that the plan marks kill.")
consent_option = click.option("--yes", "-y", is_flag=True, help="Confirm that pt may act. Needed unless --dry-run.")


class SettingOption(click.Option):
    """Keeps a setting's text. It is parsed once the command is known, since a fleet leaves some to its hosts."""

    def __init__(self, setting: Setting, heading: str) -> None:
        kind = setting.type
        form: dict[str, Any] = {"is_flag": True} if kind is SWITCH else {"multiple": True}
        form["type"] = click.Choice(kind.choices, case_sensitive=False) if kind.choices else None
        form["metavar"] = None if kind.choices else kind.placeholder.upper()
        names = [name for name in (setting.flag, setting.alias) if name]
        super().__init__(names, expose_value=False, callback=self._keep, help=setting.description, **form)
        self.setting, self.heading = setting, heading

    def _keep(self, ctx: click.Context, _param: click.Parameter, texts: Any) -> None:
        if texts and not ctx.resilient_parsing:
            ctx.obj.typed.setdefault(self.setting.field, []).extend(() if texts is True else texts)


SETTING_OPTIONS = {
    setting.field: SettingOption(setting, heading)
    for heading, settings in (("Which processes", SELECTION_FLAGS), ("Safety limits", LIMIT_FLAGS))
    for setting in settings
}


def option_for(setting: Setting) -> SettingOption:
    """A command may word a setting's help in its own way."""
    usual = SETTING_OPTIONS[setting.field]
    return usual if setting is usual.setting else SettingOption(setting, usual.heading)


def parse_typed(typed: Mapping[str, list[str]], *, for_other_hosts: bool = False) -> dict[str, Any]:
    """A repeated list adds up. Of any other repeated flag, the last counts."""
    given = {}
    for field, texts in typed.items():
        option = SETTING_OPTIONS[field]
        kind = option.setting.type
        parse = kind.check_for_elsewhere if for_other_hosts and kind.check_for_elsewhere else kind.parse
        values = [Parsed(kind.placeholder, parse).convert(text, option, None) for text in texts]
        given[field] = True if kind is SWITCH else parse(",".join(texts)) if kind.is_list else values[-1]
    return given if for_other_hosts else with_real_folder(given)


def typed_arguments(typed: Mapping[str, list[str]]) -> list[str]:
    """The selection flags exactly as they were given, for another host's pt. Its own config supplies the rest."""
    words: list[str] = []
    for field, texts in typed.items():
        flag = SETTING_OPTIONS[field].setting.flag
        words += [word for text in texts for word in (flag, options.valid_text(text))] or [flag]
    return words


class CommonOption(click.Option):
    """A flag of every command. Help shows one that is `for_programs` only under `pt agent`."""

    heading = "Output and set-up"

    def __init__(self, names: str, kind: Any, description: str, *, for_programs: bool = False, **form: Any) -> None:
        form |= {"type": kind} if kind else {"is_flag": True}
        super().__init__(names.split(), expose_value=False, callback=self._keep, help=description, **form)
        self.for_programs = for_programs

    def _keep(self, ctx: click.Context, _param: click.Parameter, value: Any) -> None:
        if value in (None, False, ()) or ctx.resilient_parsing:
            return
        common = ctx.obj.common
        common[self.name] = _joined((common.get(self.name, ()), *value)) if self.multiple else value
        if self.name == "timeout_s":
            start_timeout(value)


_for_programs = partial(CommonOption, for_programs=True)
COMMON_OPTIONS = (
    CommonOption("--format", click.Choice(FORMATS, case_sensitive=False), "Default: table; json under `pt agent`."),
    CommonOption("--verbose", None, "Show more detail. JSON gets every field, and is indented."),
    _for_programs("--compact", None, "Print JSON on one line. This is the default."),
    _for_programs("--fields", NAMES, "Keep only these fields of each row, such as pid,evidence.cwd.", multiple=True),
    _for_programs("--include-prose", None, "Add a summary in plain sentences."),
    _for_programs("--galaxy-brain", None, "Add how each probability was calculated."),
    _for_programs("--max-tokens", whole_number_from(FEWEST_TOKENS), "Cut the reply to N tokens, at 4 bytes each."),
    _for_programs("--estimate-tokens", None, "Print only the reply's size in tokens. Implies --dry-run."),
    _for_programs("--exit-zero", None, "Exit 0 instead of the success codes 1 and 2. Also PT_EXIT_ZERO=1."),
    CommonOption("--config config_path", FILE, "Read this config file instead of your default one.", metavar="FILE"),
    CommonOption("--timeout timeout_s", POSITIVE_DURATION, "Give up after this long, with exit code 22."),
)


def parse_leniently(arguments: list[str]) -> tuple[str | None, list[str]]:
    """For a call that failed: its `--format`, and the words that are not a shared flag or its value."""
    shared = (option for option in (*SETTING_OPTIONS.values(), *COMMON_OPTIONS) if option.name != "format")
    anything = click.Command(None, params=[click.Option(["--format"]), *shared], add_help_option=False)
    ctx = anything.make_context("pt", list(arguments), resilient_parsing=True, ignore_unknown_options=True)
    return ctx.params["format"], ctx.args
