"""The main screen: a summary, the families, and the details of one."""

import asyncio
from typing import ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Input, Static

from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError
from process_triage.model.replies import Plan
from process_triage.model.units import format_size
from process_triage.render.prose import too_young
from process_triage.render.table import totals
from process_triage.render.text import caveats, printable, scope
from process_triage.tui.details import DetailPane
from process_triage.tui.dialog import ActionDialog
from process_triage.tui.running import RunningScreen
from process_triage.tui.table import ORDERS, FamilyTable, arrange
from process_triage.tui.widgets import HelpDialog, key_hints
from process_triage.workflow.review import ReviewCalls

HINTS = {"space": "select", "a": "kills", "x": "act", "←→": "details", "/": "filter", "g": "groups"}
HINTS |= {"?": "keys", "q": "quit"}
TYPING_PAUSE_S = 0.1
SIGNAL_POLL_S = 0.2


def _nothing_to_clean(plan: Plan) -> str:
    return f"Nothing to clean; pt sees {scope(plan.summary)}." if scope(plan.summary) else "Nothing to clean."


class ReviewScreen(Screen[None]):
    AUTO_FOCUS = "FamilyTable"
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (160, "-side-by-side")]  # noqa: RUF012 - declared by Textual
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "select"),
        Binding("a", "select_kills"),
        Binding("x", "act"),
        Binding("p", "pin"),
        Binding("r", "scan"),
        Binding("s", "sort"),
        Binding("g", "groups"),
        # With priority, or letters typed right behind it would be taken for commands.
        Binding("slash", "filter", priority=True),
        Binding("escape", "back"),
        Binding("left,h", "turn_page(-1)"),
        Binding("right,l", "turn_page(1)"),
        Binding("shift+down,J", "scroll_details(3)"),
        Binding("shift+up,K", "scroll_details(-3)"),
        Binding("z", "zoom"),
        Binding("question_mark", "help"),
        Binding("q", "app.quit"),
    ]

    def __init__(self, calls: ReviewCalls) -> None:
        super().__init__()
        self.calls = calls
        self.plan: Plan | None = None
        self.selected: set[str] = set()  # start ids
        self.order = next(iter(ORDERS))
        self.is_scanning = False
        self.table, self.details = FamilyTable(), DetailPane(calls)
        self._failure = ""
        self._summary = Static(id="summary", markup=False)
        self._filter = Input(
            placeholder="Filter by program, launcher, PID, :port, verdict or folder",
            compact=True,
            select_on_focus=False,
        )

    def compose(self) -> ComposeResult:
        yield self._summary
        yield self._filter
        with Container(id="panes"):
            yield self.table
            yield self.details
        yield Static(key_hints(HINTS), classes="hints")

    def on_mount(self) -> None:
        self._filter.display = False
        self.action_scan()

    def action_scan(self) -> None:
        self.is_scanning = True
        self._draw_summary()
        self._scan()

    @work(exclusive=True, group="scan")
    async def _scan(self) -> None:
        try:
            self.plan, self._failure = await asyncio.to_thread(self.calls.plan), ""
        except TriageError as error:
            self.plan, self._failure = None, printable(str(error))
        for warning in self.plan.warnings if self.plan else ():
            if self.plan and (self.plan.candidates or warning not in caveats(self.plan)):  # else the details say it
                self._tell(warning)
        self.is_scanning = False
        self.details.forget_looks()
        self._draw_rows()

    def _draw_rows(self) -> None:
        families = arrange(self.plan.candidates if self.plan else (), self._filter.value, self.order)
        self.selected &= {family.start_id for family in families}  # what is not in view is not acted on
        self.table.show(families, self.selected)
        self._draw_summary()
        self._draw_details()

    def _draw_summary(self) -> None:
        parts = []
        if self.is_scanning:
            parts.append("Scanning…")
        elif self.selected:
            memory_mb = sum(family.blast_radius.memory_mb or 0 for family in self._chosen())
            parts.append(f"{len(self.selected)} selected ({format_size(memory_mb)}): press x to act.")
        elif self.plan:
            parts.append(totals(self.plan) if self.plan.candidates else _nothing_to_clean(self.plan))
        if self.plan and self._filter.value:
            parts.append(f"{len(self.table.families)} of {len(self.plan.candidates)} shown.")
        if self.order != next(iter(ORDERS)):
            parts.append(f"By {self.order}.")
        self._summary.update(" ".join(parts))

    def _draw_details(self) -> None:
        if self.plan is None:
            note = self._failure and f"{self._failure} Press r to scan again."
        elif self.plan.candidates:
            note = "No family matches the filter. Press Esc to clear it."
        else:
            summary = self.plan.summary
            hint = f" {too_young(summary)}: see pt tui --min-age 0." if summary.too_young else ""
            found = f"No leak among {summary.total_scanned} processes.{hint}"
            note = " ".join((found, *caveats(self.plan), "Press r to scan again."))
        self.details.show(self.table.current, note)

    def _chosen(self) -> list[Candidate]:
        if self.selected:
            return [family for family in self.table.families if family.start_id in self.selected]
        return [self.table.current] if self.table.current else []

    def _tell(self, text: str) -> None:
        self.notify(printable(text), markup=False)

    def on_data_table_row_highlighted(self) -> None:
        self._draw_details()

    def on_data_table_row_selected(self) -> None:
        self.action_zoom()

    def on_input_changed(self) -> None:
        self._filter_after_a_pause()

    @work(exclusive=True, group="filter")
    async def _filter_after_a_pause(self) -> None:
        await asyncio.sleep(TYPING_PAUSE_S)
        self._draw_rows()

    def on_input_submitted(self) -> None:
        if self.workers.cancel_group(self, "filter"):  # the next key must meet the rows that were asked for
            self._draw_rows()
        self._filter.display = bool(self._filter.value)
        self.table.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.focused is not self._filter  # in the filter, a slash is text

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)

    def action_back(self) -> None:
        if self.has_class("-zoomed"):
            self.action_zoom()
            return
        if self._filter.display:
            self._filter.value, self._filter.display = "", False
            self.table.focus()
        else:
            self.selected.clear()
        self._draw_rows()

    def action_sort(self) -> None:
        orders = list(ORDERS)
        self.order = orders[(orders.index(self.order) + 1) % len(orders)]
        self._draw_rows()

    def action_select(self) -> None:
        if family := self.table.current:
            self.selected ^= {family.start_id}
            self.table.mark(self.selected)
            self.table.action_cursor_down()
            self._draw_summary()

    def action_select_kills(self) -> None:
        kills = {family.start_id for family in self.table.families if family.recommended_action == "kill"}
        if not kills:
            self._tell("No row is marked kill.")
        self.selected = self.selected - kills if kills <= self.selected else self.selected | kills
        self.table.mark(self.selected)
        self._draw_summary()

    def action_turn_page(self, step: int) -> None:
        self.details.turn_page(step)

    def action_scroll_details(self, lines: int) -> None:
        self.details.scroller.scroll_relative(y=lines, animate=False)

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def action_groups(self) -> None:
        self.app.push_screen(RunningScreen(self.calls), self._after_dialog)

    def action_help(self) -> None:
        self.app.push_screen(HelpDialog())

    @work(group="pin")
    async def action_pin(self) -> None:
        if family := self.table.current:
            try:
                is_pinned = await asyncio.to_thread(self.calls.toggle_pin, family)
            except TriageError as error:
                self._tell(str(error))
                return
            self._tell(f"{'Pinned' if is_pinned else 'Unpinned'} {family.pid} {family.cmd_short}.")
            self.selected.discard(family.start_id)
            self.action_scan()

    def action_act(self) -> None:
        if self.is_scanning:
            self._tell("Wait for the scan to finish.")
        elif self.plan and self.plan.session_id is None:
            self._tell("Cannot act, because pt cannot save a record of it. See: pt doctor")
        elif self.plan and self.plan.session_id and (families := self._chosen()):
            self.app.push_screen(ActionDialog(self.calls, self.plan.session_id, families), self._after_dialog)

    def _after_dialog(self, is_list_stale: bool | None) -> None:
        if is_list_stale:
            self.selected.clear()
            self.action_scan()


class ReviewApp(App[None]):
    TITLE = "pt"
    CSS_PATH = "style.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, calls: ReviewCalls) -> None:
        super().__init__()
        self.review = ReviewScreen(calls)
        self.acted_in: list[str] = []  # session ids
        self.crash: BaseException | None = None
        self._is_told_to_leave = False

    def get_default_screen(self) -> ReviewScreen:
        return self.review

    def on_mount(self) -> None:
        self.set_interval(SIGNAL_POLL_S, self._leave_if_told)

    def _leave_if_told(self) -> None:
        if self._is_told_to_leave:
            self.exit()

    def leave_soon(self) -> None:
        """Safe in a signal handler. An action that is under way still runs to its end, in its own thread."""
        self._is_told_to_leave = True

    def on_action_dialog_started(self, started: ActionDialog.Started) -> None:
        self.acted_in.append(started.session_id)

    async def action_quit(self) -> None:
        if isinstance(self.screen, ActionDialog) and self.screen.stage == "acting":
            self.notify("Signals are being sent. Quit when that has finished.")
        else:
            self.exit()

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print every frame's variables, which may hold unmasked output. The caller reports instead."""
        self.crash = self.crash or getattr(error, "error", error)  # a failed worker wraps the cause
        super()._handle_exception(error)
        self._exit_renderables.clear()
