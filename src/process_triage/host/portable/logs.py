"""Finds and reads a process's logs. Only files can be found, and only those that belong to the process's user."""

import os
import stat
from collections.abc import Mapping, Sequence

from process_triage.host import file_ends
from process_triage.host.portable import files
from process_triage.host.portable.identity import read_uid
from process_triage.host.portable.table import or_none, text
from process_triage.model.logs import Excerpt, OutputPlace, RawOutput
from process_triage.model.snapshot import Descriptor, Process

LONGEST_FILE_BYTES = 64 * 1024
NOT_A_FILE = (
    "Its output goes to no file of its user's, and this system does not show pipes or terminals. "
    "To get a tail, start it with `> FILE 2>&1`."
)


def locate(
    process: Process, stream: Descriptor | None, readers: Sequence[int], table: Mapping[int, Process]
) -> OutputPlace:
    place = locate_open_file(process, stream.fd) if stream and stream.kind == "file" else None
    return place or OutputPlace((), "none", NOT_A_FILE)


def locate_open_file(process: Process, fd: int) -> OutputPlace | None:
    path = (files.open_paths(process.pid) or {}).get(fd)
    return _place(process, path) if path else None


def locate_named_file(process: Process, path: str) -> OutputPlace | None:
    place = _place(process, files.as_seen_by(process.pid, path))
    return place if place and place.size_bytes else None  # the kernel's files have no size


def _place(process: Process, path: str) -> OutputPlace | None:
    """Anyone can name any file, or put a link in its place, and pt may have more rights than the process."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    is_its_own = stat.S_ISREG(status.st_mode) and read_uid(process.pid) in (0, status.st_uid)
    return file_ends.file_place(path, text(os.path.realpath(path)), status) if is_its_own else None


def read_named_file(process: Process, path: str, limit_bytes: int = LONGEST_FILE_BYTES) -> str | None:
    def read(place: OutputPlace) -> str | None:
        with files.open_plain_file(place.link) as file:
            is_same = file_ends.file_key(os.fstat(file.fileno())) == place.key
            return file.read(limit_bytes).decode(errors="backslashreplace") if is_same else None

    place = locate_named_file(process, path)
    return or_none(lambda: read(place)) if place else None


def list_named_files(process: Process, pattern: str) -> list[str]:
    folder, name = os.path.split(pattern)
    found = or_none(lambda: files.names_matching(files.as_seen_by(process.pid, folder), name))
    return [os.path.join(folder, each) for each in sorted(found or ())]


def read_excerpt(place: OutputPlace) -> Excerpt | None:
    return or_none(lambda: file_ends.excerpt(place, files.open_plain_file(place.link)))


def read_output(place: OutputPlace, started_at: float) -> RawOutput:
    if place.kind != "file":
        return RawOutput(unavailable=place.label)
    try:
        return file_ends.tail(place, files.open_plain_file(place.link))
    except OSError as error:
        return RawOutput(unavailable=f"The {place.label} cannot be read ({error.strerror}). Run pt as its owner.")
