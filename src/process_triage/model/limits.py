"""How near a process is to what it may use. What is unlimited, or cannot be read, has no `Limit`."""

from typing import Literal

from msgspec import Struct

Resource = Literal["descriptors", "processes", "disk_space", "inodes", "memory", "cpu"]
SharedBy = Literal["process", "user", "group", "file_system"]


class Limit(Struct, frozen=True, omit_defaults=True):
    """`used` and `limit` are bytes for memory and disk space, cores for CPU, and else counts. Threads are processes."""

    resource: Resource
    used: float | None  # by all who share the limit; of memory, what cannot be reclaimed. Only CPU's may be unknown.
    limit: float
    scope: str  # a masked path on the file system, the group's path, or the user; empty for the process's own
    shared_by: SharedBy = "process"
    # The system counted a hit during the sample. For memory, that includes dropping cached files to make room.
    is_refusing: bool = False
    stalled_share: float | None = None  # of the sample: throttled, or with every task waiting for memory
    oom_kills: int | None = None  # since the group was made
    is_working_folder: bool = False  # it only works on this file system, and has no file open for writing there
