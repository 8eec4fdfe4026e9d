"""Asks Podman and a Kubernetes node through their own commands, as the user whose containers they are."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from process_triage.host.commands import TAIL_BYTES, account_of, own_variables, run_bounded
from process_triage.host.engines.answers import LONGEST_ANSWER_BYTES, EngineError, Inspection, decoded, masked_name
from process_triage.model.containers import PROGRAM_OF, ContainerAddress, ContainerFacts

TIMEOUT_S = 10.0
STORE_VARIABLES = ("HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "CONTAINER_RUNTIME_ENDPOINT")
MAY_DETACH = re.compile(r"--detach(=.*)?|-[a-zA-Z]*d[a-zA-Z]*(=.*)?")


class _Status(Struct):
    labels: dict[str, str] = {}


class _PodContainer(Struct):
    status: _Status


def describe_pod(address: ContainerAddress) -> ContainerFacts:
    labels = decoded(_ask([address], "inspect", "--output", "json"), _PodContainer).status.labels
    parts = (labels.get(f"io.kubernetes.{key}") for key in ("pod.namespace", "pod.name", "container.name"))
    return ContainerFacts(name=masked_name("/".join(filter(None, parts))), is_restarted=True)


def describe_podman(addresses: Sequence[ContainerAddress]) -> dict[str, ContainerFacts]:
    answers = decoded(_ask(addresses, "container", "inspect"), list[Inspection])
    return {found.id: _facts_of(found) for found in answers}


def _facts_of(found: Inspection) -> ContainerFacts:
    # Only the command that made it tells. A -d among the program's own arguments counts too, which errs toward sparing.
    words = found.config.create_command or []
    is_run_attached = "run" in words and not any(map(MAY_DETACH.fullmatch, words))
    is_attached = is_run_attached and found.config.open_stdin and not found.config.tty
    return found.facts(is_attached, {})


def read_log(address: ContainerAddress, lines: int) -> bytes:
    return _ask([address], "logs", "--timestamps", f"--tail={lines}", is_log=True)


def _ask(addresses: Sequence[ContainerAddress], *words: str, is_log: bool = False) -> bytes:
    """They have one engine and one owner."""
    uid, ids = addresses[0].owner_uid or 0, [each.id for each in addresses]
    gid, settings = account_of(uid)
    answer, failure = run_bounded(
        [PROGRAM_OF[addresses[0].engine], *words, *ids],
        timeout_s=TIMEOUT_S,
        limit_bytes=TAIL_BYTES if is_log else LONGEST_ANSWER_BYTES * len(ids),
        as_owner=(uid, gid),
        settings=own_variables(STORE_VARIABLES) if uid == os.geteuid() else settings,
        with_stderr=is_log,
    )
    if failure:
        raise EngineError(failure, is_about_one_container=any(each in failure for each in ids))
    return answer
