"""`pt report`: a session as a page to read, with secrets masked."""

import functools
import os

import msgspec

from process_triage.context import Context, stamp
from process_triage.model.bundle import ReportFormat, ReportReply, SessionRecord
from process_triage.options import Selection, valid_text
from process_triage.redact import redact_text
from process_triage.render.report import compose_report, report_html, report_markdown
from process_triage.render.shaping import map_strings
from process_triage.store import bundle_file
from process_triage.store.files import write_output
from process_triage.store.sessions import checked_id
from process_triage.workflow.plan import make_plan
from process_triage.workflow.sessions import stored_record


def newest_record(context: Context, selection: Selection, *, afresh: bool = False) -> SessionRecord:
    """The newest session that has a plan. With none, or `afresh`, a new one under this selection."""
    newest = None if afresh else next((row.id for row in context.store.sessions.all() if row.summary), None)
    return record_of_session(context, newest or str(make_plan(context, selection).session_id))


def render_report(record: SessionRecord, kind: ReportFormat) -> bytes:
    return (report_markdown if kind == "md" else report_html)(compose_report(record)).encode()


def write_report(record: SessionRecord, kind: ReportFormat, path: str | None = None) -> ReportReply:
    """With no path, the file goes in the working directory, named after the session."""
    path = path or f"{checked_id(record.session_id)}.{kind}"  # a bundle's author chose that id
    document = render_report(record, kind)
    write_output(path, document)
    return ReportReply(
        **stamp("report", record.session_id),
        path=valid_text(os.path.abspath(path)),
        format=kind,
        size_bytes=len(document),
        candidates=len(record.plan.candidates) if record.plan else 0,
        actions=len(record.applied.results) if record.applied else 0,
    )


def record_of_session(context: Context, session_id: str) -> SessionRecord:
    return masked(stored_record(context, session_id))


def record_of_bundle(path: str) -> SessionRecord:
    """Needs no state folder, and writes no file."""
    return masked(bundle_file.read_bundle(path).record)


def masked(record: SessionRecord) -> SessionRecord:
    """A second pass over every string, since a record is made to be sent to someone else."""
    plain = map_strings(msgspec.to_builtins(record), functools.cache(redact_text))
    return msgspec.convert(plain, SessionRecord)
