"""Small records that are kept as whole files, beside the database."""

import os
from contextlib import suppress
from typing import TypeVar

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.paths import storage_error

Record = TypeVar("Record")


class _Versioned(msgspec.Struct):
    format_version: int


def replace_file(path: str, data: bytes, mode: int) -> None:
    """A reader sees the old contents or the new, never a part. Raises OSError."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_record(path: str, record: msgspec.Struct) -> None:
    try:
        _make_private(os.path.dirname(path))
        replace_file(path, msgspec.json.encode(record), 0o600)
    except OSError as error:
        raise storage_error(path, error) from error


def _make_private(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_private(os.path.dirname(folder))
        os.makedirs(folder, mode=0o700, exist_ok=True)


def read_record(path: str, kind: type[Record], newest_format: int) -> Record | None:
    """None if there is no such file."""
    try:
        with open(path, "rb") as file:
            data = file.read()
        if (version := msgspec.json.decode(data, type=_Versioned).format_version) > newest_format:
            message = f"{path} was written by a newer pt (format {version}; this one reads up to {newest_format})."
            raise TriageError(ErrorCode.VERSION_MISMATCH, message, "Upgrade pt.")
        return msgspec.json.decode(data, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise storage_error(path, error) from error
    except (ValueError, msgspec.DecodeError) as error:
        raise TriageError(ErrorCode.IO_ERROR, f"{path} is damaged: {error}.", "Delete it, and plan again.") from error


def older_than(folder: str, cutoff_s: float) -> list[str]:
    """The paths in a folder that were last changed before a time."""
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.stat().st_mtime < cutoff_s]
    except OSError:
        return []
