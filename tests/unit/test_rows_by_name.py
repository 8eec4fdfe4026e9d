"""Which rows a name or a launcher reaches, and the commands that the table offers for them."""

import shlex

import pytest
from msgspec.structs import replace

from process_triage.judge.selection import NO_FILTER, select
from process_triage.model.errors import TriageError
from process_triage.options import Goal, Selection
from process_triage.render.next_commands import next_commands
from process_triage.render.page import Page
from process_triage.workflow.named_rows import find_rows
from tests.support.replies import SESSION_ID, make_candidate, make_plan, started_by


def review(pid, name="sleep"):
    return make_candidate(pid, name=name, action="review")


def with_child(row, name):
    return replace(row, members=(*row.members, replace(row.members[0], pid=row.pid + 1, names=(name,))))


def owned(row, action="kill"):
    return replace(row, evidence=replace(row.evidence, owner="present"), suggested_action=action)


def reached(rows, *names, warn=pytest.fail, **narrowing):
    return [row.pid for row in find_rows(make_plan(*rows), names, replace(NO_FILTER, **narrowing), warn)]


def offers(plan, **page):
    commands = (shlex.split(line, comments=True) for line in next_commands(plan, Page(**page)).splitlines()[1:])
    return [words[2:] for words in commands if words[:2] == ["pt", "kill"]]


@pytest.mark.parametrize(("label", "pids"), [("CLAUDE", [10, 20]), ("Bb", [20]), ("clau", []), ("*", []), ("", [])])
def test_started_by_is_a_whole_name_or_id(label, pids):
    rows = [started_by(review(10), launcher_id=None), started_by(review(20), launcher_id="bB"), review(30)]
    assert [row.pid for row in select(rows, Selection(started_by=label))] == pids


def test_a_name_reaches_members_and_labels_but_no_ancestor_and_nothing_spared():
    rows = [
        make_candidate(10, name="vite"),
        with_child(review(20, "npm"), "vite.js"),
        replace(review(30), ancestor_names=("vite",)),
        make_candidate(40, name="vite", action="spare"),
        replace(review(50, "python"), cmd_short="python -m http.server"),
    ]
    assert reached(rows, "VITE") == [10, 20]
    assert reached(rows, "*.js", "python -m http.server") == [20, 50]
    assert reached(rows, "vite", only="review", max_candidates=1) == [20]


@pytest.mark.parametrize(
    ("name", "pids"),
    [("sh", [10]), ("vite", [30]), ("*vite*", [30, 40]), ("python", [50]), ("python3", [50]), ("job1", [60])],
)
def test_a_name_is_a_whole_word(name, pids):
    programs = ("sh", "ssh", "my_vite-dev", "vitest", "python3.11", "job1", "job12")
    assert reached([review(10 * at, program) for at, program in enumerate(programs, 1)], name) == pids


def test_a_row_too_young_to_be_listed_is_not_reached_and_the_flag_is_named():
    young = started_by(review(20))
    young = replace(young, evidence=replace(young.evidence, age_minutes=0.5))
    warnings = []
    assert reached([review(10), young], "sleep", min_age_s=60, warn=warnings.append) == [10]
    assert warnings == ["Left alone: 1 more family, under 1m old. To reach younger ones, add --min-age 0."]
    with pytest.raises(TriageError, match=r"started by 'claude' is under 1m old.* add --min-age 0"):
        reached([review(10), young], started_by="claude", min_age_s=60)


def test_an_owned_row_is_reached_by_its_own_name_and_not_by_a_healthy_childs():
    rows = [owned(with_child(review(10, "server"), "sleep")), review(20)]
    assert (reached(rows, "sleep"), reached(rows, "server")) == ([20], [10])


@pytest.mark.parametrize(
    ("names", "launcher", "message"),
    [
        (("sleep", "typo"), None, "Nothing that pt lists is named 'typo'. See the list"),
        (("sleep",), "claude", "is named 'sleep' and was started by 'claude'"),
        ((), "codex", "Nothing that pt lists was started by 'codex'"),
        ((), "claude", "is spared, .* pt why 20"),
        (("slee",), None, "Did you mean 'sleep'"),
        (("vite",), None, "is spared, .* pt why 20"),
    ],
)
def test_no_match_is_an_error_with_the_next_step(names, launcher, message):
    rows = [review(10), started_by(make_candidate(20, name="vite", action="spare"))]
    with pytest.raises(TriageError, match=message):
        reached(rows, *names, started_by=launcher)


def test_the_three_largest_groups_get_a_command():
    rows = [review(10, "a"), review(20, "b"), *(review(pid, "node my app.js") for pid in (30, 40))]
    plan = make_plan(*rows, *(started_by(review(pid, f"job{pid}")) for pid in (50, 60, 70)))
    assert offers(plan) == [["--started-by", "claude"], ["node my app.js"], ["a"]]
    assert "pt tui" in next_commands(plan, Page())


@pytest.mark.parametrize("name", ["-9", ":3000", "1", "*", "s?", "a\nb", " a", "\u202e", "é"])
def test_a_name_that_would_mean_something_else_is_offered_by_pid(name):
    assert offers(make_plan(review(10, name)), encoding="ascii") == [["10"]]


def test_a_filtered_view_of_a_stored_plan_offers_only_pids():
    plan = make_plan(review(10), review(20))
    assert offers(replace(plan, candidates=plan.candidates[:1])) == [["10"]]


def test_shell_syntax_in_a_name_is_quoted():
    name = "$(reboot); it's #1"
    assert offers(make_plan(review(10, name), started_by(review(20), name))) == [[name], ["--started-by", name]]


def test_an_offer_takes_along_nothing_that_is_still_at_work():
    living = started_by(review(20, "tsc"), state="running", launcher_id="other")
    assert offers(make_plan(started_by(review(10)), living)) == [["--started-by", "5f0c-77ab"], ["tsc"]]
    assert offers(make_plan(review(10, "node"), owned(review(20, "node"), "pause"))) == [
        ["10"],
        ["20", "--action", "pause"],
    ]


@pytest.mark.parametrize(
    ("selection", "too_young", "words"),
    [
        (Selection(cwd="/a b", job_over=True), 0, ["--started-by", "claude", "--cwd", "/a b", "--job-over"]),
        (Selection(started_by="5f0c-77ab"), 0, ["--started-by", "5f0c-77ab"]),
        (Selection(), 1, ["--started-by", "claude"]),
        (Selection(min_age_s=600), 1, ["--started-by", "claude", "--min-age", "600"]),
        (Selection(max_candidates=1), 0, ["--started-by", "claude", "--session", SESSION_ID]),
        (Selection(goal=Goal(1)), 0, ["--started-by", "claude", "--session", SESSION_ID]),
    ],
)
def test_an_offer_reaches_no_more_than_was_shown(selection, too_young, words):
    plan = make_plan(started_by(review(10)), selection=selection)
    assert offers(replace(plan, summary=replace(plan.summary, too_young=too_young))) == [words]
