"""Setting up and undoing, on settings files in a scratch home. Nothing here starts or looks at a process."""

import json
import os
import shlex
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from process_triage.store import user_files
from process_triage.store.documents.json_text import Json
from process_triage.workflow import setup
from process_triage.workflow.own_command import locating_variables
from process_triage.workflow.setup.catalog import Installation

PT = "/opt/new/bin/pt"
SECRET = "sk-live-0123456789"
CLAUDE, CLAUDE_SETTINGS, CODEX = ".claude.json", ".claude/settings.json", ".codex/config.toml"
GEMINI, OPENCODE = ".gemini/settings.json", ".config/opencode/opencode.json"
AGENT_OF = {CLAUDE: "claude", CLAUDE_SETTINGS: "claude", CODEX: "codex", GEMINI: "gemini", OPENCODE: "opencode"}
AGENTS = ("claude", "codex", "gemini", "opencode")
LENIENT = Json(allows_comments=True, allows_trailing_commas=True)


class Home:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.folder / name

    def text(self, name):
        return (self.folder / name).read_bytes().decode("utf-8-sig")

    def data(self, name):
        return (tomllib.loads if name == CODEX else LENIENT.parse)(self.text(name))

    def edit(self, name, old, new):
        assert old in self.text(name)
        self.write(name, self.text(name).replace(old, new, 1))

    def everything(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def propose(self, *names, undo=False, pt=PT, allow_apply=False, **variables):
        environment = {"HOME": str(self.folder), **variables}
        ours = Installation(pt, locating_variables(environment, None), environment, allow_apply)
        return setup.propose(ours, names, undo=undo)

    def set_up(self, *names, **options):
        return setup.carry_out(self.propose(*names, **options))

    def undo(self, *names, **options):
        return self.set_up(*names, undo=True, **options)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def actions(reply):
    assert reply.error is None
    return [step.action for target in reply.targets for step in target.steps]


def hook_commands(home, name):
    return [hook["command"] for group in home.data(name)["hooks"]["SessionEnd"] for hook in group["hooks"]]


def is_kept_in_order(original, edited):
    remaining = iter(edited)
    return all(character in remaining for character in original)


def check_round_trip(home, name, original):
    home.write(name, original)
    before, agent = home.everything(), AGENT_OF[name]
    assert set(actions(home.set_up(agent))) == {"add"}
    assert PT in json.dumps(home.data(name), default=str)
    assert is_kept_in_order(original.strip().removeprefix("\ufeff"), home.text(name))
    if "\r\n" in original and "\n" not in original.replace("\r\n", ""):
        assert "\n" not in home.text(name).replace("\r\n", "")
    installed = home.everything()
    assert set(actions(home.set_up(agent))) == {"current"}
    assert home.everything() == installed
    assert set(actions(home.set_up(agent, pt="/moved/pt", PT_DATA_DIR="/pins"))) == {"update"}
    assert set(actions(home.set_up(agent))) == {"update"}
    assert set(actions(home.undo(agent))) == {"remove"}
    assert home.everything() == before


def test_an_empty_home_is_empty_again_after_an_undo(home):
    home.set_up(*AGENTS)
    assert home.data(CLAUDE)["mcpServers"] == {"process-triage": {"type": "stdio", "command": PT, "args": ["mcp"]}}
    assert home.data(CODEX)["mcp_servers"] == {"process-triage": {"command": PT, "args": ["mcp"]}}
    assert home.data(OPENCODE)["mcp"] == {"process-triage": {"type": "local", "command": [PT, "mcp"]}}
    assert hook_commands(home, GEMINI) == [f"{PT} hook gemini"]
    for agent in AGENTS:
        home.undo(agent)
    assert home.everything() == {}


@pytest.mark.parametrize(
    ("name", "original"),
    [
        *((name, text) for name in AGENT_OF for text in ("", "\n")),
        (CLAUDE, "{}"),
        (CLAUDE, '{"name":"Zoë \\u00e9","big":1e400,"mcpServers":{}}'),
        (CLAUDE_SETTINGS, '\ufeff{\r\n\t"hooks": {\r\n\t\t"SessionEnd": [\r\n\t\t]\r\n\t}\r\n}\r\n'),
        (GEMINI, '// top\n{ // open\n  "url": "http://x/*y*/" // last\n  /* "mcpServers": {} */\n} // end'),
        (GEMINI, '{\r\n  "a": 1,\n  "mcpServers": { /* none yet */ }\r\n}'),
        (OPENCODE, '{\n    "mcp": {\n        "db": {"command": ["x",],}, // mine\n    },\n}\n'),
        (CODEX, 'model = "é"  # mine\nrate = nan'),
        (CODEX, "[mcp_servers.db]\r\ncommand = 'x'\r\n\r\n# about tui\r\n[tui]\r\n\r\n"),
        (CODEX, "[mcp_servers]\n"),
        (CODEX, 'mcp_servers.db.command = "x"\n'),
        (CODEX, 'mcp_servers = { db = { command = "x" } }\n'),
        (CODEX, "[[skills.config]]\na = 1\n[mcp_servers.a]\n[tui]\n[[skills.config]]\na = 2\n[mcp_servers.b]\n"),
    ],
)
def test_setup_only_adds_and_undo_gives_the_bytes_back(home, name, original):
    check_round_trip(home, name, original)


GAPS = st.sampled_from(["", "", " ", "\n", "\n  ", "\n\t", " // é, }\n", '/* "x": [, */'])
SCALARS = st.none() | st.integers() | st.sampled_from(["//", '",]', "\\", "日本"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2), max_leaves=3)
SERVERS = st.dictionaries(st.sampled_from(["db", "process"]), VALUES)
GROUPS = st.lists(st.just({"hooks": [{"command": "echo bye"}]}) | st.just({"hooks": []}), max_size=2)
HOOKS = st.fixed_dictionaries({}, optional={"SessionEnd": GROUPS, "Stop": GROUPS})
SETTINGS = st.fixed_dictionaries({}, optional={"hooks": HOOKS, "mcp": SERVERS, "a": VALUES, "mcpServers": SERVERS})


def spelled(draw, value, has_trailing_commas):
    if not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    is_object = isinstance(value, dict)
    pairs = [(f'"{key}"{draw(GAPS)}:', each) for key, each in value.items()] if is_object else [("", v) for v in value]
    members = [draw(GAPS) + label + spelled(draw, each, has_trailing_commas) + draw(GAPS) for label, each in pairs]
    inside = ",".join(members) + "," * bool(members and has_trailing_commas and draw(st.booleans())) + draw(GAPS)
    return f"{{{inside}}}" if is_object else f"[{inside}]"


@settings(max_examples=100)
@given(st.data(), SETTINGS, st.sampled_from([GEMINI, OPENCODE]), st.sampled_from(["\n", "\r\n"]))
def test_any_layout_of_json_comes_back(tmp_path_factory, data, value, name, newline):
    text = spelled(data.draw, value, has_trailing_commas=name == OPENCODE).replace("\n", newline)
    assert LENIENT.parse(text) == value
    check_round_trip(Home(tmp_path_factory.mktemp("home")), name, text)


def test_new_lines_are_indented_like_the_rest(home):
    original = {"mcpServers": {"db": {"command": "x"}}, "hooks": {}}
    home.write(GEMINI, json.dumps(original, indent="\t"))
    home.set_up("gemini")
    assert home.text(GEMINI) == json.dumps(home.data(GEMINI), indent="\t")


def test_edits_made_in_between_survive_an_undo(home):
    home.set_up(*AGENTS)
    mine = {"type": "command", "command": "echo bye"}
    rewritten = home.data(CLAUDE_SETTINGS)
    rewritten["hooks"]["SessionEnd"][0]["hooks"].append(mine)
    home.write(CLAUDE_SETTINGS, json.dumps(rewritten))
    home.write(CODEX, home.text(CODEX) + "\n# my theme\n[tui]\ntheme = 'x'\n")
    home.edit(GEMINI, '"mcpServers": {', '"mcpServers": { // more to come')
    home.edit(OPENCODE, "\n    }\n", '\n    }, // mine\n    "db": {}\n')
    home.undo(*AGENTS)
    assert home.data(CLAUDE_SETTINGS) == {"hooks": {"SessionEnd": [{"hooks": [mine]}]}}
    assert home.text(CODEX) == "\n# my theme\n[tui]\ntheme = 'x'\n"
    assert home.text(GEMINI) == '{\n  "mcpServers": { // more to come\n  }\n}\n'
    assert (home.data(OPENCODE)["mcp"], "// mine" in home.text(OPENCODE)) == ({"db": {}}, True)


def test_an_entry_that_the_user_changed_stays_and_only_a_dead_path_is_mended(home):
    home.set_up("gemini", pt="/old/pt")
    home.edit(GEMINI, '"mcp"', f'"mcp", "--allow-apply", "{SECRET}"')
    home.edit(GEMINI, "hook gemini", "hook gemini || true")
    customised = home.text(GEMINI)
    assert actions(home.set_up("gemini")) == ["update", "update"]
    for reply in (home.set_up("gemini"), home.undo("gemini")):
        assert actions(reply) == ["keep", "keep"]
        assert SECRET not in repr(reply)
        assert home.text(GEMINI) == customised.replace("/old/pt", PT)


@pytest.mark.parametrize(("command", "action"), [("pt", "keep"), ("/gone/pt", "update"), ("/gone/wrapper", "keep")])
def test_an_entry_that_the_user_wrote_is_as_it_was_after_an_undo(home, command, action):
    original = f'[mcp_servers.process-triage]\ncommand = "{command}" # mine\nargs = ["mcp"]\n'
    home.write(CODEX, original)
    assert actions(home.set_up("codex")) == [action]
    home.undo("codex")
    assert home.text(CODEX) == original


def test_allow_apply_is_added_on_request_and_not_taken_back_by_the_next_run(home):
    for allow_apply in (False, True, False):
        home.set_up("codex", "opencode", allow_apply=allow_apply)
    assert home.data(CODEX)["mcp_servers"]["process-triage"]["args"] == ["mcp", "--allow-apply"]
    assert home.data(OPENCODE)["mcp"]["process-triage"]["command"] == [PT, "mcp", "--allow-apply"]
    home.undo("codex", "opencode")
    assert home.everything() == {}


def test_odd_paths_and_the_variables_that_move_pt_reach_the_server_and_the_hook(home):
    pt = '/my "odd" tools/Zoë\'s/pt'
    home.set_up("gemini", pt=pt, PT_DATA_DIR="~/my pins", XDG_DATA_HOME="ignored", XDG_CONFIG_HOME="/settings")
    wanted = {"PT_DATA_DIR": f"{home.folder}/my pins", "XDG_CONFIG_HOME": "/settings"}
    assert home.data(GEMINI)["mcpServers"]["process-triage"]["env"] == wanted
    (command,) = hook_commands(home, GEMINI)
    assert shlex.split(command) == ["env", *map("=".join, wanted.items()), pt, "hook", "gemini"]


def test_each_agents_variable_moves_its_files(home):
    names = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
    home.set_up(*AGENTS, **dict.fromkeys(names, str(home.folder / "x")))
    written = {str(path.relative_to(home.folder / "x")) for path, data in home.everything().items() if data}
    assert written == {
        ".claude.json",
        "settings.json",
        "config.toml",
        GEMINI,
        "opencode/opencode.json",
        "pt-setup.json",
    }


def test_opencode_gets_one_entry_whichever_files_it_has(home):
    home.set_up("opencode")
    home.write(f"{OPENCODE}c", "{}")
    assert actions(home.set_up("opencode")) == ["current"]
    home.undo("opencode")
    home.set_up("opencode")
    assert "process-triage" in home.data(f"{OPENCODE}c")["mcp"]
    assert not (home.folder / OPENCODE).exists()


def test_a_linked_file_stays_a_link_and_keeps_its_mode_and_owner(home):
    real = home.write("dotfiles/claude", "{}")
    real.chmod(0o640)
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real, *owner)
    os.chown(home.folder, *owner)
    (home.folder / CLAUDE).symlink_to("dotfiles/claude")
    home.set_up("claude")
    assert PT in real.read_text()
    assert (real.stat().st_mode & 0o777, real.stat().st_uid, real.stat().st_gid) == (0o640, *owner)
    assert {(home.folder / name).stat().st_uid for name in (".claude", CLAUDE_SETTINGS)} == {owner[0]}
    home.undo("claude")
    assert ((home.folder / CLAUDE).is_symlink(), real.read_text()) == (True, "{}")


def check_refusal(home, agent, words):
    before = home.everything()
    reply = home.set_up(agent)
    assert words in reply.error.message
    assert reply.exit_code >= 10
    assert SECRET not in repr(reply)
    assert home.everything() == before


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (CLAUDE_SETTINGS, f'{{\n"key": "{SECRET}" "a": 1}}', "not valid JSON at line 2"),
        (CLAUDE_SETTINGS, "{} // a comment", "not valid JSON"),
        (CLAUDE_SETTINGS, '{"hooks": []}', "hooks is not an object"),
        (CLAUDE_SETTINGS, '{"hooks": {"SessionEnd": {}}}', "hooks.SessionEnd is not a list"),
        (CLAUDE_SETTINGS, '{"hooks": {"SessionEnd": ["x"]}}', "hooks.SessionEnd.0 is not an object"),
        (CLAUDE, "[]", "does not hold a JSON object"),
        (CLAUDE, '{"mcpServers": null}', "mcpServers is not an object"),
        (CLAUDE, '{"mcpServers": {"process-triage": null}}', "process-triage is not an object"),
        (CLAUDE, "{}".encode("utf-16"), "not UTF-8"),
        (CLAUDE, '{"a": NaN}', "NaN is not valid"),
        (GEMINI, '{"a": 1,}', "not valid JSON"),
        (GEMINI, '{"hooks": 1}', "hooks is not an object"),
        (OPENCODE, "{,}", "not valid JSON"),
        (CODEX, f"a = 1\nkey = {SECRET}", "not valid TOML at line 2"),
        (CODEX, "[[mcp_servers]]", "mcp_servers is not an object or table"),
    ],
)
def test_a_broken_file_is_named_and_neither_file_changes(home, name, text, words):
    home.write(name, text)
    check_refusal(home, AGENT_OF[name], words)


@pytest.mark.parametrize(("name", "mode"), [(CLAUDE_SETTINGS, 0o444), (".claude", 0o555)])
def test_a_read_only_file_or_folder_is_left_alone_even_by_root(home, name, mode):
    home.write(CLAUDE_SETTINGS, "{}")
    (home.folder / name).chmod(mode)
    check_refusal(home, "claude", f"{name} is read-only")


@pytest.mark.parametrize("name", [CLAUDE, ".claude"])
def test_a_dangling_link_is_left_alone(home, name):
    (home.folder / name).symlink_to("unmounted")
    check_refusal(home, "claude", "is a link to unmounted, which does not exist")


def test_a_fifo_is_not_opened(home):
    os.mkfifo(home.folder / CLAUDE)
    check_refusal(home, "claude", "not a plain file")


def test_a_file_that_changed_since_the_preview_is_not_overwritten_and_other_agents_go_ahead(home):
    proposal = home.propose("claude", "codex")
    home.write(CLAUDE_SETTINGS, '{"new": 1}')
    reply = setup.carry_out(proposal)
    assert [target.state for target in reply.targets] == ["failed", "changed"]
    assert "changed after pt read it" in reply.error.message
    assert (home.text(CLAUDE_SETTINGS), (home.folder / CLAUDE).exists()) == ('{"new": 1}', False)


def test_the_first_file_is_put_back_when_the_second_cannot_be_written(home, monkeypatch):
    def replace(draft, path, replace=os.replace):
        if path.endswith(CLAUDE_SETTINGS):
            raise OSError(28, "No space left on device")
        replace(draft, path)

    home.write(CLAUDE, '{"a": 1}')
    monkeypatch.setattr(user_files.os, "replace", replace)
    check_refusal(home, "claude", "No space left")


def test_a_missing_mcp_extra_is_reported(home, monkeypatch):
    assert home.propose("codex").warnings == ()
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "needs the 'mcp' extra" in home.set_up("codex").warnings[0]
