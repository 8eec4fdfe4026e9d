"""The commands that make a session fit to send to someone: `report`, `export` and `bundle`."""

import click

from process_triage.cli import flags, streams
from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.invocation import FORMATS, current
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import CommandGroup, command
from process_triage.model.bundle import ReportFormat, SessionRecord
from process_triage.model.errors import bad_argument
from process_triage.model.units import count_of
from process_triage.options import SELECTION_FLAGS
from process_triage.workflow import bundles
from process_triage.workflow import report as reports


@command(
    "pt report --out report.html",
    "pt report --session SESSION --format md >> summary.md",
    "pt agent report --bundle session.tar.gz --out report.html",
    settings=SELECTION_FLAGS,
)
@flags.session_option("The session to report on.")
@click.option("--bundle", type=flags.FILE, metavar="FILE", help="Report on an exported session.")
@click.option("--out", "-o", type=flags.FILE, metavar="FILE", help="Where to write it; - is standard output.")
@click.option(
    "--format",
    "named_format",
    type=click.Choice(("html", *FORMATS), case_sensitive=False),
    help="html or md for the report itself. The others format the message that says where it was written.",
)
def report(session_id: str | None, bundle: str | None, out: str | None, named_format: str | None) -> None:
    """Write a session as one HTML page, or as Markdown.

    Without --session or --bundle, `pt report` takes the newest session; if there is none, or a selection flag is
    given, it makes a new plan. Without --out, HTML goes to SESSION.html and Markdown to standard output.
    """
    kind = _document_format(named_format, out)
    if out == "":
        raise bad_argument("--out is empty.", "Give a file name, or - for standard output.")
    prints_document = out == "-" or (out is None and kind == "md")
    with progress("Writing the report"):
        record = _record(session_id, bundle)
        document = reports.render_report(record, kind) if prints_document else b""
        reply = None if prints_document else reports.write_report(record, kind, out)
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


def _record(session_id: str | None, bundle: str | None) -> SessionRecord:
    invocation = current()
    if session_id is not None and bundle is not None:
        raise bad_argument("--session and --bundle contradict each other.", "Give one of them.")
    if invocation.given and (session_id is not None or bundle is not None):
        raise bad_argument("A report shows its whole session.", "Leave out the selection flags, or the session.")
    if bundle is not None:
        return reports.record_of_bundle(bundle)
    if session_id is None and invocation.is_for_programs:
        raise bad_argument("report needs --session or --bundle.", "List the sessions with: pt agent sessions")
    with configured() as context:
        if session_id is not None:
            return reports.record_of_session(context, session_id)
        return reports.newest_record(context, chosen_selection(context), afresh=bool(invocation.given))


@command("pt export --session SESSION --out session.tar.gz")
@flags.session_option("The session to export.", required=True)
@click.option("--out", "-o", type=flags.FILE, metavar="FILE", required=True, help="Where to write it.")
def export(session_id: str, out: str) -> None:
    """Write a session to a bundle: one file with checksums, and with secrets masked.

    It holds the snapshot, plan, results, verification and events. The reply says whether it holds host or user names.
    """
    with configured() as context, progress("Packing"):
        reply = bundles.export(context, session_id, out)
    emit(reply)


@command("pt bundle inspect session.tar.gz")
@click.argument("file", type=flags.FILE)
def inspect(file: str) -> None:
    """Check a bundle's checksums, and summarise it. Writes no file."""
    with progress("Checking"):
        reply = bundles.inspect(file)
    emit(reply)


bundle = CommandGroup(
    "bundle",
    commands={"create": export, "inspect": inspect},
    help="Make or check a bundle: a session in one file.",
    examples=("pt bundle create --session SESSION --out session.tar.gz", "pt bundle inspect session.tar.gz"),
)
