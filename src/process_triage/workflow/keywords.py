"""Keyword arguments of the Python API, checked and turned into settings."""

import difflib
import math
import os
import pwd
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar, get_args

from msgspec.structs import replace

from process_triage.model.errors import bad_argument
from process_triage.options import RISKS, Goal, Recommendation, Risk, parse_duration_s, parse_size_mb

Duration = float | str  # seconds, or "90s", "1h30m"
Size = float | str  # MB, or "512MB", "1.5 GiB"
Texts = str | Iterable[str]  # "a,b" or ["a", "b"]
T = TypeVar("T")


class SelectionKeywords(TypedDict, total=False):
    """The selection flags. One that is left out, or None, keeps the config's value."""

    min_age: Duration | None
    min_idle_minutes: float | None
    patterns: Texts | None
    exclude_patterns: Texts | None
    cwd: str | os.PathLike[str] | None
    port: int | None
    user: str | int | None
    started_by: str | None
    only: Recommendation | None
    max_candidates: int | None
    include_root: bool | None
    job_over: bool | None
    sample: Duration | None
    deep: bool | None
    goal: Texts | None


class ApplyKeywords(SelectionKeywords, total=False):
    """The selection flags, and the limits that the gates enforce."""

    min_posterior: float | None
    require_known_signature: bool | None
    max_blast_radius: Size | None
    max_total_blast_radius: Size | None
    max_kills: int | None
    max_risk: Risk | None
    grace: Duration | None


def checked(name: str, parse: Callable[[Any], T], value: Any) -> T:
    try:
        return parse(value)
    except ValueError as error:
        raise bad_argument(f"Bad {name}: {error}.", f"Correct {name} and call again.") from None


def switch(value: Any) -> bool:
    """Strict, because the text "no" is true and must not count as consent."""
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is not True or False")
    return value


def whole_number(lowest: int, highest: int = 2**31 - 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not lowest <= value <= highest:
            raise ValueError(f"{value!r} is not a whole number from {lowest} to {highest}")
        return value

    return parse


def number_up_to(highest: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= highest:
            raise ValueError(f"{value!r} is not a number from 0 to {highest:g}")
        return float(value)

    return parse


def one_of(choices: tuple[T, ...]) -> Callable[[Any], T]:
    def parse(value: Any) -> T:
        choice = value.lower() if isinstance(value, str) else value
        if choice not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(map(str, choices))}")
        return choices[choices.index(choice)]

    return parse


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f"{value!r} is empty or not text")
    return value.strip()


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value.split(",") if isinstance(value, str) else _several(value)))


def some_texts(value: Any) -> tuple[str, ...]:
    """For a list that narrows: an empty one must not come to mean everything."""
    if not (found := texts(value)):
        raise ValueError("it is empty; pass None for no filter")
    return found


def process_ids(value: Any) -> tuple[int, ...]:
    return tuple(map(whole_number(1), _several(value)))


def path(value: Any) -> str:
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    text(name)
    return os.path.realpath(os.path.expanduser(str(name)))


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _uid(value: Any) -> int:
    if isinstance(value, str) and not value.isdecimal():
        try:
            return pwd.getpwnam(value).pw_uid
        except KeyError:
            raise ValueError(f"there is no user {value!r}") from None
    return whole_number(0, 2**32 - 1)(int(value) if isinstance(value, str) else value)


_port = whole_number(1, 65535)


def _goal(value: Any) -> Goal:
    goal = Goal()
    for part in some_texts(value):
        kind, _, amount = (side.strip() for side in part.lower().partition("="))
        if kind == "memory":
            goal = replace(goal, memory_mb=max(goal.memory_mb or 0, parse_size_mb(amount)))
        elif kind == "port" and amount.isdecimal():
            goal = replace(goal, ports=(*goal.ports, _port(int(amount))))
        else:
            raise ValueError(f"{part!r} is not a goal; write memory=2GB or port=3000")
    return goal


# keyword -> (the setting's field, its parser)
_Table = dict[str, tuple[str, Callable[[Any], Any]]]
SELECTION: _Table = {
    "min_age": ("min_age_s", parse_duration_s),
    "min_idle_minutes": ("min_idle_minutes", number_up_to(math.inf)),
    "patterns": ("patterns", some_texts),
    "exclude_patterns": ("exclude_patterns", texts),
    "cwd": ("cwd", path),
    "port": ("port", _port),
    "user": ("uid", _uid),
    "started_by": ("started_by", text),
    "only": ("only", one_of(get_args(Recommendation))),
    "max_candidates": ("max_candidates", whole_number(0)),
    "include_root": ("include_root", switch),
    "job_over": ("job_over", switch),
    "sample": ("sample_s", parse_duration_s),
    "deep": ("deep", switch),
    "goal": ("goal", _goal),
}
LIMITS: _Table = {
    "min_posterior": ("min_posterior", number_up_to(1)),
    "require_known_signature": ("require_known_signature", switch),
    "max_blast_radius": ("max_blast_radius_mb", parse_size_mb),
    "max_total_blast_radius": ("max_total_blast_radius_mb", parse_size_mb),
    "max_kills": ("max_kills", whole_number(0)),
    "max_risk": ("max_risk", one_of(RISKS)),
    "grace": ("grace_s", parse_duration_s),
}


def refuse_unknown(given: Iterable[str], known: Iterable[str]) -> None:
    """A misspelt limit must not be dropped in silence."""
    valid = sorted(known)
    for name in given:
        if name not in valid:
            nearest = difflib.get_close_matches(name, valid, n=1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"Use one of: {', '.join(valid)}."
            raise bad_argument(f"Unknown argument {name[:64]!r}.", advice)


def _changes(table: _Table, keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in keywords.items() if name in table and value is not None}
    return {table[name][0]: checked(name, table[name][1], value) for name, value in given.items()}


def selection_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a Selection that these keywords set."""
    return _changes(SELECTION, keywords)


def limit_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of Limits that these keywords set."""
    changes = _changes(LIMITS, keywords)
    if "min_posterior" in changes:  # when it is asked for, it binds named targets too
        changes["named_min_posterior"] = changes["min_posterior"]
    return changes
