"""The kinds of value that flags take. Use them as `type=`."""

import math
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from process_triage.options import Goal, parse_duration_s, parse_size_mb

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

HIGHEST_PID, HIGHEST_PORT, HIGHEST_UID, HIGHEST_COUNT = 2**31 - 1, 65535, 2**32 - 1, 10**9


class Parsed(click.types.StringParamType):
    """A value read by a function that raises ValueError with the accepted forms."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self.parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return self.parse(value)
        except ValueError as reason:
            self.fail(str(reason), param, ctx)


class SessionId(Parsed):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list["CompletionItem"]:
        from process_triage.cli.completion import complete_session_id

        return complete_session_id(incomplete)


def whole_number(what: str, lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if re.fullmatch(r"[0-9]{1,10}", text.strip()) and lowest <= int(text) <= highest:
            return int(text)
        raise ValueError(f"{text!r} is not {what}; write a whole number from {lowest} to {highest}")

    return parse


def _number(highest: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number <= highest:
            raise ValueError(f"{text!r} is not {wanted}")
        return number

    return parse


def _items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, (item.strip() for item in valid_text(text).split(","))))


def _list_of(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    def parse_list(text: str) -> tuple[Any, ...]:
        # An unset shell variable gives an empty list, which must not come to mean "everything".
        if not (items := _items(text)):
            raise ValueError("the list is empty; give one value, or several with commas between")
        return tuple(map(parse, items))

    return parse_list


def valid_text(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _launcher(text: str) -> str:
    if not text.strip():  # an unset shell variable must not come to mean "everything"
        raise ValueError("it is empty; give a launcher's name, such as claude, or the id of its session or job")
    return valid_text(text).strip()


def _start_id(text: str) -> str:
    if not re.fullmatch(r"[^:\s]{1,64}:[0-9]{1,19}:[0-9]{1,10}", text):
        raise ValueError(f"{text!r} is not a start id; copy a candidate's start_id, BOOT_ID:START_TICKS:PID")
    return text.lower()


def _uid(text: str) -> int:
    import pwd

    if text.isascii() and text.isdigit():
        return whole_number("a user id", 0, HIGHEST_UID)(text)
    try:
        return pwd.getpwnam(text).pw_uid
    except KeyError:
        raise ValueError(f"there is no user {text!r}; give a user name or a numeric id") from None


def _folder(text: str) -> str:
    if not text:
        raise ValueError("the folder's name is empty")
    path = os.path.expanduser(text)
    try:
        return valid_text(os.path.realpath(path))
    except FileNotFoundError:  # pt runs in a removed worktree, and getcwd fails there
        here = os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
        return valid_text(os.path.realpath(os.path.join(here, path)))


def _goal(text: str) -> Goal:
    kind, _, amount = (part.strip() for part in text.lower().partition("="))
    if kind == "memory":
        return Goal(memory_mb=parse_size_mb(amount))
    if kind == "port":
        return Goal(ports=(parse_port(amount),))
    raise ValueError(f"{text!r} is not a goal; write memory=2GB or port=3000")


def _positive_duration_s(text: str) -> float:
    if not (seconds := parse_duration_s(text)):
        raise ValueError("it must be longer than 0")
    return seconds


parse_pid = whole_number("a PID", 1, HIGHEST_PID)
parse_port = whole_number("a port", 1, HIGHEST_PORT)

DURATION = Parsed("duration", parse_duration_s)  # in seconds
POSITIVE_DURATION = Parsed("duration", _positive_duration_s)
SIZE = Parsed("size", parse_size_mb)  # in MB
COUNT = Parsed("n", whole_number("a count", 0, HIGHEST_COUNT))
MINUTES = Parsed("n", _number(HIGHEST_COUNT, "a number of minutes"))
PROBABILITY = Parsed("p", _number(1, "a probability; write a number from 0 to 1, such as 0.99"))
PID = Parsed("pid", parse_pid)
PIDS = Parsed("pid,...", _list_of(parse_pid))
PORT = Parsed("port", parse_port)
START_IDS = Parsed("start_id,...", _list_of(_start_id))
NAMES = Parsed("name,...", _list_of(str))
NAMES_OR_NONE = Parsed("name,...", _items)
LAUNCHER = Parsed("launcher", _launcher)
USER = Parsed("user", _uid)
FOLDER = Parsed("dir", _folder)
GOALS = Parsed("goal", _list_of(_goal))
SESSION = SessionId("session", valid_text)  # the store checks its form


def joined(lists: tuple[tuple[Any, ...], ...]) -> tuple[Any, ...]:
    """The values of a list flag that may be repeated, each once."""
    return tuple(dict.fromkeys(item for items in lists for item in items))
