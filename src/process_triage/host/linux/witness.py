"""A `cat` that waits beside the command, in pt's process group, with every signal blocked.

Linux does not say whether a signal was sent to a process or to its group. One that is pending for the witness too went
to the group, so the command has it already. And if pt is killed, the witness writes down when.
"""

import os
import signal
from contextlib import suppress

ARGUMENTS = ("cat", "-", "/proc/uptime")


class Witness:
    def __init__(self, note_path: str | None) -> None:
        """The caller has blocked every signal. Where cat cannot be started, it sees nothing."""
        self.pid = self._line = None
        note = (note_path or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        folders = (*os.defpath.split(os.pathsep), *os.get_exec_path())
        paths = (os.path.join(folder, ARGUMENTS[0]) for folder in folders if os.path.isabs(folder))
        with suppress(OSError, StopIteration):
            program = next(filter(os.path.isfile, paths))
            reader, self._line = os.pipe()
            streams = [(os.POSIX_SPAWN_DUP2, reader, 0), (os.POSIX_SPAWN_OPEN, 1, *note), (os.POSIX_SPAWN_DUP2, 1, 2)]
            try:
                self.pid = os.posix_spawn(program, ARGUMENTS, {}, file_actions=streams)
            finally:
                os.close(reader)

    def has_seen(self, number: int) -> bool:
        try:
            with open(f"/proc/{self.pid}/status", "rb") as status:
                pending = status.read().partition(b"\nShdPnd:")[2].partition(b"\n")[0]
        except OSError:
            return False
        return bool(int(pending or b"0", 16) >> (number - 1) & 1)

    def dismiss(self, *, is_reaped: bool = False) -> None:
        if self.pid and not is_reaped:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        if self._line:
            os.close(self._line)
        self.pid = self._line = None
