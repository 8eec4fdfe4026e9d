"""The list of families: which rows it shows, in what order, and how each looks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from process_triage.model.candidate import Candidate
from process_triage.model.units import format_size
from process_triage.render.columns import GAP, Column, fit_columns
from process_triage.render.family import age_text, launcher_text, name_text
from process_triage.render.outcomes import VERDICTS
from process_triage.render.text import ports_text, printable
from process_triage.tui.widgets import STATUS_STYLES

ORDERS: dict[str, Callable[[Candidate], float | str]] = {
    "verdict": lambda _: 0,  # the plan's own ranking
    "memory": lambda family: -(family.blast_radius.memory_mb or 0),
    "CPU": lambda family: -family.blast_radius.cpu_pct,
    "age": lambda family: -family.evidence.age_minutes,
    "name": lambda family: family.cmd_short.casefold(),
    "PID": lambda family: family.pid,
}
SCROLLBAR_WIDTH, MARK_WIDTH = 1, 2
NARROWEST_REASON, ROOMY_REASON = 12, 20
VERDICT, WHY = Column("Verdict"), Column("Why")
MOVING_KEYS = (
    Binding("j", "cursor_down", show=False),
    Binding("k", "cursor_up", show=False),
    Binding("home", "scroll_top", show=False),
    Binding("end", "scroll_bottom", show=False),
)


def matches(family: Candidate, query: str) -> bool:
    """Every word must be found in the verdict, a PID, a :port, a command, the launcher, the reason or the folder."""
    parts = [
        family.recommended_action,
        str(family.pid),
        ports_text(family.evidence.ports),
        family.cmd_short,
        family.cmd_full,
        family.reason,
        launcher_text(family),
        (family.started_by and family.started_by.id) or "",
        family.evidence.cwd or "",
        *(f"{member.pid} {member.cmd_short}" for member in family.members),
    ]
    text = " ".join(parts).casefold()
    return all(word in text for word in query.casefold().split())


def arrange(families: Iterable[Candidate], query: str, order: str) -> list[Candidate]:
    return sorted((family for family in families if matches(family, query)), key=ORDERS[order])


def column_widths(families: Sequence[Candidate], width: int) -> dict[Column, int]:
    """The reason gets what the other columns leave, if that is worth showing."""
    has_ports = any(family.evidence.ports for family in families)
    launchers = Column("Started by", widest=16, narrowest=14, drop_order=2, keeps_last_word=True)
    columns = [
        Column("PID", is_numeric=True),
        Column("Program", widest=60, roomy=20, narrowest=10),
        Column("Memory", is_numeric=True),
        Column("CPU", is_numeric=True, drop_order=5, is_minor=True),
        Column("Age", is_numeric=True, drop_order=4, is_minor=True),
        Column("Ports", widest=12, narrowest=6, drop_order=3 if has_ports else 6, is_minor=not has_ports),
        *([launchers] if any(family.started_by for family in families) else []),
        VERDICT,
    ]
    rows = [
        [*(texts[each.title] for each in columns), texts[WHY.title][:ROOMY_REASON]] for texts in map(_texts, families)
    ]
    room = width - SCROLLBAR_WIDTH - MARK_WIDTH
    widths = {
        columns[at]: cells for at, cells in fit_columns([*columns, WHY], rows, room, is_screen=True).widths.items()
    }
    room -= sum(widths.values()) + len(GAP) * len(widths)
    return widths | {WHY: room} if room >= NARROWEST_REASON else widths


class FamilyTable(DataTable[Text]):
    """Every cell is a Text, because the table would read a str as markup."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "screen.turn_page(-1)", show=False),
        Binding("right", "screen.turn_page(1)", show=False),
        *MOVING_KEYS,
    ]

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=0, cursor_foreground_priority="css")
        self.families: Sequence[Candidate] = ()
        self._marked: frozenset[str] = frozenset()
        self._fitted_width = 0

    @property
    def current(self) -> Candidate | None:
        return self.families[self.cursor_row] if 0 <= self.cursor_row < len(self.families) else None

    def show(self, families: Sequence[Candidate], selected: Collection[str]) -> None:
        """Replaces the rows. The cursor stays on its family if that is still there."""
        followed = self.current and self.current.start_id
        self.families, self._marked, self._fitted_width = families, frozenset(selected), self.size.width
        widths = column_widths(families, self.size.width)
        self.clear(columns=True)
        self.add_column("", width=MARK_WIDTH)
        for column, width in widths.items():
            self.add_column(column.cell(column.title, "", width), width=width + len(GAP))
        for family in families:
            texts, styles = _texts(family), {VERDICT: STATUS_STYLES[VERDICTS[family.recommended_action].kind]}
            cells = [each.cell(texts[each.title], styles.get(each, ""), width) for each, width in widths.items()]
            self.add_row(_mark(family.start_id in selected), *cells)
        self.move_cursor(row=next((row for row, family in enumerate(families) if family.start_id == followed), 0))

    def mark(self, selected: Collection[str]) -> None:
        for row, family in enumerate(self.families):
            if (family.start_id in selected) != (family.start_id in self._marked):
                self.update_cell_at(Coordinate(row, 0), _mark(family.start_id in selected))
        self._marked = frozenset(selected)

    def on_resize(self) -> None:
        if self.size.width != self._fitted_width:
            self.show(self.families, self._marked)
        self.call_after_refresh(self._scroll_cursor_into_view)


def _texts(family: Candidate) -> dict[str, str]:
    return {
        "PID": str(family.pid),
        "Verdict": family.recommended_action,
        "Memory": format_size(family.blast_radius.memory_mb),
        "CPU": f"{family.blast_radius.cpu_pct:.0f}%",
        "Age": age_text(family),
        "Ports": ports_text(family.evidence.ports),
        "Program": printable(name_text(family)),
        "Started by": printable(launcher_text(family)),
        "Why": printable(family.reason),
    }


def _mark(selected: bool) -> Text:
    return Text("*" if selected else "", "bold")
