"""What the screens share: styles, labelled text, and the keys."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from rich.table import Column, Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from process_triage.render.outcomes import StatusKind

STATUS_STYLES: dict[StatusKind, str] = {
    "bad": "bold #ff7b72",  # the terminal's own red turns into an unreadable grey under NO_COLOR
    "warning": "bold #e3b341",
    "good": "bold #56d364",
    "neutral": "bold",
}
KEY_STYLE = "bold cyan"
KEYS = {
    "↑ ↓  k j": "Move; also Page Up, Page Down, Home and End",
    "space": "Select or unselect this family",
    "a": "Select or unselect every row marked kill",
    "x": "Act on the selection, or on this family. Asks first.",
    "p": "Pin this family so that nothing acts on it, or unpin it",
    "← →  h l": "Evidence, tree, diagnosis, output",
    "shift+↑ ↓  K J": "Scroll the details",
    "enter  z": "Enlarge the details, or shrink them",
    "/": "Filter by program, launcher, PID, :port, verdict or folder",
    "s": "Sort by verdict, memory, CPU, age, name or PID",
    "g": "Show all that is running, by session; x there ends a group",
    "r": "Scan again",
    "esc": "Clear the filter, then the selection",
    "q": "Quit",
}


def labelled(rows: Iterable[tuple[Text, Text]]) -> Table:
    """Long text wraps under itself, beside its label."""
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for row in rows:
        grid.add_row(*row)
    return grid


def key_hints(hints: Mapping[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, KEY_STYLE), f" {what}") for key, what in hints.items())


class HelpDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,enter,question_mark", "dismiss")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield VerticalScroll(Static(labelled((Text(key, KEY_STYLE), Text(what)) for key, what in KEYS.items())))
            yield Static(key_hints({"esc": "close"}), classes="hints")
