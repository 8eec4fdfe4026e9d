"""All that is recorded of one session, and the file that carries it to another machine."""

from typing import Literal

from msgspec import Struct

from process_triage.model.outcomes import Applied, Verified
from process_triage.model.replies import Envelope, Event, Plan
from process_triage.model.snapshot import Snapshot

BUNDLE_FORMAT_VERSION = 2


class SessionRecord(Struct, frozen=True):
    """The same whether it was read from the state folder or from a bundle."""

    session_id: str
    host_id: str
    created_at: str
    snapshot: Snapshot | None = None
    plan: Plan | None = None
    applied: Applied | None = None  # the results of every run on the session, oldest first
    verified: Verified | None = None  # the last verification
    events: tuple[Event, ...] = ()


class BundledFile(Struct, frozen=True):
    name: str
    size_bytes: int
    sha256: str


class Manifest(Struct, frozen=True):
    format_version: int
    pt_version: str
    session_id: str
    host_id: str
    created_at: str  # of the session
    contains_host_names: bool
    contains_user_names: bool
    files: tuple[BundledFile, ...]


class BundleSummary(Struct, frozen=True):
    """Null where the bundle has no such part."""

    processes: int | None
    candidates: int | None
    results: int | None
    overall_status: str | None
    events: int


class BundleReply(Envelope, frozen=True, kw_only=True):
    """Given only for a bundle whose checksums hold."""

    path: str
    size_bytes: int
    sha256: str
    pt_version: str
    recorded_on: str  # the host
    recorded_at: str
    secrets_masked: bool
    contains_host_names: bool
    contains_user_names: bool
    summary: BundleSummary
    files: tuple[BundledFile, ...]


ReportFormat = Literal["html", "md"]


class ReportReply(Envelope, frozen=True, kw_only=True):
    path: str
    format: ReportFormat
    size_bytes: int
    candidates: int
    actions: int
