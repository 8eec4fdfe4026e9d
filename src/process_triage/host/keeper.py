"""The part of the host that runs a command for `pt run`. Only `workflow.run` may import it.

It passes on the signals that pt itself is sent, and only to that command.
"""
# ruff: noqa: PLC0415 - neither host may load the other's modules

from collections.abc import Iterator
from typing import Protocol

from process_triage.host import IS_PORTABLE


class Keeper(Protocol):
    run_id: str
    outer_run_id: str | None
    command_pid: int
    command_start_stamp: int
    had_children: bool  # which a shell that execs pt handed over
    finds_orphans: bool
    reaped_names: dict[str, int]  # of the orphans that it saw end, each with a start stamp

    def outputs(self) -> Iterator[str]:
        """Before `release`: the path or inode of standard output and error."""

    def release(self, note_path: str | None) -> None:
        """Lets the command start. If pt is killed, the uptime of that moment is written to `note_path`."""

    def wait(self) -> int:
        """The command's exit code, or minus the signal that ended it."""

    def outlast(self, timeout_s: float) -> bool:
        """After `wait`: waits for at most this long, and says whether all that the command started has ended."""

    def was_told_to_quit(self) -> bool:
        """By INT or TERM, since the last call."""

    def exit_as(self, status: int) -> int:
        """The exit code for what `wait` gave. If that is a signal, pt dies of it."""

    def uptime_s(self) -> float: ...
    def process_table_id(self) -> str: ...  # raises OSError


def keeper_of(command: tuple[str, ...]) -> Keeper:
    """Forks the command, which starts at `release`. Raises OSError if it cannot fork."""
    if IS_PORTABLE:
        from process_triage.host.portable.keeper import PortableKeeper

        return PortableKeeper(command)
    from process_triage.host.linux.keeper import LinuxKeeper

    return LinuxKeeper(command)
