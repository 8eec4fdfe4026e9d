"""Recognises a supervised process. Leaks inherit a supervisor's markers and cgroup, so only the main process counts."""

import re
import shlex
from itertools import pairwise

from msgspec import Struct

from process_triage.judge.view import View
from process_triage.model.candidate import SupervisorType

CONTAINER_CGROUP = r"(?:/docker[-/]|/libpod-|/cri-containerd-|/crio-|/pod[0-9a-f_-]{36}/)([0-9a-f]{64})(?:\.scope|/|$)"


class Supervision(Struct, frozen=True):
    type: SupervisorType
    stop_argv: tuple[str, ...] | None  # None when what it needs could not be read
    owner_uid: int | None
    stop_environment: tuple[tuple[str, str], ...] = ()

    @property
    def command(self) -> str | None:
        if self.stop_argv is None:
            return None
        settings = (f"{key}={shlex.quote(value)}" for key, value in self.stop_environment)
        return " ".join((*settings, shlex.join(self.stop_argv)))


def supervision_of(view: View, pid: int) -> Supervision | None:
    parent = view.parent(pid)
    if parent is None or view.table[pid].is_zombie:
        return None
    return _container(view, pid) or _by_parent(view, pid, parent.pid) or _systemd(view, pid)


def service_cgroup(view: View, pid: int) -> str | None:
    """Its cgroup, if that is a systemd service's own. A session scope or a user's manager supervises nothing."""
    cgroup = view.identity(pid).cgroup or ""
    unit = cgroup.rpartition("/")[2]
    return cgroup if unit.endswith(".service") and not unit.startswith(("user@", "-")) else None


def _systemd(view: View, pid: int) -> Supervision | None:
    cgroup = service_cgroup(view, pid)
    if cgroup is None:
        return None
    started_as_main = (view.identity(pid).environment or {}).get("SYSTEMD_EXEC_PID") == str(pid)
    if not started_as_main and view.snapshot.unit_main_pids.get(cgroup) != pid:
        return None
    parent = view.table[pid].ppid
    is_user_unit = "/user@" in cgroup or (parent != 1 and view.table[parent].comm == "systemd")
    argv = ("systemctl", *(("--user",) if is_user_unit else ()), "stop", cgroup.rpartition("/")[2])
    return Supervision("systemd", argv, view.identity(pid).uid if is_user_unit else 0)


def _container(view: View, pid: int) -> Supervision | None:
    identity = view.identity(pid)
    cgroup = identity.cgroup or ""
    match = re.search(CONTAINER_CGROUP, cgroup) if identity.is_namespace_init else None
    # A sandbox inside a container has a PID 1 too, and its parent shares its cgroup.
    if match is None or view.identity(view.table[pid].ppid).cgroup == cgroup:
        return None
    owner_uid = view.identity(view.table[pid].ppid).uid
    if "kubepods" in cgroup or "/crio-" in cgroup:
        return Supervision("kubernetes", ("crictl", "stop", match[1]), owner_uid)
    if "/libpod-" in cgroup:
        return Supervision("podman", ("podman", "stop", match[1]), owner_uid)
    return Supervision("docker", ("docker", "stop", match[1]), owner_uid)


def _by_parent(view: View, pid: int, parent: int) -> Supervision | None:
    process, environment = view.table[pid], view.identity(pid).environment or {}
    if process.sid not in (pid, view.table[parent].sid):  # adopted: the supervisor is also a reaper
        return None
    owner, program = view.identity(parent), view.program(parent)
    title = " ".join(owner.argv or ())
    if view.table[parent].comm == "runsv":
        return Supervision("runit", ("sv", "stop", owner.cwd) if owner.cwd else None, owner.uid)
    if "God Daemon (" in title:
        home, app_id = title.partition("God Daemon (")[2].rpartition(")")[0], environment.get("pm_id", "")
        return Supervision(
            "pm2", ("pm2", "stop", app_id) if app_id.isdigit() else None, owner.uid, (("PM2_HOME", home),)
        )
    if any(name.startswith("supervisor") for name in program.names) and "supervisord" in title:
        if process.pgid != pid:  # supervisord gives each of its own programs a process group
            return None
        return Supervision("supervisord", _supervisorctl(environment, program.arguments, owner.cwd), owner.uid)
    return None


def _supervisorctl(environment: dict[str, str], arguments: tuple[str, ...], cwd: str | None) -> tuple[str, ...] | None:
    name, group = environment.get("SUPERVISOR_PROCESS_NAME"), environment.get("SUPERVISOR_GROUP_NAME")
    if not name or not group or group.startswith("-"):
        return None
    argv = ["supervisorctl"]
    words = [part for argument in arguments for part in argument.split("=", 1)]
    config = next((value for flag, value in pairwise(words) if flag in ("-c", "--configuration")), None)
    if config:
        argv += ["-c", config if config.startswith("/") or not cwd else f"{cwd}/{config}"]
    if url := environment.get("SUPERVISOR_SERVER_URL"):
        argv += ["-s", url]
    return (*argv, "stop", f"{group}:{name}")


def unclaimed_service_cgroups(view: View, tops: list[int]) -> set[str]:
    """The units of which only systemd can say whether one of these is the main process."""
    under_systemd = (pid for pid in tops if (parent := view.parent(pid)) and parent.comm == "systemd")
    unclaimed = (pid for pid in under_systemd if not supervision_of(view, pid))
    return {cgroup for pid in unclaimed if (cgroup := service_cgroup(view, pid))}
