"""The kinds of thing that setup writes: an MCP server, an exit hook and a timer's file. Each is text in, text out."""

import html
import os
import plistlib
import re
import shlex
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from xml.parsers.expat import ExpatError

from process_triage.model.errors import bad_argument
from process_triage.store import documents
from process_triage.store.documents import Keys, Syntax, Unusable
from process_triage.workflow.own_command import NAMES

ALLOW_APPLY = "--allow-apply"


@dataclass(frozen=True)
class Entry(ABC):
    what: str
    path: str
    blank: str  # the text of a new file
    wanted: Any

    @abstractmethod
    def read(self, text: str) -> Any:
        """The entry that is there, whoever wrote it, or None."""

    @abstractmethod
    def write(self, text: str, value: Any) -> str: ...

    @abstractmethod
    def remove(self, text: str, kept_depth: int) -> str: ...

    @abstractmethod
    def pt_in(self, value: Any) -> str | None:
        """The path of the pt that it starts."""

    @abstractmethod
    def with_pt(self, value: Any, pt: str) -> Any: ...

    def depth_reached(self, text: str) -> int:
        return 0

    def succeeding(self, earlier: Any) -> Any:
        """What takes the place of a value that setup wrote before."""
        return self.wanted


def _is_pt(word: Any) -> bool:
    return isinstance(word, str) and os.path.basename(word) in NAMES


@dataclass(frozen=True)
class Setting(Entry):
    """An object inside a JSON or TOML file."""

    syntax: Syntax

    @abstractmethod
    def keys_in(self, data: dict[str, Any]) -> Keys:
        """Where it is, or would go."""

    def _keys(self, text: str) -> Keys:
        return self.keys_in(self.syntax.parse(text))

    def read(self, text: str) -> Any:
        data = self.syntax.parse(text)
        keys = self.keys_in(data)
        value = documents.value_at(data, keys)
        if documents.depth_reached(data, keys) == len(keys) and not isinstance(value, dict):
            raise Unusable(f"{'.'.join(map(str, keys))} is not an object or table")
        return value

    def write(self, text: str, value: Any) -> str:
        keys, old = self._keys(text), self.read(text)
        if old is None:
            return documents.put(self.syntax, text, keys, value)
        for name in old | value:  # one at a time, which keeps the comments between them
            if name not in value:
                text = documents.delete(self.syntax, text, (*keys, name), len(keys))
            elif old.get(name) != value[name]:
                text = documents.put(self.syntax, text, (*keys, name), value[name])
        return text

    def remove(self, text: str, kept_depth: int) -> str:
        return documents.delete(self.syntax, text, self._keys(text), kept_depth)

    def depth_reached(self, text: str) -> int:
        return documents.depth_reached(self.syntax.parse(text), self._keys(text))


@dataclass(frozen=True)
class Server(Setting):
    """Its `command` is the program, with `args` beside it, or else a list of all the words."""

    table: str

    def keys_in(self, data: dict[str, Any]) -> Keys:
        return self.table, "process-triage"

    def pt_in(self, value: Any) -> str | None:
        command = value.get("command")
        program = command[0] if isinstance(command, list) and command else command
        return program if _is_pt(program) else None

    def with_pt(self, value: Any, pt: str) -> Any:
        return value | {"command": [pt, *value["command"][1:]] if isinstance(value["command"], list) else pt}

    def succeeding(self, earlier: Any) -> Any:
        """Running setup again does not take back --allow-apply."""
        name = "args" if "args" in self.wanted else "command"
        if ALLOW_APPLY in earlier[name] and ALLOW_APPLY not in self.wanted[name]:
            return self.wanted | {name: [*self.wanted[name], ALLOW_APPLY]}
        return self.wanted


@dataclass(frozen=True)
class ExitHook(Setting):
    def keys_in(self, data: dict[str, Any]) -> Keys:
        event = ("hooks", "SessionEnd")
        documents.value_at(data, (*event, 0))  # refuses a wrong shape
        groups = documents.value_at(data, event) or []
        for group in range(len(groups)):
            hooks = (*event, group, "hooks")
            documents.value_at(data, (*hooks, 0))
            for index, hook in enumerate(documents.value_at(data, hooks) or []):
                if isinstance(hook, dict) and self.pt_in(hook):
                    return *hooks, index
        return *event, len(groups), "hooks", 0

    def pt_in(self, value: Any) -> str | None:
        with suppress(ValueError):
            words = shlex.split(str(value.get("command")))
            return next((word for at, word in enumerate(words) if _is_pt(word) and "hook" in words[at:]), None)
        return None

    def with_pt(self, value: Any, pt: str) -> Any:
        old = re.escape(shlex.quote(str(self.pt_in(value))))
        return value | {"command": re.sub(rf"(?<!\S){old}(?!\S)", lambda _: shlex.quote(pt), value["command"])}


def unit_word(text: str) -> str:
    """Quoted for a unit file, in which % begins a specifier."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'


def unit_program(path: str) -> str:
    if re.search(r"""["'\\$\n]""", path):  # systemd takes these in an argument, but not in a program's path
        return f"/usr/bin/env {unit_word(path).replace('$', '$$')}"
    return unit_word(path)


@dataclass(frozen=True)
class Unit(Entry):
    """A whole file."""

    PROGRAM = re.compile(r'(?<=^ExecStart=)(?:/usr/bin/env )?"((?:[^"\\]|\\.)*)"', re.MULTILINE)

    def read(self, text: str) -> Any:
        return text or None

    def write(self, text: str, value: Any) -> str:
        return str(value)

    def remove(self, text: str, kept_depth: int) -> str:
        return ""

    def pt_in(self, value: Any) -> str | None:
        found = self.PROGRAM.search(value)
        path = found and re.sub(r"\\(.)|%(%)|\$(\$)", lambda escape: escape[escape.lastindex or 0], found[1])
        return path if _is_pt(path) else None

    def with_pt(self, value: Any, pt: str) -> Any:
        return self.PROGRAM.sub(lambda _: unit_program(pt), value, count=1)


def plist_text(job: dict[str, Any]) -> str:
    with suppress(ValueError, ExpatError):
        data = plistlib.dumps(job, sort_keys=False).expandtabs(2)  # the preview would show each tab escaped
        if plistlib.loads(data) == job:
            return data.decode()
    raise bad_argument("A path of pt, its config or its state holds a control character.", "Rename it for launchd.")


@dataclass(frozen=True)
class LaunchAgent(Unit):
    """A property list. It is changed as text, which keeps its comments."""

    label: str

    def read(self, text: str) -> Any:
        if text and self._job(text).get("Label") != self.label:
            raise Unusable(f"its Label is not {self.label}")
        return text or None

    def pt_in(self, value: Any) -> str | None:
        words = self._job(value).get("ProgramArguments")
        return words[0] if isinstance(words, list) and words and _is_pt(words[0]) else None

    def with_pt(self, value: Any, pt: str) -> Any:
        old, new = (f"<string>{html.escape(str(path), quote=False)}</string>" for path in (self.pt_in(value), pt))
        return value.replace(old, new)

    @staticmethod
    def _job(text: str) -> dict[str, Any]:
        with suppress(Exception):  # plistlib has no one error for a malformed file
            if isinstance(job := plistlib.loads(text.encode(), fmt=plistlib.FMT_XML), dict):
                return job
        raise Unusable("it is not an XML property list")
