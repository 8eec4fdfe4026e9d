"""A session to send to someone, with secrets masked: as a report to read, or as a bundle that pt can open."""

import functools
import os
import pwd
import re

import msgspec

from process_triage.context import Context, stamp
from process_triage.model.bundle import (
    BUNDLE_FORMAT_VERSION,
    BundleReply,
    BundleSummary,
    Manifest,
    ReportFormat,
    ReportReply,
    SessionRecord,
)
from process_triage.model.version import VERSION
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
    return _masked(stored_record(context, session_id))


def record_of_bundle(path: str) -> SessionRecord:
    """Needs no state folder, and writes no file."""
    return _masked(bundle_file.read_bundle(path).record)


def export(context: Context, session_id: str, path: str) -> BundleReply:
    record = record_of_session(context, session_id)
    files = bundle_file.record_files(msgspec.to_builtins(record, str_keys=True))
    manifest = Manifest(
        format_version=BUNDLE_FORMAT_VERSION,
        pt_version=VERSION,
        session_id=record.session_id,
        host_id=record.host_id,
        created_at=record.created_at,
        contains_host_names=bool(record.host_id),
        contains_user_names=_names_a_user(record, b"".join(files.values())),
        files=(),
    )
    data = bundle_file.pack(manifest, files)
    bundle = bundle_file.unpack(data, path)  # never write what could not be read back
    write_output(path, data)
    return _reply("export", path, bundle)


def inspect(path: str) -> BundleReply:
    return _reply("bundle-inspect", path, bundle_file.read_bundle(path))


def _masked(record: SessionRecord) -> SessionRecord:
    """A second pass over every string, since a record is made to be sent to someone else."""
    plain = map_strings(msgspec.to_builtins(record), functools.cache(redact_text))
    return msgspec.convert(plain, SessionRecord)


def _names_a_user(record: SessionRecord, content: bytes) -> bool:
    """A home folder, or the name of a process's owner. In doubt it says yes."""
    identities = record.snapshot.identities.values() if record.snapshot else ()
    names = filter(None, map(_user_name, {os.geteuid(), *(identity.uid for identity in identities)}))
    words = (rb"(?<![\w-])%b(?![\w-])" % re.escape(os.fsencode(name)) for name in names)
    return bool(re.search(b"|".join((rb"/(?:home|Users)/\w", *words)), content))


def _user_name(uid: int | None) -> str | None:
    try:
        return None if uid is None else pwd.getpwuid(uid).pw_name
    except KeyError:
        return None


def _reply(command: str, path: str, bundle: bundle_file.Bundle) -> BundleReply:
    manifest, record = bundle.manifest, bundle.record
    return BundleReply(
        **stamp(command, record.session_id),
        path=valid_text(os.path.abspath(path)),
        size_bytes=bundle.size_bytes,
        sha256=bundle.sha256,
        pt_version=manifest.pt_version,
        recorded_on=manifest.host_id,
        recorded_at=manifest.created_at,
        secrets_masked=command == "export" or _masked(record) == record,
        contains_host_names=manifest.contains_host_names,
        contains_user_names=manifest.contains_user_names,
        summary=BundleSummary(
            processes=len(record.snapshot.processes) if record.snapshot else None,
            candidates=len(record.plan.candidates) if record.plan else None,
            results=len(record.applied.results) if record.applied else None,
            overall_status=record.verified.verification.overall_status if record.verified else None,
            events=len(record.events),
        ),
        files=manifest.files,
    )
