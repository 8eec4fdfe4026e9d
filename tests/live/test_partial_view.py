"""A view of part of a machine never passes for a clean machine. Every live test runs in such a view."""

import pytest

from process_triage.fleet.transport import RemoteOutput
from process_triage.fleet.verbs import merge_plans
from process_triage.model.replies import make_stamp
from process_triage.render.fleet import fleet_plan_text
from process_triage.render.page import Page
from tests.support import sandbox
from tests.support.cli import PT, QUICK
from tests.support.processes import PIPES, orphan, read_line, start
from tests.support.warm_cli import plan, pt

pytestmark = pytest.mark.live
OUTSIDE = "cannot see the processes outside"


def said(*arguments, **options):
    reply = pt(*arguments, *QUICK, expect=0, **options)
    assert reply.stderr == ""
    return " ".join(reply.stdout.split())


def test_every_empty_answer_says_that_it_covers_only_the_sandbox():
    for arguments in ([], ["--format", "md"], ["clean", "--yes"]):
        assert said(*arguments).endswith("processes; pt sees only this sandbox or container."), arguments
    assert OUTSIDE in said("report", "--format", "md")
    assert said("check") == "OK: 0 to kill, 0 to review, seeing only this sandbox or container"
    assert "only this sandbox" in pt("kill", "vite", "--yes", *QUICK, expect=10).stderr
    assert OUTSIDE in pt(*QUICK, "--fields", "pid", "--format", "table", expect=0).stderr

    planned = plan("--include-prose", expect=0)
    assert (planned["summary"]["sandboxed"], planned["summary"]["other_users_hidden"]) == (True, False)
    assert OUTSIDE in planned["prose_summary"]["executive"]
    stored = pt("agent", "plan", "--session", planned["session_id"], expect=0)
    cleaned = pt("clean", "--yes", *QUICK, "--format", "json", expect=0)
    for reply in (planned, stored, cleaned):
        (warning,) = reply["warnings"]
        assert OUTSIDE in warning

    checks = {each["name"]: each for each in pt("agent", "capabilities", expect=0)["capabilities"]}
    assert (checks["pid_namespace"]["status"], bool(checks["pid_namespace"]["remedy"])) == ("limited", True)


def test_a_plan_with_findings_keeps_the_fact_and_drops_the_warning():
    orphan(["sleep", "600"])
    planned = plan(expect=1)
    assert (planned["summary"]["sandboxed"], planned["warnings"]) == (True, [])
    assert "sandbox" not in said()


def test_a_list_of_only_spared_rows_says_so_too():
    pt("keep", orphan(["sleep", "600"]), expect=0)
    assert OUTSIDE in said()


def test_hidden_users_are_named_too():
    sandbox.as_admin(sandbox.mount, "proc", "/proc", "proc", 0, "hidepid=2")
    planned = plan(expect=0)
    assert planned["summary"]["other_users_hidden"] is True
    assert "run pt as root" in planned["warnings"][1]
    assert "only this user" in said()
    assert "only this user" in said("check")


def test_a_watch_says_so_as_it_starts():
    watcher = start([PT, "watch", *QUICK], **PIPES)
    assert OUTSIDE in read_line(watcher.stderr)


def test_a_fleet_plan_names_the_hosts_that_were_seen_in_part():
    outputs = {"build1": RemoteOutput("exited", 0, plan(expect=0).stdout)}
    merged = merge_plans(make_stamp("fleet-plan", None, 0, "laptop"), outputs)
    assert "could not see every process on build1" in " ".join(fleet_plan_text(merged, Page()).split())
