"""`pt export` and `pt bundle inspect`: a session as a file that pt can open elsewhere, with secrets masked."""

import os
import pwd
import re

import msgspec

from process_triage.context import Context, stamp
from process_triage.model.bundle import BUNDLE_FORMAT_VERSION, BundleReply, BundleSummary, Manifest, SessionRecord
from process_triage.model.version import VERSION
from process_triage.options import valid_text
from process_triage.store import bundle_file
from process_triage.store.files import write_output
from process_triage.workflow.report import masked, record_of_session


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
        secrets_masked=command == "export" or masked(record) == record,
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
