"""`pt setup` as a person runs it, and its timer under a private `systemd --user`."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import processes
from tests.support.cgroups import become_a_logged_in_user
from tests.support.cli import PT, pt
from tests.support.processes import output_of
from tests.support.sandbox import HOME, write
from tests.support.terminal import Terminal

UNITS = HOME / ".config/systemd/user"


@pytest.mark.live
def test_it_shows_the_change_without_secrets_and_acts_only_on_a_yes():
    original = '{"apiKey": "sk-live-0123456789"}'
    settings = Path(write(".gemini/settings.json", original))
    only_gemini = {"PATH": "/nowhere"}
    listed = pt("setup", "--format", "json", env=only_gemini, expect=0)
    assert [each["name"] for each in listed["targets"] if each["state"] == "pending"] == ["gemini"]
    assert "Add --yes" in pt("setup", "gemini", expect=10).stderr
    Terminal("setup", "gemini").wait_for("[y/N]").type("n\n").finish()
    assert settings.read_text() == original

    shown = Terminal("setup", "gemini").wait_for("[y/N]").type("y\n").finish()
    assert f"{PT} hook gemini" in shown.partition("[y/N]")[0]
    assert "sk-live" not in shown + listed.stdout
    assert f"{PT} hook gemini" in settings.read_text()

    settings.chmod(0o444)
    assert "settings.json is read-only" in pt("setup", "--undo", "--yes", expect=21).stderr
    settings.chmod(0o644)
    pt("setup", "--undo", "--yes", expect=0)
    assert settings.read_text() == original


@pytest.mark.live
def test_with_no_user_manager_it_writes_the_units_and_says_what_to_run():
    assert "systemctl --user enable --now pt-watch.timer" in pt("setup", "timer", "--yes", expect=0).stdout
    service = UNITS / "pt-watch.service"
    service.write_text(service.read_text().replace(PT, "/old/pt").replace("--apply", "--apply --min-age 1h"))
    pt("setup", "timer", "--yes", expect=0)
    assert f'ExecStart="{PT}" watch --once --apply --min-age 1h\n' in service.read_text()
    (UNITS / "timers.target.wants").mkdir()
    (UNITS / "timers.target.wants/pt-watch.timer").symlink_to(UNITS / "pt-watch.timer")
    pt("setup", "timer", "--undo", "--yes", expect=0)
    assert list(UNITS.iterdir()) == [service]


@pytest.mark.live(root=True)
@pytest.mark.needs("real root", "systemctl", "/lib/systemd/systemd")
def test_the_timer_is_started_and_its_service_ends_a_leak(fresh_cgroup):
    become_a_logged_in_user(fresh_cgroup)
    for name in ("basic", "default", "timers"):
        write(f"units/{name}.target", "[Unit]\n")
    write("my 100% config.toml", "min_age = 0\n")
    manager = ["env", f"SYSTEMD_UNIT_PATH={UNITS}:{HOME}/units", "/lib/systemd/systemd", "--user"]
    processes.orphan(manager, start_new_session=True)
    processes.wait_until(lambda: output_of("systemctl", "--user", "is-active", "default.target") == "active\n")
    odd_folder = HOME / 'Zoë\'s "100%" $HOME \\n'
    odd_folder.mkdir()
    command = [shutil.copy(PT, odd_folder), "setup", "timer", "--yes", "--config", "my 100% config.toml"]
    subprocess.run(command, check=True)
    assert output_of("systemctl", "--user", "is-active", "pt-watch.timer") == "active\n"
    assert "Nothing to change" in output_of(*command)

    leak = processes.leak()
    for _ in range(2):
        subprocess.run(["systemctl", "--user", "start", "pt-watch.service"], check=True)
    assert not processes.alive(leak)

    pt("setup", "--undo", "--yes", expect=0)
    assert output_of("systemctl", "--user", "is-active", "pt-watch.timer") == "inactive\n"
    assert not UNITS.exists()
