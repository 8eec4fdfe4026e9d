"""Asks systemd which process is a unit's main one, for the units whose processes do not say."""

import os
from collections import defaultdict
from collections.abc import Collection

from process_triage.host.commands import account_of, own_variables, run_bounded
from process_triage.model.cgroups import manager_uid

TIMEOUT_S = 2
BUS_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")  # how `systemctl --user` finds its manager


def main_pids(cgroups: Collection[str]) -> dict[str, int]:
    """By cgroup. Units that systemd does not answer for are left out."""
    by_manager = defaultdict(set)
    for cgroup in cgroups:
        by_manager[manager_uid(cgroup)].add(cgroup.rpartition("/")[2])
    found: dict[str, int] = {}
    for uid, units in by_manager.items():
        if uid is None or os.geteuid() in (0, uid):  # only root can reach another user's manager
            found.update(parse_show(_show(sorted(units), uid)))
    return found


def _show(units: list[str], uid: int | None) -> str:
    argv = ["systemctl", *([] if uid is None else ["--user"]), "show", "-p", "MainPID,ControlGroup", "--", *units]
    gid, settings = account_of(uid or 0)
    own = own_variables(BUS_VARIABLES) if uid == os.geteuid() else {}
    shown = run_bounded(
        argv, timeout_s=TIMEOUT_S, limit_bytes=1 << 20, as_owner=(uid or 0, gid), settings=settings | own
    )
    return shown.stdout.decode(errors="replace")


def parse_show(text: str) -> dict[str, int]:
    units = (dict(line.partition("=")[::2] for line in block.splitlines()) for block in text.split("\n\n"))
    return {
        unit["ControlGroup"]: int(unit["MainPID"])
        for unit in units
        if unit.get("ControlGroup") and unit.get("MainPID", "").isdecimal()
    }
