"""The list of families: which rows it shows, in what order, and how each looks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from process_triage.model.candidate import Candidate
from process_triage.model.units import format_size
from process_triage.render.family import age_text, launcher_text, name_text, ports_text
from process_triage.render.text import printable
from process_triage.tui.colours import GREEN, RED, YELLOW

VERDICT_STYLES = {"kill": RED, "review": YELLOW, "spare": GREEN}
ORDERS: dict[str, Callable[[Candidate], float | str]] = {
    "verdict": lambda _: 0,  # the plan's own ranking
    "memory": lambda family: -(family.blast_radius.memory_mb or 0),
    "CPU": lambda family: -family.blast_radius.cpu_pct,
    "age": lambda family: -family.evidence.age_minutes,
    "name": lambda family: family.cmd_short.casefold(),
    "PID": lambda family: family.pid,
}
SCROLLBAR_WIDTH, MARK_WIDTH, GAP = 1, 2, 2
SHOWN_FROM_WIDTH = {"CPU": 100, "Age": 70, "Ports": 50}
SHOWN_BESIDE_LAUNCHERS_FROM_WIDTH = {"CPU": 120, "Age": 100, "Started by": 70, "Ports": 70}
WIDEST_PORTS = 12
WIDEST_LAUNCHER = 16
NARROWEST_NAME = 10
NARROWEST_REASON = 12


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


def column_widths(families: Sequence[Candidate], width: int) -> dict[str, int]:
    """Fits the columns into the width. The name and the reason share what the figures leave."""

    def widest(texts: Iterable[str], least: int) -> int:
        return max(least, max(map(len, texts), default=0))

    pid = widest((str(family.pid) for family in families), 3)
    ports = min(WIDEST_PORTS, widest((ports_text(family.evidence.ports) for family in families), 5))
    figures = {"Memory": 7, "CPU": 4, "Age": 3, "Ports": ports}
    shown_from_width = SHOWN_FROM_WIDTH
    if any(family.started_by for family in families):
        figures["Started by"] = min(WIDEST_LAUNCHER, widest(map(launcher_text, families), 10))
        shown_from_width = SHOWN_BESIDE_LAUNCHERS_FROM_WIDTH
    figures["Verdict"] = 7
    for title, least_width in shown_from_width.items():
        if width < least_width:
            del figures[title]
    spare = width - SCROLLBAR_WIDTH - MARK_WIDTH - sum(figure + GAP for figure in (pid, *figures.values())) - GAP
    reason = widest((family.reason for family in families), 3)
    has_ports = any(family.evidence.ports for family in families)
    if "Started by" in figures and (not has_ports or spare < NARROWEST_NAME + reason):
        spare += figures.pop("Ports") + GAP
    name = min(widest(map(name_text, families), 7), spare * 3 // 5)
    if "Started by" in figures:  # it leaves so little that the reason, which is short, comes first
        name = min(name, max(NARROWEST_NAME, spare - reason))
    if spare - name < NARROWEST_REASON:
        return {"PID": pid, "Program": max(spare, NARROWEST_NAME), **figures}
    return {"PID": pid, "Program": name, **figures, "Why": spare - name}


class FamilyTable(DataTable[Text]):
    """Every cell is a Text, because the table would read a str as markup."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "screen.turn_page(-1)", show=False),
        Binding("right", "screen.turn_page(1)", show=False),
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("home", "scroll_top", show=False),
        Binding("end", "scroll_bottom", show=False),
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
        for title, width in widths.items():
            self.add_column(_cell(title, title, width), width=width + GAP)
        for family in families:
            texts = _texts(family)
            cells = [_cell(texts[title], title, width) for title, width in widths.items()]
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
        "Program": name_text(family),
        "Started by": launcher_text(family),
        "Why": family.reason,
    }


def _mark(selected: bool) -> Text:
    return Text("*" if selected else "", "bold")


def _cell(text: str, title: str, width: int) -> Text:
    if title in ("PID", "Memory", "CPU", "Age"):
        text = text.rjust(width)
    elif title == "Started by" and cell_len(printable(text)) > width:
        name, _, state = text.rpartition(" ")
        text = f"{set_cell_size(printable(name), width - len(state) - 2)}… {state}"
    cell = Text(printable(text), VERDICT_STYLES.get(text, "") if title == "Verdict" else "", no_wrap=True)
    cell.truncate(width, overflow="ellipsis")
    return cell
