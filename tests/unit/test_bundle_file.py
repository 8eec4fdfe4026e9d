"""Reading bundles that are damaged, oversized or from another version."""

import gzip
import io
import tarfile

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from process_triage.model.bundle import BUNDLE_FORMAT_VERSION, Manifest, SessionRecord
from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store import bundle_file
from tests.support.replies import SESSION_ID, make_candidate, make_plan

RECORD = SessionRecord(SESSION_ID, "laptop", "2026-03-01T09:15:00Z", plan=make_plan(make_candidate()))
MANIFEST = Manifest(1, "1.0.0", SESSION_ID, "laptop", RECORD.created_at, True, True, ())
FILES = bundle_file.record_files(msgspec.to_builtins(RECORD))
GOOD = bundle_file.pack(MANIFEST, FILES)
GZIP_HEADER_BYTES = 10


def refusal(data):
    with pytest.raises(TriageError) as raised:
        bundle_file.unpack(data, "b.tar.gz")
    return raised.value.problem


def repacked(**changes):
    """The good bundle with some entries changed, and its manifest left as it was."""
    with tarfile.open(fileobj=io.BytesIO(GOOD)) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive} | changes
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data or b"")
            if data is not None:
                archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def test_a_record_survives_the_round_trip():
    assert bundle_file.unpack(GOOD, "b").record == bundle_file.unpack(repacked(), "b").record == RECORD


@given(st.integers(GZIP_HEADER_BYTES, len(GOOD) - 1))
def test_a_flipped_or_missing_byte_is_refused(at):
    assert "damaged" in refusal(GOOD[:at] + bytes([GOOD[at] ^ 0xFF]) + GOOD[at + 1 :]).message
    assert "damaged" in refusal(GOOD[:at]).message


@given(st.binary(max_size=2000))
def test_other_files_are_refused(data):
    assert refusal(data).code is refusal(gzip.compress(data)).code is ErrorCode.INVALID_ARGUMENTS


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"plan.json": FILES["plan.json"].replace(b"4242", b"4243")}, "checksum of 'plan.json'"),
        ({"plan.json": None}, "checksum of 'plan.json'"),
        ({"results.json": b"{}"}, "checksum of 'results.json'"),
        ({"manifest.json": None}, "no manifest"),
        ({"manifest.json": b"[" * 100_000}, "damaged"),
        ({"../outside": b"x"}, "unexpected entry"),
    ],
)
def test_an_edited_bundle_is_refused(changes, reason):
    assert reason in refusal(repacked(**changes)).message


def test_good_checksums_over_the_wrong_content_are_refused():
    assert "damaged" in refusal(bundle_file.pack(MANIFEST, {"plan.json": b'{"a": 1}'})).message


def test_oversized_bundles_are_refused():
    assert "too large" in refusal(bytes(bundle_file.LARGEST_FILE_BYTES + 1)).message
    assert "unpacks to more" in refusal(gzip.compress(bytes(bundle_file.LARGEST_CONTENT_BYTES + 1), 1)).message


def test_a_newer_format_is_named():
    assert (
        refusal(bundle_file.pack(replace(MANIFEST, format_version=BUNDLE_FORMAT_VERSION + 1), FILES)).code
        is ErrorCode.VERSION_MISMATCH
    )
