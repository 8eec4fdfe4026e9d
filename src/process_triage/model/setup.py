"""The reply of `pt setup`."""

from typing import Literal

from msgspec import Struct

from process_triage.model.errors import Problem
from process_triage.model.replies import Envelope

SetupName = Literal["claude", "codex", "gemini", "opencode", "timer"]
# `current`: it is as setup would write it. `keep`: it is the user's own. `absent`: there is nothing to undo.
SetupAction = Literal["add", "update", "remove", "run", "current", "keep", "absent"]
SetupState = Literal["pending", "changed", "unchanged", "skipped", "failed"]
CHANGES: tuple[SetupAction, ...] = ("add", "update", "remove", "run")


class SetupStep(Struct, frozen=True):
    what: str
    path: str | None  # null for a command
    action: SetupAction
    text: str = ""  # what pt writes or runs. Never text from the file, which may hold secrets.
    note: str = ""


class SetupTarget(Struct, frozen=True):
    name: SetupName
    found: bool  # its program or its settings are on this machine
    state: SetupState
    steps: tuple[SetupStep, ...] = ()
    notes: tuple[str, ...] = ()
    error: Problem | None = None


class SetupReply(Envelope, frozen=True, kw_only=True):
    dry_run: bool
    undo: bool
    allow_apply: bool
    targets: tuple[SetupTarget, ...]

    @property
    def pending(self) -> list[SetupName]:
        return [target.name for target in self.targets if target.state == "pending"]
