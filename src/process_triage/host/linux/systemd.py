"""Asks systemd which process is a unit's main one, for the units whose processes do not say."""

from collections.abc import Collection

from process_triage.host.commands import run_bounded

TIMEOUT_S = 2
BUS_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")  # how `systemctl --user` finds its manager


def main_pids(cgroups: Collection[str]) -> dict[str, int]:
    """By cgroup. Units that systemd does not answer for are left out."""
    found: dict[str, int] = {}
    for is_user_unit in (False, True):
        units = {cgroup.rpartition("/")[2] for cgroup in cgroups if ("/user@" in cgroup) == is_user_unit}
        if units:
            found.update(parse_show(_show(sorted(units), is_user_unit)))
    return found


def _show(units: list[str], is_user_unit: bool) -> str:
    argv = ["systemctl", *(["--user"] if is_user_unit else []), "show", "-p", "MainPID,ControlGroup", "--", *units]
    shown = run_bounded(argv, timeout_s=TIMEOUT_S, limit_bytes=1 << 20, keep_variables=BUS_VARIABLES)
    return shown.stdout.decode(errors="replace")


def parse_show(text: str) -> dict[str, int]:
    units = (dict(line.partition("=")[::2] for line in block.splitlines()) for block in text.split("\n\n"))
    return {
        unit["ControlGroup"]: int(unit["MainPID"])
        for unit in units
        if unit.get("ControlGroup") and unit.get("MainPID", "").isdecimal()
    }
