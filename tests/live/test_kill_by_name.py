"""`pt kill NAME`, `--started-by` and `--job-over` on real processes."""

import os
import shlex
import signal
import subprocess

import pytest

import process_triage
from tests.support.cli import BRISK, PT, QUICK, write_config
from tests.support.launchers import ended_claude
from tests.support.mcp_client import connect
from tests.support.processes import alive, leak, orphan, start, state, wait_for_exit, wait_until
from tests.support.terminal import Terminal
from tests.support.warm_cli import plan, pt

SLEEP = ["sleep", "600"]


def kill(*arguments, expect=0):
    return pt("kill", *arguments, *BRISK, "--format", "json", expect=expect)


@pytest.mark.live
def test_a_name_ends_listed_rows_and_nothing_else():
    doubtful, leaked = orphan(SLEEP), leak(command=["sh", "-c", "echo; exec sleep 600"])
    pinned, owned, other = orphan(SLEEP), start(SLEEP).pid, start(SLEEP).pid
    pt("keep", pinned, expect=0)
    assert {each["target"]["pid"] for each in kill("SLEEP", "--dry-run")["actions"]} == {doubtful, leaked}
    reply = kill("sleep", other, "--yes")
    assert [each["outcome"] for each in reply["action_outcomes"]] == ["confirmed_dead"] * 3
    assert [pid for pid in (doubtful, leaked, pinned, owned, other) if alive(pid)] == [pinned, owned]
    os.waitpid(other, 0)  # or it is listed, as a zombie
    assert f"pt why {pinned}" in kill("sleep", "--yes", expect=10)["error"]["recovery_action"]


@pytest.mark.live
def test_the_offered_command_lists_each_folded_family_and_ends_only_those():
    os.mkdir("shop")
    shown, elsewhere = [orphan(SLEEP, cwd="shop") for _ in range(2)], orphan(SLEEP)
    table = pt(*QUICK, "--cwd", "shop", expect=0).stdout
    assert "2x sleep" in table
    offered = shlex.split(table.splitlines()[-1], comments=True)
    terminal = Terminal(*offered[1:], "--settle", "0", env={"NO_COLOR": "1"}).wait_for("Kill 2 families")
    assert sorted(int(line.split()[0]) for line in terminal.text.splitlines() if "review" in line) == shown
    later = orphan(SLEEP, cwd="shop")
    terminal.type("y\n").finish()
    assert [pid for pid in (*shown, elsewhere, later) if alive(pid)] == [elsewhere, later]


@pytest.mark.live
def test_a_session_bounds_a_name_and_a_zombie_is_passed_over():
    zombie, doubtful = start(["sleep", "0"]).pid, orphan(SLEEP)
    wait_until(lambda: state(zombie) == "Z")
    session, later = plan()["session_id"], orphan(SLEEP)
    reply = kill("sleep", "--session", session, "--yes")
    assert [(each["target"]["pid"], each["outcome"]) for each in reply["results"]] == [
        (doubtful, "success"),
        (zombie, "skipped"),
    ]
    assert alive(later)
    os.kill(later, signal.SIGKILL)
    wait_for_exit(later)
    (only_result,) = kill("sleep", "--yes")["results"]
    assert "--action reap" in only_result["warnings"][0]


@pytest.mark.live(root=True)
def test_a_name_reaches_roots_rows_only_with_the_flag():
    pid = orphan(SLEEP)
    refused = kill("sleep", "--yes", expect=4)
    assert (refused["results"][0]["gate"], alive(pid)) == ("not_protected", True)
    assert "--include-root" in refused["error"]["message"]
    offered = shlex.split(pt(*QUICK, expect=0).stdout.splitlines()[-1], comments=True)
    pt(*offered[1:], "--yes", "--settle", "0", expect=0)
    assert not alive(pid)


@pytest.mark.live
def test_a_name_leaves_what_is_too_young_to_be_listed_but_a_pid_does_not():
    old = orphan(SLEEP)
    arguments = ("kill", "--yes", "--settle", "0", "--sample", "0.2")
    assert "--min-age 0" in pt(*arguments, "sleep", "--min-age", "1h", expect=10).stderr
    session = pt("agent", "snapshot", "--sample", "0.2", expect=0)["session_id"]
    write_config('min_age = "1h"')
    assert "--min-age 0" in pt(*arguments, "sleep", "--session", session, expect=10).stderr
    pt(*arguments, old, expect=0)
    assert not alive(old)


@pytest.mark.live
def test_naming_nothing_never_means_everything():
    pid = orphan(SLEEP)
    for arguments in (["--min-age", "0"], [""], ["--started-by", " "], ["sleep", "--goal", "memory=1"]):
        kill(*arguments, "--yes", expect=10)
    assert alive(pid)


@pytest.mark.live
def test_a_launcher_selects_its_rows_in_every_front_end():
    first, second = (orphan(["nohup", *SLEEP], env=ended_claude(name)) for name in ("one", "$(two) 'x'"))
    unmarked = orphan(SLEEP)
    assert {each["pid"] for each in plan("--started-by", "claude")["candidates"]} == {first, second}
    assert [each.pid for each in process_triage.plan(started_by="ONE", min_age=0, sample=0.2).candidates] == [first]
    watched = pt("watch", "--once", *QUICK, "--started-by", "one", "--format", "json", expect=0)
    assert [each["target"]["pid"] for each in watched["changes"]] == [first]
    with connect(warm=True) as server:
        (row,) = server.call("plan", min_age=0, started_by="one")["candidates"]
        assert "job_over" not in server.tools["plan"].input_schema["properties"]
    assert (row["pid"], row["started_by"]["name"], row["started_by"]["state"]) == (first, "claude", "ended")
    assert "claude (session one" in pt("why", first, "--sample", "0.2", expect=0).stdout

    # The offered command goes through a real shell, as it would when pasted.
    table = pt(*QUICK, "--started-by", "$(two) 'x'", expect=0).stdout
    assert "claude ended" in table
    offered = table.splitlines()[-1].strip().removeprefix("pt kill")
    subprocess.run(f"{shlex.quote(PT)} kill --yes --settle 0 {offered}", shell=True, check=True)
    assert [pid for pid in (first, second, unmarked) if alive(pid)] == [first, unmarked]
    kill("--started-by", "claude", "--yes")
    assert [pid for pid in (first, unmarked) if alive(pid)] == [unmarked]


@pytest.mark.live
def test_a_launcher_never_leads_to_a_healthy_owned_process():
    environment = ended_claude("one")
    owned, left = start(SLEEP, env=environment).pid, orphan(SLEEP, env=environment)
    kill("--started-by", "claude", "--yes")
    assert (alive(owned), alive(left)) == (True, False)
    assert "was started by 'claude'" in kill("--started-by", "claude", "--yes", expect=10)["error"]["message"]


@pytest.mark.live
def test_job_over_ends_what_pts_own_ci_job_left_and_no_other_jobs():
    own, other = ({"CI_JOB_ID": number} for number in ("41", "42"))
    mine, theirs = (orphan(SLEEP, env={**os.environ, **job}) for job in (own, other))
    pt("clean", *BRISK, "--yes", env=own, expect=0)
    assert alive(mine)
    pt("clean", *BRISK, "--yes", "--job-over", env=own, expect=0)
    assert (alive(mine), alive(theirs)) == (False, True)
