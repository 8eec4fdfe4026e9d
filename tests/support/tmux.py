"""A screen of a given size, inside the sandbox: a private tmux server with a shell in it."""

import os
import subprocess

from tests.support import processes, sandbox


class Pane:
    def __init__(self, width=80, height=24):
        sandbox.require_inside()
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-S", f"/tmp/pane-{width}x{height}"]
        shell = "PS1='$ ' COLORTERM=truecolor exec bash --norc --noprofile"
        self.tmux("new-session", "-d", "-x", str(width), "-y", str(height), shell)
        self.wait_for("$")

    def tmux(self, *arguments):
        command = [*self._tmux, *arguments]
        return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def run(self, command):
        self.tmux("send-keys", "-l", command)
        self.press("Enter")

    def screen(self, *, colours=False):
        return self.tmux("capture-pane", "-p", *(("-e", "-N") if colours else ()))

    def wait_for(self, text):
        """Returns the screen that shows it."""
        try:
            return processes.wait_until(lambda: text in (screen := self.screen()) and screen, repr(text))
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.screen()}") from None
