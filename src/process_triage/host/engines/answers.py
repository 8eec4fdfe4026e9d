"""What `inspect` gives. Docker and Podman share one format."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from process_triage.model.containers import ContainerFacts
from process_triage.redact import redact_argv, redact_text

Answer = TypeVar("Answer")

LONGEST_ANSWER_BYTES = 1 << 20
LONGEST_NAME = 256


class EngineError(Exception):
    """Its text is a clause that says why the engine cannot be asked."""

    def __init__(self, reason: str, *, is_about_one_container: bool = False) -> None:
        super().__init__(reason)
        self.is_about_one_container = is_about_one_container


class _Config(Struct, rename="pascal"):
    image: str = ""
    cmd: list[str] | None = None
    tty: bool = False
    open_stdin: bool = False
    stdin_once: bool = False  # Docker's
    create_command: list[str] | None = None  # Podman's


class _State(Struct, rename="pascal"):
    pid: int = 0


class _RestartPolicy(Struct, rename="pascal"):
    name: str = ""


class _HostConfig(Struct, rename="pascal"):
    restart_policy: _RestartPolicy | None = None


class _Binding(Struct, rename="pascal"):
    host_port: str = ""


class _NetworkSettings(Struct, rename="pascal"):
    ports: dict[str, list[_Binding] | None] | None = None


class Inspection(Struct, rename="pascal"):
    name: str
    config: _Config
    state: _State
    host_config: _HostConfig
    network_settings: _NetworkSettings
    id: str = ""
    exec_ids: list[str] | None = field(default=None, name="ExecIDs")

    def facts(self, is_attached: bool, execs: Mapping[int, Sequence[str]]) -> ContainerFacts:
        """`execs` has the command of each one that takes a client's input."""
        commands = {**({self.state.pid: self.config.cmd or ()} if is_attached else {}), **execs}
        bound = [
            (int(each.host_port), inner.endswith("/udp"))
            for inner, some in (self.network_settings.ports or {}).items()
            for each in some or ()
            if each.host_port.isdecimal() and len(each.host_port) < 6
        ]
        ports = {port for port, _ in bound}
        policy = self.host_config.restart_policy
        return ContainerFacts(
            name=masked_name(self.name.removeprefix("/")),
            image=masked_name(self.config.image),
            main_pid=self.state.pid or None,
            published_ports=tuple(sorted(ports)),
            udp_only_ports=tuple(sorted(ports - {port for port, is_udp in bound if not is_udp})),
            is_restarted=policy is not None and policy.name not in ("", "no"),
            attached={pid: "".join(redact_argv(words)[-1:])[-LONGEST_NAME:] for pid, words in commands.items()},
        )


def masked_name(name: str) -> str | None:
    return redact_text(name)[:LONGEST_NAME] or None


def decoded(raw: bytes, kind: type[Answer]) -> Answer:
    try:
        return msgspec.json.decode(raw, type=kind)
    except (ValueError, RecursionError) as error:
        raise EngineError("its answer has a form that pt does not know", is_about_one_container=True) from error
