"""A wait for a file system that a program or another machine serves."""

from msgspec import Struct


class MountWait(Struct, frozen=True, omit_defaults=True):
    thread_id: int | None
    point: str | None = None  # where it is mounted; None if pt cannot tell which mount it is
    kind: str | None = None  # the system's own name, only for showing
    is_inferred: bool = False  # the mount is the likeliest, because the call does not name it
    server_pid: int | None = None
