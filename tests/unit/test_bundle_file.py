"""Reading bundles that are damaged, oversized or from another version."""

import gzip
import io
import json
import tarfile
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from process_triage.model.bundle import BUNDLE_FORMAT_VERSION, Manifest, SessionRecord
from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store import bundle_file
from process_triage.store.json_size import json_size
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
        ({"manifest.json": b"[" * 60_000}, "damaged"),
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


def event_with(details):
    heading = b'"schema_version":"1.0.0","command":"tail","session_id":null,"generated_at":"","host_id":""'
    return b'{%b,"event":"x","details":{"x":%b}}\n' % (heading, details)


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("events.jsonl", lambda: b"\n" * 3_000_000, "1,000,000 JSON values and lines"),
        ("events.jsonl", lambda: event_with(b"[%b0]" % (b"0," * 1_500_000)), "1,000,000 JSON values and lines"),
        ("events.jsonl", lambda: event_with(b"[%b[]]" % (b"[]," * 300_000)), "200,000 JSON lists and objects"),
        ("snapshot.json", lambda: b'{"processes":[%b{}]}' % (b"{}," * 300_000), "200,000 JSON lists and objects"),
        ("events.jsonl", lambda: event_with(b"[" * 600 + b"]" * 600), "32 levels"),
    ],
)
def test_a_small_file_that_would_fill_memory_is_refused_unread(name, content, limit):
    data = bundle_file.pack(MANIFEST, {name: content()})
    tracemalloc.start()
    try:
        assert limit in refusal(data).message
        assert tracemalloc.get_traced_memory()[1] < 10 * bundle_file.MB
    finally:
        tracemalloc.stop()


def test_endless_headers_and_lists_of_files_are_refused():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", pax_headers={f"k{n}": "" for n in range(10_000)}) as archive:
        archive.addfile(tarfile.TarInfo("plan.json"))
    assert "64 kB" in refusal(content.getvalue()).message
    assert "64 kB" in refusal(repacked(**{"manifest.json": b" " * 100_000})).message


def test_punctuation_in_text_counts_for_nothing():
    event = event_with(json.dumps('[{,\n\\"' * 300_000).encode())
    assert len(bundle_file.unpack(bundle_file.pack(MANIFEST, {"events.jsonl": event}), "b").record.events) == 1


def shape_of(value):
    """Its lists and objects, and how deep they go."""
    if not isinstance(value, list | dict):
        return 0, 0
    inner = [shape_of(each) for each in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(count for count, _ in inner), 1 + max((depth for _, depth in inner), default=0)


texts = st.text('[]{},"\\\nx', max_size=6)


@given(st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner)), st.integers(1, 9))
def test_json_is_measured_the_same_wherever_it_is_cut(value, chunk_bytes):
    *_, size = json_size(memoryview(json.dumps(value).encode()), chunk_bytes)
    assert (size.containers, size.depth) == shape_of(value)


def test_a_newer_format_is_named():
    assert (
        refusal(bundle_file.pack(replace(MANIFEST, format_version=BUNDLE_FORMAT_VERSION + 1), FILES)).code
        is ErrorCode.VERSION_MISMATCH
    )
