"""`report`: one session as a document to send to someone."""

import os

from process_triage.context import Context, stamp
from process_triage.model.bundle import ReportFormat, ReportReply, SessionRecord
from process_triage.options import Selection
from process_triage.render.report import compose_report
from process_triage.store import bundle_file
from process_triage.store.sessions import checked_id
from process_triage.workflow.bundle import record_of_session
from process_triage.workflow.plan import make_plan


def newest_record(context: Context, selection: Selection, *, afresh: bool = False) -> SessionRecord:
    """The newest session that has a plan. With none, or `afresh`, a new one under this selection."""
    newest = None if afresh else next((row.id for row in context.store.sessions.all() if row.summary), None)
    return record_of_session(context, newest or str(make_plan(context, selection).session_id))


def render_report(record: SessionRecord, kind: ReportFormat) -> bytes:
    if kind == "md":
        from process_triage.render.report import report_markdown

        return report_markdown(compose_report(record)).encode()
    from process_triage.render.report import report_html

    return report_html(compose_report(record)).encode()


def write_report(record: SessionRecord, kind: ReportFormat, path: str | None = None) -> ReportReply:
    """With no path, the file goes in the working directory, named after the session."""
    path = path or f"{checked_id(record.session_id)}.{kind}"  # a bundle's author chose that id
    document = render_report(record, kind)
    bundle_file.write_bundle(path, document)
    return ReportReply(
        **stamp("report", record.session_id),
        path=os.fsencode(os.path.abspath(path)).decode(errors="replace"),
        format=kind,
        size_bytes=len(document),
        candidates=len(record.plan.candidates) if record.plan else 0,
        actions=len(record.applied.results) if record.applied else 0,
    )
