"""A bundle is a gzipped tar of JSON files and a manifest of their checksums. Reading one happens wholly in memory."""

import gzip
import hashlib
import io
import tarfile
import zlib
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from process_triage.model.bundle import BUNDLE_FORMAT_VERSION, BundledFile, Manifest, SessionRecord
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.snapshot import Snapshot
from process_triage.store.files import Versioned
from process_triage.store.upgrades import upgraded

MANIFEST = "manifest.json"
EVENTS = "events.jsonl"
DOCUMENTS = {
    "snapshot": "snapshot.json",
    "plan": "plan.json",
    "applied": "results.json",
    "verified": "verification.json",
}
MB = 1 << 20
LARGEST_FILE_BYTES, LARGEST_CONTENT_BYTES = 32 * MB, 128 * MB
GZIP_WINDOW = 31


class Bundle(NamedTuple):
    manifest: Manifest
    record: SessionRecord
    size_bytes: int
    sha256: str


def record_files(record: dict[str, Any]) -> dict[str, bytes]:
    """The files for a SessionRecord given as plain JSON types."""
    files = {name: msgspec.json.encode(record[part]) for part, name in DOCUMENTS.items() if record[part] is not None}
    return files | {EVENTS: msgspec.json.Encoder().encode_lines(record["events"])}


def pack(manifest: Manifest, files: dict[str, bytes]) -> bytes:
    listed = tuple(BundledFile(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in files.items())
    manifest_json = msgspec.json.format(msgspec.json.encode(replace(manifest, files=listed)))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in {MANIFEST: manifest_json, **files}.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o600
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(content.getvalue(), compresslevel=6, mtime=0)


def read_bundle(path: str) -> Bundle:
    try:
        with open(path, "rb") as file:
            return unpack(file.read(LARGEST_FILE_BYTES + 1), path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as failure:
        raise bad_argument(f"Cannot open {path}: {failure.strerror}.", "Give a file that `pt export` wrote.") from None


def unpack(data: bytes, path: str) -> Bundle:
    try:
        files = _extract(data, path)
        if MANIFEST not in files:
            raise _damaged(path, "it has no manifest")
        raw_manifest = files.pop(MANIFEST)
        if (version := msgspec.json.decode(raw_manifest, type=Versioned).format_version) > BUNDLE_FORMAT_VERSION:
            message = (
                f"{path} comes from a newer pt: its format is {version}, and this pt reads {BUNDLE_FORMAT_VERSION}."
            )
            raise TriageError(ErrorCode.VERSION_MISMATCH, message, "Upgrade pt.")
        manifest = msgspec.json.decode(raw_manifest, type=Manifest)
        _check_sums(manifest, files, path)
        return Bundle(manifest, _record(manifest, files), len(data), hashlib.sha256(data).hexdigest())
    except (zlib.error, tarfile.TarError, msgspec.MsgspecError, ValueError, RecursionError) as failure:
        raise _damaged(path, str(failure)[:200]) from None


def _extract(data: bytes, path: str) -> dict[str, bytes]:
    if len(data) > LARGEST_FILE_BYTES:
        raise _too_large(path, f"the limit is {LARGEST_FILE_BYTES // MB} MB")
    inflater = zlib.decompressobj(GZIP_WINDOW)
    content = inflater.decompress(data, LARGEST_CONTENT_BYTES + 1)
    if len(content) > LARGEST_CONTENT_BYTES:
        raise _too_large(path, f"it unpacks to more than {LARGEST_CONTENT_BYTES // MB} MB")
    if not inflater.eof or inflater.unused_data:
        raise _damaged(path, "other data follows its end" if inflater.eof else "it is cut short")
    files: dict[str, bytes] = {}
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for entry in archive:
            is_known = entry.name in (MANIFEST, EVENTS, *DOCUMENTS.values()) and entry.name not in files
            if not is_known or not entry.isreg() or entry.issparse():
                raise _damaged(path, f"it holds an unexpected entry, {entry.name[:80]!r}")
            files[entry.name] = content[entry.offset_data : entry.offset_data + entry.size]
    return files


def _check_sums(manifest: Manifest, files: dict[str, bytes], path: str) -> None:
    expected = {file.name: file.sha256 for file in manifest.files}
    for name in sorted({*expected, *files}):
        if name not in files or hashlib.sha256(files[name]).hexdigest() != expected.get(name):
            raise _damaged(path, f"the checksum of {name[:80]!r} does not match its manifest")


def _record(manifest: Manifest, files: dict[str, bytes]) -> SessionRecord:
    parts: dict[str, Any] = {part: msgspec.Raw(files[name]) for part, name in DOCUMENTS.items() if name in files}
    parts["events"] = [msgspec.Raw(line) for line in files.get(EVENTS, b"").splitlines()]
    for document in (*parts["events"], *(files[name] for name in DOCUMENTS.values() if name in files)):
        msgspec.json.decode(document, type=msgspec.Raw)  # each must be one JSON value before they are joined
    if "snapshot" in parts:
        parts["snapshot"] = msgspec.Raw(upgraded(files[DOCUMENTS["snapshot"]], Snapshot))
    heading = {"session_id": manifest.session_id, "host_id": manifest.host_id, "created_at": manifest.created_at}
    return msgspec.json.decode(msgspec.json.encode(heading | parts), type=SessionRecord)


def _damaged(path: str, reason: str) -> TriageError:
    return bad_argument(f"{path} is damaged, or is not a pt bundle: {reason}.", "Export the session again.")


def _too_large(path: str, reason: str) -> TriageError:
    return bad_argument(f"{path} is too large for a pt bundle: {reason}.", "Check that it is the right file.")
