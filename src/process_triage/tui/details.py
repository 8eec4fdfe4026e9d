"""The pane that explains the family under the cursor."""

import asyncio
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static, Tab, Tabs

from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError
from process_triage.model.introspection import Introspection
from process_triage.model.units import format_size
from process_triage.render.family import cautions, evidence_sections, particulars, ports_text, process_tree
from process_triage.render.text import printable
from process_triage.tui.calls import Calls
from process_triage.tui.colours import GREEN, RED, YELLOW

PAGES = ("Evidence", "Tree", "Diagnosis", "Output")
EVIDENCE_STYLES = (RED, GREEN, "bold")
LOOK_DELAY_S = 0.15  # a held arrow key must not start a look at every row


def labelled(rows: list[tuple[str, str, str]]) -> Table:
    """Rows of label, the label's style and text. Long text wraps under itself."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, style, text in rows:
        grid.add_row(Text(label, style), Text(printable(text)))
    return grid


def section(label: str, style: str, texts: Sequence[str]) -> list[tuple[str, str, str]]:
    return [("" if place else label, style, text) for place, text in enumerate(texts)]


def evidence_page(family: Candidate) -> RenderableType:
    rows = section("Caution", YELLOW, cautions(family))
    facts = [(label, "bold", value) for label, value in particulars(family)]
    if family.started_by:  # above the evidence, where a small pane still shows it
        rows.append(facts.pop(0))
    for (label, texts), style in zip(evidence_sections(family).items(), EVIDENCE_STYLES, strict=True):
        rows += section(label, style, texts)
    rows += facts
    rows += section("Ports", "bold", [ports_text(family.evidence.ports)] if family.evidence.ports else [])
    return Group(Text(printable(family.action_rationale)), labelled(rows))


def tree_page(family: Candidate) -> RenderableType:
    branches, more = process_tree(family.members)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row("PID", "Memory", "Program", style="bold")
    for guide, member in branches:
        grid.add_row(str(member.pid), format_size(member.memory_mb), Text(guide + printable(member.cmd_short)))
    return Group(grid, Text(f"and {more} more")) if more else grid


def diagnosis_page(look: Introspection) -> RenderableType:
    diagnosis = look.diagnosis
    errors = [f"{kind} {count}" for kind, count in look.error_counts.items() if count]
    return Group(
        Text(printable(diagnosis.summary)),
        labelled(
            [
                *section("State", "bold", [diagnosis.state]),
                *section("Seen", "bold", diagnosis.evidence),
                *section("Errors", RED, [", ".join(errors)] if errors else []),
                *section("Next", "bold", diagnosis.next_steps),
            ]
        ),
    )


def output_page(look: Introspection) -> RenderableType:
    page = Text()
    if look.stdout_tail is None:
        page.append(f"No standard output to show. {printable(look.stdout_unavailable or '')}\n")
    streams = (("Output", look.stdout_source, look.stdout_tail), ("Error output", look.stderr_source, look.stderr_tail))
    for title, source, tail in streams:
        if tail is not None:
            page.append(printable(f"{title}, from {source}:") + "\n", "bold")
            page.append(printable(tail.rstrip().expandtabs(), keep_newlines=True) or "(empty)").append("\n")
    page.rstrip()
    return page


class DetailPane(Vertical):
    def __init__(self, calls: Calls) -> None:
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
            return evidence_page(family)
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
