"""Finds a process's cgroups, in v1 and v2, and reads their files. Parsers are pure."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from process_triage.host.linux import procfs
from process_triage.host.linux.mounts import Mount

UNIFIED = ""  # v2 names no controller
UNLIMITED_FROM = 1 << 62  # v1 writes no limit as the largest number of whole pages


class Cgroup(NamedTuple):
    path: str
    folder: str
    is_v2: bool

    def read(self, name: str) -> bytes:
        """Empty if its controller is off here, or the kernel is too old for the file."""
        try:
            descriptor = os.open(f"{self.folder}/{name}", os.O_RDONLY)
            try:
                return os.read(descriptor, procfs.CHUNK_BYTES)
            finally:
                os.close(descriptor)
        except OSError:
            return b""

    def amount(self, name: str) -> int | None:
        return parse_amount(self.read(name))

    def counts(self, name: str) -> dict[str, int]:
        return parse_counts(self.read(name))


def lineage(controller: str, paths: dict[str, str], mounts: Iterable[Mount]) -> list[Cgroup]:
    """The process's cgroup, then its ancestors, as far up as they are mounted."""
    is_v2 = controller not in paths
    path = paths.get(UNIFIED if is_v2 else controller, "")
    if not path.startswith("/") or ".." in path.split("/"):  # outside pt's cgroup namespace
        return []
    showing = [
        mount
        for mount in mounts
        if (mount.kind == "cgroup2" if is_v2 else mount.kind == "cgroup" and controller in mount.options)
        and f"{path}/".startswith(mount.root.rstrip("/") + "/")
    ]
    if not showing:
        return []
    mount = min(reversed(showing), key=lambda each: len(each.root))
    line = [path]
    while len(line[-1]) > len(mount.root):
        line.append(os.path.dirname(line[-1]))
    return [Cgroup(each, mount.point + each.removeprefix(mount.root.rstrip("/")), is_v2) for each in line]


def parse_cgroup_paths(raw: bytes) -> dict[str, str]:
    """By controller."""
    rows = (line.split(":", 2) for line in procfs.decode(raw).split("\n"))
    return {controller: row[2] for row in rows if len(row) == 3 for controller in row[1].split(",")}


def parse_amount(raw: bytes) -> int | None:
    """None for "max", -1 and the other ways of saying unlimited."""
    digits = raw.strip()
    return int(digits) if digits.isdigit() and len(digits) < 20 and int(digits) < UNLIMITED_FROM else None


def parse_counts(raw: bytes) -> dict[str, int]:
    return {name.decode(): int(count) for name, count in re.findall(rb"(?m)^([\w.]+) (\d{1,20})$", raw)}


def parse_cpu_max(raw: bytes) -> float | None:
    """In cores."""
    quota_us, _, period_us = map(parse_amount, raw.partition(b" "))
    return quota_us / period_us if quota_us and period_us else None


def parse_full_stall_s(raw_pressure: bytes) -> float | None:
    found = re.search(rb"(?m)^full .* total=(\d{1,20})$", raw_pressure)
    return int(found[1]) / 1e6 if found else None
