"""Whether a launcher counts as ended, when one fact of a recorded scene is changed."""

import pytest
from msgspec.structs import replace

from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.model.snapshot import LauncherFiles
from tests.zoo import recordings


class Scene(recordings.RecordedScene):
    def __init__(self, name):
        super().__init__(name)
        self.environment = self.snapshot.identities[self.top.pid].environment

    def add_process(self, pid, name, *, is_older, uid=1000):
        born = self.top.start_stamp + (-1 if is_older else 1)
        process = replace(self.top, pid=pid, ppid=2, pgid=pid, sid=pid, comm=name, start_stamp=born)
        self.change(processes=[*self.snapshot.processes, process])
        self.change_identity(pid, uid=uid, argv=(name,), environment={})

    def verdict(self):
        judgement = Judgement(self.view())
        row = candidate_of(recordings.assessment_of(judgement, self.members))
        return row.started_by and row.started_by.state, row.recommended_action


@pytest.fixture
def claudes():
    return Scene("dead_agents_dev_server")


@pytest.fixture
def geminis():
    return Scene("dev_server_older_than_every_agent_of_its_kind")


@pytest.mark.parametrize(
    ("name", "is_older", "expected"),
    [
        ("claude", True, ("running", "spare")),
        ("claude.exe", True, ("running", "spare")),
        ("claude", False, ("ended", "kill")),
        ("nginx", True, ("ended", "kill")),
        ("my-own-build", True, ("unknown", "review")),
    ],
)
def test_the_holder_of_its_pid_must_be_old_enough_and_of_its_kind(claudes, name, is_older, expected):
    claudes.add_process(int(claudes.environment["CLAUDE_PID"]), name, is_older=is_older)
    assert claudes.verdict() == expected


@pytest.mark.parametrize(("owns_its_pid", "expected"), [(True, ("running", "spare")), (False, ("ended", "kill"))])
def test_the_session_file_settles_who_holds_the_pid(claudes, owns_its_pid, expected):
    claudes.add_process(int(claudes.environment["CLAUDE_PID"]), "my-own-build", is_older=True)
    claudes.change(launcher_files={claudes.top.pid: {"claude": LauncherFiles(owns_its_pid, handed_on=False)}})
    assert claudes.verdict() == expected


def test_another_users_agent_of_its_kind_spares_it(geminis):
    assert geminis.verdict() == ("ended", "kill")
    geminis.add_process(900_000, "gemini", is_older=True, uid=0)
    assert geminis.verdict() == ("running", "spare")


@pytest.mark.parametrize(("is_nearby", "expected"), [(True, ("unknown", "review")), (False, ("ended", "kill"))])
def test_a_younger_agent_may_have_resumed_a_session_of_its_project(geminis, is_nearby, expected):
    geminis.add_process(900_000, "gemini", is_older=False)
    folder = geminis.snapshot.identities[geminis.top.pid].cwd if is_nearby else "/srv/other"
    geminis.change_identity(900_000, argv=("gemini", "--resume"), cwd=folder)
    assert geminis.verdict() == expected


def test_a_search_that_was_cut_short_proves_no_end(geminis):
    geminis.change(launchers_sought=())
    assert geminis.verdict() == ("unknown", "review")


def test_hidden_processes_prove_no_end(claudes):
    claudes.change(machine=replace(claudes.snapshot.machine, hides_other_users=True))
    assert claudes.verdict() == ("unknown", "review")


def test_a_launcher_outside_the_container_is_unknown(claudes):
    claudes.change_identity(1, environment=claudes.environment)
    assert claudes.verdict() == ("unknown", "review")


def test_a_pid_from_an_inner_namespace_is_looked_up_there(claudes):
    claudes.change_identity(claudes.top.pid, inner_pids=(7,))
    claudes.add_process(900_000, "claude", is_older=True)
    claudes.change_identity(900_000, inner_pids=(int(claudes.environment["CLAUDE_PID"]),))
    assert claudes.verdict() == ("running", "spare")


@pytest.mark.parametrize(("older_by_s", "expected"), [(1, ("ended", "kill")), (600, (None, "review"))])
def test_what_the_agents_daemon_started_later_is_not_the_agents(claudes, older_by_s, expected):
    born = {"start_stamp": claudes.top.start_stamp - 1, "started_uptime_s": claudes.top.started_uptime_s - older_by_s}
    daemon = replace(claudes.top, pid=900_000, ignored_signals=1, **born)  # as nohup leaves it
    claudes.change(processes=[*claudes.snapshot.processes, daemon])
    claudes.change_identity(daemon.pid, argv=("deployd",), environment=claudes.environment)
    assert claudes.verdict() == expected


def test_a_persons_terminal_in_cursor_is_no_launcher(claudes):
    claudes.change_identity(claudes.top.pid, environment={"CURSOR_TRACE_ID": "1"})
    assert claudes.verdict() == (None, "review")
