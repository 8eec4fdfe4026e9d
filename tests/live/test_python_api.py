import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import process_triage
from process_triage import ErrorCode, ExitCode, TriageError
from tests.support import cli, processes, sandbox
from tests.support.processes import alive

pytestmark = pytest.mark.live
QUICK = {"min_age": 0, "sample": "200ms"}


def test_plan_explain_preview_apply_and_verify():
    leak = processes.leak()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    plan = process_triage.plan(**QUICK)
    assert (plan.exit_code, plan.recommended.preselected_pids) == (ExitCode.OK_CANDIDATES, (leak,))
    assert process_triage.plan(session=plan.session_id, only="review").candidates == ()
    assert process_triage.explain(leak, session=plan).candidate.derivation.decision.action == "kill"

    preview = process_triage.apply(session=plan, recommended=True, dry_run=True, yes=True)
    assert [action.target.pid for action in preview.actions] == [leak] and alive(leak)

    events = []
    applied = process_triage.apply(session=plan, recommended=True, yes=True, grace=1, on_event=events.append)
    assert applied.exit_code == ExitCode.OK_APPLIED and not alive(leak)
    assert {event.session_id for event in events} == {plan.session_id}
    assert [each.outcome for each in process_triage.verify(plan, settle=0).action_outcomes] == ["confirmed_dead"]
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)] == handlers


def test_the_command_shares_its_sessions_and_its_fields():
    processes.leak()
    plan = process_triage.plan(**QUICK)
    printed = cli.pt("agent", "plan", "--session", plan.session_id, "--verbose", "--galaxy-brain")
    assert printed["candidates"] == msgspec.json.decode(msgspec.json.encode(plan.candidates))


def test_a_refusal_is_in_the_reply_and_narrowing_never_widens():
    first, second = processes.leak(), processes.leak()
    plan = process_triage.plan(**QUICK)
    assert process_triage.apply(session=plan, recommended=True, only_targets=[], yes=True).summary.total == 0
    assert process_triage.apply(session=plan, recommended=True, patterns="nothing", yes=True).summary.total == 0
    refused = process_triage.apply(session=plan, pids=[first], max_blast_radius="1KB", yes=True)
    assert (refused.exit_code, refused.results[0].gate) == (ExitCode.ERR_BLOCKED, "blast_radius_limit")
    start_id = next(candidate.start_id for candidate in plan.candidates if candidate.pid == second)
    process_triage.apply(session=plan, recommended=True, only_targets=start_id, yes=True)
    assert alive(first) and not alive(second)


def test_a_goal_narrows_a_stored_plan():
    server, _ = processes.homeless_server(3000), processes.leak()
    plan = process_triage.plan(**QUICK)
    assert [each.pid for each in process_triage.plan(session=plan, goal="port=3000").candidates] == [server]
    assert process_triage.plan(session=plan, goal="memory=1TB").exit_code == ExitCode.ERR_GOAL_UNREACHABLE


def test_it_works_from_any_thread_and_without_a_session():
    child = processes.start(["sleep", "600"])
    with ThreadPoolExecutor() as pool:
        applied = pool.submit(process_triage.apply, pids=child.pid, action="pause", yes=True, **QUICK).result()
    assert applied.summary.successful == 1 and processes.state(child.pid) == "T"


def test_a_run_that_the_caller_broke_off_can_be_resumed():
    leak = processes.leak()
    plan = process_triage.plan(**QUICK)

    def give_up(event):
        if event.details.get("pid") == leak:
            raise RuntimeError("the caller's own bug")

    with pytest.raises(RuntimeError):
        process_triage.apply(session=plan, recommended=True, yes=True, on_event=give_up)
    assert process_triage.apply(session=plan, resume=True).error is None
    assert not alive(leak)


def test_bad_arguments_raise_before_anything_is_signalled():
    leak = processes.leak()
    plan = process_triage.plan(**QUICK)
    for arguments, advice in [
        ({"yes": False}, "yes=True"),
        ({"yes": "no"}, "True or False"),
        ({"recommended": False}, "No target"),
        ({"recommended": False, "pids": leak, "only_targets": []}, "recommended=True"),
        ({"dryrun": True}, "Did you mean dry_run?"),
        ({"max_kill": 0}, "Did you mean max_kills?"),
        ({"pids": [True]}, "whole number"),
        ({"action": "nuke"}, "pause"),
        ({"session": ""}, "empty"),
        ({"session": None, "resume": True}, "needs a session"),
        ({"config": sandbox.HOME / "missing.toml"}, "missing.toml"),
    ]:
        with pytest.raises(TriageError) as raised:
            process_triage.apply(**{"session": plan, "recommended": True, "yes": True, **arguments})
        assert raised.value.problem.code == ErrorCode.INVALID_ARGUMENTS
        assert advice in str(raised.value)
    assert alive(leak)


def test_the_descriptor_fits_its_function():
    child = processes.start(["sleep", "600"])
    arguments = {"pid": child.pid, "lines": 5}
    assert set(arguments) == set(process_triage.TOOL_DESCRIPTOR["input_schema"]["properties"])
    assert process_triage.local_process_introspect(**arguments)["snapshot"]["pid"] == child.pid


def test_a_type_checker_sees_the_api():
    program = sandbox.HOME / "caller.py"
    program.write_text(
        "import process_triage as pt\n"
        "chance: float = pt.plan(min_age='1h').candidates[0].posterior.abandoned\n"
        "pt.apply(recommended=True, yes=True, max_risk='tiny')\n"
        "pt.aply()\n"
    )
    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", program.name], capture_output=True, text=True)
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3", "4"], done.stdout


def test_neither_resume_nor_a_keyword_widens_what_a_session_reaches():
    leak = processes.leak()
    never_applied = process_triage.plan(**QUICK)
    assert process_triage.apply(session=never_applied, recommended=True, resume=True, yes=True).summary.total == 0
    unplanned = cli.pt("agent", "snapshot", "--sample", "0.2")["session_id"]
    assert process_triage.apply(session=unplanned, recommended=True, min_age=0, yes=True).summary.total == 0
    assert alive(leak)
