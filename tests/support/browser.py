"""Headless Chromium, driven through its DevTools pipe. It runs only in the sandbox, which has no network."""

import base64
import contextlib
import fcntl
import itertools
import json
import os
import select
import shutil
import subprocess
import tempfile

from tests.support import processes, sandbox

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-default-apps",
    "--disable-breakpad",
    "--disable-domain-reliability",
    "--no-pings",
]
ANSWER_TIMEOUT_S = 60


class Browser:
    def __init__(self, commands, answers):
        self._commands, self._answers, self._unread = commands, answers, b""
        self._ids, self._session = itertools.count(1), {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        call_id = next(self._ids)
        message = {"id": call_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(message).encode() + b"\0")
        while (answer := self._read()).get("id") != call_id:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._answers], [], [], ANSWER_TIMEOUT_S)[0], "Chromium does not answer"
            data = os.read(self._answers, 1 << 20)
            assert data, "Chromium has exited"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def _seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        loaded = f"location.href == {json.dumps(path.as_uri())} && document.readyState == 'complete'"
        processes.wait_until(lambda: self.evaluate(loaded), "the page to load")

    def emulate(self, width=1000, height=800, scheme="light", media="screen"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", media=media, features=features)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def requests(self):
        return [params["request"]["url"] for params in self._seen("Network.requestWillBeSent")]

    def complaints(self):
        """All that the console would show."""
        return self._seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")

    def png(self, width, height):
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        return base64.b64decode(self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def pdf(self):
        return base64.b64decode(self.call("Page.printToPDF")["data"])


def _may_sandbox_itself():
    """Chromium's own sandbox refuses root, and needs a user namespace."""
    return os.geteuid() != 0 and subprocess.run(["unshare", "--user", "true"], **processes.SILENT).returncode == 0


def _high_pipe():
    """Above the descriptors that Chromium expects."""
    low = os.pipe()
    high = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in low]
    for end in low:
        os.close(end)
    return high


@contextlib.contextmanager
def chromium():
    sandbox.require_inside()
    (its_commands, commands), (answers, its_answers) = _high_pipe(), _high_pipe()
    flags = [*FLAGS, f"--user-data-dir={tempfile.mkdtemp()}", *([] if _may_sandbox_itself() else ["--no-sandbox"])]
    redirect = f'exec "$@" 3<&{its_commands} 4>&{its_answers}'
    command = ["bash", "-c", redirect, "bash", shutil.which("chromium"), *flags]
    child = processes.start(command, pass_fds=(its_commands, its_answers))
    os.close(its_commands)
    os.close(its_answers)
    try:
        yield Browser(commands, answers)
    finally:
        child.kill()
        child.wait()
        os.close(commands)
        os.close(answers)
