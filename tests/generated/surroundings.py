"""All that is outside a scene: it reads the output, plays the clients, and notices what is delivered."""

import contextlib
import os
import re
import selectors
import time
from pathlib import Path
from typing import NamedTuple

from tests.support import processes
from tests.support.processes import name_of, parent_of
from tests.zoo.stage import PATIENCE_S, Stage

PRODUCT = re.compile(rb"tick|result")  # a banner, a prompt or a terminal's echo is no delivery
POLL_S = 0.05


class Deliveries(NamedTuple):
    saved: dict[str, bytes]
    lines_printed: int
    messages_heard: int


class Surroundings(Stage):
    def __init__(self, folder, port):
        super().__init__(folder, port)
        (folder / "data").mkdir()
        self.launchers = {1, os.getpid()}  # where a scene's ancestors stop being its members
        self.send_input = None  # set where somebody can still write to its stdin
        self.read_output = None  # set where somebody can still read its stdout
        self.messages_heard = 0
        self.subscribers = []
        self._selector = selectors.DefaultSelector()

    def on_readable(self, source, react):
        self._selector.register(source, selectors.EVENT_READ, react)

    def forget(self, source):
        self._selector.unregister(source)

    def attend_until(self, condition, timeout_s=float("inf"), poll_s=POLL_S):
        """Serves the scene's counterparts meanwhile. Returns whether the condition came true."""
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                return False
            for key, _ in self._selector.select(poll_s):
                key.data()
        return True

    def drain(self, descriptor):
        """Keeps reading it. Returns a function that gives all that has arrived."""
        arrived = bytearray()

        def read():
            with contextlib.suppress(OSError):  # a terminal reports its end as an error
                if chunk := os.read(descriptor, 65536):
                    arrived.extend(chunk)
                    return
            self.forget(descriptor)

        self.on_readable(descriptor, read)
        return lambda: bytes(arrived)

    def deliveries(self):
        """Changes whenever the scene delivers something."""
        saved = {}
        for path in self.folder.glob("data/*"):
            with contextlib.suppress(FileNotFoundError):
                saved[path.name] = path.read_bytes()
        printed = len(PRODUCT.findall(self.read_output())) if self.read_output else 0
        return Deliveries(saved, printed, self.messages_heard)

    def await_ready(self):
        """The PID of the program that has called ready()."""
        note = Path(os.environ["READY"])
        processes.wait_until(lambda: note.exists() and note.read_text().endswith("\n"), "ready()", PATIENCE_S)
        pid = int(note.read_text())
        note.unlink()
        return pid

    def await_process(self, name):
        """The PID of this scene's process of that name, for real programs, which never call ready()."""
        return processes.wait_until(lambda: self.find(name), f"{name} to start", PATIENCE_S)

    def find(self, name):
        mark = f"READY={os.environ['READY']}\0".encode()
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if name_of(pid) == name and mark in Path(f"/proc/{pid}/environ").read_bytes():
                    return int(pid)
        return None

    def top_of(self, pid):
        while (parent := parent_of(pid)) and parent not in self.launchers:
            pid = parent
        return pid

    def has_dead_output(self, pid):
        """The kernel marks a hung-up terminal as deleted, too. Nobody else reads a scene's pipes and sockets."""
        target = os.readlink(f"/proc/{pid}/fd/1")
        return target.endswith(" (deleted)") or (target.startswith(("pipe:", "socket:")) and not self.read_output)
