"""The reply of `report`."""

from typing import Literal

from process_triage.model.replies import Envelope

ReportFormat = Literal["html", "md"]


class ReportReply(Envelope, frozen=True, kw_only=True):
    path: str
    format: ReportFormat
    size_bytes: int
    candidates: int
    actions: int
