"""A family's launcher, wherever a family is shown; and the folding of like rows."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from process_triage.mcp.tools import question, tool_result
from process_triage.render.explanation import candidate_text
from process_triage.render.page import Page
from process_triage.render.prose import prose_summary
from process_triage.render.shaping import Shape, render_json
from process_triage.render.table import candidates_table, plan_text
from process_triage.tui.table import WHY, arrange, column_widths
from process_triage.workflow.report import render_report
from tests.support.replies import make_candidate, make_plan, started_by
from tests.unit.test_report_text import record_of
from tests.unit.test_table import HOSTILE

VITE = started_by(make_candidate(48211, name="vite", ports=(5173,), reason="its launcher ended"))
DETAILS = "claude (session 5f0c-77ab, PID 4100), which has ended: its marker names PID 4100"


def table_of(*candidates):
    return plan_text(make_plan(*candidates), Page()).partition("\n\n")[0].splitlines()


def test_a_table_with_launchers():
    servers = [started_by(make_candidate(pid, name="mcp-server", reason="its client has gone")) for pid in (70, 80, 90)]
    assert table_of(VITE, *servers, make_candidate(902, name="sleep", reason="idle orphan", action="review")) == [
        "  PID WHAT             AGE MEMORY PORTS STARTED BY   VERDICT WHY",
        "48211 vite +1           3h 312 MB 5173  claude ended kill    its launcher ended",
        "   70 3x mcp-server +1  3h 936 MB -     claude ended kill    its client has gone",
        "  902 sleep +1          3h 312 MB -     -            review  idle orphan",
    ]


@pytest.mark.parametrize("name", ["claude", "opencode", "github-actions", "a" * 60])
@pytest.mark.parametrize(("state", "mark"), [("ended", "ended"), ("running", "running"), ("unknown", "?")])
def test_the_widest_row_is_one_line_of_80_with_its_state_verdict_and_reason(name, state, mark):
    row = started_by(
        make_candidate(4194303, name="n" * 60, ports=(65535,), reason="r" * 20, action="review"), name, state
    )
    _, line = table_of(row)
    assert len(line) <= 80
    assert line.split()[-3:] == [mark, "review", "r" * 20]
    assert name[:5] in line
    assert column_widths([row], 80)[WHY] >= 20


@given(HOSTILE, st.integers(30, 200), st.sampled_from(["utf-8", "ascii"]))
def test_a_launchers_name_fits_and_stays_text(name, width, encoding):
    table = candidates_table([started_by(VITE, name)], Page(width=width, encoding=encoding))
    table.encode(encoding)
    assert all(line.isprintable() and cell_len(line) <= width for line in table.split("\n"))


def test_only_like_rows_fold_and_only_in_the_plans_table():
    alike = [started_by(make_candidate(pid, cwd=f"/{pid}", ports=(pid,))) for pid in (10, 20)]
    unlike = [
        make_candidate(30),
        started_by(make_candidate(40), "codex"),
        started_by(make_candidate(50), state="running"),
        started_by(make_candidate(60, reason="other")),
        started_by(make_candidate(70, name="other")),
        started_by(make_candidate(80, action="review")),
    ]
    plan = make_plan(alike[0], *unlike, alike[1])
    _, folded, *rest = plan_text(plan, Page(width=120)).partition("\n\n")[0].splitlines()
    assert " ".join(folded.split()) == "10 2x node server.js +1 various 3h 624 MB 10,20 claude ended kill cut off"
    assert [int(line.split()[0]) for line in rest] == [each.pid for each in unlike]
    assert len(candidates_table(plan.candidates, Page()).splitlines()) == 1 + 8
    assert len(json.loads(render_json(plan, Shape()))["candidates"]) == 8


def test_why_the_reports_and_the_summaries_name_the_launcher():
    assert DETAILS in " ".join(candidate_text(VITE, Page()).split())
    for kind in ("html", "md"):
        assert DETAILS in render_report(record_of(VITE), kind).decode()
    assert "Of these, claude started 1." in prose_summary(make_plan(VITE, make_candidate())).executive
    assert "started by `claude`" in question([VITE])


def test_a_trimmed_tool_result_keeps_the_launcher():
    plan = make_plan(*(started_by(make_candidate(pid)) for pid in range(100, 200, 2)))
    reply = tool_result(plan, 500).structured_content
    assert reply["truncated"]["omitted_rows"]
    assert reply["candidates"][0]["started_by"] == json.loads(render_json(plan, Shape()))["candidates"][0]["started_by"]


@pytest.mark.parametrize("query", ["Claude", "5f0c", "claude ended"])
def test_the_review_screen_filters_by_launcher(query):
    assert arrange([make_candidate(), VITE], query, "verdict") == [VITE]


def test_a_launchers_name_and_id_are_only_text_in_why_and_the_reports():
    row = started_by(VITE, "<img src=x>\x1b[2J", launcher_id="[a](http://b)\n<script>")
    html, markdown = (render_report(record_of(row), kind).decode() for kind in ("html", "md"))
    assert "<img" not in html and "<script" not in html
    assert not re.search(r"(?<!\\)(<img|<script|\[a)", markdown)
    assert "\x1b" not in html + markdown + candidate_text(row, Page()) + question([row])
