"""Runs `pt` on a pseudo-terminal, as a person would."""

import fcntl
import os
import select
import struct
import subprocess
import termios

from tests.support import sandbox
from tests.support.cli import PT


class Terminal:
    def __init__(self, *arguments, columns=80, env=None, **streams):
        sandbox.require_inside()
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
        self._seen = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", PT, *map(str, arguments)],
            env={**os.environ, **(env or {})},
            **{"stdin": slave, "stdout": slave, "stderr": slave, **streams},
        )
        os.close(slave)

    @property
    def text(self):
        return self._seen.decode(errors="replace").replace("\r\n", "\n")

    def _read(self):
        assert select.select([self._master], [], [], 30)[0], f"silent after: {self.text}"
        try:
            chunk = os.read(self._master, 65536)
        except OSError:  # the other side has closed
            chunk = b""
        self._seen += chunk
        return chunk

    def wait_for(self, text):
        while text not in self.text:
            assert self._read(), f"ended without {text!r}: {self.text}"
        return self

    def type(self, keys):
        os.write(self._master, keys.encode())
        return self

    def finish(self, expect=0):
        """All that the terminal was sent."""
        while self._read():
            pass
        assert self.process.wait() == expect, self.text
        return self.text
