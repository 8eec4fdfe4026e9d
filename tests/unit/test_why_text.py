"""The text of `pt why` and `pt investigate`: the answer comes first, fits the screen, and is escaped."""

from typing import get_args

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import asdict, replace

from process_triage.model import introspection as model
from process_triage.model.replies import make_stamp
from process_triage.render.diagnosis import STATE_WORDS, findings_text
from process_triage.render.explanation import why_text
from process_triage.render.page import Page
from tests.support.replies import make_candidate, started_by

LONG_COMMAND = "pt agent apply --pids 4242 --action resume --yes --format json --max-tokens 900"
IDLE = model.Diagnosis("idle", "make (PID 4242) is idle.", ("It used no CPU.",), None, (), "none")
STUCK = model.Diagnosis(
    "waiting_on_lock",
    "make (PID 4242) waits for a lock.",
    ("It sleeps in flock.",),
    9,
    ("Look at the holder: pt why 9", f"Let it go on: {LONG_COMMAND}"),
    "high",
    links=(model.Link(4242, "make", "waits for git"), model.Link(8, "git", "waits"), model.Link(9, "vim", "is idle")),
    stuck_for_s=200,
    unseen=("Other users' processes.",),
)
OWNED = replace(make_candidate(name="make", reason="owned", action="spare"), classification="useful")


def report(diagnosis, pid=4242, name="make", **changes):
    fields = dict.fromkeys(("start_id", "stdout_unavailable", "stderr_tail", "stderr_source"))
    vitals = model.Vitals(pid, "sleeping", "2026-03-01T09:15:00Z", 0.0, 5.0, 3, 0)
    fields |= {"stdout_tail": "last words", "stdout_source": "file log", "error_counts": {}, "error_signals": {}}
    return model.Introspection(pid=pid, cmd_short=name, snapshot=vitals, diagnosis=diagnosis, **fields | changes)


def why(candidates, reports, holders=(), **page):
    reply = model.Why(
        **make_stamp("why", None, 1772356500, "laptop"),
        candidates=candidates,
        candidate=candidates[0],
        holders=holders,
        introspections=reports,
        diagnosis=reports[0].diagnosis,
    )
    return why_text(reply, Page(**page))


def test_every_state_has_words():
    assert set(STATE_WORDS) == set(get_args(model.State))


def test_a_stuck_process_leads_with_its_diagnosis():
    stacks = (model.Stack(8, "worker", ("run (job.py:3)",), alike=4, pids=(8, 9)),)
    text = why([OWNED], [report(STUCK, stacks=stacks)])
    assert text.splitlines()[:6] == [
        "PID 4242, make: waiting for a lock for at least 3m (high severity)",
        STUCK.summary,
        "",
        "  4242 make waits for git",
        "  └─ 8 git waits",
        "     └─ 9 vim is idle",
    ]
    parts = "Evidence:", "Not seen:", "Next:", "last words", "4 threads in PIDs 8 and 9", "Process:", "Verdict: spare"
    assert sorted(parts, key=text.index) == list(parts)
    assert "pt kill" not in text and "99." not in text
    assert [line.strip() for line in text.splitlines() if len(line) > 80] == [LONG_COMMAND]
    assert "`- 8 git" in why([OWNED], [report(STUCK)], encoding="ascii")


def test_a_healthy_process_has_a_verdict_of_one_line_and_no_chain():
    alone = replace(IDLE, links=STUCK.links[:1])
    lines = why([OWNED], [report(alone)]).splitlines()
    assert (lines[0], lines[-2:]) == ("PID 4242, make: idle", ["", "Verdict: spare. make is owned."])
    assert not any("waits for git" in line for line in lines)
    assert "claude (session 5f0c-77ab" in why([started_by(OWNED)], [report(IDLE)])


@pytest.mark.parametrize("action", ["kill", "review"])
def test_a_leak_leads_with_its_verdict_unless_it_is_badly_stuck(action):
    leak = make_candidate(name="make", action=action)
    idle, stuck = (why([leak], [report(diagnosis)]) for diagnosis in (IDLE, STUCK))
    assert idle.startswith(f"PID 4242, make: {action}\n") and "Diagnosis: idle" in idle
    assert stuck.startswith("PID 4242, make: waiting") and f"Verdict: {action}" in stuck
    assert "pt kill 4242" in idle and "pt kill 4242" in stuck


def test_holders_take_one_line_and_the_worst_off_comes_first():
    holders = [model.Holding(pid, "listens on :3000") for pid in range(4242, 4272)]
    other = replace(make_candidate(4250, action="spare"), classification="useful")
    lines = why([OWNED, other], [report(IDLE), report(STUCK, pid=4250)], holders).splitlines()
    assert lines[0].startswith("PID 4250, make: waiting")
    assert lines[2] == "Each of PIDs 4242, 4243, 4244, 4245 and 26 more listens on :3000."
    assert lines[-2:] == ["PID 4242, make: idle", IDLE.summary] and sum(":3000" in line for line in lines) == 1


def test_a_finding_folds_those_who_wait_and_gives_one_step():
    behind = (*(model.Link(pid, "psql", "waits") for pid in range(10, 40)), model.Link(50, "cron", "waits"))
    finding = model.Finding(**asdict(report(STUCK)), found_as="stuck", waiting_behind=behind)
    assert findings_text([finding], Page(100)).splitlines()[1:5] == [
        f"  {STUCK.summary}",
        "  31 processes wait behind it: psql (PIDs 10, 11, 12, 13 and 26 more); cron (PID 50).",
        "  Next: Look at the holder: pt why 9",
        "",
    ]


@pytest.mark.parametrize("is_markdown", [False, True])
def test_text_from_a_process_cannot_act(is_markdown):
    bad = "\x1b[2J\n```\n# <img src=x> [a](http://b)"
    links = (model.Link(1, bad, bad),) * 2
    diagnosis = model.Diagnosis("deadlocked", bad, (bad,), None, (bad, f"{bad}."), "high", links=links, unseen=(bad,))
    stacks = (model.Stack(1, bad, (bad,)),)
    found = report(diagnosis, name=bad, stdout_tail=bad, stdout_source=bad, stacks=stacks, stacks_unavailable=bad)
    finding = model.Finding(**asdict(found), found_as="stuck", waiting_behind=links, plan_rationale=bad)
    for text in (
        why([make_candidate(name=bad)], [found], [model.Holding(1, bad)], is_markdown=is_markdown),
        findings_text([finding], Page(is_markdown=is_markdown)),
    ):
        assert text.replace("\n", "").isprintable()
        if is_markdown:
            html = MarkdownIt().render(text)
            assert html.startswith("<h3>PID 4242") and not any(tag in html for tag in ("<img", "<a ", "<h1"))
