"""Whole files, written so that a reader never sees a part of one."""

import os
import tempfile
from contextlib import suppress
from typing import TypeVar

import msgspec

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.paths import storage_error

Record = TypeVar("Record")


class Versioned(msgspec.Struct):
    format_version: int


def replace_file(path: str, data: bytes, mode: int) -> None:
    """A reader sees the old contents or the new, never a part. Raises OSError."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".pt-", suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def write_output(path: str, data: bytes) -> None:
    """For `--out`: private to its owner, and whole or not at all. A pipe or device is written into, never replaced."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:
                file.write(data)
        else:
            replace_file(os.path.realpath(path), data, 0o600)
    except OSError as failure:
        message = f"Cannot write {path}: {failure.strerror}."
        raise TriageError(ErrorCode.IO_ERROR, message, "Give --out a file in a folder that you can write.") from None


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
        if (version := msgspec.json.decode(data, type=Versioned).format_version) > newest_format:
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
