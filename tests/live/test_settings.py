"""Every front end carries every setting, from what the user gives to the call that uses it."""

import asyncio
import functools
import hashlib
import os
from pathlib import Path
from unittest import mock

import msgspec
import pytest

import process_triage
from process_triage.cli.invocation import Invocation
from process_triage.cli.plain_plan import plain_settings, show_plain_plan
from process_triage.cli.tree import dispatch
from process_triage.mcp.server import TriageServer
from process_triage.model.errors import TriageError
from process_triage.options import SETTINGS, Budget, Goal, Limits, Patience, Selection, selection_flags
from process_triage.store.config import load_config
from tests.support import sandbox
from tests.support.cli import pt, write_config

pytestmark = pytest.mark.live

# name -> what a user gives, and what its field must then hold. A new setting needs a line here.
SAMPLES = {
    "min_age": ("10m", 600),
    "min_idle_minutes": (7.5, 7.5),
    "patterns": (["a b", "c*"], ("a b", "c*")),
    "exclude_patterns": (["d"], ("d",)),
    "cwd": ("/no/such/../folder", "/no/folder"),
    "port": (3000, 3000),
    "user": ("root", 0),
    "only": ("review", "review"),
    "max_candidates": (0, 0),
    "include_root": (True, True),
    "sample": ("250ms", 0.25),
    "deep": (True, True),
    "goal": ("memory=2GB,port=80", Goal(2048, (80,))),
    "started_by": ("claude", "claude"),
    "job_over": (True, True),
    "mine": (True, True),
    "min_posterior": (0.99, 0.99),
    "named_min_posterior": (0.5, 0.5),
    "require_known_signature": (True, True),
    "max_blast_radius": ("1GB", 1024),
    "max_total_blast_radius": ("2GB", 2048),
    "max_kills": (3, 3),
    "max_risk": ("low", "low"),
    "grace": ("9s", 9),
    "capacity": (0.1, 0.1),
    "refill_per_day": (0.1, 0.1),
    "min_charge": (0.1, 0.1),
    "stuck_after": ("1h", 3600),
    "long_idle": ("2h", 7200),
    "dormant_after": ("1d", 86400),
}
NO_FLAG = {"named_min_posterior": "--min-posterior sets it too"}
NOT_IN_MCP = {
    "include_root": "a model must not lift the protection of root's processes",
    "job_over": "a model must not declare a running CI job ended",
    "sample": "a short one weakens the evidence, and a long one outlasts the client's patience",
}
NOT_IN_CONFIG = {
    **dict.fromkeys(
        ("patterns", "exclude_patterns", "cwd", "port", "user", "only", "goal", "started_by", "mine"),
        "it says what one call is about, and would silently hide families from every other",
    ),
    "deep": "it would slow every call; `sample` is the lasting form",
    "job_over": "it is true only in a job's last step",
}
NOT_TIGHTENED = {"sample": "no length is the stricter one"}

PLANNING, APPLYING = "workflow.plan.observe", "workflow.apply.apply"
# A command, the section of settings that it takes, and the call that must receive them.
PLAIN_PLANNING = "workflow.pressure.observe"
COMMANDS = [
    *((words, Selection, PLANNING) for words in ("clean --yes", "check", "report", "agent plan")),
    ("", Selection, PLAIN_PLANNING),
    *((words, Selection, "workflow.watch.observe") for words in ("watch", "watch --once")),
    ("agent apply --recommended --yes", Selection, PLANNING),
    ("kill 1 --yes", Selection, "workflow.cleanup.aim"),
    ("kill 1 --yes", Limits, "workflow.cleanup.aim"),
    ("tui", Selection, "tui.app.ReviewApp"),
    ("tui", Limits, "tui.app.ReviewApp"),
    ("clean --yes --sample 0", Limits, "cli.clean.apply"),
    ("watch --apply", Limits, "workflow.watch._round"),
    ("watch --apply --once", Limits, "workflow.watch._round"),
    ("agent apply --recommended --yes", Limits, APPLYING),
]


class Reached(BaseException):
    pass


def arguments_of(function, call):
    """Stops the call when it gets to that function."""
    with mock.patch(f"process_triage.{function}", side_effect=Reached) as spy, pytest.raises(Reached):
        call()
    return spy.call_args.args


def received(section, function, call):
    """The Selection or Limits among that function's arguments, or inside one."""
    holders = arguments_of(function, call)
    values = (getattr(holder, section.__name__.lower(), holder) for holder in holders)
    return next(value for value in values if isinstance(value, section))


def offered(section, exceptions=()):
    return [setting for setting in SETTINGS[section] if setting.name not in exceptions]


def samples(settings):
    return {setting.name: SAMPLES[setting.name][0] for setting in settings}


def flags(settings):
    words = []
    for setting, value in zip(settings, samples(settings).values(), strict=True):
        text = ",".join(value) if isinstance(value, list) else str(value)
        words += [setting.flag] if value is True else [setting.flag, text]
    return words


def assert_carried(settings, found):
    assert {each.name: getattr(found, each.field) for each in settings} == {
        each.name: SAMPLES[each.name][1] for each in settings
    }


def run(*words):
    return lambda: dispatch(Invocation(list(words)))


def test_every_setting_has_a_sample_that_is_not_its_default():
    settings = [setting for section in SETTINGS.values() for setting in section]
    assert sorted(setting.name for setting in settings) == sorted(SAMPLES)
    assert [setting.name for setting in settings if SAMPLES[setting.name][1] == setting.default] == []


@pytest.mark.parametrize(("words", "section", "function"), COMMANDS)
def test_a_command_carries_them(words, section, function):
    settings = offered(section, NO_FLAG)
    with mock.patch("process_triage.cli.extras._require_terminal"):
        assert_carried(settings, received(section, function, run(*words.split(), *flags(settings))))


def test_a_plan_without_click_carries_them_and_leaves_all_else_to_click():
    settings = [each for each in offered(Selection, NO_FLAG) if not each.type.choices]
    words = ["agent", "plan", *flags(settings)]
    show = functools.partial(show_plain_plan, Invocation(words), plain_settings(words))
    assert_carried(settings, received(Selection, PLANNING, show))
    for rest in ("--port", "--port x", "--port 1 --port 2", "--port=1", "--only KILL", "--verbose", "-h", "word"):
        assert plain_settings(["agent", "plan", *rest.split()]) is None
    assert plain_settings(["fleet", "plan"]) is None


def test_the_next_command_carries_them():
    selection = Selection(**{setting.field: SAMPLES[setting.name][1] for setting in offered(Selection)})
    assert received(Selection, PLAIN_PLANNING, run(*selection_flags(selection))) == selection


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_fleet_sends_exactly_what_was_given(position):
    def sent(given):
        words = ["fleet", "plan", "-i", "a,"]
        words[position:position] = given
        return arguments_of("fleet.transport.run_everywhere", run(*words))[2]

    settings = offered(Selection)
    for given in (flags(settings), [], ["--min-age", "60", "--cwd", "~/x", "--user", "only-there"]):
        assert sent(given) == ["agent", "plan", *given, "--timeout", "60.000000"]
    assert_carried(settings, received(Selection, PLANNING, run(*sent(flags(settings))[:-2])))


def test_the_api_carries_them():
    selection, limits = offered(Selection), offered(Limits, NO_FLAG)

    def apply():
        process_triage.apply(recommended=True, yes=True, **samples(selection + limits))

    assert_carried(selection, received(Selection, PLANNING, lambda: process_triage.plan(**samples(selection))))
    assert_carried(selection, received(Selection, PLANNING, apply))
    assert_carried(limits, received(Limits, APPLYING, apply))


def test_mcp_carries_them():
    """No limit is offered: those are the config's, whatever a model asks for."""
    sandbox.as_admin(sandbox.retitle, b"claude")  # `mine` needs an agent above pt
    server, settings = TriageServer(allow_apply=True), offered(Selection, NOT_IN_MCP)
    reply = asyncio.run(server.call_tool("plan", samples(settings)))
    assert_carried(settings, msgspec.convert(reply.structured_content["selection"], Selection))
    tools = {tool.name: set(tool.input_schema["properties"]) for tool in asyncio.run(server.list_tools())}
    assert tools["plan"] == {"session_id", "max_tokens", *samples(settings)}
    assert set().union(*tools.values()).isdisjoint([*NOT_IN_MCP, *samples(offered(Limits))])


def config_with(settings, heading=""):
    lines = (f"{name} = {msgspec.json.encode(value).decode()}" for name, value in samples(settings).items())
    return load_config(str(write_config("\n".join((heading, *lines)))))


@pytest.mark.parametrize("section", [Selection, Limits, Budget, Patience])
def test_the_config_carries_them(section):
    settings = offered(section, NOT_IN_CONFIG)
    config = config_with(settings, "[budget]" if section is Budget else "")
    assert_carried(settings, getattr(config, section.__name__.lower()))
    for setting in set(SETTINGS[section]) - set(settings):
        with pytest.raises(TriageError, match="unknown key"):
            config_with([setting])


def test_sudo_knows_the_stricter_way_of_every_configured_limit():
    limits = [each for section in (Selection, Limits, Budget) for each in offered(section, NOT_IN_CONFIG)]
    assert {each.name for each in limits if not each.stricter} == set(NOT_TIGHTENED)


def test_watch_finds_the_memory_that_1_0_0_stored():
    key = (
        b'{"min_age_s":0.0,"min_idle_minutes":null,"patterns":["a"],"exclude_patterns":[],"cwd":null,"port":null,'
        b'"uid":null,"only":null,"max_candidates":null,"include_root":false,"sample_s":0.1,"deep":false,"goal":null}'
    )
    words = ("watch", "--once", "--min-age", "0", "--sample", "0.1", "--patterns", "a")
    folder = Path.home() / ".local/share/process_triage/watch"
    pt(*words, expect=0)
    assert os.listdir(folder) == [f"{hashlib.sha256(key).hexdigest()[:16]}.json"]
    pt(*words, "--started-by", "claude", expect=0)
    assert len(os.listdir(folder)) == 2
