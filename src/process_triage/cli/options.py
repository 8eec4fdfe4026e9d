"""The flags that commands share, and how a command is declared.

    @command("pt watch --min-age 10m")        # its examples
    @selection_options
    def watch() -> None:
        with open_context() as context:
            emit(make_plan(context, chosen_selection(context)))

Shared flags reach no function as arguments: they are collected in the Invocation, wherever they stood. Every command
gets the output flags, `--config` and `--timeout` without asking, unless it declares a flag of the same name.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec.structs import replace

from process_triage.cli import values
from process_triage.cli.boundary import start_timeout
from process_triage.cli.invocation import FORMATS, Invocation
from process_triage.options import RISKS, Goal, Limits, Selection

if TYPE_CHECKING:
    from process_triage.context import Context

Callback = TypeVar("Callback", bound=Callable[..., Any])
SECTION_TITLES = {None: "Options", "selection": "Selection", "limits": "Limits", "common": "Output and set-up"}
FEWEST_TOKENS = 100  # the envelope and a note of what was left out


class SharedOption(click.Option):
    """Stores its value, if it was given, in one section of the Invocation."""

    def __init__(self, section: str, *names: str, merge: Callable[[Any], Any] | None = None, **settings: Any) -> None:
        super().__init__(names, expose_value=False, callback=self._store, multiple=merge is not None, **settings)
        self.section, self.merge, self.field = section, merge, names[-1]

    def _store(self, ctx: click.Context, _param: click.Parameter, value: Any) -> None:
        if value is None or value is False or value == () or ctx.resilient_parsing:
            return
        if self.merge:  # a list may be given both before and after the subcommand
            value = ctx.meta[self.field] = (*ctx.meta.get(self.field, ()), *value)
            value = self.merge(value)
        getattr(ctx.obj, self.section)[self.field] = value
        if self.field == "timeout_s":
            start_timeout(value)


def _one_goal(lists: tuple[tuple[Goal, ...], ...]) -> Goal:
    goals: tuple[Goal, ...] = values.joined(lists)
    memory_mb = max((goal.memory_mb for goal in goals if goal.memory_mb is not None), default=None)
    return Goal(memory_mb, tuple(port for goal in goals for port in goal.ports))


def _choice(*words: str) -> "click.Choice[str]":
    return click.Choice(words, case_sensitive=False)


def _option(section: str, names: str, kind: Any, description: str, **settings: Any) -> SharedOption:
    """`names` is the flag or flags, then the field. A `kind` of None makes a switch."""
    settings |= {"type": kind} if kind else {"is_flag": True}
    return SharedOption(section, *names.split(), help=description, **settings)


def _selection(names: str, kind: Any, description: str, **settings: Any) -> SharedOption:
    return _option("selection", names, kind, description, **settings)


def _limit(names: str, kind: Any, description: str) -> SharedOption:
    return _option("limits", names, kind, description)


def _common(names: str, kind: Any, description: str, **settings: Any) -> SharedOption:
    return _option("common", names, kind, description, **settings)


_TOKENS = values.Parsed("n", values.whole_number("a usable limit", FEWEST_TOKENS, values.HIGHEST_COUNT))
SELECTION_OPTIONS = (
    _selection("--min-age min_age_s", values.DURATION, "Leave out younger suspects. Default: 60s."),
    _selection("--min-idle-minutes min_idle_minutes", values.MINUTES, "Only families known to be idle this long."),
    _selection("--patterns patterns", values.NAMES, "Only these programs: substrings or globs.", merge=values.joined),
    _selection("--exclude-patterns exclude_patterns", values.NAMES_OR_NONE, "Not these programs.", merge=values.joined),
    _selection("--cwd cwd", values.FOLDER, "Only families working under DIR, even a deleted one."),
    _selection("--port port", values.PORT, "Only families listening on PORT."),
    _selection("--user uid", values.USER, "Only this user's families."),
    _selection("--started-by started_by", values.LAUNCHER, "Only what this launcher started: claude, or a session id."),
    _selection("--only only", _choice("kill", "review", "spare"), "Only this recommendation."),
    _selection("--max-candidates --limit max_candidates", values.COUNT, "Only the top N."),
    _selection("--include-root include_root", None, "Lift the protection of root's processes."),
    _selection("--job-over job_over", None, "Treat the CI job that pt runs in as ended. For a job's last step."),
    _selection("--sample sample_s", values.DURATION, "The wait between the two looks. Default: 0.5s."),
    _selection("--deep deep", None, "Sample for 3s, and gather slower evidence."),
    _selection("--goal goal", values.GOALS, "Just enough kills for memory=2GB or port=3000.", merge=_one_goal),
)
LIMIT_OPTIONS = (
    _limit("--min-posterior min_posterior", values.PROBABILITY, "Refuse a target less certain than P. Default: 0.95."),
    _limit("--require-known-signature require_known_signature", None, "Refuse programs that no signature matches."),
    _limit("--max-blast-radius max_blast_radius_mb", values.SIZE, "Refuse a family that holds more memory."),
    _limit("--max-total-blast-radius max_total_blast_radius_mb", values.SIZE, "The same for the whole run."),
    _limit("--max-kills max_kills", values.COUNT, "End at most N families. Default: 25."),
    _limit("--max-risk max_risk", _choice(*RISKS), "Refuse a riskier family. Default: medium."),
    _limit("--grace grace_s", values.DURATION, "The wait between TERM and KILL. Default: 5s."),
)
COMMON_OPTIONS = (
    _common("--format format", _choice(*FORMATS), "Default: json under `pt agent`, else table."),
    _common("--compact compact", None, "JSON on one line. The default."),
    _common("--verbose verbose", None, "Every field, indented."),
    _common("--fields fields", values.NAMES, "Keep only these fields of each row, as in a,b.c.", merge=values.joined),
    _common("--include-prose include_prose", None, "Add a summary in sentences."),
    _common("--galaxy-brain galaxy_brain", None, "Add the derivation of each posterior."),
    _common("--max-tokens max_tokens", _TOKENS, "Cut the reply to N tokens of 4 bytes."),
    _common("--estimate-tokens estimate_tokens", None, "Print the reply's size in place of its body."),
    _common("--exit-zero exit_zero", None, "Exit 0 in place of 1 and 2. Also PT_EXIT_ZERO=1."),
    _common("--config config_path", click.Path(readable=False), "Read this config file.", metavar="FILE"),
    _common("--timeout timeout_s", values.POSITIVE_DURATION, "Give up after this long, with exit 22."),
)


def with_options(*options: click.Option) -> Callable[[Callback], Callback]:
    def decorate(callback: Callback) -> Callback:
        vars(callback).setdefault("__click_params__", []).extend(reversed(options))
        return callback

    return decorate


def some_selection_options(*fields: str) -> Callable[[Callback], Callback]:
    return with_options(*(option for option in SELECTION_OPTIONS if option.field in fields))


def selection_options(callback: Callback) -> Callback:
    return with_options(*SELECTION_OPTIONS)(callback)


def limit_options(callback: Callback) -> Callback:
    return with_options(*LIMIT_OPTIONS)(callback)


def session_option(description: str, *, required: bool = False) -> Callable[[Callback], Callback]:
    """`--session`, passed as `session_id`, with completion."""
    return click.option("--session", "session_id", type=values.SESSION, required=required, help=description)


class Command(click.Command):
    """Lists its flags by section."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section, title in SECTION_TITLES.items():
            members = (param for param in self.get_params(ctx) if getattr(param, "section", None) == section)
            options = (param for param in members if isinstance(param, click.Option))
            if records := [record for option in options if (record := option.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write("\n" + (self.epilog or "").replace("\b\n", "") + "\n")


def examples(*lines: str) -> str:
    """An epilog that click leaves unwrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def command(*example_lines: str, name: str | None = None) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, epilog=examples(*example_lines))


def current() -> Invocation:
    invocation: Invocation = click.get_current_context().obj
    return invocation


def open_context() -> "Context":
    """The workflow's context, under `--config`."""
    from process_triage import context

    return context.open_context(current().common.get("config_path"))


def chosen_selection(context: "Context") -> Selection:
    """The selection flags, laid over the config."""
    return replace(context.config.selection, **current().selection)


def narrowing() -> Selection | None:
    """Only the selection flags that were given, for filtering a stored plan."""
    from process_triage.judge.selection import NO_FILTER

    return replace(NO_FILTER, **current().selection) if current().selection else None


def chosen_limits(context: "Context") -> Limits:
    """The limit flags, laid over the config. `--min-posterior` binds named targets too."""
    given = current().limits
    named = {"named_min_posterior": given["min_posterior"]} if "min_posterior" in given else {}
    return replace(context.config.limits, **given, **named)
