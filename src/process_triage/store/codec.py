"""How structs are kept in the database: JSON, compressed."""

import zlib
from typing import TypeVar

import msgspec

from process_triage.model.errors import ErrorCode, TriageError

Value = TypeVar("Value")


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.json.encode(value), 1)


def unpack(blob: bytes, kind: type[Value]) -> Value:
    try:
        return msgspec.json.decode(zlib.decompress(blob), type=kind)
    except (zlib.error, msgspec.DecodeError, TypeError) as error:
        raise TriageError(ErrorCode.IO_ERROR, f"A stored record is damaged: {error}.", "Make a new plan.") from error
