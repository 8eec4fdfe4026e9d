"""How much a JSON text holds, found without decoding it: three bytes of `[],` take sixty times that once decoded."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

CHUNK_BYTES = 1 << 18
_ALL_BUT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},\n'))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes


class JsonSize(NamedTuple):
    values: int  # an empty list or object counts twice, and each line once more
    containers: int  # lists and objects
    depth: int


def json_size(text: memoryview, chunk_bytes: int = CHUNK_BYTES) -> Iterator[JsonSize]:
    """The totals so far, after each chunk, so that the caller can stop early."""
    values = containers = depth = deepest = quotes = 0
    escape = b""
    for start in range(0, len(text), chunk_bytes):
        chunk = (escape + text[start : start + chunk_bytes]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.translate(None, _ALL_BUT_PUNCTUATION).replace(b'""', b"").split(b'"')
        outside_strings = b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        changes = outside_strings.translate(_DEPTH_CHANGES, b",\n")
        opened = changes.count(1)
        closed = len(changes) - opened
        if opened:
            deepest = max(deepest, *accumulate(memoryview(changes).cast("b"), initial=depth))
        depth += opened - closed
        containers += opened
        values += len(outside_strings) - closed
        yield JsonSize(values, containers, deepest)
