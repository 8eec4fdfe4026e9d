"""What a report says, and that text from a process stays text in it."""

import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from process_triage.model import outcomes
from process_triage.model.bundle import SessionRecord
from process_triage.model.candidate import Member, target_of
from process_triage.model.errors import TriageError
from process_triage.model.replies import Event, make_stamp
from process_triage.render.family import MOST_TREE_LINES, likelihood, process_tree
from process_triage.render.report import MOST_BARS, compose_report, memory_bars
from process_triage.render.text import printable
from process_triage.workflow.report import render_report, write_report
from tests.support.replies import SESSION_ID, make_candidate, make_plan

STAMP = make_stamp("apply", SESSION_ID, 1772356500, "laptop")
PIECES = [
    *"|\\`*_[]()<>&#~!-\n\r\t\x1b\u202e a",
    *("```", "<script>", "</pre>", "&lt;", "[a](b)", "http://a.example", "www.a.example", "{{ 1 }}", "\n# ", "---"),
]
hostile_names = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: f"a{''.join(pieces)}z")


def result_of(family, action="kill", warnings=()):
    verification = outcomes.Verification(True, None, 312.0)
    return outcomes.Result(target_of(family), action, "success", 5, warnings, None, None, verification)


def verified_as(family, outcome, action="kill"):
    found = outcomes.ActionOutcome(target_of(family), action, outcome, 5, outcomes.ResourcesFreed(312.0, (3000,)))
    status = outcomes.VerificationStatus("", "", "success")
    summary = outcomes.ResourceSummary(312.0, 312.0)
    return outcomes.Verified(**STAMP, verification=status, action_outcomes=(found,), resource_summary=summary)


def record_of(*families, results=(), host="laptop", **more):
    applied = outcomes.Applied(**STAMP, dry_run=False, results=results, summary=outcomes.ApplySummary(0, 0, 0, 0, 0))
    return SessionRecord(SESSION_ID, host, STAMP["generated_at"], plan=make_plan(*families), applied=applied, **more)


def record_full_of(text):
    family = make_candidate(name=text, cwd=f"/{text}", reason=text)
    event = Event(**STAMP, event=text, details={text: text})
    return record_of(family, results=(result_of(family, warnings=(text,)),), host=text, events=(event,))


def parsed_markdown(text):
    tokens = MarkdownIt("gfm-like").parse(render_report(record_full_of(text), "md").decode())
    return [inner for token in tokens for inner in token.children or [token]]


@settings(max_examples=40)
@given(hostile_names)
def test_hostile_text_changes_nothing_of_the_markdowns_structure(name):
    tokens = parsed_markdown(name)
    assert [token.type for token in tokens] == [token.type for token in parsed_markdown("plain")]
    assert [token.content for token in tokens].count(printable(name)) >= 4  # whole cells


@settings(max_examples=40)
@given(hostile_names)
def test_hostile_text_adds_no_html(name):
    page, plain = (render_report(record_full_of(text), "html").decode() for text in (name, "plain"))
    assert [page.count(mark) for mark in '<>"\n'] == [plain.count(mark) for mark in '<>"\n']
    assert f"<code>{printable(name)} --watch</code>" in html.unescape(page)


def test_a_kill_is_not_called_gone_until_it_is_verified():
    family = make_candidate()
    record = record_of(family, results=(result_of(family),))
    report = compose_report(record)
    assert report.actions[0][1].word == "unverified" and "pt agent verify" in report.warnings[0]
    for outcome, word, worked in (("confirmed_dead", "gone", "1 of 1"), ("respawned", "came back", "0 of 1")):
        report = compose_report(replace(record, verified=verified_as(family, outcome)))
        assert report.actions[0][1].word == word and (worked, "actions worked") in report.figures


def test_a_verification_speaks_only_of_the_last_action():
    family = make_candidate()
    results = (result_of(family, "pause"), result_of(family))
    report = compose_report(record_of(family, results=results, verified=verified_as(family, "confirmed_dead")))
    assert [status.word for _, status in report.actions] == ["done", "gone"]
    assert report.warnings == []


def test_the_chart_sums_the_small_families_and_leaves_out_the_unmeasured():
    def sized(pid, memory_mb):
        family = make_candidate(pid)
        return replace(family, blast_radius=replace(family.blast_radius, memory_mb=memory_mb))

    bars = memory_bars([sized(1, None), sized(2, 0.0), *(sized(pid, 10.0) for pid in range(3, 23)), sized(99, 400.0)])
    assert len(bars) == MOST_BARS
    assert bars[0] == (99, "node server.js", "kill", "400 MB", 100)
    assert bars[-1] == (None, "10 smaller families", "", "100 MB", 25)


def test_long_markdown_lists_every_family_and_says_what_it_left_out():
    markdown = render_report(record_of(*map(make_candidate, range(100, 130))), "md").decode()
    assert "| 129 |" in markdown and markdown.count("### ") == 25 and "other 5 families" in markdown


def test_a_bundles_session_id_cannot_choose_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TriageError):
        write_report(replace(record_of(), session_id="../index"), "html")


def members(*pairs):
    return [Member(pid, f"b:1:{pid}", ppid, 1000, None, "job", "job", ()) for pid, ppid in pairs]


def test_a_tree_puts_children_under_their_parents_and_siblings_at_the_root():
    branches, more = process_tree(members((10, 1), (11, 10), (20, 1), (12, 10), (13, 11)))
    assert [f"{guide}{member.pid}" for guide, member in branches] == ["10", "├─ 11", "│  └─ 13", "└─ 12", "20"]
    assert more == 0


def test_a_very_deep_tree_is_cut_and_counted():
    branches, more = process_tree(members(*((pid, pid - 1) for pid in range(2, 5002))))
    assert (len(branches), more) == (MOST_TREE_LINES, 5000 - MOST_TREE_LINES)
    assert max(len(guide) for guide, _ in branches) < 40


def test_a_probability_is_never_rounded_up_to_certainty():
    family = make_candidate()
    assert likelihood(replace(family, posterior=replace(family.posterior, abandoned=0.99999))) == "abandoned (99.9%)"
