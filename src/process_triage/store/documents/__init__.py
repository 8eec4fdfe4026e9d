"""Edits to another program's settings, as text in and text out. What an edit does not touch stays as it was."""

from collections.abc import Sequence
from typing import Any, Protocol

Keys = tuple[str | int, ...]  # the way to a value


class Unusable(Exception):
    """Says what is wrong with the text. It never quotes a value, which may be a secret."""


class Syntax(Protocol):
    def parse(self, text: str) -> dict[str, Any]: ...
    def put(self, text: str, keys: Keys, value: Any) -> str: ...  # its parent is there; a list grows by one
    def delete(self, text: str, keys: Keys) -> str: ...
    def has_comments(self, text: str, keys: Keys) -> bool: ...


def value_at(data: Any, keys: Keys) -> Any:
    """None if it is not there."""
    for depth, key in enumerate(keys):
        if not _takes(data, key):
            kind = "an object or table" if isinstance(key, str) else "a list"
            raise Unusable(f"{'.'.join(map(str, keys[:depth]))} is not {kind}")
        if not _holds(data, key):
            return None
        data = data[key]
    return data


def depth_reached(data: Any, keys: Keys) -> int:
    """How many of the keys are there."""
    return next((at for at, key in enumerate(keys) if not _holds(value_at(data, keys[:at]), key)), len(keys))


def _takes(container: Any, key: str | int) -> bool:
    return isinstance(container, dict if isinstance(key, str) else list)


def _holds(container: Any, key: str | int) -> bool:
    return key in container if isinstance(key, str) else key < len(container)


def put(syntax: Syntax, text: str, keys: Keys, value: Any) -> str:
    """Adds or replaces a value, with the containers that lead to it."""
    expected = syntax.parse(text)
    depth = min(depth_reached(expected, keys) + 1, len(keys))
    for key in reversed(keys[depth:]):
        value = {key: value} if isinstance(key, str) else [value]
    parent, key = value_at(expected, keys[: depth - 1]), keys[depth - 1]
    if isinstance(key, str):
        parent[key] = value
    else:
        parent[key : key + 1] = [value]
    return _checked(syntax, syntax.put(text, keys[:depth], value), [expected])


def delete(syntax: Syntax, text: str, keys: Keys, kept_depth: int) -> str:
    """Removes a value, and the containers below `kept_depth` that hold nothing else."""
    expected = syntax.parse(text)
    while len(keys) > kept_depth + 1 and len(value_at(expected, keys[:-1])) == 1:
        if syntax.has_comments(text, keys[:-1]):
            break
        keys = keys[:-1]
    del value_at(expected, keys[:-1])[keys[-1]]
    # In TOML, a table that was only implied goes with its last member.
    without_empties = {key: value for key, value in expected.items() if key != keys[0] or value}
    return _checked(syntax, syntax.delete(text, keys), [expected, without_empties])


def _checked(syntax: Syntax, edited: str, expected: Sequence[dict[str, Any]]) -> str:
    try:
        if syntax.parse(edited) in expected:
            return edited
    except Unusable:
        pass
    raise Unusable("pt cannot edit it without changing other settings, as when a key is written twice")
