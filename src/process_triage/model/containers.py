"""Containers, and what their engines say of them. None means unknown."""

import re
from typing import Literal

from msgspec import Struct

Engine = Literal["docker", "podman", "kubernetes"]
PROGRAM_OF: dict[Engine, str] = {"docker": "docker", "podman": "podman", "kubernetes": "crictl"}
SHORT_ID_CHARS = 12  # as engines print it
IN_CGROUP = (
    r"(?:/docker[-/]|/libpod-(?:payload-)?|/cri-containerd-|/crio-|/pod[0-9a-f_-]{36}/)([0-9a-f]{64})(?:\.scope|/|$)"
)


class Container(Struct, frozen=True):
    engine: Engine
    id: str
    name: str | None  # null when its engine could not be asked

    @property
    def label(self) -> str:
        return self.name or self.id[:SHORT_ID_CHARS]


class ContainerAddress(Struct, frozen=True):
    """All that it takes to ask about one."""

    engine: Engine
    id: str
    owner_uid: int | None  # whose engine runs it


class ContainerFacts(Struct, frozen=True, omit_defaults=True):
    """Its text is masked."""

    unavailable: str | None = None  # why its engine could not be asked
    name: str | None = None
    image: str | None = None
    main_pid: int | None = None
    published_ports: tuple[int, ...] = ()  # on the host
    udp_only_ports: tuple[int, ...] = ()  # of those
    has_command: bool = False  # the engine's own program is installed
    is_restarted: bool = False  # by its engine, when it ends
    # The processes that were started to take a client's input (with -i, and without -d or -t), each with the last
    # word of its command, or nothing.
    attached: dict[int, str] = {}


def container_in(cgroup: str | None) -> tuple[Engine, str] | None:
    """The engine and the id that a cgroup is named after. Of nested containers, the outermost."""
    if not cgroup or len(cgroup) <= 64 or not (match := re.search(IN_CGROUP, cgroup)):
        return None
    if "kubepods" in cgroup[: match.end()] or "/crio-" in match[0]:
        return "kubernetes", match[1]
    return "podman" if "/libpod-" in match[0] else "docker", match[1]
