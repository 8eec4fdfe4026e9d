"""`pt setup timer` as on a Mac. launchd itself is not run: a stand-in for `launchctl` records what it is asked."""

import os
import plistlib
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import mac
from tests.support.cli import PT, pt
from tests.support.sandbox import HOME, USER_ID, write

pytestmark = pytest.mark.live

LABEL = "local.process-triage.watch"
PLIST = HOME / f"Library/LaunchAgents/{LABEL}.plist"
BOOTSTRAP, BOOTOUT = f"bootstrap gui/{USER_ID} {PLIST}", f"bootout gui/{USER_ID}/{LABEL}"
LOADED, CALLS, NO_DESKTOP, SWITCHED_OFF = (HOME / "bin" / name for name in ("loaded", "calls", "ssh", "off"))
LAUNCHCTL = f"""#!/bin/sh
refuse() {{ echo "$2" >&2; exit $1; }}
[ $1 = print ] || echo "$*" >> {CALLS}
[ -e {NO_DESKTOP} ] && refuse 125 "Domain does not support specified action"
case "$*" in
"print gui/{USER_ID}") ;;
"print gui/{USER_ID}/{LABEL}") [ -e {LOADED} ] || refuse 113 "Could not find service" ;;
"{BOOTSTRAP}") [ -e {LOADED} -o -e {SWITCHED_OFF} ] && refuse 5 "Bootstrap failed: 5"; cp "$3" {LOADED} ;;
"{BOOTOUT}") rm {LOADED} ;;
*) refuse 64 "Usage" ;;
esac
"""


def on_a_mac():
    mac.pretend()
    os.environ["PATH"] = f"{Path(write('bin/launchctl', LAUNCHCTL, 0o755)).parent}:{os.environ['PATH']}"


def set_up(*arguments, expect=0):
    """The reply, and the orders that launchctl got."""
    CALLS.write_text("")
    return pt("setup", *arguments, expect=expect), CALLS.read_text().splitlines()


def test_the_agent_is_shown_then_loaded_once_and_undone():
    on_a_mac()
    shown, orders = set_up("timer", "--dry-run")
    assert f"would run launchctl {BOOTSTRAP}" in shown.stdout
    assert "  <key>StartInterval</key>" in shown.stdout
    assert (orders, PLIST.exists()) == ([], False)
    assert set_up("timer", "--yes")[1] == [BOOTSTRAP]
    assert plistlib.loads(LOADED.read_bytes())["StartInterval"] == 300
    again, orders = set_up("timer", "--yes")
    assert ("Nothing to change" in again.stdout, orders) == (True, [])
    assert set_up("--undo", "--yes")[1] == [BOOTOUT]
    assert [path.name for path in HOME.iterdir()] == ["bin"]


def test_a_changed_agent_is_loaded_again_and_its_job_runs_with_only_what_the_file_gives_it():
    on_a_mac()
    odd_folder = HOME / "Zoë's <R&D> $HOME"
    config = write(f"{odd_folder}/config.toml", "sample = 0.1\n")
    set_up("timer", "--yes")
    CALLS.write_text("")
    subprocess.run([shutil.copy(PT, odd_folder), "setup", "timer", "--yes", "--config", config], check=True)
    assert CALLS.read_text().splitlines() == [BOOTOUT, BOOTSTRAP]
    job = plistlib.loads(LOADED.read_bytes())
    assert job["ProgramArguments"][:4] == [f"{odd_folder}/pt", "watch", "--once", "--apply"]
    assert job["EnvironmentVariables"]["PT_CONFIG"] == config
    subprocess.run(job["ProgramArguments"], env={"HOME": HOME, **job["EnvironmentVariables"]}, cwd="/", check=True)


def test_when_launchd_does_not_take_it_the_next_step_is_named():
    on_a_mac()
    NO_DESKTOP.touch()
    reply, orders = set_up("timer", "--yes")
    assert (f"launchctl bootstrap gui/$(id -u) {PLIST}" in reply.stdout, orders) == (True, [])
    NO_DESKTOP.rename(SWITCHED_OFF)
    failure = set_up("timer", "--yes", expect=3)[0].stderr
    assert "Bootstrap failed: 5" in failure
    assert f"launchctl enable gui/{USER_ID}/{LABEL}" in failure
    SWITCHED_OFF.rename(NO_DESKTOP)
    assert f"launchctl bootout gui/$(id -u)/{LABEL}" in set_up("--undo", "--yes")[0].stdout
    assert not PLIST.exists()


def test_an_agent_that_the_user_changed_only_gets_a_dead_path_mended_and_is_not_unloaded():
    on_a_mac()
    theirs = plistlib.dumps({"Label": LABEL, "ProgramArguments": ["/R&D/pt", "watch"]}).decode() + "<!-- mine -->\n"
    write(PLIST, theirs)
    assert set_up("--yes")[1] == []  # only its name starts it
    assert PLIST.read_text() == theirs.replace("/R&amp;D/pt", PT)
    LOADED.touch()
    set_up("--undo", "--yes")
    assert PLIST.read_text() == LOADED.read_text() == theirs
