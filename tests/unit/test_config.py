import json
from typing import get_args

import msgspec
import pytest

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.settings import Config, Launcher, Role, Signature
from process_triage.options import Budget, Limits, Selection
from process_triage.store import config_file, model_data, paths
from process_triage.store.config import load_config, tightened
from process_triage.store.config_file import with_homes

TEXT = """# limits
protected_patterns = ["backup", "café*"]
min_age = "1h30m"
max_blast_radius = "1.5 GiB"
max_kills = 3

[budget]
capacity = 0.5

[[signatures]]
name = "my worker"
role = "worker"
programs = "worker.py"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "SYSTEM_CONFIG", str(tmp_path / "system.toml"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for variable in ("PT_CONFIG", "SUDO_UID", "SUDO_USER"):
        monkeypatch.delenv(variable, raising=False)

    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(str(path))

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_opens_as_people_save_it(load, encoding, line_end):
    config = load(TEXT.replace("\n", line_end).encode(encoding))
    assert config.protected_patterns == ("backup", "café*")
    assert (config.selection.min_age_s, config.limits.max_blast_radius_mb, config.limits.max_kills) == (5400, 1536, 3)
    assert (config.budget.capacity, config.budget.min_charge) == (0.5, 0.004)
    assert config.signatures[0].programs == ("worker.py",)


def test_numbers_and_text_stand_for_each_other(load):
    config = load('min_age = 90\ngrace = 0.5\nmax_blast_radius = 512\nmax_kills = "4"\ninclude_root = "True"')
    assert (config.selection.min_age_s, config.limits.grace_s, config.limits.max_blast_radius_mb) == (90, 0.5, 512)
    assert (config.limits.max_kills, config.selection.include_root) == (4, True)


def test_one_string_protects_under_both_readings(load):
    assert load('protected_patterns = "backup, rsync"').protected_patterns == ("backup, rsync", "backup", "rsync")


def test_a_no_break_space_does_not_lose_a_protection(load):
    assert "nightly backup" in load('protected_patterns = ["nightly\u00a0backup"]').protected_patterns


def test_a_signature_knows_its_program_in_either_form_of_an_accent(load):
    (signature,) = load("[[signatures]]\nname = 'a'\nprograms = 'cafe\u0301\u00a0bot'").signatures
    assert {"caf\u00e9 bot", "cafe\u0301 bot"} <= set(signature.programs)


def test_the_users_file_is_laid_over_the_systems(load, tmp_path):
    (tmp_path / "system.toml").write_text('protected_patterns = "db"\nmax_kills = 9\nretention_days = 2')
    config = load(TEXT)
    assert (config.protected_patterns[:2], config.limits.max_kills, config.retention_days) == (("db", "backup"), 3, 2)


def test_the_working_directory_is_never_read(load, tmp_path, monkeypatch):
    (tmp_path / "here/process_triage").mkdir(parents=True)
    (tmp_path / "here/process_triage/config.toml").write_text("max_kills = 1")
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_config() == Config()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("\nprotected_paterns = []", ["line 2", "Did you mean protected_patterns?"]),
        ("[budget]\nprotected_patterns = ['x']", ["line 2", "Move it above"]),
        ("[budgt]\ncapacity = 1", ["line 1", "Did you mean budget?"]),
        ("min_age = 'soon'", ["line 1", "not a duration"]),
        ("min_age = true", ["not a duration"]),
        ("max_kills = 2.5", ["whole number"]),
        ("min_posterior = 95", ["from 0 to 1"]),
        ("max_risk = 'huge'", ["one of none, low"]),
        ("protected_patterns = ['']", ["line 1"]),
        ("[budget]\nmin_charge = 0", ["line 2", "above 0"]),
        ("[budget]\ncapacity = inf", ["line 2"]),
        ("[[signatures]]\nname = 'a'\nrole = 'worker'\n[[signatures]]\nname = 'b'\nrole = 'x'", ["line 6"]),
        ("[[signatures]]\nrole = 'worker'", ["no name"]),
        ("min_age =\u00a0'1m'", ["line 1", "no-break space"]),
        ("min_age = “1m”", ["line 1", "left double quotation mark"]),
        ("```toml\nmin_age = 1\n```", ["Remove the ``` lines"]),
        ("dormant_afer = '1d'", ["Did you mean dormant_after?"]),
        ("dormant_after = 'never'", ["not a duration"]),
        ("[[launcher]]\nname = 'a'", ["Did you mean launchers?"]),
        ("launchers = ['acme']", ["Write [[launchers]]"]),
        ("markers = ['A']", ["Put it under [[launchers]]"]),
        ("[[launchers]]\nname = 'a'\nmarker = 'A'", ["line 3", "Did you mean markers?"]),
        ("\n[[launchers]]\nname = 'a'\nmarkers = []", ["line 2", "no markers"]),
        ("[[launchers]]\nmarkers = 'A'", ["no name"]),
        ("[[launchers]]\nmarkers = 'A B'", ["line 2", "NAME or NAME=VALUE"]),
        ("[[launchers]]\nid_variables = 'A=1'", ["line 2", "one environment variable"]),
        ("[[launchers]]\nkeep_when = 'A'", ["NAME=VALUE"]),
        ("[[launchers]]\nkind = 'robot'", ["one of agent, ci"]),
        ("[[launchers]]\ncommand_pattern = '('", ["not a regular expression"]),
        ("[[launchers]]\ncommand_pattern = 'eval .*'", ["no (group)"]),
        ("[[launchers]]\nfolders = '.acme'", ["$HOME/.acme"]),
        ("max_kills = 1\nmin_age = 10m", ["line 2", "not valid TOML"]),
        ("max_kills = 1\nprotected_patterns = ['a',", ["line 2"]),
        ("\n# café".encode("latin-1"), ["line 2", "UTF-8"]),
    ],
)
def test_a_fault_is_named_with_its_line(load, content, said):
    with pytest.raises(TriageError) as caught:
        load(content)
    assert caught.value.problem.code is ErrorCode.INVALID_ARGUMENTS
    assert [words for words in said if words not in str(caught.value)] == []


def test_a_named_file_must_exist_and_a_broken_link_is_no_absence(load, tmp_path):
    with pytest.raises(TriageError, match="cannot be read"):
        load_config(str(tmp_path / "missing.toml"))
    (tmp_path / "system.toml").symlink_to("nowhere")
    with pytest.raises(TriageError, match="cannot be read"):
        load_config()


def test_every_field_has_a_key():
    assert set(config_file.LAUNCHER_KEYS) == set(Launcher.__struct_fields__)
    assert set(config_file.SIGNATURE_KEYS) == set(Signature.__struct_fields__) - {"is_built_in"}


@pytest.mark.parametrize("launcher", model_data.builtin_launchers(), ids=lambda launcher: launcher.name)
def test_a_built_in_launcher_can_be_written_in_the_config(load, launcher):
    lines = (f"{key} = {json.dumps(value)}" for key, value in msgspec.to_builtins(launcher).items() if value)
    assert load("[[launchers]]\n" + "\n".join(lines)).launchers == (launcher,)


def test_the_users_launchers_come_before_the_systems(load, tmp_path):
    (tmp_path / "system.toml").write_text("dormant_after = '2d'\n[[launchers]]\nname = 'a'\nmarkers = 'SYSTEM'")
    config = load("[[launchers]]\nname = 'a'\nmarkers = 'MINE'")
    assert [launcher.markers for launcher in config.launchers] == [("MINE",), ("SYSTEM",)]
    assert config.patience.dormant_after_s == 2 * 86400


def test_every_role_loads(load):
    released = "wrapper shell worker pool stdio_server browser dev_server helper shim kernel daemon service multiplexer"
    for role in {*released.split(), "terminal", "interactive", "agent", *get_args(Role)}:
        assert load(f"[[signatures]]\nname = 'a'\nrole = '{role}'").signatures[0].role == role


@pytest.mark.parametrize("pattern", ["notes.txt~", "$HOMEBREW/bin", "/home/ann2/x", "/srv/home/ann/x", "a~/b"])
def test_what_only_looks_like_a_home_is_left_as_it_is(pattern):
    assert with_homes([pattern], ["/home/ann"]) == (pattern,)


def test_a_home_is_found_inside_a_pattern_and_keeps_its_brackets():
    assert "rsync /home/a[1]/x /home/a[1]/y" in with_homes(["rsync ~/x $HOME/y"], ["/home/a[1]/"])
    assert "/home/a[[]1]/*.py" in with_homes(["~/*.py"], ["/home/a[1]"])
    assert with_homes(["~"], ["/", ""]) == ("~",)


def test_tightening_takes_the_stricter_of_each_limit():
    loose = Config(Selection(0, include_root=True), Limits(0.1, max_kills=99, max_risk="critical"), Budget(9, 9, 1e-9))
    strict = Config(Selection(600), Limits(0.99, max_kills=1, max_risk="low"), Budget(0.1, 0.1, 0.1))
    assert tightened(Config(), loose) == Config()
    assert tightened(Config(), strict) == tightened(loose, strict) == tightened(strict, loose) == strict
