"""Every setting that a user can give, declared once, and the parsers of their values.

Flags, API keywords, config keys, MCP arguments and a fleet's arguments are all made from the `Setting` on each field of
Selection, Limits, Budget and Patience. A parser takes text or a Python value, and raises ValueError with what to write.
"""

import math
import os
import pwd
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

Recommendation = Literal["kill", "review", "spare"]
Risk = Literal["none", "low", "medium", "high", "critical"]
Parser = Callable[[Any], Any]
Given = Mapping[str, Any]  # only the settings that were given, parsed, by the name of their field
Section = TypeVar("Section", bound=Struct)

RISKS: tuple[Risk, ...] = get_args(Risk)
DEFAULT_MAX_KILLS = 25
SECONDS_PER = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400, "w": 604800}
SECONDS_PER |= {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
MB_PER = {"b": 1024.0**-2, "k": 1024.0**-1, "m": 1.0, "g": 1024.0, "t": 1024.0**2}
LONGEST_TEXT = 64
LONGEST_DURATION_S = 1e9
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"


class Goal(Struct, frozen=True, omit_defaults=True):
    memory_mb: float | None = None
    ports: tuple[int, ...] = ()


def parse_duration_s(value: str | float) -> float:
    text = _tidy(value)
    parts = re.findall(rf"{_NUMBER} *([a-z]*)", text) if re.fullmatch(r"[0-9a-z. ]+", text) else []
    seconds = math.inf
    if parts and "".join(number + unit for number, unit in parts) == text.replace(" ", ""):
        bare_unit = 1 if len(parts) == 1 else math.inf
        seconds = sum(float(number) * (_seconds_in(unit) if unit else bare_unit) for number, unit in parts)
    if not seconds <= LONGEST_DURATION_S:
        raise ValueError(f"{value!r} is not a duration; write seconds, or 90s, 10m, 2h, 1d, 1h30m")
    return seconds


def _seconds_in(unit: str) -> float:
    return SECONDS_PER.get(unit) or SECONDS_PER.get(unit.removesuffix("s"), math.inf)


def parse_size_mb(value: str | float) -> float:
    match = re.fullmatch(rf"{_NUMBER} *(?:([kmgt])(?:i?b?)|(b))?", _tidy(value), re.ASCII)
    if not match:
        raise ValueError(f"{value!r} is not a size; write MB, or 512MB, 1GB, 1.5 GiB, 2g")
    return float(match[1]) * MB_PER[match[2] or match[3] or "m"]


def _tidy(value: str | float) -> str:
    text = f"{value:f}" if isinstance(value, float) else " ".join(str(value).lower().split())
    return text if len(text) <= LONGEST_TEXT else ""


def number_parser(low: float, high: float = math.inf, *, whole: bool = False, above_low: bool = False) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool | bytes) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        is_in_range = math.isfinite(number) and (low < number if above_low else low <= number) and number <= high
        if not is_in_range or (whole and number % 1):
            bounds = f"{'above' if above_low else 'from'} {low} " + (f"to {high}" if high < math.inf else "upwards")
            raise ValueError(f"{value!r} is not a {'whole ' if whole else ''}number {bounds}")
        return int(number) if whole else number

    return parse


def _parse_id(what: str, low: int, high: int, value: Any) -> int:
    """Digits only: 1e3 must not name PID 1000."""
    if not (re.fullmatch(r"[0-9]{1,10}", str(value).strip()) and low <= int(value) <= high):
        raise ValueError(f"{value!r} is not {what}; write a whole number from {low} to {high}")
    return int(value)


parse_pid = partial(_parse_id, "a PID", 1, 2**31 - 1)
parse_port = partial(_parse_id, "a port", 1, 65535)


def parse_ports(text: str) -> range:
    """One port, or a range such as 3000-3010."""
    first, dash, last = text.partition("-")
    ports = range(parse_port(first or text), parse_port(last if dash else first) + 1)
    if not ports:
        raise ValueError(f"{text!r} ends before it starts; write the lower port first, as in 3000-3010")
    return ports


def parse_switch(value: Any) -> bool:
    """Strict, because Python takes the text "no" as true, and it must not count as consent."""
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is not True or False")
    return value


def parse_choice(choices: Sequence[str], value: Any) -> Any:
    if not isinstance(value, str) or value.strip().lower() not in choices:
        raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
    return value.strip().lower()


def valid_text(text: str) -> str:
    """Replaces the bytes of an argument or a path that are not UTF-8, which JSON cannot hold."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def parse_text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{value!r} is empty or not text")
    return valid_text(value).strip()


def parse_list(value: Any, parse_item: Parser = parse_text, *, may_be_empty: bool = False) -> tuple[Any, ...]:
    """From text with commas, several values or one. Each item comes once."""
    if isinstance(value, str):
        value = [item for item in value.split(",") if item.strip()]
    is_several = isinstance(value, Iterable) and not isinstance(value, bytes)
    items = tuple(dict.fromkeys(map(parse_item, value if is_several else [value])))
    if not items and not may_be_empty:  # a script's unset variable must not come to mean "everything"
        raise ValueError("the list is empty; give at least one value, or leave it out")
    return items


def parse_path(value: Any) -> str:
    """Its links stay unresolved, since only the host may touch a mount."""
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    parse_text(name)
    return os.path.expanduser(str(name))


def _require_full_path(value: Any) -> None:
    if not str(value).startswith(("/", "~")):
        raise ValueError(f"{value!r} is relative, and pt may run in any folder; give a full path, from / or ~")


def _parse_user(value: Any) -> int:
    if not isinstance(value, str) or value.isdecimal():
        return _parse_id("a user id", 0, 2**32 - 1, value)
    try:
        return pwd.getpwnam(value).pw_uid
    except KeyError:
        raise ValueError(f"there is no user {value!r}; give a user name or a numeric id") from None


def _parse_goal(value: Any) -> Goal:
    amounts: dict[str, list[str]] = {"memory": [], "port": []}
    for part in parse_list(value):
        kind, _, amount = (side.strip() for side in part.lower().partition("="))
        if kind not in amounts:
            raise ValueError(f"{part!r} is not a goal; write memory=2GB or port=3000")
        amounts[kind].append(amount)
    return Goal(max(map(parse_size_mb, amounts["memory"]), default=None), tuple(map(parse_port, amounts["port"])))


def _as_text(value: Any) -> str:
    """What the value's parser reads back."""
    if isinstance(value, Goal):
        memory = () if value.memory_mb is None else (f"memory={_as_text(value.memory_mb)}",)
        value = (*(f"port={port}" for port in value.ports), *memory)
    if isinstance(value, tuple):
        return ",".join(value)
    return f"{value:f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)


class ValueType(Struct, frozen=True):
    placeholder: str  # stands for the value in --help
    parse: Parser
    json_type: Any = str  # as an MCP argument
    is_list: bool = False  # its flag may be repeated, and the values add up
    choices: tuple[str, ...] = ()
    # For a value whose meaning depends on where pt runs: a fleet only checks it with this, and each host resolves it.
    check_for_elsewhere: Parser | None = None


def _one_of(words: Any) -> ValueType:
    return ValueType("word", partial(parse_choice, get_args(words)), words, choices=get_args(words))


SWITCH = ValueType("", parse_switch, bool)
DURATION = ValueType("duration", parse_duration_s, float | str)
SIZE = ValueType("size", parse_size_mb, float | str)
NUMBER = ValueType("n", number_parser(0), float)
COUNT = ValueType("n", number_parser(0, whole=True), int)
PROBABILITY = ValueType("p", number_parser(0, 1), float)
PORT = ValueType("port", parse_port, int)
NAME = ValueType("name", parse_text)
NAMES = ValueType("name,...", parse_list, list[str], is_list=True)
NAMES_OR_NONE = replace(NAMES, parse=partial(parse_list, may_be_empty=True))
FOLDER = ValueType("dir", parse_path, check_for_elsewhere=_require_full_path)
USER = ValueType("user", _parse_user, check_for_elsewhere=parse_text)
GOAL = ValueType("goal", _parse_goal, is_list=True)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


class Setting(Struct, frozen=True):
    """What the front ends need to know of the field that this annotates."""

    type: ValueType
    help: str = ""  # without one it has no flag or keyword, only a config key
    name: str = ""  # by default the field's, without its unit
    alias: str = ""  # a second flag
    in_config: bool = True
    in_mcp: bool = True  # a selection setting that the `plan` tool offers
    for_one_process: bool = False  # a selection setting that `snapshot`, `explain` and `why` take too
    stricter: Callable[[list[Any]], Any] | None = None  # under sudo, picks between root's value and the user's
    field: str = ""  # this and the default are filled in from the struct
    default: Any = None

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def description(self) -> str:
        unit = "s" if self.type is DURATION else ""
        return f"{self.help} Default: {_as_text(self.default)}{unit}." if self.default else self.help


_per_call = partial(Setting, in_config=False)  # in a config it would silently apply to every plan


class Selection(Struct, frozen=True):
    """Which families a plan holds, and how it looks for them."""

    min_age_s: Annotated[
        float, Setting(DURATION, "Ignore processes younger than this, such as 10m.", for_one_process=True, stricter=max)
    ] = 60.0
    min_idle_minutes: Annotated[
        float | None, Setting(NUMBER, "Only families known to have been idle for this many minutes.", stricter=max)
    ] = None
    patterns: Annotated[
        tuple[str, ...], _per_call(NAMES, "Only programs whose name, script or module matches: a substring or a glob.")
    ] = ()
    exclude_patterns: Annotated[
        tuple[str, ...], _per_call(NAMES_OR_NONE, "Leave out programs whose name, script or module matches.")
    ] = ()
    cwd: Annotated[
        str | None, _per_call(FOLDER, "Only families whose working folder is under DIR, even if deleted.")
    ] = None
    port: Annotated[int | None, _per_call(PORT, "Only families that listen on this port.")] = None
    uid: Annotated[int | None, _per_call(USER, "Only families that this user owns: a name or id.", name="user")] = None
    only: Annotated[
        Recommendation | None, _per_call(_one_of(Recommendation), "Only families for which pt recommends this action.")
    ] = None
    max_candidates: Annotated[
        int | None, Setting(COUNT, "List at most this many families, kills first.", alias="--limit", stricter=min)
    ] = None
    include_root: Annotated[
        bool, Setting(SWITCH, "Allow killing root's processes.", in_mcp=False, for_one_process=True, stricter=min)
    ] = False
    sample_s: Annotated[
        float | None,
        Setting(DURATION, "How long to measure CPU and I/O. Default: 0.5s.", in_mcp=False, for_one_process=True),
    ] = None
    deep: Annotated[
        bool,
        _per_call(
            SWITCH,
            "Measure for 3s, and name who is on each pipe. pt why adds Python and Java stacks, and attaches to a JVM.",
            for_one_process=True,
        ),
    ] = False
    goal: Annotated[
        Goal | None, _per_call(GOAL, "Recommend only the kills needed to free this: memory=2GB or port=3000.")
    ] = None
    started_by: Annotated[
        str | None, _per_call(NAME, "Only what this launcher (agent, CI job, test run) started: claude, or its id.")
    ] = None
    job_over: Annotated[
        bool,
        _per_call(SWITCH, "In a CI job's last step: treat that job as ended.", in_mcp=False, for_one_process=True),
    ] = False
    mine: Annotated[
        bool, _per_call(SWITCH, "For a coding agent: only what it has itself left running, marked kill unless in use.")
    ] = False

    @property
    def wait_s(self) -> float:
        if self.sample_s is not None:
            return self.sample_s
        return 3.0 if self.deep else 0.5


class Limits(Struct, frozen=True):
    """What the gates enforce."""

    min_posterior: Annotated[
        float, Setting(PROBABILITY, "Refuse a family whose probability of being abandoned is lower.", stricter=max)
    ] = 0.95
    named_min_posterior: Annotated[float | None, Setting(PROBABILITY, stricter=max)] = None
    require_known_signature: Annotated[
        bool, Setting(SWITCH, "Refuse a program that no built-in or configured signature recognises.", stricter=max)
    ] = False
    max_blast_radius_mb: Annotated[
        float | None, Setting(SIZE, "Refuse a family that uses more memory than this.", stricter=min)
    ] = None
    max_total_blast_radius_mb: Annotated[
        float | None, Setting(SIZE, "Refuse a family that takes the targets' total memory above this.", stricter=min)
    ] = None
    max_kills: Annotated[  # None: DEFAULT_MAX_KILLS, which does not bind a person at a terminal
        int | None, Setting(COUNT, f"Kill at most this many families. Default: {DEFAULT_MAX_KILLS}.", stricter=min)
    ] = None
    max_risk: Annotated[
        Risk,
        Setting(_one_of(Risk), "Refuse a family with a higher risk level.", stricter=partial(min, key=RISKS.index)),
    ] = "medium"
    grace_s: Annotated[
        float, Setting(DURATION, "How long a process has to exit after SIGTERM, before SIGKILL.", stricter=max)
    ] = 5.0


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    capacity: Annotated[float, Setting(NUMBER, stricter=min)] = 0.2
    refill_per_day: Annotated[float, Setting(NUMBER, stricter=min)] = 0.2
    min_charge: Annotated[float, Setting(ValueType("p", number_parser(0, 1, above_low=True)), stricter=max)] = 0.004


class Patience(Struct, frozen=True):
    stuck_after_s: Annotated[float, Setting(DURATION)] = 120.0
    long_idle_s: Annotated[float, Setting(DURATION)] = 600.0
    dormant_after_s: Annotated[float | None, Setting(DURATION)] = None


Duration = float | str  # seconds, or "90s", "1h30m"
Size = float | str  # MB, or "512MB", "1.5 GiB"
Texts = str | Iterable[str]  # "a,b" or ["a", "b"]


# The next two are only for type checkers, which cannot read the table. A test keeps them in step with it.
class SelectionKeywords(TypedDict, total=False):
    min_age: Duration | None
    min_idle_minutes: float | None
    patterns: Texts | None
    exclude_patterns: Texts | None
    cwd: str | os.PathLike[str] | None
    port: int | None
    user: str | int | None
    only: Recommendation | None
    max_candidates: int | None
    include_root: bool | None
    sample: Duration | None
    deep: bool | None
    goal: Texts | None
    started_by: str | None
    job_over: bool | None
    mine: bool | None


class ApplyKeywords(SelectionKeywords, total=False):
    min_posterior: float | None
    require_known_signature: bool | None
    max_blast_radius: Size | None
    max_total_blast_radius: Size | None
    max_kills: int | None
    max_risk: Risk | None
    grace: Duration | None


def _settings_of(section: type[Struct]) -> Iterable[Setting]:
    for field, default in asdict(section()).items():
        (setting,) = section.__annotations__[field].__metadata__
        name = setting.name or field.removesuffix("_s").removesuffix("_mb")
        yield replace(setting, name=name, field=field, default=default)


SETTINGS: dict[type, tuple[Setting, ...]] = {
    section: tuple(_settings_of(section)) for section in (Selection, Limits, Budget, Patience)
}
SELECTION_FLAGS = SETTINGS[Selection]
ONE_PROCESS_FLAGS = tuple(setting for setting in SELECTION_FLAGS if setting.for_one_process)
LIMIT_FLAGS = tuple(setting for setting in SETTINGS[Limits] if setting.help)


def laid_over(section: Section, given: Given) -> Section:
    """A copy, with those of the given settings that are its own."""
    if given.get("mine") and getattr(section, "min_age_s", None) == Selection().min_age_s:
        given = {"min_age_s": 0.0, **given}  # an agent asks about what it has only just started
    return replace(section, **{field: given[field] for field in section.__struct_fields__ if field in given})


def limits_for_call(configured: Limits, given: Given) -> Limits:
    """A min_posterior given with the call, unlike the config's, binds named targets too."""
    named = {"named_min_posterior": given["min_posterior"]} if "min_posterior" in given else {}
    return laid_over(configured, {**given, **named})


def selection_flags(selection: Selection) -> list[str]:
    """The flags that make another command select the same families."""
    words = []
    # The launcher leads, as it is the subject of `pt kill --started-by`.
    for setting in sorted(SELECTION_FLAGS, key=lambda each: (each.field != "started_by", each.type is SWITCH)):
        if (value := getattr(selection, setting.field)) != setting.default:
            words += [setting.flag] if setting.type is SWITCH else [setting.alias or setting.flag, _as_text(value)]
    return words
