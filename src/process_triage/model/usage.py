"""What processes hold of the things that can run out, as the host reads it. None means unknown or unlimited."""

from typing import NamedTuple

from msgspec import Struct

from process_triage.model.limits import Limit


class DeletedFile(NamedTuple):
    key: tuple[int, int]  # the same for all who hold this file
    path: str
    size_bytes: int  # on the disk
    file_system: str  # where it is mounted
    free_bytes: int  # there


class Usage(Struct, frozen=True):
    uid: int | None
    swap_bytes: int
    most_processes: int | None  # of its user
    group_limits: tuple[Limit, ...]  # on memory and processes
    most_descriptors: int | None = None
    descriptors: int | None = None  # None: they are hidden, and so is all that follows
    watches: tuple[int, ...] = ()  # of each inotify instance that it shares with no older process
    deleted_files: tuple[DeletedFile, ...] = ()


class Amount(NamedTuple):
    used: int | None
    limit: int | None


class Capacity(Struct, frozen=True):
    """Of the whole machine."""

    memory_bytes: Amount  # used is what cannot be reclaimed
    swap_bytes: Amount
    open_files: Amount
    threads: Amount
    most_watches: int | None  # for each user
    most_watchers: int | None
