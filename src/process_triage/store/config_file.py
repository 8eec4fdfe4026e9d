"""Reads one config file as people save it, or names the line and the cause."""

import codecs
import glob
import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import fields, replace

from process_triage.model.errors import TriageError, bad_argument, nearest
from process_triage.model.patterns import is_glob
from process_triage.model.settings import Config, Launcher, LauncherKind, Role, Signature
from process_triage.options import (
    SETTINGS,
    SWITCH,
    Budget,
    Limits,
    Parser,
    Patience,
    Selection,
    laid_over,
    number_parser,
    parse_choice,
    parse_switch,
    parse_text,
)
from process_triage.store.invoker import Invoker

LARGEST_BYTES = 1 << 20
Entry = TypeVar("Entry", bound=Struct)


def _flag(value: Any) -> bool:
    """People put quotes around true and false too."""
    return parse_switch({"true": True, "false": False}.get(str(value).lower(), value))


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(parse_text, value if isinstance(value, list) else [value]))


def _names(value: Any) -> tuple[str, ...]:
    """An editor and a file system may store an accent differently, and a pasted space may be a no-break one."""
    forms = (
        (name, *(unicodedata.normalize(form, " ".join(name.split())) for form in ("NFC", "NFD")))
        for name in _texts(value)
    )
    return tuple(dict.fromkeys(form for each in forms for form in each))


def _protected_patterns(value: Any) -> tuple[str, ...]:
    """Every reading is protected: one string may be several patterns, and a pasted space may be a no-break one."""
    patterns = (*_texts(value), *(value.split(",") if isinstance(value, str) else ()))
    readings = (reading for pattern in patterns for reading in (pattern.strip(), " ".join(pattern.split())))
    return tuple(dict.fromkeys(filter(None, readings)))


def _each_like(form: str, what: str) -> Parser:
    def read(value: Any) -> tuple[str, ...]:
        texts = _texts(value)
        if odd := next((text for text in texts if not re.fullmatch(form, text)), None):
            raise ValueError(f"{odd!r} is not {what}")
        return texts

    return read


def _capturing_expression(value: Any) -> str:
    parse_text(value)  # but not stripped: its spaces count
    try:
        expression = re.compile(value)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{value!r} is not a regular expression ({error})") from None
    if not expression.groups:
        raise ValueError(f"{value!r} has no (group) around the command")
    return str(value)


VARIABLES = _each_like(r"[\w.-]+", "the name of one environment variable")
TOP_SETTINGS = [each for section in (Selection, Limits, Patience) for each in SETTINGS[section] if each.in_config]
TOP_KEYS: dict[str, Parser] = {
    "protected_patterns": _protected_patterns,
    "retention_days": number_parser(0, above_low=True),
    **{setting.name: _flag if setting.type is SWITCH else setting.type.parse for setting in TOP_SETTINGS},
}
BUDGET_KEYS = {setting.name: setting.type.parse for setting in SETTINGS[Budget]}
SIGNATURE_KEYS: dict[str, Parser] = {
    "name": parse_text,
    "role": partial(parse_choice, get_args(Role)),
    "programs": _names,
    "arguments": _texts,
    "prior": number_parser(0, 0.99, above_low=True),
    "protected": _flag,
    "holds_unsaved_state": _flag,
    "scratch": _texts,
    "restart": parse_text,
    "holds": _texts,
    "flags": _texts,
}
LAUNCHER_KEYS: dict[str, Parser] = {
    "name": parse_text,
    "markers": _each_like(r"[\w.-]+(=.*)?", "NAME or NAME=VALUE"),
    "kind": partial(parse_choice, [kind for kind in get_args(LauncherKind) if kind != "run"]),
    "id_variables": VARIABLES,
    "pid_variables": VARIABLES,
    "programs": _names,
    "keep_when": _each_like(r"[\w.-]+=.*", "NAME=VALUE"),
    "runs_beside": _texts,
    "task_outputs": _texts,
    "starts_stdio_servers": _flag,
    "command_variables": VARIABLES,
    "ends_leftovers": _flag,
    "command_pattern": _capturing_expression,
    "folders": _each_like(r"(/|\$\{?\w).*", "a folder that starts with / or a $VARIABLE, such as $HOME/.acme"),
    "session_file": parse_text,
    "handover_files": parse_text,
    "resume_arguments": _texts,
    "daemon_arguments": _texts,
}
TABLE_KEYS: dict[str, Collection[str]] = {
    "[budget]": BUDGET_KEYS,
    "[[signatures]]": SIGNATURE_KEYS,
    "[[launchers]]": LAUNCHER_KEYS,
}


def _remedy_for(key: str, valid: Collection[str], table: str) -> str:
    if table and key in TOP_KEYS:
        return "Move it above the first table."
    if not table and (homes := [heading for heading, keys in TABLE_KEYS.items() if key in keys]):
        return f"Put it under {' or '.join(homes)}."
    return f"Did you mean {nearest(key, valid, 0)}?"


class ConfigFile:
    def __init__(self, path: str, invoker: Invoker | None = None) -> None:
        """The file of the user who called sudo is read with that user's rights."""
        self.path = path
        try:
            raw = invoker.read(path, LARGEST_BYTES + 1) if invoker else self._read()
        except OSError as error:
            raise self.error(f"it cannot be read: {error.strerror}", "Fix the path or its permissions.") from None
        self.text = self._decode(raw)

    def _read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(LARGEST_BYTES + 1)

    def _decode(self, raw: bytes) -> str:
        if len(raw) > LARGEST_BYTES:
            raise self.error("it is over 1 MB", "Check that this is the right file.")
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise self.error("it is not UTF-8", "Save it as UTF-8.", line) from None
        return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")

    def error(self, cause: str, remedy: str, line: int | None = None) -> TriageError:
        return bad_argument(f"Config {self.path}{f', line {line}' if line else ''}: {cause}.", remedy)

    def line_of(self, key: str, table: str = "", occurrence: int = 0) -> int | None:
        """Where a key is written, in that occurrence of the table. The parser keeps no positions."""
        heads = [line.partition("=")[0].partition("#")[0].strip().strip("[]\"' ") for line in self.text.split("\n")]
        starts = [number for number, head in enumerate(heads) if head == table][occurrence:] if table else []
        following = range(starts[0] if starts else 0, len(heads))
        return next((number + 1 for number in following if key in heads[number].split(".")), None)

    def read_table(self, table: Any, readers: dict[str, Parser], name: str = "", occurrence: int = 0) -> dict[str, Any]:
        if not isinstance(table, dict):
            raise self.error(f"{name} must be a table", f"Write [{name}] above its keys.", self.line_of(name))
        values = {}
        for key, value in table.items():
            line = self.line_of(key, name, occurrence)
            if key not in readers:
                remedy = _remedy_for(key, readers, name)
                raise self.error(f"unknown key {key!r}{f' in [{name}]' if name else ''}", remedy, line)
            try:
                values[key] = readers[key](value)
            except ValueError as error:
                raise self.error(f"{key}: {error}", "Correct that value.", line) from None
        return values

    def read_entries(self, tables: Any, readers: dict[str, Parser], name: str, kind: type[Entry]) -> tuple[Entry, ...]:
        entries = []
        for index, table in enumerate(tables if isinstance(tables, list) else [tables]):
            if not isinstance(table, dict):
                raise self.error(f"{name} must be tables", f"Write [[{name}]] above each one.", self.line_of(name))
            values = self.read_table(table, readers, name, index)
            for key in (field.name for field in fields(kind) if field.required and not values.get(field.name)):
                cause = f"a {name.removesuffix('s')} has no {key}"
                raise self.error(cause, f'Add {key} = "...".', self.line_of(name, name, index))
            entries.append(kind(**values))
        return tuple(entries)


def _syntax_remedy(text: str, cause: str) -> str:
    """Text pasted from a page often fails on a character that looks right."""
    if place := re.search(r"at line (\d+), column (\d+)", cause):
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
        if rest.startswith("```"):
            return "Remove the ``` lines around the settings."
        if not rest[:1].isascii() and not rest[0].isalnum():
            return f"Retype the {unicodedata.name(rest[0], 'odd character').lower()} there as a plain character."
    return "Correct that line; text needs plain double quotes."


def lay_over(config: Config, file: ConfigFile, homes: Collection[str]) -> Config:
    """Values replace earlier ones; lists add up. `homes` are what ~ stands for in this file."""
    try:
        document = tomllib.loads(file.text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause = str(error).replace("at end of document", f"at line {len(file.text.rstrip().splitlines())}, its end")
        raise file.error(f"it is not valid TOML: {cause}", _syntax_remedy(file.text, cause)) from None
    readers = dict(TOP_KEYS)
    readers["budget"] = lambda table: file.read_table(table, BUDGET_KEYS, "budget")
    readers["signatures"] = lambda tables: file.read_entries(tables, SIGNATURE_KEYS, "signatures", Signature)
    readers["launchers"] = lambda tables: file.read_entries(tables, LAUNCHER_KEYS, "launchers", Launcher)
    values = file.read_table(document, readers)
    given = {setting.field: values[setting.name] for setting in TOP_SETTINGS if setting.name in values}
    return replace(
        config,
        selection=laid_over(config.selection, given),
        limits=laid_over(config.limits, given),
        patience=laid_over(config.patience, given),
        budget=laid_over(config.budget, values.get("budget", {})),
        retention_days=values.get("retention_days", config.retention_days),
        signatures=values.get("signatures", ()) + config.signatures,
        launchers=values.get("launchers", ()) + config.launchers,
        protected_patterns=config.protected_patterns + with_homes(values.get("protected_patterns", ()), homes),
    )


# The ways to write a home folder. The text of `sh -c` holds them unexpanded.
SHORTHANDS = ("~", "$HOME", "${HOME}", '"$HOME"', '"${HOME}"')
_START, _END = r"(?<![\w./~-])", r"(?![\w.-])"
_SHORTHAND = rf'{_START}~(?=[/\s*]|$)|"\$HOME"|"\$\{{HOME\}}"|\$HOME\b|\$\{{HOME\}}'
_NAMED_HOME = rf"{_START}~[\w.-]+"


def with_homes(patterns: Iterable[str], homes: Collection[str]) -> tuple[str, ...]:
    """Each pattern as it was written, then with its home folder spelled each other way, so that all are protected."""
    absolute = [home for home in homes if os.path.isabs(home)]
    folders = list(dict.fromkeys(form.rstrip("/") for home in absolute for form in (home, os.path.realpath(home))))
    return tuple(dict.fromkeys(filter(None, (each for pattern in patterns for each in _spellings(pattern, folders)))))


def _spellings(pattern: str, folders: list[str]) -> Iterator[str]:
    yield pattern
    pattern = re.sub(_NAMED_HOME, lambda name: os.path.expanduser(name[0]), pattern)
    yield pattern
    spelled_out = (_START + re.escape(folder) + _END for folder in folders if folder)
    pieces = re.split("|".join((_SHORTHAND, *spelled_out)), pattern)
    if len(pieces) > 1:
        yield from ((glob.escape(folder) if is_glob(pattern) else folder).join(pieces) for folder in folders)
        if any(pieces):  # alone, a ~ would match every backup file's name
            yield from (shorthand.join(pieces) for shorthand in SHORTHANDS)
