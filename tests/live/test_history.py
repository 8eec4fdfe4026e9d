"""diff, sessions, tail and bundles."""

import contextlib
import gzip
import json
import os
import signal
import sqlite3
import stat
import subprocess
import tarfile
import zlib
from pathlib import Path

import pytest

from process_triage.context import open_context
from process_triage.workflow.report import record_of_bundle, record_of_session
from tests.support import sandbox
from tests.support.cli import PT, QUICK, Reply, validate
from tests.support.processes import PIPES, STUBBORN, alive, leak, python, read_line, reuse_pid, start, wait_until
from tests.support.warm_cli import apply, plan, pt

pytestmark = pytest.mark.live


def status(session):
    return pt("agent", "sessions", "--session", session, expect=0)["session"]


def listed(diff):
    return {name: [each["pid"] for each in diff[name]] for name in ("new", "resolved", "changed", "persisting")}


def test_diff_sorts_candidates_into_four_lists():
    ends, is_pinned, stays = leak(), leak(), leak()
    base = plan()["session_id"]
    os.kill(ends, signal.SIGKILL)
    pt("keep", is_pinned)
    expected = {"new": [leak()], "resolved": [ends], "changed": [is_pinned], "persisting": [stays]}
    now = pt("agent", "diff", "--base", base, expect=0)
    assert listed(now) == expected
    assert {"field": "recommended_action", "before": "kill", "after": "spare"}.items() < now["changes"][0].items()
    assert listed(pt("agent", "diff", "--base", base, "--compare", plan()["session_id"], expect=0)) == expected


def test_diff_pairs_by_identity_and_keeps_the_bases_selection():
    pid = leak(command=["sh", "-c", "echo; exec sleep 600"])
    base = plan("--patterns", "sleep")["session_id"]
    os.kill(pid, signal.SIGKILL)
    reuse_pid(pid)
    leak()
    assert listed(pt("agent", "diff", "--base", base)) == {
        "new": [],
        "resolved": [pid],
        "changed": [],
        "persisting": [],
    }


def test_diff_of_a_snapshot_stores_no_plan():
    pid = leak()
    base = pt("agent", "snapshot", "--sample", "0.2")["session_id"]
    assert listed(pt("agent", "diff", "--base", base, expect=0))["persisting"] == [pid]
    assert status(base)["state"] == "snapshot"


def test_a_session_goes_through_its_states():
    leak()
    planned = plan()
    session = planned["session_id"]
    apply(planned, "--recommended", "--dry-run", expect=1)
    assert (status(session)["state"], status(session)["kill_recommended"]) == ("planned", 1)
    apply(planned, "--recommended", expect=2)
    applied = status(session)
    assert (applied["state"], applied["successful"], applied["remaining"]) == ("applied", 1, [])
    pt(*applied["next_command"].split()[1:], "--settle", "0", expect=0)
    assert status(session)["state"] == "verified"


def start_slow_apply(session):
    applier = start([PT, "agent", "apply", "--session", session, "--recommended", "--yes", "--grace", "10m"])
    wait_until(lambda: os.path.exists("termed"), "the TERM")
    return applier


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_sessions_tells_a_running_apply_from_an_interrupted_one(number):
    pid = leak(STUBBORN)
    session = plan()["session_id"]
    applier = start_slow_apply(session)
    assert (status(session)["state"], status(session)["resumable"]) == ("running", False)
    applier.send_signal(number)
    applier.wait()
    left = status(session)
    assert (left["state"], left["resumable"]) == ("interrupted", True)
    assert [(each["target"]["pid"], each["started"]) for each in left["remaining"]] == [(pid, True)]
    assert "--resume" in pt("agent", "sessions", "--format", "table").stdout
    assert pt(*left["next_command"].split()[1:], "--dry-run", expect=1)["actions"][0]["target"]["pid"] == pid
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)
    assert pt(*left["next_command"].split()[1:]).code in (0, 2)
    assert (status(session)["state"], status(session)["remaining"]) == ("applied", [])


def test_a_timeout_names_the_session_to_resume():
    leak(STUBBORN)
    Path("named.toml").write_text('grace = "10m"')
    flags = *QUICK, "--recommended", "--yes", "--config", "named.toml", "--timeout", "5m"
    applier = start([PT, "agent", "apply", *flags], text=True, **PIPES)
    wait_until(lambda: os.path.exists("termed"), "the TERM")
    applier.send_signal(signal.SIGALRM)  # as its timer would
    reply = Reply(22, *applier.communicate())
    validate(reply.json, "apply")
    assert applier.returncode == 22
    assert f"--session {reply['session_id']} --resume --config {os.path.abspath('named.toml')}" in reply.stderr
    assert status(reply["session_id"])["state"] == "interrupted"


def test_following_ends_with_the_command():
    pid = leak(STUBBORN)
    session = plan()["session_id"]
    applier = start_slow_apply(session)
    follower = start([PT, "agent", "tail", "--session", session, "--follow"], stdout=subprocess.PIPE, text=True)
    first = read_line(follower.stdout)
    early = pt("agent", "tail", "--session", session, "--verbose", expect=0).stdout.splitlines()
    assert follower.poll() is None
    os.kill(pid, signal.SIGKILL)
    followed = [first, *follower.communicate()[0].splitlines()]
    assert (follower.returncode, applier.wait()) == (0, 2)
    assert followed == pt("agent", "tail", "--session", session, "--follow", expect=0).stdout.splitlines()
    assert len(followed) > len(early)
    for line in followed:
        validate(json.loads(line), "tail")


def test_a_bundle_holds_the_whole_session_and_is_read_without_writing():
    leak(command=[*python("print('ready'); signal.pause()"), "/home/dev/shop"])
    session = pt("clean", *QUICK, "--yes", "--settle", "0", "--format", "json", expect=0)["session_id"]
    made = pt("agent", "export", "--session", session, "--out", "b.tar.gz", expect=0)
    assert (made["contains_host_names"], made["contains_user_names"], made["secrets_masked"]) == (True, True, True)
    assert stat.S_IMODE(os.stat("b.tar.gz").st_mode) == 0o600
    with tarfile.open("b.tar.gz") as archive:
        names = {"manifest.json", "snapshot.json", "plan.json", "results.json", "verification.json", "events.jsonl"}
        assert set(archive.getnames()) == names
    with open_context() as context:
        assert record_of_bundle("b.tar.gz") == record_of_session(context, session)
    before = set(Path("/tmp").rglob("*"))
    seen = pt("bundle", "inspect", "b.tar.gz", "--format", "json", env={"PT_DATA_DIR": "/tmp/new"}, expect=0)
    assert set(Path("/tmp").rglob("*")) == before
    assert (seen["sha256"], seen["summary"]["results"], seen["summary"]["overall_status"]) == (
        made["sha256"],
        1,
        "success",
    )
    assert "user names" in pt("bundle", "create", "--session", session, "--out", "c", expect=0).stdout
    assert Path("c").read_bytes() == Path("b.tar.gz").read_bytes()


def test_bundle_trouble_is_named():
    session = plan()["session_id"]
    assert "Cannot write" in pt("export", "--session", session, "--out", "no/folder", expect=21).stderr
    pt("export", "--session", session, "--out", "b", expect=0)
    Path("b").write_bytes(Path("b").read_bytes()[:-20])
    assert "damaged" in pt("bundle", "inspect", "b", expect=10).stderr
    assert "too large" in pt("bundle", "inspect", "/dev/zero", expect=10).stderr
    assert "Cannot open" in pt("bundle", "inspect", "missing", expect=10).stderr


def test_a_bundle_is_written_into_a_pipe_not_over_it():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    pt("export", "--session", plan()["session_id"], "--out", "pipe", expect=0)
    assert b"manifest.json" in gzip.decompress(os.read(reader, 1 << 16))


def stored_bytes():
    """Everything in the state folder, with the database's compressed values opened."""
    folder = sandbox.HOME / ".local/share/process_triage"
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with contextlib.closing(sqlite3.connect(folder / "state.db")) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}")
            found += [zlib.decompress(value) for row in rows for value in row if isinstance(value, bytes)]
    return b"".join(found).decode(errors="replace")


def test_planted_secrets_appear_nowhere():
    arguments = [
        "--password=PLANTED1",
        "--api-key",
        "PLANTED2",
        "postgres://ann:PLANTED3@db/x",
        "ghp_PLANTED4" + "a" * 30,
    ]
    command = python("print('ready'); signal.pause()", *arguments)
    pid = leak(command=["sh", "-c", 'API_TOKEN=PLANTED5 "$@"; :', "sh", *command], env={"DB_PASSWORD": "PLANTED6"})
    planned = plan("--verbose", "--galaxy-brain", "--include-prose")
    session = ("--session", planned["session_id"])
    replies = [
        planned,
        pt(*QUICK, "--verbose"),
        pt("why", pid, "--verbose", "--format", "json"),
        pt("investigate", "--patterns", "python"),
        pt("keep", pid),
        pt("keep", "--remove", pid),
        pt("agent", "diff", "--base", planned["session_id"], "--verbose"),
        apply(planned, "--recommended", "--verbose", expect=2),
        pt("agent", "verify", *session, "--settle", "0"),
        pt("agent", "tail", *session),
        pt("export", *session, "--out", "bundle", expect=0),
    ]
    outputs = "".join(reply.stdout + reply.stderr for reply in replies)
    for text in (outputs, stored_bytes(), gzip.decompress(Path("bundle").read_bytes()).decode()):
        assert "--password=[REDACTED]" in text
        assert "PLANTED" not in text


def test_a_family_that_is_only_outranked_is_not_resolved():
    small = leak()
    base = plan("--limit", "1")["session_id"]
    large = leak("ballast = b'x' * 50_000_000; print('ready'); signal.pause()")
    for compare in ([], ["--compare", plan("--limit", "1")["session_id"]]):
        found = pt("agent", "diff", "--base", base, *compare, expect=0)
        pids = {kind: [each["pid"] for each in found[kind]] for kind in ("new", "resolved", "persisting")}
        assert pids == {"new": [large], "resolved": [], "persisting": [small]}
