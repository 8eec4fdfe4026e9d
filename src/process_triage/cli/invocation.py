"""What is known about this run of `pt`. The error boundary reads it, so it needs neither click nor msgspec."""

import os
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from process_triage.cli import AGENT_COMMANDS, AGENT_GROUPS, COMMANDS

FORMATS = ("json", "jsonl", "table", "md")


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


class Invocation:
    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.path: tuple[str, ...] | None = None  # the command's words; None until the first is known
        self.first_word: str | None = None  # the command under `pt`
        # Only the flags that were given, wherever they stood, by the name of the field that each sets.
        self.common: dict[str, Any] = {}
        self.typed: dict[str, list[str]] = {}  # the selection and limit flags, as they were typed
        self.given: dict[str, Any] = {}  # the same, parsed
        self.is_parsed = False
        self.session_id: str | None = None  # for the envelope of a failure
        self.has_replied = False
        self.exit_code = 0
        self.ignored_signals: list[int] = []  # by the caller, before pt set its own handlers

    @property
    def is_for_programs(self) -> bool:
        return self.first_word in AGENT_GROUPS

    @property
    def verb(self) -> str:
        """The command's words without `agent`, joined by hyphens. Empty for `pt` alone."""
        return "-".join(word for word in self.path or () if word not in AGENT_GROUPS)

    @property
    def config_path(self) -> str | None:
        return self.common.get("config_path")

    @property
    def format(self) -> str:
        shapes_json = self.common.get("fields") or self.common.get("estimate_tokens")
        return str(self.common.get("format") or ("json" if self.is_for_programs or shapes_json else "table"))

    def take_second_parse(self, named_format: str | None, other_words: Iterable[str]) -> None:
        """A call can fail before its command or `--format` is parsed, and those decide how to report that."""
        if self.path is None:
            self.first_word = next((word for word in other_words if word in COMMANDS | AGENT_COMMANDS), None)
        named = (named_format or "").lower()
        if named in FORMATS:  # to `report`, md is the document's format, and not the reply's
            self.common["format"] = None if (self.verb, named) == ("report", "md") else named


CURRENT: ContextVar[Invocation] = ContextVar("invocation")
current = CURRENT.get
