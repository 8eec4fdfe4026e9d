"""The reply of `pt pressure`: what is running out, and who holds it."""

from typing import Literal

from msgspec import Struct

from process_triage.model.containers import Container
from process_triage.model.replies import Coverage, Envelope

ResourceName = Literal[
    "memory", "swap", "deleted_files", "inotify_watches", "inotify_instances", "descriptors", "processes"
]
Unit = Literal["MB", "watches", "instances", "descriptors", "processes"]

UNITS: dict[ResourceName, Unit] = {
    "memory": "MB",
    "swap": "MB",
    "deleted_files": "MB",
    "inotify_watches": "watches",
    "inotify_instances": "instances",
    "descriptors": "descriptors",
    "processes": "processes",
}
NEARLY_FULL = 0.9


class ResourceHolder(Struct, frozen=True):
    pid: int
    cmd_short: str
    used: float
    limit: float | None = None  # its own, where each process has one
    path: str | None = None  # of its largest deleted file
    container: Container | None = None


class ResourceUse(Struct, frozen=True):
    name: ResourceName
    used: float | None
    limit: float | None  # for deleted files: their size and the free space beside them
    unit: Unit
    scope: str  # whose limit it is, such as "the machine" or "user 1000"
    freed_by_clean: float | None
    holders: tuple[ResourceHolder, ...]  # the few that hold most

    @property
    def share(self) -> float | None:
        return self.used / self.limit if self.limit and self.used is not None else None

    @property
    def is_running_out(self) -> bool:
        return (self.share or 0) > NEARLY_FULL


class Pressure(Envelope, frozen=True, kw_only=True):
    summary: Coverage
    resources: tuple[ResourceUse, ...]
    swap: ResourceUse | None  # null on a machine without swap

    @property
    def with_swap(self) -> tuple[ResourceUse, ...]:
        return (*self.resources[:1], *([self.swap] if self.swap else []), *self.resources[1:])
