"""Runs one shell command on each host with ansible-runner, and returns what came back."""

import json
import math
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from process_triage.interruption import interrupt, noting_signals
from process_triage.model.errors import bad_argument, missing_extra
from process_triage.model.fleet import HostAccess
from process_triage.redact import redact_text

ANSIBLE_ENVIRONMENT = {
    "ANSIBLE_NOCOLOR": "1",
    "PYTHONWARNINGS": "ignore",  # they would bury its own messages
    "MAX_EVENT_RES": str(256 * 2**20),  # bytes; by default ansible-runner drops a result over 700 kB
}
ROLL_CALL, RUN = "list the hosts", "run pt"
TIMED_OUT = "failed to execute in the expected time frame"  # all that ansible-core 2.17 says of it


class RemoteOutput(Struct, frozen=True):
    ending: Literal["exited", "unreachable", "unlisted", "timed_out", "broken"]
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""  # or Ansible's own message


def shell_command(program: str, arguments: Sequence[str]) -> str:
    home = "~/" if program.startswith("~/") else ""  # the one thing that the remote shell may expand
    return f"{home}{shlex.join([program.removeprefix(home), *arguments])} </dev/null"


def run_everywhere(
    access: HostAccess, pattern: str, arguments: Sequence[str]
) -> tuple[dict[str, RemoteOutput], list[str]]:
    """The output of each host that matches, in the inventory's order, and Ansible's warnings."""
    variables = {"pt_fleet_line": _literal(shell_command(access.remote_command, arguments))}
    with tempfile.TemporaryDirectory(prefix="pt-fleet-") as folder:
        events = _play(access, Path(folder), pattern, {"ansible.builtin.raw": "{{ pt_fleet_line }}"}, variables)
    if not events.hosts:
        raise bad_argument(
            f"Ansible found no host for {pattern!r}. {events.complaint()}".strip(),
            "Check -i and --hosts with: ansible -i INVENTORY --list-hosts PATTERN",
        )
    return {host: events.output_of(host) for host in events.hosts}, events.warnings()


def run_on(access: HostAccess, arguments_by_host: Mapping[str, Sequence[str]]) -> dict[str, RemoteOutput]:
    """Runs pt with each host's own arguments. Every host that is named gets an output."""
    if not arguments_by_host:
        return {}
    lines = {host: _literal(shell_command(access.remote_command, words)) for host, words in arguments_by_host.items()}
    task = {
        "ansible.builtin.raw": "{{ pt_fleet_lines[inventory_hostname] }}",
        "when": "inventory_hostname in pt_fleet_lines",  # a limit also matches a group of the same name
    }
    with tempfile.TemporaryDirectory(prefix="pt-fleet-") as folder:
        limit = Path(folder, "hosts")
        limit.write_text("".join(f"{host}\n" for host in lines))
        events = _play(access, Path(folder), f"@{limit}", task, {"pt_fleet_lines": lines})
    return {host: events.output_of(host) for host in lines}


def _literal(text: str) -> dict[str, str]:
    """Ansible's mark for text that it must never expand as a template."""
    return {"__ansible_unsafe": text}


class _Events:
    def __init__(self) -> None:
        self.hosts: list[str] = []
        self._outputs: dict[str, RemoteOutput] = {}
        self._messages: list[str] = []

    def take(self, event: dict[str, Any]) -> bool:
        """Returns False, which keeps the event off the disk."""
        kind, data = event.get("event"), event.get("event_data") or {}
        result = data.get("res") or {}
        if kind in ("verbose", "warning", "error") and (message := event.get("stdout", "").strip()):
            self._messages.append(message)
        elif kind == "runner_on_ok" and data.get("task") == ROLL_CALL:
            self.hosts = [str(host) for host in result.get("msg", ())]
        elif kind == "runner_on_unreachable":
            self._outputs[data["host"]] = RemoteOutput("unreachable", stderr=str(result.get("msg", "")))
        elif kind in ("runner_on_ok", "runner_on_failed"):
            self._outputs[data["host"]] = _output(result)
        return False

    def output_of(self, host: str) -> RemoteOutput:
        if host in self._outputs:
            return self._outputs[host]
        if host not in self.hosts:
            return RemoteOutput("unlisted", stderr=f"It is not in the inventory. {self.complaint()}")
        return RemoteOutput("broken", stderr=f"Ansible ended without a result for it. {self.complaint()}")

    def complaint(self) -> str:
        return redact_text(" ".join(" ".join(self._messages).split()))[:600]

    def warnings(self) -> list[str]:
        marked = (message for message in self._messages if message.startswith("[WARNING]: "))
        return [redact_text(message.replace("[WARNING]", "Ansible", 1)) for message in dict.fromkeys(marked)]


def _output(result: dict[str, Any]) -> RemoteOutput:
    if result.get("timedout") or TIMED_OUT in str(result.get("msg")):
        return RemoteOutput("timed_out")
    if isinstance(result.get("rc"), int):
        return RemoteOutput("exited", result["rc"], str(result.get("stdout", "")), str(result.get("stderr", "")))
    return RemoteOutput("broken", stderr=str(result.get("msg", "Ansible gave no reason.")))


def _play(access: HostAccess, folder: Path, limit: str, task: dict[str, str], variables: dict[str, Any]) -> _Events:
    search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    try:
        from ansible_runner import Runner, RunnerConfig  # noqa: PLC0415 - an optional extra
    except ImportError:
        raise missing_extra("fleet", "pt fleet") from None
    # The extra's own Ansible comes first: it is the one that can load ansible-runner's plugin.
    program = shutil.which("ansible-playbook", path=Path(sys.executable).parent) or shutil.which("ansible-playbook")
    if program is None:
        raise missing_extra("fleet", "pt fleet")
    if not os.path.isdir(access.directory):
        raise bad_argument(f"The plan was made in {access.directory}, which is gone.", "Run pt fleet plan again.")
    tasks = [
        {"name": ROLL_CALL, "ansible.builtin.debug": {"msg": "{{ ansible_play_hosts_all }}"}, "run_once": True},
        {"name": RUN, **task, "timeout": math.ceil(access.host_timeout_s), "failed_when": False},
    ]
    play = {"hosts": "all", "gather_facts": False, "strategy": "linear", "any_errors_fatal": False, "tasks": tasks}
    (folder / "play.json").write_text(json.dumps([{**play, "no_log": False, "tags": "always"}]))
    (folder / "variables.json").write_text(json.dumps(variables))
    config = RunnerConfig(
        private_data_dir=str(folder),
        project_dir=access.directory,
        playbook=str(folder / "play.json"),
        inventory=list(access.inventories),
        forks=access.forks,
        cmdline=shlex.join([f"--limit={limit}", "--extra-vars", f"@{folder / 'variables.json'}"]),
        envvars={**ANSIBLE_ENVIRONMENT, "PATH": search_path},
        settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
        fact_cache_type=None,
        quiet=True,
    )
    config.prepare()
    config.command[0] = program
    if "ANSIBLE_HOST_KEY_CHECKING" not in os.environ:
        del config.env["ANSIBLE_HOST_KEY_CHECKING"]  # ansible-runner turns it off, over the user's ansible.cfg
    events = _Events()
    # Ansible has a session of its own, so a signal to us must be turned into an order to stop it.
    with noting_signals() as received:
        Runner(config, event_handler=events.take, cancel_callback=lambda: bool(received)).run()
    if received:
        interrupt(received[0])
    return events
