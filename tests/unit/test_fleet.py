"""Reading hosts' answers, quoting, and the fleet-wide allowance."""

import json
import shlex

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from process_triage.fleet import allowance
from process_triage.fleet.answers import Answer, read_answer
from process_triage.fleet.transport import RemoteOutput, _Events, shell_command
from process_triage.model.candidate import Target
from process_triage.model.errors import ErrorCode, TriageError, problem
from process_triage.model.fleet import FleetSession, HostAccess, HostRecord, PlannedKill
from process_triage.model.outcomes import Applied, ApplySummary, Result, Verification
from process_triage.model.replies import Envelope, make_stamp
from process_triage.store.fleet_sessions import FleetSessions

STAMP = make_stamp("apply", "pt-20260301-091500-abcd", 0, "build1")


def applied(*results):
    return Applied(**STAMP, dry_run=False, results=results, summary=ApplySummary(len(results), 0, 0, 0, 0))


def result(target, fate):
    outcome = {"killed": "success", "failed": "failed"}.get(fate, "skipped")
    gate = "fdr_budget" if fate == "refused" else None
    return Result(target, "kill", outcome, 0, (), gate, None, Verification(fate in ("killed", "gone"), None, None))


def session_with(*sizes):
    hosts = {
        f"h{host}": HostRecord("ok", kills=[PlannedKill(Target(pid, f"b{host}:1:{pid}", "x")) for pid in range(size)])
        for host, size in enumerate(sizes)
    }
    return FleetSession(STAMP["session_id"], 0, HostAccess(("a,",), "/"), hosts)


@pytest.mark.parametrize("exit_code", [0, 1, 2, 3, 4])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_reply_among_login_noise_is_an_answer(exit_code, indent):
    text = json.dumps(msgspec.to_builtins(applied()), indent=indent)
    stdout = f'Welcome!\n{{"motd": 1}}\n{text}\npt: a warning\n{{\n'.replace("\n", "\r\n")
    assert read_answer(RemoteOutput("exited", exit_code, stdout), Applied) == Answer("ok", applied())


@pytest.mark.parametrize(
    ("exit_code", "stdout", "code", "may_have_acted"),
    [
        (127, "sh: 1: pt: not found", "CAPABILITY_MISSING", False),
        (0, "", "IO_ERROR", True),
        (1, '{"schema_version": "1.0.0", "results": [', "IO_ERROR", True),
        (1, '{"a":' * 100_000, "IO_ERROR", True),
        (1, '{"schema_version": "2.0.0"}', "VERSION_MISMATCH", True),
        (1, '{"schema_version": "1.0.0", "results": 5, "error": []}', "VERSION_MISMATCH", True),
        (1, '{"schema_version": "\\ud800"}', "IO_ERROR", True),
    ],
    ids=range(7),
)
def test_anything_else_fails_that_host(exit_code, stdout, code, may_have_acted):
    answer = read_answer(RemoteOutput("exited", exit_code, stdout), Applied)
    assert (answer.status, answer.error.code, answer.may_have_acted) == ("failed", code, may_have_acted)


def test_a_hosts_own_error_is_passed_on():
    reply = Envelope(**STAMP, error=problem(ErrorCode.LOCK_HELD, "Another apply is running.", "Wait."))
    answer = read_answer(RemoteOutput("exited", 14, msgspec.json.encode(reply).decode()), Applied)
    assert answer == Answer("failed", None, reply.error, may_have_acted=False)


def test_what_a_host_said_is_masked_short_and_inert():
    said = "\x1b[2J --password=hunter2 " + "x" * 10_000
    message = read_answer(RemoteOutput("exited", 1, said), Applied).error.message
    assert message.isprintable()
    assert "hunter2" not in message
    assert len(message) < 400


@pytest.mark.parametrize(
    ("reason", "may_have_acted"),
    [("ssh: connect to host a port 22: Connection refused", False), ("Shared connection to a closed.", True)],
)
def test_only_a_connection_that_never_opened_is_known_to_have_done_nothing(reason, may_have_acted):
    answer = read_answer(
        RemoteOutput("unreachable", stderr=f"Failed to connect to the host via ssh: {reason}"), Applied
    )
    assert (answer.status, answer.may_have_acted) == ("unreachable", may_have_acted)


def test_a_host_that_left_the_inventory_did_nothing():
    answer = read_answer(RemoteOutput("unlisted", stderr="Any words."), Applied)
    assert (answer.status, answer.may_have_acted) == ("unreachable", False)


@given(st.text())
def test_no_output_raises(text):
    assert read_answer(RemoteOutput("exited", 1, "{" + text), Applied).status == "failed"


@given(st.lists(st.text()))
def test_arguments_survive_the_shell(arguments):
    assert shlex.split(shell_command("/opt/my tools/pt", arguments)) == ["/opt/my tools/pt", *arguments, "</dev/null"]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5), st.integers(0, 8), st.data())
def test_the_limit_holds_over_any_runs_and_lost_answers(sizes, max_kills, data):
    session, signalled, dead = session_with(*sizes), set(), set()
    for _ in range(4):
        for host, depth in allowance.share_out(session, session.hosts, max_kills).items():
            record, results = session.hosts[host], []
            fresh = allowance.reserve(record, depth)
            for kill in record.kills[:depth]:
                fates = ["gone"] if kill.target in dead else ["killed", "failed", "refused", "gone"]
                fate = data.draw(st.sampled_from(fates))
                signalled |= {kill.target} if fate in ("killed", "failed") else set()
                dead |= {kill.target} if fate in ("killed", "gone") else set()
                results.append(result(kill.target, fate))
            is_lost = data.draw(st.booleans())
            allowance.settle(record, fresh, Answer("failed") if is_lost else Answer("ok", applied(*results)))
        assert len(signalled) <= allowance.counted(session) <= max_kills


def test_a_refused_or_vanished_kill_is_given_back():
    session = session_with(2, 2)
    assert allowance.share_out(session, session.hosts, 2) == {"h0": 2}
    record = session.hosts["h0"]
    reply = applied(result(record.kills[0].target, "refused"), result(record.kills[1].target, "gone"))
    allowance.settle(record, allowance.reserve(record, 2), Answer("ok", reply))
    assert allowance.share_out(session, ["h1"], 2) == {"h1": 2}


def test_stored_sessions_are_private_versioned_locked_and_expire(tmp_path, monkeypatch):
    def refusal(call):
        with pytest.raises(TriageError) as raised:
            call(session.session_id)
        return raised.value.problem.code

    monkeypatch.setenv("PT_DATA_DIR", str(tmp_path / "state"))
    sessions, session = FleetSessions(retention_days=1e6), session_with(1)
    assert refusal(sessions.load) == "SESSION_NOT_FOUND"
    sessions.save(session)
    assert sessions.load(session.session_id) == session
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    with sessions.sole_apply(session.session_id):
        assert refusal(lambda name: sessions.sole_apply(name).__enter__()) == "LOCK_HELD"
    assert refusal(FleetSessions(retention_days=1).load) == "SESSION_EXPIRED"
    session.format_version += 1
    sessions.save(session)
    assert refusal(sessions.load) == "VERSION_MISMATCH"
    FleetSessions(retention_days=-1).prune()
    assert refusal(sessions.load) == "SESSION_NOT_FOUND"


def test_a_slow_host_is_a_timeout_in_the_words_of_ansible_core_2_17():
    said = "The ansible.builtin.raw action failed to execute in the expected time frame (10) and was terminated"
    events = _Events()
    events.take({"event": "runner_on_failed", "event_data": {"host": "slow", "res": {"failed": True, "msg": said}}})
    assert read_answer(events.output_of("slow"), Applied).error.code == ErrorCode.TIMEOUT
