"""What is known about this run of `pt`. The error boundary reads it, so it needs neither click nor msgspec."""

from typing import Any

from process_triage.cli.main import AGENT_COMMANDS, COMMANDS

AGENT_GROUPS = ("agent", "robot")
FORMATS = ("json", "jsonl", "table", "md")


class Invocation:
    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.path: tuple[str, ...] | None = None  # the command's words; None until the first is known
        # Only the flags that were given, wherever they stood, by the name of the field that each sets.
        self.common: dict[str, Any] = {}
        self.selection: dict[str, Any] = {}
        self.limits: dict[str, Any] = {}
        self.session_id: str | None = None  # for the envelope of a failure
        self.has_replied = False
        self.exit_code = 0

    @property
    def first_word(self) -> str | None:
        """The command under `pt`; guessed when parsing failed before reaching it."""
        if self.path is not None:
            return self.path[0] if self.path else None
        return next((word for word in self.arguments if word in COMMANDS or word in AGENT_COMMANDS), None)

    @property
    def is_for_programs(self) -> bool:
        return self.first_word in AGENT_GROUPS

    @property
    def verb(self) -> str:
        """The command's words without `agent`, joined by hyphens. Empty for `pt` alone."""
        return "-".join(word for word in self.path or () if word not in AGENT_GROUPS)

    @property
    def format(self) -> str:
        chosen = self.common.get("format")
        shapes_json = self.common.get("fields") or self.common.get("estimate_tokens")
        return str(chosen or ("json" if self.is_for_programs or shapes_json else "table"))

    @property
    def failure_format(self) -> str:
        """A usage error can come before `--format` is parsed, so this reads the raw arguments."""
        words = [part.lower() for word in self.arguments for part in word.split("=", 1)]
        named = [words[at] for at in range(1, len(words)) if words[at - 1] == "--format" and words[at] in FORMATS]
        is_for_the_document = self.verb == "report" and named[-1:] == ["md"]  # not for the reply about it
        return named[-1] if named and not is_for_the_document else self.format
