"""JSON, with or without comments. The standard library parses it; this finds where each value stands.

The libraries that keep comments either write the whole text anew or are unmaintained.
"""

import json
import re
from typing import Any, NamedTuple, NoReturn

from msgspec import Struct

from process_triage.store.documents import Keys, Unusable

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
COMMENT = re.compile(rf"{STRING}|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
TRAILING_COMMA = re.compile(rf"{STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
SEPARATORS = re.compile(r"[\s,:]*")
BLANKS = " \t\r\n"


class Span(NamedTuple):
    key: str | int
    start: int  # of its key, if it has one
    value_start: int
    end: int


class Json(Struct, frozen=True):
    allows_comments: bool = False
    allows_trailing_commas: bool = False

    def parse(self, text: str) -> dict[str, Any]:
        text = _blank(COMMENT, text) if self.allows_comments else text
        text = _blank(TRAILING_COMMA, text) if self.allows_trailing_commas else text
        try:
            data = json.loads(text, parse_constant=_refuse_constant)
        except json.JSONDecodeError as error:
            raise Unusable(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
        except (RecursionError, ValueError):
            raise Unusable("it is nested too deeply, or holds an impossible number") from None
        if not isinstance(data, dict):
            raise Unusable("it does not hold a JSON object")
        return data

    def put(self, text: str, keys: Keys, value: Any) -> str:
        parent, members = _container(text, keys[:-1])
        if old := _named(members, keys[-1]):
            return text[: old.value_start] + json.dumps(value, ensure_ascii=False) + text[old.end :]
        closer = parent.end - 1
        at = len(text[:closer].rstrip(BLANKS))  # after the last member's comments
        label = f"{json.dumps(keys[-1])}: " if isinstance(keys[-1], str) else ""
        addition = _laid_out(text, parent, members, label, value)
        if not members:
            needs_break = addition.startswith("\n") and "\n" not in text[at:closer]
            return text[:at] + addition + f"\n{_margin(text, parent.start)}" * needs_break + text[at:]
        end = members[-1].end
        if _comma_after(text, members[-1]) is not None:
            return f"{text[:at]}{addition},{text[at:]}"
        return f"{text[:end]},{text[end:at]}{addition}{text[at:]}"

    def delete(self, text: str, keys: Keys) -> str:
        parent, members = _container(text, keys[:-1])
        gone = _named(members, keys[-1])
        assert gone
        first, closer = parent.value_start + 1, parent.end - 1
        if not (text[first : gone.start] + text[gone.end : closer]).strip(f"{BLANKS},"):
            return text[:first] + text[closer:]
        comma = _comma_after(text, gone)
        if comma is None and len(members) > 1:
            comma = _comma_after(text, members[-2])
        if comma is not None and comma >= gone.end:
            text, comma = text[:comma] + text[comma + 1 :], None
        start = len(text[: gone.start].rstrip(BLANKS))
        if "\n" in text[start : gone.start] and text[gone.end :].partition("\n")[0].strip():
            start = gone.start  # the rest of its line must not move up, into a comment
        text = text[:start] + text[gone.end :]
        return text if comma is None else text[:comma] + text[comma + 1 :]

    def has_comments(self, text: str, keys: Keys) -> bool:
        span, _ = _container(text, keys)
        return any(found[1] for found in COMMENT.finditer(text, span.start, span.end))


def _refuse_constant(name: str) -> NoReturn:
    raise Unusable(f"{name} is not valid JSON")


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of what the pattern's group finds, so that every position stays."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0], text)


def _container(text: str, keys: Keys) -> tuple[Span, list[Span]]:
    """Where an object or list stands, and its members."""
    plain = _blank(TRAILING_COMMA, _blank(COMMENT, text))
    span: Span | None = Span("", plain.index("{"), plain.index("{"), plain.rindex("}") + 1)
    for key in keys:
        span = span and _named(_members(plain, span), key)
    assert span
    return span, _members(plain, span)


def _members(plain: str, parent: Span) -> list[Span]:
    def skip(at: int) -> int:
        found = SEPARATORS.match(plain, at)
        return found.end() if found else at

    read, end = json.JSONDecoder().raw_decode, parent.value_start + 1
    members: list[Span] = []
    while (start := skip(end)) < parent.end - 1:
        key, end = read(plain, start) if plain[parent.value_start] == "{" else (len(members), start)
        value_start = skip(end)
        _, end = read(plain, value_start)
        members.append(Span(key, start, value_start, end))
    return members


def _named(members: list[Span], key: str | int) -> Span | None:
    return next((member for member in reversed(members) if member.key == key), None)  # of two, the last counts


def _comma_after(text: str, member: Span) -> int | None:
    rest = _blank(COMMENT, text[member.end :]).lstrip(BLANKS)
    return len(text) - len(rest) if rest.startswith(",") else None


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _laid_out(text: str, parent: Span, members: list[Span], label: str, value: Any) -> str:
    """A new last member, in the manner of its neighbours."""
    is_inline = "\n" not in text[parent.value_start : parent.end]
    if is_inline and (members or ("\n" not in text.strip() and parent.key != "")):
        return " " * bool(members) + label + json.dumps(value, ensure_ascii=False)
    indented = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    step = indented[1] if indented else "  "
    margin = _margin(text, members[-1].start) if members else _margin(text, parent.start) + step
    return f"\n{label}{json.dumps(value, ensure_ascii=False, indent=step)}".replace("\n", f"\n{margin}")
