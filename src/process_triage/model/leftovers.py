"""What became of the processes that a command left under `pt run`."""

from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Candidate

Fate = Literal["ended", "left", "listed", "failed"]


class Leftover(Struct, frozen=True):
    family: Candidate
    fate: Fate
    why: str | None = None  # it was left, or could not be ended
    test: str | None = None  # the one that started it


class Leftovers(Struct, frozen=True):
    found: tuple[Leftover, ...]
    session_ids: tuple[str, ...] = ()  # in whose journals the kills are
    only_listed_because: str | None = None
    warnings: tuple[str, ...] = ()
    some_escaped: bool = False  # still running, and never there long enough to be named

    @property
    def has_leaked(self) -> bool:
        return bool(self.found) or self.some_escaped
