"""Reads the ends of a log file, if it is still the file that was located."""

import os
from typing import BinaryIO

from process_triage.host.commands import TAIL_BYTES
from process_triage.model.logs import Excerpt, OutputPlace, RawOutput
from process_triage.redact import redact_text

EXCERPT_BYTES = 4096


def file_place(link: str, path: str | None, status: os.stat_result) -> OutputPlace:
    label = redact_text(f"file {path}")
    return OutputPlace(file_key(status), "file", label, link, "", status.st_size, status.st_ino, status.st_mtime)


def file_key(status: os.stat_result) -> tuple[object, ...]:
    return "file", status.st_dev, status.st_ino, status.st_uid


def excerpt(place: OutputPlace, file: BinaryIO) -> Excerpt | None:
    """Closes the file."""
    with file:
        status = os.fstat(file.fileno())
        if file_key(status) != place.key:
            return None
        end_at = max(0, status.st_size - EXCERPT_BYTES)
        return Excerpt(os.pread(file.fileno(), EXCERPT_BYTES, 0), os.pread(file.fileno(), EXCERPT_BYTES, end_at))


def tail(place: OutputPlace, file: BinaryIO) -> RawOutput:
    """Closes the file."""
    with file:
        status = os.fstat(file.fileno())
        if file_key(status) != place.key:
            return RawOutput(unavailable="Its output was redirected while pt looked. Try again.")
        start = max(0, status.st_size - TAIL_BYTES)
        data = os.pread(file.fileno(), status.st_size - start, start)
    return RawOutput(data, place.label, None, status.st_mtime, status.st_size, is_cut=start > 0)
