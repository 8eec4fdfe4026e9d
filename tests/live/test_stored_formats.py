"""What a release stored opens whole in every later version. The folders under tests/data never change."""

import json
import os
import shutil
from pathlib import Path

import pytest

from process_triage.store.database import FORMAT_VERSION
from tests.support import sandbox
from tests.support.cli import apply, plan, pt
from tests.support.processes import alive, leak

DATA = sandbox.CHECKOUT / "tests/data"


def test_each_format_has_a_folder():
    assert sorted(path.name for path in DATA.glob("state-*")) == [f"state-{n + 1}" for n in range(FORMAT_VERSION)]


@pytest.mark.live
def test_format_1_opens_whole():
    shutil.copytree(DATA / "state-1", "stored")
    os.environ.update(PT_DATA_DIR=os.path.abspath("stored/state"), PT_CONFIG=os.path.abspath("stored/config.toml"))
    ids = json.loads(Path("stored/sessions.json").read_text())

    states = {each["session_id"]: each["state"] for each in pt("agent", "sessions", expect=0)["sessions"]}
    assert states == {ids["applied"]: "verified", ids["snapshot_only"]: "snapshot", ids["interrupted"]: "interrupted"}
    assert pt("agent", "capabilities", expect=0)["budget"]["balance"] == pytest.approx(0.492)

    stored = pt("agent", "plan", "--session", ids["applied"], expect=1)["candidates"]
    assert [(each["cmd_full"], each["recommended_action"]) for each in stored] == [
        ("sleep 1001", "kill"),
        ("sleep 1002", "spare"),
    ]
    assert "apply_finished" in pt("agent", "tail", "--session", ids["applied"], expect=0).stdout
    verified = pt("agent", "verify", "--session", ids["applied"], "--settle", "0", expect=0)
    assert [each["target"]["pid"] for each in verified["action_outcomes"]] == [stored[0]["pid"]]
    replayed = pt("agent", "plan", "--session", ids["snapshot_only"], expect=1)["candidates"]
    assert [each["recommended_action"] for each in replayed] == ["review", "spare"]  # judged by today's rules
    assert replayed[1]["protected"].endswith("is pinned")
    assert pt("agent", "apply", "--session", ids["interrupted"], "--resume", expect=2)["summary"]["total"] == 1

    summary = pt("bundle", "inspect", "stored/applied.bundle", "--format", "json", expect=0)["summary"]
    assert (summary["candidates"], summary["results"], summary["overall_status"]) == (2, 1, "success")
    assert "sleep 1001" in pt("report", "--bundle", "stored/applied.bundle", "--format", "md", expect=0).stdout
    pt("watch", "--once", expect=0)

    pid = leak()
    apply(plan(), "--recommended", expect=2)
    assert not alive(pid)
