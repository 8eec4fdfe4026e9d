"""Recognises a supervised process. Leaks inherit a supervisor's markers and cgroup, so only the main process counts."""

import math
import shlex
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from process_triage.judge import containers
from process_triage.judge.view import View
from process_triage.model.candidate import SupervisorType
from process_triage.model.cgroups import manager_uid
from process_triage.model.containers import PROGRAM_OF, SHORT_ID_CHARS

CRICTL_GRACE_S = 30  # as a pod has by default; crictl itself gives none


class Supervision(Struct, frozen=True):
    type: SupervisorType
    stop_argv: tuple[str, ...] | None  # None when what it needs could not be read
    owner_uid: int | None
    stop_environment: tuple[tuple[str, str], ...] = ()
    shown_name: str | None = None  # for the last argument: an id is safe to act on, and a name is easy to read
    is_another_users: bool = False  # the same command would reach the caller's own manager or engine

    @property
    def command(self) -> str | None:
        if self.stop_argv is None:
            return None
        settings = [f"{key}={shlex.quote(value)}" for key, value in self.stop_environment]
        if self.is_another_users:
            settings = [f"sudo -u '#{self.owner_uid}' XDG_RUNTIME_DIR=/run/user/{self.owner_uid}", *settings]
        return " ".join((*settings, shlex.join((*self.stop_argv[:-1], self.shown_name or self.stop_argv[-1]))))


def supervision_of(view: View, pid: int) -> Supervision | None:
    """An engine does not supervise a container that it ran only for a client who has left."""
    parent = view.parent(pid)
    if parent is None or view.table[pid].is_zombie or pid in view.lost_clients:
        return None
    return container_stop(view, pid) or _by_parent(view, pid, parent.pid) or _systemd(view, pid)


def service_cgroup(view: View, pid: int) -> str | None:
    """Its cgroup, if that is a systemd service's own. A session scope or a user's manager supervises nothing."""
    return _as_service(view.identity(pid).cgroup or "")


def _as_service(cgroup: str) -> str | None:
    unit = cgroup.rpartition("/")[2]
    return cgroup if unit.endswith(".service") and not unit.startswith(("user@", "-")) else None


def _quadlet_cgroup(view: View, pid: int) -> str | None:
    """Of the service that holds this container. It may also be a CI runner's, whose job started the container."""
    unit, is_split, _ = (view.identity(pid).cgroup or "").partition("/libpod-payload-")
    return _as_service(unit) if is_split else None


def _systemd(view: View, pid: int) -> Supervision | None:
    cgroup = service_cgroup(view, pid)
    if cgroup is None:
        return None
    started_as_main = (view.identity(pid).environment or {}).get("SYSTEMD_EXEC_PID") == str(pid)
    if not started_as_main and view.snapshot.unit_main_pids.get(cgroup) != pid:
        return None
    return _unit_stop(view, pid, cgroup)


def _unit_stop(view: View, main_pid: int, cgroup: str) -> Supervision:
    unit, uid, parent = cgroup.rpartition("/")[2], manager_uid(cgroup), view.parent(main_pid)
    if uid is None and not (parent and parent.pid != 1 and parent.comm == "systemd"):
        return Supervision("systemd", ("systemctl", "stop", unit), 0)
    uid = view.identity(main_pid).uid if uid is None else uid
    return Supervision("systemd", ("systemctl", "--user", "stop", unit), uid, is_another_users=_is_other(view, uid))


def _is_other(view: View, uid: int | None) -> bool:
    return uid not in (None, view.snapshot.machine.observer_uid)


def container_stop(view: View, pid: int, grace_s: float | None = None) -> Supervision | None:
    """How to stop the container of which this is the main process. Without `grace_s` the engine's own holds."""
    address = containers.address_of(view, pid) if containers.is_main(view, pid) else None
    if address is None:
        return None
    shim = view.table[pid].ppid
    if (unit := _quadlet_cgroup(view, pid)) and view.snapshot.unit_main_pids.get(unit) == shim:
        return _unit_stop(view, shim, unit)
    is_pod, uid = address.engine == "kubernetes", address.owner_uid
    grace_s = CRICTL_GRACE_S if grace_s is None and is_pod else grace_s
    flags = () if grace_s is None else ("--timeout" if is_pod else "-t", str(math.ceil(grace_s)))
    name = None if is_pod else view.container_facts(pid).name
    return Supervision(
        address.engine,
        (PROGRAM_OF[address.engine], "stop", *flags, address.id),
        uid,
        shown_name=name or address.id[:SHORT_ID_CHARS],
        is_another_users=bool(uid) and _is_other(view, uid),
    )


def stop_in_place_of_kill(view: View, pid: int, grace_s: float) -> Supervision | None:
    """An engine would take a signal for a crash, and might start the container again. None if it cannot be asked."""
    return container_stop(view, pid, grace_s) if view.container_facts(pid).has_command else None


def engine_signal(view: View, top: int, signal_name: str, inner_pids: Sequence[int]) -> Supervision | None:
    """Signals processes in `top`'s container, for a user who may use the engine and may not signal them."""
    address = containers.address_of(view, top) if view.container_facts(top).has_command else None
    if address is None or address.engine == "kubernetes" or not view.identity(top).inner_pids:
        return None
    # An image may have no kill program.
    in_a_shell = ("sh", "-c", " ".join(("kill -s", signal_name, *map(str, inner_pids))))
    return Supervision(address.engine, (address.engine, "exec", "-u", "0", address.id, *in_a_shell), address.owner_uid)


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
    units = (*(service_cgroup(view, pid) for pid in unclaimed), *(_quadlet_cgroup(view, pid) for pid in tops))
    return set(filter(None, units))
