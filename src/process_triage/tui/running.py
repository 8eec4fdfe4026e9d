"""The screen of all that is running, by who started it."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import DataTable, Static

from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError
from process_triage.model.running import Running
from process_triage.render.columns import GAP, fit_columns
from process_triage.render.page import Cell, Title
from process_triage.render.prose import running_sentence, starter_text
from process_triage.render.running import COLUMNS, Line, all_lines
from process_triage.render.text import first_few, printable
from process_triage.tui.dialog import ActionDialog
from process_triage.tui.table import MOVING_KEYS, SCROLLBAR_WIDTH
from process_triage.tui.widgets import STATUS_STYLES, key_hints
from process_triage.workflow.review import ReviewCalls

HINTS = {"x": "end this group or family", "r": "scan again", "g": "back to the suspects", "q": "quit"}
MOST_GROUPS_NAMED = 4


class GroupTable(DataTable[Text]):
    """Every cell is a Text, because the table would read a str as markup."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVING_KEYS]

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=0, cursor_foreground_priority="css")
        self.lines: Sequence[Line] = ()
        self._fitted_width = 0

    @property
    def current(self) -> Line | None:
        return self.lines[self.cursor_row] if 0 <= self.cursor_row < len(self.lines) else None

    def show(self, lines: Sequence[Line]) -> None:
        followed = self.current and _place_of(self.current)
        self.lines, self._fitted_width = lines, self.size.width
        rows = [[_text_and_style(cell) for cell in line.cells] for line in lines]
        texts = [[*(text for text, _ in row), ""] for row in rows]
        widths = fit_columns(COLUMNS, texts, self.size.width - SCROLLBAR_WIDTH, is_screen=True).widths
        self.clear(columns=True)
        for at, width in widths.items():
            self.add_column(COLUMNS[at].cell(COLUMNS[at].title, "", width), width=width + len(GAP))
        self.add_rows([COLUMNS[at].cell(*row[at], width) for at, width in widths.items()] for row in rows)
        self.move_cursor(row=next((at for at, line in enumerate(lines) if _place_of(line) == followed), 0))

    def on_resize(self) -> None:
        if self.size.width != self._fitted_width:
            self.show(self.lines)


def _place_of(line: Line) -> object:
    return [line.group.started_by] if line.is_title else line.families[0].start_id


def _text_and_style(cell: Cell) -> tuple[str, str]:
    if isinstance(cell, str):
        return printable(cell), "bold" if isinstance(cell, Title) else ""
    return cell.word, STATUS_STYLES[cell.kind]


class RunningScreen(Screen[bool]):
    """Dismissed with whether anything was acted on."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "act"),
        Binding("r", "scan"),
        Binding("g,escape", "back"),
        Binding("q", "app.quit"),
    ]

    def __init__(self, calls: ReviewCalls) -> None:
        super().__init__()
        self.table, self.is_busy = GroupTable(), False
        self._calls, self._has_acted = calls, False
        self._reply: Running | None = None
        self._summary, self._about = Static(id="summary", markup=False), Static(id="about", markup=False)

    def compose(self) -> ComposeResult:
        yield from (self._summary, self.table, self._about, Static(key_hints(HINTS), classes="hints"))

    def on_mount(self) -> None:
        self.action_scan()

    def action_back(self) -> None:
        self.dismiss(self._has_acted)

    def action_scan(self) -> None:
        if not self.is_busy:
            self._begin("Scanning…")
            self._scan()

    def _begin(self, doing: str) -> None:
        self.is_busy = True
        self._summary.update(doing)

    def _end(self, failure: TriageError | None = None) -> None:
        self.is_busy = False
        self._summary.update(running_sentence(self._reply) if self._reply else "")
        if failure:
            self.notify(printable(str(failure)), markup=False)

    @work
    async def _scan(self) -> None:
        try:
            self._reply = await asyncio.to_thread(self._calls.running)
        except TriageError as failure:
            self._end(failure)
            return
        self.table.show(list(all_lines(self._reply, None)))
        self._end()

    def on_data_table_row_highlighted(self) -> None:
        if line := self.table.current:
            starter, row = line.group.started_by, line.families[0]
            if line.is_title:
                about = f"{starter_text(starter)}: {starter.evidence if starter else 'pt knows of no starter'}."
            else:
                about = " ".join(filter(None, (row.reason and f"{row.recommended_action}: {row.reason}.", row.cwd)))
            self._about.update(printable(about))

    def action_act(self) -> None:
        line = self.table.current
        if self.is_busy:
            self.notify("Wait for the scan to finish.")
        elif line and line.is_title and line.group.started_by is None:
            self.notify("These have nothing in common. Choose one family.")
        elif line:
            self._begin("Looking at what that would end…")
            self._offer(line)

    @work
    async def _offer(self, line: Line) -> None:
        try:
            session_id, families = await asyncio.to_thread(self._calls.aim_at, line.families)
        except TriageError as failure:
            self._end(failure)
            return
        self._end()
        notes = {family.start_id: note for family in families if (note := self._others_reached(line, family))}
        self.app.push_screen(ActionDialog(self._calls, session_id, families, notes), self._after_dialog)

    def _others_reached(self, line: Line, family: Candidate) -> str:
        """A terminal takes the agent that runs in it along."""
        pids = {member.pid for member in family.members}
        others = (group for group in (self._reply.groups if self._reply else ()) if group is not line.group)
        names = [starter_text(group.started_by) for group in others if any(row.pid in pids for row in group.families)]
        return f"This also reaches: {', '.join(first_few(names, MOST_GROUPS_NAMED))}." if names else ""

    def _after_dialog(self, has_acted: bool | None) -> None:
        if has_acted:
            self._has_acted = True
            self.action_scan()
