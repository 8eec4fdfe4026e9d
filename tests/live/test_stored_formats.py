"""What a release stored opens whole in every later version. The folders under tests/data never change."""

import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from process_triage.model.errors import TriageError
from process_triage.model.snapshot import Baseline, Snapshot
from process_triage.options import Selection
from process_triage.store import hook_files
from process_triage.store.database import FORMAT_VERSION, pack, unpack
from process_triage.store.fleet_sessions import FleetSessions
from process_triage.store.runs import RunRecords
from process_triage.store.watch_files import load_memory
from tests.support import sandbox
from tests.support.cli import apply, plan, pt
from tests.support.processes import alive, leak

DATA = sandbox.CHECKOUT / "tests/data"
FIRST_SNAPSHOT, BASELINES = "SELECT snapshot FROM sessions", "SELECT baselines FROM baselines"


def test_each_format_has_a_folder():
    assert sorted(path.name for path in DATA.glob("state-*")) == [f"state-{n + 1}" for n in range(FORMAT_VERSION)]


def use_a_copy_of(version):
    """Gives the ids of its sessions."""
    shutil.copytree(DATA / f"state-{version}", "stored")
    os.environ.update(PT_DATA_DIR=os.path.abspath("stored/state"), PT_CONFIG=os.path.abspath("stored/config.toml"))
    return json.loads(Path("stored/sessions.json").read_text())


def holds(read, written):
    """Whether all that was written is in what was read. A later version may add fields."""
    if isinstance(written, dict):
        return all(name in read and holds(read[name], value) for name, value in written.items())
    if isinstance(written, list):
        return len(read) >= len(written) and all(map(holds, read, written))
    return read == written


def assert_read_whole(record, path):
    assert holds(json.loads(msgspec.json.encode(record)), json.loads(path.read_text())), path


@pytest.mark.live
@pytest.mark.parametrize(("version", "replayed_as"), [(1, "review"), (2, "kill")])  # format 1 lacks some evidence
def test_each_format_opens_whole(version, replayed_as):
    ids = use_a_copy_of(version)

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
    assert [each["recommended_action"] for each in replayed] == [replayed_as, "spare"]
    assert replayed[1]["protected"].endswith("is pinned")
    assert pt("agent", "apply", "--session", ids["interrupted"], "--resume", expect=2)["summary"]["total"] == 1

    summary = pt("bundle", "inspect", "stored/applied.bundle", "--format", "json", expect=0)["summary"]
    assert (summary["candidates"], summary["results"], summary["overall_status"]) == (2, 1, "success")
    assert "sleep 1001" in pt("report", "--bundle", "stored/applied.bundle", "--format", "md", expect=0).stdout
    (watched,) = Path("stored/state/watch").iterdir()
    assert_read_whole(load_memory(Selection(min_age_s=0.0, include_root=True)), watched)
    pt("watch", "--once", expect=0)

    pid = leak()
    apply(plan(), "--recommended", expect=2)
    assert not alive(pid)


@pytest.mark.live
def test_the_files_that_came_with_format_2_open_whole():
    ids, state = use_a_copy_of(2), Path("stored/state")
    assert_read_whole(FleetSessions(retention_days=36500).load(ids["fleet"]), *state.glob("fleet/*/session.json"))

    (record,) = state.glob("runs/*.json")
    (run,) = RunRecords(str(state), process_table_id=record.name.partition(".")[0]).all()
    assert_read_whole(run, record)

    (notes,) = (DATA / "state-2/state/hooks").iterdir()
    assert_read_whole(*hook_files.take_notes(notes.name), notes)

    shutil.copytree("stored/home", sandbox.HOME, dirs_exist_ok=True)
    pt("setup", "--undo", "--yes", expect=0)  # only the receipts show that these entries are pt's
    assert Path(".gemini/settings.json").read_text() == '{"theme": "mine"}\n'
    assert not Path(".config/systemd").exists()


def test_format_1s_ticks_pages_and_flags_keep_their_meaning():
    with closing(sqlite3.connect(f"file:{DATA}/state-1/state/state.db?immutable=1", uri=True)) as database:
        (blob,), (baselines,) = (database.execute(sql).fetchone() for sql in (FIRST_SNAPSHOT, BASELINES))
    old, new = json.loads(zlib.decompress(blob)), unpack(blob, Snapshot)
    assert len(new.processes) == len(old["processes"]) > 0
    for row, process in zip(old["processes"], new.processes, strict=True):
        assert (process.pid, process.start_stamp, process.foreground_pgid) == (row[0], row[8], row[15])
        assert (process.started_uptime_s, process.cpu_s, process.rss_bytes) == (
            row[8] / 100,
            row[9] / 100,
            row[11] * 4096,
        )
        assert process.forked_without_exec == bool(row[6] & 0x40)
    assert new.details.keys() == set(map(int, old["closeups"]))
    starts = {int(pid): each["start_ticks"] for pid, each in json.loads(zlib.decompress(baselines)).items()}
    assert {pid: each.start_stamp for pid, each in unpack(baselines, dict[int, Baseline]).items()} == starts != {}


@pytest.mark.parametrize("rest", [{}, {"processes": [[1]]}, {"processes": [], "closeups": 5}])
def test_a_damaged_snapshot_of_format_1_is_reported_as_damaged(rest):
    with pytest.raises(TriageError, match="damaged"):
        unpack(pack({"machine": {"ticks_per_s": 100}, **rest}), Snapshot)
