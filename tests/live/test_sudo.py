"""Root acts on behalf of a real second user, with the variables that sudo sets."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support import cli, sandbox
from tests.support.cli import BRISK, QUICK, actions
from tests.support.mcp_client import connect
from tests.support.processes import alive, leak, python
from tests.support.warm_cli import apply, plan, pt

pytestmark = [pytest.mark.live(root=True), pytest.mark.needs("real root")]

HOME = Path("/tmp/dev")
STATE, CONFIG = HOME / ".local/share/process_triage", HOME / ".config/process_triage/config.toml"
DEV = {"user": sandbox.USER_ID, "group": sandbox.USER_ID, "extra_groups": []}
SUDO = {"SUDO_UID": "1000", "SUDO_GID": "1000", "SUDO_USER": "dev"}
WAYS = {
    "reset": SUDO,
    "name only": {"SUDO_USER": "dev"},
    "home kept": {**SUDO, "HOME": str(HOME)},
    "xdg kept": {**SUDO, "XDG_DATA_HOME": f"{HOME}/.local/share", "XDG_CONFIG_HOME": f"{HOME}/.config"},
    "data dir kept": {**SUDO, "PT_DATA_DIR": str(STATE)},
}
every_way = pytest.mark.parametrize("sudo", WAYS.values(), ids=WAYS)


def give_dev_a_home():
    HOME.mkdir(mode=0o700)
    os.chown(HOME, sandbox.USER_ID, sandbox.USER_ID)
    Path("/etc/passwd").write_text(f"root:x:0:0::{sandbox.HOME}:/bin/sh\ndev:x:1000:1000::{HOME}:/bin/sh\n")


def as_dev(*arguments, env=None, **options):
    return pt(*arguments, env={"HOME": str(HOME), **(env or {})}, **DEV, **options)


def devs_shell(script, *arguments, text=""):
    subprocess.run(["sh", "-ec", script, *arguments], input=text.encode(), check=True, **DEV)


def devs_file(path, text):
    devs_shell('mkdir -p "${0%/*}"; cat > "$0"', path, text=text)


def job(*arguments, **options):
    return leak(command=python("print('ready'); signal.pause()", *arguments), **{**DEV, **options})


def roots_files(folder=HOME):
    return [path for path in folder.rglob("*") if (path.lstat().st_uid, path.lstat().st_gid) != (1000, 1000)]


def pins(reply):
    return [pin["pid"] for pin in reply["pins"]]


@every_way
def test_the_users_pins_and_patterns_hold_and_root_leaves_them_no_file(sudo):
    give_dev_a_home()
    pinned, matched, spelled, other = job(), job(f"{HOME}/bin/nightly"), job("~/bin/nightly"), job()
    devs_file(CONFIG, 'protected_patterns = ["~/bin/nightly"]')
    as_dev("keep", pinned, expect=0)
    cli.pt("clean", "--yes", *BRISK, env=sudo, expect=0)
    assert list(map(alive, (pinned, matched, spelled, other))) == [True, True, True, False]
    assert roots_files() == []


@every_way
def test_a_pin_made_under_sudo_holds_for_both_until_it_is_removed(sudo):
    give_dev_a_home()
    pid = job()
    pt("keep", pid, env=sudo, expect=0)
    assert roots_files() == []
    as_dev("clean", "--yes", *BRISK, expect=0)
    pt("clean", "--yes", *BRISK, expect=0)  # root's own timer
    assert pins(pt("keep", "--format", "json", env=sudo)) == [pid]
    pt("keep", "--remove", pid, env=sudo, expect=0)
    as_dev("clean", "--yes", *BRISK, expect=0)
    assert not alive(pid)


def test_protections_added_after_the_plan_hold_at_the_gates():
    give_dev_a_home()
    pinned, matched, signed = job(), job("nightly"), job("--weekly")
    planned = plan(env=SUDO)
    assert actions(planned, pinned, matched, signed) == ["kill"] * 3
    as_dev("keep", pinned, expect=0)
    signature = "[[signatures]]\nname = 'mine'\nprograms = 'python*'\narguments = '--weekly'\nprotected = true"
    devs_file(CONFIG, f"protected_patterns = 'nightly'\n{signature}")
    for targets in (["--recommended"], ["--pids", f"{pinned},{matched},{signed}"]):
        refused = apply(planned, *targets, env=SUDO, expect=4)
        assert [result["gate"] for result in refused["results"]] == ["not_protected"] * 3


def test_they_hold_over_mcp_and_in_the_review_screen():
    from process_triage.options import Limits, Selection
    from process_triage.workflow.review import ReviewCalls

    give_dev_a_home()
    pid = job()
    as_dev("keep", pid, expect=0)
    os.environ.update(SUDO)
    calls = ReviewCalls(Selection(min_age_s=0, sample_s=0.2), Limits())
    (family,) = calls.plan().candidates
    assert family.recommended_action == "spare"
    assert calls.toggle_pin(family) is False
    assert pins(as_dev("keep", "--format", "json")) == []
    with connect("--allow-apply", warm=True) as server:
        session_id = server.call("plan", min_age=0)["session_id"]
        as_dev("keep", pid, expect=0)
        server.call("apply", session_id=session_id, fails_with="PROTECTED_PROCESS")
    assert alive(pid)


def test_files_are_found_by_the_variables_that_sudo_dropped():
    give_dev_a_home()
    own = {"XDG_CONFIG_HOME": f"{HOME}/conf", "PT_DATA_DIR": "/tmp/not-made-yet"}
    pinned, matched, other = job(), job("nightly"), job()
    devs_file(HOME / "conf/process_triage/config.toml", "protected_patterns = 'nightly'")
    shutil.copy("/bin/sh", "/tmp/sudo")  # like sudo, it waits, and its own environment stays the user's

    def sudo(dropped, *arguments):
        script = f'unset {dropped}; SUDO_UID=1000 HOME={sandbox.HOME} "$@"; exit $?'
        command = ["/tmp/sudo", "-c", script, "sudo", cli.PT, *map(str, arguments)]
        subprocess.run(command, env={**os.environ, "HOME": str(HOME), **own}, check=True, capture_output=True)

    sudo("XDG_CONFIG_HOME", "keep", "--list")
    as_dev("keep", pinned, env=own, expect=0)
    sudo("XDG_CONFIG_HOME PT_DATA_DIR", "clean", "--yes", *QUICK)
    assert list(map(alive, (pinned, matched, other))) == [True, True, False]
    assert roots_files(Path(own["PT_DATA_DIR"])) == []


def test_they_are_found_by_the_users_shell_when_sudo_does_not_wait():
    give_dev_a_home()
    pid = job("nightly")
    devs_file(HOME / "conf/process_triage/config.toml", "protected_patterns = 'nightly'")
    shell = """
        os.setresuid(1000, 0, 0)
        if os.fork() == 0:
            os.setuid(0)
            os.execve(sys.argv[1], sys.argv[1:], {'SUDO_UID': '1000'})
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    command = python(shell, cli.PT, "clean", "--yes", *QUICK)
    subprocess.run(command, env={**os.environ, "HOME": str(HOME), "XDG_CONFIG_HOME": f"{HOME}/conf"}, check=True)
    assert alive(pid)


def test_each_file_has_its_own_home():
    give_dev_a_home()
    devs_file(CONFIG, "protected_patterns = ['$HOME/theirs']")
    cli.write_config("protected_patterns = ['${HOME}/roots']")
    jobs = [job(f"{home}/{name}") for name in ("theirs", "roots") for home in (HOME, sandbox.HOME)]
    for way in ("reset", "home kept"):
        assert actions(plan(env=WAYS[way]), *jobs) == ["spare", "kill", "kill", "spare"]


@pytest.mark.parametrize("sudo", [SUDO, WAYS["home kept"], {**SUDO, "PT_CONFIG": str(CONFIG)}])
def test_the_users_config_cannot_widen_a_kill(sudo):
    give_dev_a_home()
    roots = job(user=0, group=0)
    devs_file(CONFIG, "include_root = true\n[budget]\ncapacity = 100")
    planned = plan(env=sudo)
    assert actions(planned, roots) == ["review"]
    assert any("--config" in warning for warning in planned.json.get("warnings", ())) == (sudo != SUDO)
    assert pt("agent", "capabilities", env=sudo)["budget"]["capacity"] == 0.2
    assert actions(plan("--config", CONFIG, env=sudo), roots) == ["kill"]


def test_a_kept_home_still_tightens_the_limits():
    give_dev_a_home()
    pid = job()
    devs_file(CONFIG, "max_kills = 0")
    pt("agent", "apply", "--yes", "--recommended", *QUICK, env=WAYS["home kept"], expect=4)
    assert alive(pid)


def test_a_named_config_does_not_replace_the_users_protections():
    give_dev_a_home()
    pid = job("nightly")
    devs_file(CONFIG, "protected_patterns = 'nightly'")
    assert actions(plan("--config", "/dev/null", env=SUDO), pid) == ["spare"]


@pytest.mark.parametrize(
    ("path", "damage", "code"),
    [
        (CONFIG, 'echo "protected_paterns = 1" > "$0"', 10),
        (CONFIG, 'echo > "$0"; chmod 0 "$0"', 10),
        (CONFIG, 'mkfifo "$0"', 10),
        (CONFIG, 'ln -s /tmp/roots-only "$0"', 10),
        (STATE / "state.db", 'seq 1000 > "$0"', 21),
        (STATE / "state.db", 'touch "$0"; chmod 0 "${0%/*}"', 21),
        (STATE / "state.db", 'mkfifo "$0"', 21),
        (STATE / "state.db", 'ln -s nowhere "$0"', 21),
    ],
)
def test_files_that_cannot_be_read_stop_root(path, damage, code):
    give_dev_a_home()
    pid = job()
    Path("/tmp/roots-only").touch(0o600)
    Path("/tmp/roots-only").write_text("hunter2 = 1")
    devs_shell(f'mkdir -p "${{0%/*}}"; {damage}', path)
    for command in (["agent", "apply", "--yes", "--recommended"], []):
        said = pt(*command, *QUICK, env=SUDO, expect=code, timeout=60).stderr
        assert str(path) in said and "dev's" in said and "hunter2" not in said
    assert "dev's" in pt("agent", "capabilities", env=SUDO).stdout
    assert alive(pid)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("PRAGMA user_version = 99", 13),
        ("DROP TABLE pins", 21),
        ("INSERT INTO pins VALUES (NULL, 'a', 'b', 'c')", 21),
        ("PRAGMA journal_mode = WAL", 0),
    ],
)
def test_a_database_that_was_altered(change, code):
    give_dev_a_home()
    as_dev("keep", job(), expect=0)
    with contextlib.closing(sqlite3.connect(STATE / "state.db", isolation_level=None)) as database:
        database.execute(change)
    plan(env=SUDO, expect=code)
    assert roots_files() == []


def test_state_that_an_earlier_pt_left_as_root_in_the_users_home_still_opens():
    give_dev_a_home()
    pid = job()
    pt("keep", pid, env={"HOME": str(HOME)}, expect=0)
    session_id = plan(env={"HOME": str(HOME)})["session_id"]
    pt("agent", "sessions", "--session", session_id, env=WAYS["home kept"], expect=0)
    assert actions(plan(env=SUDO), pid) == ["spare"]
    assert "chown" in as_dev("keep", expect=21).stderr


@pytest.mark.parametrize("sudo", [{"SUDO_UID": "4242"}, {"SUDO_UID": "x", "SUDO_USER": "nobody-at-all"}, SUDO])
def test_a_user_without_files_changes_nothing(sudo):
    give_dev_a_home()
    pid = job()
    pt("clean", "--yes", *BRISK, env=sudo, expect=0)
    assert not alive(pid)
    assert list(HOME.iterdir()) == []
