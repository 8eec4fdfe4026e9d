"""Selection and output flags, through the installed command."""

import json
import math
import os
import re
import subprocess

import pytest

from tests.support.cli import PT, QUICK, SCHEMAS
from tests.support.processes import age_everything, alive, homeless_server, leak, orphan
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live


def pids(reply):
    return {candidate["pid"] for candidate in reply["candidates"]}


def stage():
    """A leaked server in a deleted folder, a plain leak, and a doubtful orphan."""
    return homeless_server(3000, folder="shop"), leak(), orphan(["sleep", "600"])


def test_each_filter_narrows_a_stored_plan():
    server, plain, doubtful = everyone = stage()
    whole = plan(expect=1)
    assert pids(whole) == set(everyone)
    for flags, expected in {
        "": everyone,
        "--patterns FLASK --patterns sl*p": (server, doubtful),
        "--exclude-patterns flask": (plain, doubtful),
        "--cwd shop": (server,),
        "--port 3000": (server,),
        "--user dev --only KILL": (server, plain),
        "--user 0": (),
        "--limit 1": (whole["candidates"][0]["pid"],),
        "--max-candidates 2": (server, plain),
        "--min-age 1h30m": (),
        "--min-idle-minutes 30": (),
    }.items():
        narrowed = pt("agent", "plan", "--session", whole["session_id"], *flags.split(), expect=1)
        assert pids(narrowed) == set(expected), flags
        assert (narrowed["summary"], narrowed["recommended"]) == (whole["summary"], whole["recommended"])


def test_a_goal_narrows_a_stored_plan_and_its_targets():
    server, plain, doubtful = stage()
    whole = plan()
    assert pids(pt("agent", "plan", "--session", whole["session_id"], "--goal", "port=3000")) == {server, doubtful}
    assert apply(whole, "--recommended", "--goal", "memory=1TB", expect=5)["session_id"] == whole["session_id"]
    assert alive(server)
    apply(whole, "--recommended", "--goal", "port=3000", expect=2)
    assert (alive(server), alive(plain)) == (False, True)


def test_selection_flags_may_stand_between_agent_and_its_verb():
    server, _, doubtful = stage()
    reply = pt("--patterns", "flask", "agent", *QUICK, "--patterns", "sleep", "plan", expect=1)
    assert pids(reply) == {server, doubtful}


def test_help_leads_with_the_everyday_commands():
    about, everyday, others = re.split(r"Everyday commands:|Other commands:", pt("--help", expect=0).stdout)
    assert "A family is " in about
    listed = re.findall(r"^  (\w+)", everyday, re.MULTILINE)
    assert listed == ["clean", "run", "kill", "why", "ps", "pressure", "keep", "setup", "investigate", "tui", "doctor"]
    assert "\n  agent " in others


def test_flags_for_programs_show_only_under_agent_and_work_everywhere():
    flags = ["--compact", "--fields=pid", "--include-prose", "--galaxy-brain", "--max-tokens=900"]
    flags += ["--estimate-tokens", "--exit-zero"]
    for words in ("", "clean", "investigate", "fleet plan", "agent", "agent investigate", "robot plan"):
        text = pt(*words.split(), "--help", expect=0).stdout
        shown = {flag.partition("=")[0] in text for flag in flags}
        assert shown == {words.startswith(("agent", "robot"))}, words
    for words in ((), ("clean", "--dry-run")):
        given = [flag for flag in flags if not (words and flag == "--fields=pid")]
        assert pt(*words, *QUICK, *given, expect=0)["estimated_tokens"] > 0


def test_cwd_works_from_inside_a_removed_folder():
    os.mkdir("worktree")
    pid, _ = leak(cwd="worktree"), leak()
    os.chdir("worktree")
    os.rmdir("../worktree")
    assert pids(plan("--cwd", ".", expect=1)) == {pid}


def test_apply_judges_a_bare_snapshot_under_the_flags_given():
    pid = leak()
    apply(pt("agent", "snapshot", "--sample", "0.2"), "--recommended", "--min-age", "0", expect=2)
    assert not alive(pid)


def test_selection_bounds_a_fresh_plan():
    server, _, _ = stage()
    assert pt("agent", "plan", "--sample", "0.1", expect=0)["summary"]["too_young"] == 3
    assert plan("--goal", "port=3000", expect=1)["recommended"]["preselected_pids"] == [server]
    age_everything(120)
    chosen = pt("--patterns", "nothing", "agent", "plan", "--patterns", "flask", "--deep", "--sample", "0.1", expect=1)
    assert (pids(chosen), chosen["selection"]["deep"]) == ({server}, True)


@pytest.mark.live(root=True)
def test_the_table_offers_include_root():
    pid = leak()
    assert "--include-root  " in pt(*QUICK, expect=0, env={"COLUMNS": "120"}).stdout
    assert plan("--include-root", expect=1)["recommended"]["preselected_pids"] == [pid]


def test_snapshot_then_plan_then_explain():
    pid = leak()
    session = pt("agent", "snapshot", "--sample", "0.2", expect=0)["session_id"]
    later = leak()
    planned = pt("agent", "plan", "--session", session, "--min-age", "0", expect=1)
    assert pids(planned) == {pid}
    start_id = planned.candidate(pid)["start_id"]
    assert pt("agent", "explain", "--session", session, "--target", start_id, expect=0)["candidate"]["pid"] == pid
    pt("agent", "explain", "--session", session, "--pid", later, expect=10)
    explained = pt("agent", "explain", "--pids", f"{later} , {os.getpid()}", "--fields", "pid", expect=0)
    assert explained["candidates"] == [explained["candidate"], {"pid": os.getpid()}]


def test_asking_for_a_replys_size_ends_nothing():
    pid = leak()
    for words in (
        ("agent", "apply", "--recommended", "--yes", "--estimate-tokens"),
        ("--estimate-tokens", "agent", "apply", "--pids", pid, "--yes"),
        ("clean", "--estimate-tokens", "--yes"),
        ("kill", pid, "--yes", "--estimate-tokens"),
    ):
        assert json.loads(pt(*words, *QUICK).stdout)["estimated_tokens"] > 0
        assert alive(pid)


def test_output_flags():
    stage()
    again = ("agent", "plan", "--session", plan()["session_id"])
    compact = pt(*again, "--compact", expect=1)
    assert compact.stdout.count("\n") == 1
    assert pt("--verbose", *again).stdout.count('\n      "members": [') == 3
    assert pt("agent", "--fields", "pid", *again[1:])["candidates"] == [
        {"pid": c["pid"]} for c in compact["candidates"]
    ]
    assert "2 abandoned families" in pt(*again, "--include-prose")["prose_summary"]["executive"]
    estimate = pt(*again, "--estimate-tokens", expect=1)
    assert estimate["estimated_tokens"] == math.ceil(len(compact.stdout) / 4)
    assert "candidates" not in estimate.json
    cut = pt(*again, "--max-tokens", "300", expect=1)
    assert len(cut.stdout) <= 1200
    assert cut["truncated"]["omitted_rows"] == 3 - len(cut["candidates"]) > 0
    lines = [json.loads(line) for line in pt(*again, "--format", "jsonl", expect=1).stdout.splitlines()]
    assert {line.get("pid") for line in lines} == {None, *pids(compact)}
    assert pt(*again, "--format", "md", expect=1).stdout.startswith("| PID | WHAT |")
    table = pt(*again, "--format", "TABLE", "--galaxy-brain", "--verbose", "--include-prose", expect=1).stdout
    assert all(part in table for part in ("VERDICT", "Derivation for", "Reasons to kill:", "Scanned"))


def test_the_derivation_reproduces_the_posterior():
    stage()
    for candidate in plan("--galaxy-brain")["candidates"]:
        prior, terms = candidate["derivation"]["prior"], candidate["derivation"]["terms"]
        weights = {name: prior[name] * math.exp(sum(term["log_likelihood"][name] for term in terms)) for name in prior}
        total = sum(weights.values())
        assert {name: weight / total for name, weight in weights.items()} == pytest.approx(candidate["posterior"])


@pytest.mark.parametrize(
    ("words", "field"),
    [
        ("snapshot --sample 0", "summary.examined"),
        ("explain --session {session} --pid {pid}", "evidence.cwd"),
        ("apply --session {session} --recommended --dry-run", "target.pid"),
        ("verify --session {session}", "outcome"),
        ("diff --base {session} --compare {session}", "pid"),
        ("sessions", "state"),
        ("export --session {session} --out bundle.tar.gz", "sha256"),
        ("introspect --pid {pid} --lines 5", "diagnosis.state"),
        ("investigate --patterns python", "diagnosis.state"),
        ("capabilities", "name"),
    ],
)
def test_every_reply_takes_the_output_flags(words, field):
    pid = leak()
    command = ["agent", *words.format(pid=pid, session=plan()["session_id"]).split(), "--exit-zero"]
    narrowed = pt(*command, "--fields", field, "--include-prose", expect=0)
    assert (narrowed["fields"], bool(narrowed["prose_summary"]["executive"])) == ([field], True)
    assert len(pt(*command, "--max-tokens", "100", "--verbose", expect=0).stdout) <= 400
    for form in ("table", "md"):
        text = pt(*command, "--format", form, expect=0).stdout
        assert text.strip()
        assert not text.startswith("{")


def test_pt_schema_prints_the_checked_in_schemas():
    checked_in = {path.stem: json.loads(path.read_text()) for path in SCHEMAS.iterdir()}
    assert pt("schema", expect=0).json == checked_in
    assert pt("schema", "kill", expect=0).json == checked_in["clean"]


def test_many_plans_at_once_all_succeed():
    leak()
    running = [subprocess.Popen([PT, "agent", "plan", *QUICK], stdout=subprocess.PIPE) for _ in range(10)]
    replies = [json.loads(each.communicate()[0]) for each in running]
    assert [each.returncode for each in running] == [1] * 10
    listed = {session["session_id"] for session in pt("agent", "sessions")["sessions"]}
    assert listed == {reply["session_id"] for reply in replies}
    assert len(listed) == 10
