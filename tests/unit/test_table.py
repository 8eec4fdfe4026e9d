"""The table, on any width and any text."""

import shlex

import click
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from process_triage.cli.flags import parse_typed
from process_triage.cli.invocation import Invocation
from process_triage.cli.tree import root
from process_triage.options import Goal, Selection, selection_flags
from process_triage.render.page import Page
from process_triage.render.shaping import Shape
from process_triage.render.table import candidates_table, plan_text
from process_triage.render.views import render_text
from tests.support.replies import make_candidate, make_plan

HOSTILE = st.lists(
    st.sampled_from(
        ["\x1b[2J", "\n", "\r", "\u202e", "日本語", "|", "`", "<b>", "[x](y)", "*", "\\", "a b", "http://x"]
    )
    | st.text(max_size=30)
).map("".join)


def test_a_typical_plan():
    plan = make_plan(
        make_candidate(48211, name="vite", ports=(5173,)),
        make_candidate(902, name="sleep", cwd="/home/ann", reason="idle orphan", action="review"),
    )
    assert plan_text(plan, Page(home="/home/ann")).splitlines() == [
        "  PID  WHAT      FOLDER  AGE  MEMORY  PORTS  VERDICT  WHY",
        "48211  vite +1   shop     3h  312 MB  5173   kill     cut off",
        "  902  sleep +1  ~        3h  312 MB  -      review   idle orphan",
        "",
        "1 to kill (312 MB), 1 to review.",
        "",
        "Next:",
        "  pt clean       # end the family marked kill",
        "  pt why 902     # see why it is marked review",
        "  pt kill sleep  # end it; asks first",
    ]


@given(HOSTILE, HOSTILE, HOSTILE, st.integers(30, 200), st.sampled_from(["utf-8", "ascii", "latin-1"]))
def test_it_fits_and_stays_text(name, folder, reason, width, encoding):
    candidate = make_candidate(4194303, name=name, cwd=f"/{folder}", reason=reason, ports=(3000, 30001, 9))
    table = candidates_table([candidate], Page(width=width, encoding=encoding))
    table.encode(encoding)
    assert all(line.isprintable() and cell_len(line) <= width for line in table.split("\n"))
    assert any(line.startswith("4194303 ") and " kill" in line for line in table.split("\n"))


@given(HOSTILE)
def test_markdown_cells_stay_text(name):
    table = candidates_table([make_candidate(name=name, reason=name)], Page(is_markdown=True))
    tokens = MarkdownIt("gfm-like").parse(table)
    assert sum(token.type == "td_open" for token in tokens) == 8
    assert {child.type for token in tokens for child in token.children or ()} == {"text"}


def test_colour_changes_no_layout():
    plan = make_plan(make_candidate(), make_candidate(7, action="review"))
    coloured = plan_text(plan, Page(has_colour=True))
    assert "\x1b[" in coloured
    assert click.unstyle(coloured) == plan_text(plan, Page())


def test_markup_and_emoji_codes_stay_text():
    name = "[red]:smile:[/]"
    text = plan_text(make_plan(make_candidate(name=name, action="review")), Page(has_colour=True))
    assert click.unstyle(text).count(name) == 2


def test_max_tokens_cuts_text_at_a_line():
    text = render_text(
        make_plan(*(make_candidate(pid, name=f"job{pid}") for pid in range(1, 99))), Shape(max_tokens=100), Page()
    )
    assert len(text.encode()) <= 400
    assert text.splitlines()[-2].endswith("cut off")
    assert "--max-tokens" in text.splitlines()[-1]


def test_the_next_command_selects_the_same_families():
    selection = Selection(
        0.5, 10, ("a b", "$(c)"), ("d*",), "/x y'", 80, 0, "kill", 3, True, 2, True, Goal(1536, (80,)), "-a b", True
    )
    command = next(
        line for line in plan_text(make_plan(make_candidate(), selection=selection), Page()).split("\n")[::-1]
    )
    assert shlex.split(command) == ["pt", "clean", *selection_flags(selection)]
    invocation = Invocation([])
    root.make_context("pt", selection_flags(selection), obj=invocation)
    assert Selection(**parse_typed(invocation.typed)) == selection
