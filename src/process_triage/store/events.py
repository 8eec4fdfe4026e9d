"""Each session's append-only event log."""

import os

import msgspec

from process_triage.model.replies import Event
from process_triage.store.paths import storage_error


def log_path(session_folder: str) -> str:
    return os.path.join(session_folder, "logs", "session.jsonl")


def make_private_folders(session_folder: str) -> None:
    for folder in (os.path.dirname(session_folder), session_folder, os.path.join(session_folder, "logs")):
        os.makedirs(folder, mode=0o700, exist_ok=True)


def append_event(session_folder: str, event: Event) -> None:
    fields = {name: value for name, value in msgspec.structs.asdict(event).items() if name not in ("error", "warnings")}
    line = msgspec.json.encode(fields) + b"\n"
    try:
        make_private_folders(session_folder)
        descriptor = os.open(log_path(session_folder), os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            size = os.fstat(descriptor).st_size
            was_cut = size and os.pread(descriptor, 1, size - 1) != b"\n"  # by a full disk
            os.write(descriptor, b"\n" + line if was_cut else line)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise storage_error(session_folder, error) from error


def read_events(session_folder: str, offset_bytes: int = 0) -> tuple[list[Event], int]:
    """The whole events from an offset on, and the offset to go on from. A line that was cut short is passed over."""
    try:
        with open(log_path(session_folder), "rb") as file:
            file.seek(offset_bytes)
            whole_lines = file.read().rpartition(b"\n")[0]
    except FileNotFoundError:
        return [], offset_bytes
    except OSError as error:
        raise storage_error(session_folder, error) from error
    events = []
    for line in whole_lines.splitlines():
        try:
            events.append(msgspec.json.decode(line, type=Event))
        except msgspec.DecodeError:
            continue
    return events, offset_bytes + len(whole_lines) + bool(whole_lines)
