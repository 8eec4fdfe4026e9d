"""Hands the terminal to a command that makes a process group of its own, as `timeout` does.

Run directly, it would have led the foreground group already. Under pt it would find itself in the background.
"""

import os
import signal
import stat
from contextlib import suppress

EARLY_CHECKS_S = (0.01, 0.03, 0.1, 0.3, 1.0)  # no signal tells of a new group, and programs make one as they start


class Foreground:
    def __init__(self) -> None:
        """While pt still has its standard streams. In a pipeline the terminal belongs to the other commands too."""
        is_in_a_pipeline = any(stat.S_ISFIFO(os.fstat(descriptor).st_mode) for descriptor in (0, 1, 2))
        self._terminal, self._given_to = None, -1
        if os.getpgrp() == os.getpid() and not is_in_a_pipeline:
            with suppress(OSError):
                self._terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        self.checks_due_s = [] if self._terminal is None else list(EARLY_CHECKS_S)

    def follow(self, command_pid: int) -> bool:
        """Whether it handed the terminal over, and so continued the command."""
        try:
            leads_a_group = os.getpgid(command_pid) == command_pid
        except ProcessLookupError:  # macOS, once it has ended
            return False
        if not leads_a_group or not self._move(os.getpgrp(), command_pid):
            return False
        self._given_to = command_pid
        with suppress(OSError):
            os.killpg(command_pid, signal.SIGCONT)  # using the terminal may have stopped it
        return True

    def take_back(self) -> None:
        self._move(self._given_to, os.getpgrp())

    def _move(self, holder: int, group: int) -> bool:
        with suppress(OSError):
            if self._terminal is not None and os.tcgetpgrp(self._terminal) == holder:
                os.tcsetpgrp(self._terminal, group)
                return True
        return False
