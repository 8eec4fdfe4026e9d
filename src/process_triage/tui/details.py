"""The pane that explains the family under the cursor."""

import asyncio
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static, Tab, Tabs

from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError
from process_triage.model.introspection import Introspection
from process_triage.model.units import format_size
from process_triage.render.diagnosis import chain_lines, state_text, tails
from process_triage.render.family import Section, all_sections, process_tree
from process_triage.render.text import printable
from process_triage.tui.widgets import STATUS_STYLES, labelled
from process_triage.workflow.review import ReviewCalls

PAGES = ("Evidence", "Tree", "Diagnosis", "Output")
LOOK_DELAY_S = 0.15  # a held arrow key must not start a look at every row


def sections_page(summary: str, sections: Sequence[Section]) -> RenderableType:
    rows = (
        (Text(section.label, STATUS_STYLES[section.kind]), Text("\n".join(map(printable, section.texts))))
        for section in sections
        if any(section.texts)
    )
    return Group(Text(printable(summary)), labelled(rows))


def tree_page(family: Candidate) -> RenderableType:
    lines, more = process_tree(family.members)
    figures = (Column(justify="right", no_wrap=True) for _ in range(2))
    grid = Table.grid(*figures, Column(overflow="fold"), padding=(0, 2))
    grid.add_row("PID", "Memory", "Program", style="bold")
    for guide, member in lines:
        grid.add_row(str(member.pid), format_size(member.memory_mb), Text(guide + printable(member.cmd_short)))
    return Group(grid, Text(f"and {more} more")) if more else grid


def diagnosis_page(look: Introspection) -> RenderableType:
    diagnosis = look.diagnosis
    errors = ", ".join(f"{kind} {count}" for kind, count in look.error_counts.items() if count)
    sections = [
        Section("State", [state_text(diagnosis)]),
        Section("Chain", [guide + text for guide, text in chain_lines(diagnosis.links)]),
        Section("Evidence", diagnosis.evidence),
        Section("Not seen", diagnosis.unseen),
        Section("Errors", [errors], "bad"),
        Section("Next", diagnosis.next_steps),
    ]
    return sections_page(diagnosis.summary, sections)


def output_page(look: Introspection) -> RenderableType:
    lines = (
        [] if look.stdout_tail is not None else [Text(printable(f"No output to show. {look.stdout_unavailable or ''}"))]
    )
    for title, tail in tails(look):
        lines += [
            Text(printable(title), "bold"),
            Text(printable(tail.rstrip().expandtabs(), keep_newlines=True) or "(empty)"),
        ]
    return Group(*lines)


class DetailPane(Vertical):
    def __init__(self, calls: ReviewCalls) -> None:
        super().__init__()
        self._calls = calls
        self._family: Candidate | None = None
        self._note = ""
        self._looks: dict[str, Introspection | str] = {}  # by start id; a str says why there is none
        self._tabs = Tabs(*(Tab(page, id=page) for page in PAGES))
        self._tabs.can_focus = False
        self._body = Static(id="page", markup=False)
        self.scroller = VerticalScroll(self._body, can_focus=False)

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self.scroller

    def show(self, family: Candidate | None, note: str = "") -> None:
        """The note stands in when there is no family."""
        self._family, self._note = family, note
        self._draw()

    def turn_page(self, step: int) -> None:
        self._tabs.active = PAGES[(PAGES.index(self._tabs.active or PAGES[0]) + step) % len(PAGES)]

    def forget_looks(self) -> None:
        self._looks.clear()

    def on_tabs_tab_activated(self) -> None:
        self._draw()

    def _draw(self) -> None:
        self.workers.cancel_group(self, "look")
        self._body.update(self._page())
        if self._tabs.active == "Output":
            self.scroller.scroll_end(animate=False)
        else:
            self.scroller.scroll_home(animate=False)

    def _page(self) -> RenderableType:
        family, page = self._family, self._tabs.active or PAGES[0]
        if family is None:
            return Text(self._note)
        if page == "Evidence":
            return sections_page(family.action_rationale, all_sections(family))
        if page == "Tree":
            return tree_page(family)
        look = self._looks.get(family.start_id)
        if look is None:
            self._look_at(family)
            return Text(f"Watching PID {family.pid} for a moment…")
        if isinstance(look, str):
            return Text(printable(look))
        return output_page(look) if page == "Output" else diagnosis_page(look)

    @work(group="look")
    async def _look_at(self, family: Candidate) -> None:
        await asyncio.sleep(LOOK_DELAY_S)
        try:
            self._looks[family.start_id] = await asyncio.to_thread(self._calls.introspect, family)
        except TriageError as error:
            self._looks[family.start_id] = str(error)
        self.call_later(self._draw)
