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
from process_triage.model.replies import Event
from process_triage.model.snapshot import Snapshot
from process_triage.store.files import Versioned
from process_triage.store.json_size import JsonSize, json_size
from process_triage.store.upgrades import upgraded

MANIFEST = "manifest.json"
EVENTS = "events.jsonl"
DOCUMENTS = {
    "snapshot": "snapshot.json",
    "plan": "plan.json",
    "applied": "results.json",
    "verified": "verification.json",
}
KB, MB = 1 << 10, 1 << 20
LARGEST_FILE_BYTES, LARGEST_CONTENT_BYTES = 32 * MB, 128 * MB
LARGEST_LISTING_BYTES = 64 * KB  # the manifest; the tar headers together
# Memory goes by the number of values, so a small file may hold only a few. For each byte of its file, a real
# session has under one list or object, and 4 values: 11 if every command has all the arguments that are kept.
VALUES_PER_BYTE, CONTAINERS_PER_BYTE, DEEPEST_NESTING = 20, 4, 32
LEAST_COUNTED_BYTES, MOST_COUNTED_BYTES = 50_000, 1_500_000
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
        files = _extract(_inflate(data, path), path)
        if MANIFEST not in files:
            raise _damaged(path, "it has no manifest")
        raw_manifest = files.pop(MANIFEST)
        if len(raw_manifest) > LARGEST_LISTING_BYTES:
            raise _too_large(path, f"its manifest takes more than {LARGEST_LISTING_BYTES // KB} kB")
        if (version := msgspec.json.decode(raw_manifest, type=Versioned).format_version) > BUNDLE_FORMAT_VERSION:
            message = (
                f"{path} comes from a newer pt: its format is {version}, and this pt reads {BUNDLE_FORMAT_VERSION}."
            )
            raise TriageError(ErrorCode.VERSION_MISMATCH, message, "Upgrade pt.")
        manifest = msgspec.json.decode(raw_manifest, type=Manifest)
        _check_sums(manifest, files, path)
        _check_json_size(files, len(data), path)
        return Bundle(manifest, _record(manifest, files), len(data), hashlib.sha256(data).hexdigest())
    except (zlib.error, tarfile.TarError, msgspec.MsgspecError, ValueError, RecursionError) as failure:
        raise _damaged(path, str(failure)[:200]) from None


def _inflate(data: bytes, path: str) -> memoryview:
    if len(data) > LARGEST_FILE_BYTES:
        raise _too_large(path, f"the limit is {LARGEST_FILE_BYTES // MB} MB")
    inflater, content = zlib.decompressobj(GZIP_WINDOW), bytearray()
    while not inflater.eof and (piece := inflater.decompress(data, MB)):
        content += piece
        data = inflater.unconsumed_tail
        if len(content) > LARGEST_CONTENT_BYTES:
            raise _too_large(path, f"it unpacks to more than {LARGEST_CONTENT_BYTES // MB} MB")
    if not inflater.eof or inflater.unused_data:
        raise _damaged(path, "other data follows its end" if inflater.eof else "it is cut short")
    return memoryview(content)


class _HeaderReader(io.RawIOBase):
    """All that tarfile may read of the archive. It decodes extended headers whole, however long they are."""

    def __init__(self, content: memoryview, path: str) -> None:
        self._content, self._path, self._position, self._read_bytes = content, path, 0, 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, _whence: int = 0, /) -> int:
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        self._read_bytes += size
        if size < 0 or self._read_bytes > LARGEST_LISTING_BYTES:
            raise _too_large(self._path, f"its tar headers take more than {LARGEST_LISTING_BYTES // KB} kB")
        piece = bytes(self._content[self._position : self._position + size])
        self._position += len(piece)
        return piece


def _extract(content: memoryview, path: str) -> dict[str, memoryview]:
    files: dict[str, memoryview] = {}
    with tarfile.open(fileobj=_HeaderReader(content, path), mode="r:") as archive:
        for entry in archive:
            is_known = entry.name in (MANIFEST, EVENTS, *DOCUMENTS.values()) and entry.name not in files
            if not is_known or not entry.isreg() or entry.issparse():
                raise _damaged(path, f"it holds an unexpected entry, {entry.name[:80]!r}")
            files[entry.name] = content[entry.offset_data : entry.offset_data + entry.size]
    return files


def _check_json_size(files: dict[str, memoryview], file_bytes: int, path: str) -> None:
    counted_bytes = min(max(file_bytes, LEAST_COUNTED_BYTES), MOST_COUNTED_BYTES)
    most_values, most_containers = counted_bytes * VALUES_PER_BYTE, counted_bytes * CONTAINERS_PER_BYTE
    values = containers = 0
    for text in files.values():
        size = JsonSize(0, 0, 0)
        for size in json_size(text):
            if size.depth > DEEPEST_NESTING:
                raise _too_large(path, f"its JSON is nested more than {DEEPEST_NESTING} levels deep")
            if values + size.values > most_values:
                raise _too_large(path, f"a file of its size may hold {most_values:,} JSON values and lines")
            if containers + size.containers > most_containers:
                raise _too_large(path, f"a file of its size may hold {most_containers:,} JSON lists and objects")
        values, containers = values + size.values, containers + size.containers


def _check_sums(manifest: Manifest, files: dict[str, memoryview], path: str) -> None:
    expected = {file.name: file.sha256 for file in manifest.files}
    for name in sorted({*expected, *files}):
        if name not in files or hashlib.sha256(files[name]).hexdigest() != expected.get(name):
            raise _damaged(path, f"the checksum of {name[:80]!r} does not match its manifest")


def _record(manifest: Manifest, files: dict[str, memoryview]) -> SessionRecord:
    parts: dict[str, Any] = {}
    for field in msgspec.structs.fields(SessionRecord):
        if (text := files.get(DOCUMENTS.get(field.name, ""))) is not None:
            current = upgraded(bytes(text), Snapshot) if field.name == "snapshot" else text
            parts[field.name] = msgspec.json.decode(current, type=field.type)
    events = tuple(msgspec.json.Decoder(Event).decode_lines(files.get(EVENTS, b"")))
    return SessionRecord(manifest.session_id, manifest.host_id, manifest.created_at, events=events, **parts)


def _damaged(path: str, reason: str) -> TriageError:
    return bad_argument(f"{path} is damaged, or is not a pt bundle: {reason}.", "Export the session again.")


def _too_large(path: str, reason: str) -> TriageError:
    return bad_argument(f"{path} is too large for a pt bundle: {reason}.", "Check that it is the right file.")
