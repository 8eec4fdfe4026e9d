"""What pt answers when its state or config is not in the usual place."""

from pathlib import Path

import pytest

from tests.support.cli import PT, plan, pt
from tests.support.processes import leak, start, wait_until

pytestmark = pytest.mark.live
STUBBORN = "signal.signal(signal.SIGTERM, lambda *_: os.mkdir('termed')); print('ready')\nwhile True: signal.pause()"


def test_why_finds_a_name_or_a_free_port_without_a_state_folder():
    pid, env = start(["sleep", "999"]).pid, {"PT_DATA_DIR": "/proc/nowhere"}
    assert pt("why", "sleep", "--sample", "0", "--format", "json", env=env, expect=0)["candidate"]["pid"] == pid
    assert "Nothing listens" in pt("why", ":3000", env=env, expect=10).stderr


def test_every_command_that_finishes_a_run_names_the_config():
    config = Path("named.toml").absolute()
    config.write_text('grace = "10m"')
    leak(STUBBORN)
    flags = ["--session", plan()["session_id"], "--config", str(config)]
    applier = start([PT, "agent", "apply", "--recommended", "--yes", *flags])
    wait_until(Path("termed").exists)
    applier.kill()
    applier.wait()
    remedy = pt("agent", "verify", "--settle", "0", *flags, expect=3)["error"]["recovery_action"]
    assert remedy.endswith(f"--resume --config {config}")
    assert pt("agent", "sessions", *flags)["session"]["next_command"].endswith(f"--resume --config {config}")
