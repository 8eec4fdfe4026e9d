"""TOML, through tomlkit.

tomlkit counts the comments above a table as part of the table before it. So a new table goes at the end of the text,
where it parts no comment from its subject, and a table is removed line by line, which leaves the comments.
"""

import re
import tomllib
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from process_triage.store.documents import Keys, Unusable


class Toml:
    def parse(self, text: str) -> dict[str, Any]:
        try:
            return tomllib.loads(text, parse_float=str)  # as floats, two readings of nan would differ
        except (ValueError, RecursionError) as error:
            place = re.search(r"\((at [^()]*)\)$", str(error))
            raise Unusable(f"it is not valid TOML {place[1] if place else ''}".strip()) from None

    def put(self, text: str, keys: Keys, value: Any) -> str:
        if isinstance(value, dict) and len(keys) <= 2:
            table = tomlkit.dumps(_nested(keys, value))
            appended = text + "\n" * (not text.endswith("\n")) + "\n" + table if text else table
            try:
                self.parse(appended)
            except Unusable:  # its parent is an inline table
                pass
            else:
                return appended
        document, parent = _opened(text, keys)
        parent[keys[-1]] = _inline(value)
        return tomlkit.dumps(document)

    def delete(self, text: str, keys: Keys) -> str:
        name = r"\s*\.\s*".join(rf"""["']?{re.escape(str(key))}["']?""" for key in keys)
        header = re.compile(rf"\s*\[\s*{name}\s*[.\]]")
        lines = text.splitlines(keepends=True)
        if not any(map(header.match, lines)):
            document, parent = _opened(text, keys)
            del parent[keys[-1]]
            return tomlkit.dumps(document)
        kept: list[str] = []
        is_inside = False
        for line in lines:
            if line.lstrip().startswith("["):
                is_inside = bool(header.match(line))
                if is_inside and kept and not kept[-1].strip():
                    kept.pop()
            if not is_inside or line.lstrip()[:1] in ("", "#"):
                kept.append(line)
        return "".join(kept)

    def has_comments(self, text: str, keys: Keys) -> bool:
        """None that `delete` would take."""
        return False


def _opened(text: str, keys: Keys) -> tuple[tomlkit.TOMLDocument, Any]:
    """The document, and the table in it that holds the last key."""
    try:
        document = tomlkit.parse(text)
    except TOMLKitError:
        raise Unusable("its tables are in an order that pt cannot edit") from None
    parent: Any = document
    for key in keys[:-1]:
        parent = parent[key]
    return document, parent


def _nested(keys: Keys, value: dict[str, Any]) -> dict[str, Any]:
    for key in reversed(keys):
        value = {str(key): value}
    return value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table
