"""`pt report` and `pt agent report`."""

from typing import TYPE_CHECKING

import click

from process_triage.cli import streams
from process_triage.cli.invocation import FORMATS
from process_triage.cli.options import (
    chosen_selection,
    command,
    current,
    open_context,
    selection_options,
    session_option,
)
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.model.bundle import ReportFormat
from process_triage.model.errors import bad_argument
from process_triage.model.units import count_of

if TYPE_CHECKING:
    from process_triage.model.bundle import SessionRecord

_FILE = click.Path(readable=False)


@command(
    "pt report --out report.html",
    "pt report --session SESSION --format md >> summary.md",
    "pt agent report --bundle session.tar.gz --out report.html",
)
@session_option("The session to report on.")
@click.option("--bundle", type=_FILE, metavar="FILE", help="Report on an exported session.")
@click.option("--out", "-o", type=_FILE, metavar="FILE", help="Where to write it; - is standard output.")
@click.option(
    "--format",
    "named_format",
    type=click.Choice(("html", *FORMATS), case_sensitive=False),
    help="The report is html, or md. The others shape the reply that names its file.",
)
@selection_options
def report(session_id: str | None, bundle: str | None, out: str | None, named_format: str | None) -> None:
    """Write a session as one HTML page, or as Markdown.

    Without --session or --bundle, `pt report` takes the newest session; if there is none, or a selection flag is
    given, it plans afresh. Without --out, HTML goes to SESSION.html and Markdown to standard output.
    """
    from process_triage.workflow.report import render_report, write_report

    if out == "":
        raise bad_argument("--out is empty.", "Give a file name, or - for standard output.")
    kind = _document_format(named_format, out)
    prints_document = out == "-" or (out is None and kind == "md")
    with progress("Writing the report"):
        record = _record(session_id, bundle)
        document = render_report(record, kind) if prints_document else b""
        reply = None if prints_document else write_report(record, kind, out)
    if reply is None:
        streams.write_bytes(document)
        return
    held = f"{count_of(reply.candidates, 'family', 'families')}, {count_of(reply.actions, 'action')}"
    emit(reply, lambda page: page.line(f"Wrote {reply.path} ({held})"))


def _document_format(named_format: str | None, out: str | None) -> ReportFormat:
    """Takes html and md out of the output flags: here they describe the document, and leave the reply as usual."""
    common = current().common
    named = named_format or common.get("format")
    common.pop("format", None)
    if named not in (None, "html", "md"):
        common["format"] = named
    is_md_file = (out or "").lower().endswith((".md", ".markdown"))
    return "md" if named == "md" or (is_md_file and named != "html") else "html"


def _record(session_id: str | None, bundle: str | None) -> "SessionRecord":
    from process_triage.workflow.bundle import record_of_bundle, record_of_session
    from process_triage.workflow.report import newest_record

    invocation = current()
    if session_id is not None and bundle is not None:
        raise bad_argument("--session and --bundle contradict each other.", "Give one of them.")
    if invocation.selection and (session_id is not None or bundle is not None):
        raise bad_argument("A report shows its whole session.", "Leave out the selection flags, or the session.")
    if bundle is not None:
        return record_of_bundle(bundle)
    if session_id is None and invocation.is_for_programs:
        raise bad_argument("report needs --session or --bundle.", "List the sessions with: pt agent sessions")
    with open_context() as context:
        if session_id is not None:
            return record_of_session(context, session_id)
        return newest_record(context, chosen_selection(context), afresh=bool(invocation.selection))
