"""The replies of `sessions` and `diff`."""

from typing import Literal

from msgspec import Struct

from process_triage.model.candidate import Candidate, Target
from process_triage.model.replies import Envelope
from process_triage.model.settings import Action

SessionState = Literal["snapshot", "planned", "running", "interrupted", "applied", "verified"]


class Unfinished(Struct, frozen=True):
    target: Target
    action: Action
    started: bool  # its intent is journalled, so it may have been signalled


class SessionStatus(Struct, frozen=True):
    session_id: str
    state: SessionState
    created_at: str
    expires_at: str
    candidates_found: int | None  # null before it has a plan
    kill_recommended: int | None
    successful: int
    skipped: int
    failed: int
    remaining: tuple[Unfinished, ...]
    resumable: bool
    next_command: str | None


class Sessions(Envelope, frozen=True, kw_only=True):
    sessions: tuple[SessionStatus, ...]  # newest first
    session: SessionStatus | None = None  # with --session
    pruned: int | None = None  # with --prune


class Difference(Struct, frozen=True):
    target: Target
    field: str
    before: str
    after: str


class DiffSummary(Struct, frozen=True):
    new: int
    resolved: int
    changed: int
    persisting: int


class Diff(Envelope, frozen=True, kw_only=True):
    """Each candidate is in one list. `resolved` shows it as it was, the others as it is."""

    base_session_id: str
    compare_session_id: str | None  # null: now
    summary: DiffSummary
    new: tuple[Candidate, ...]
    resolved: tuple[Candidate, ...]
    changed: tuple[Candidate, ...]
    persisting: tuple[Candidate, ...]
    changes: tuple[Difference, ...]  # what changed in `changed`
