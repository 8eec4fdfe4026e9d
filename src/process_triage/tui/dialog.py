"""The action dialog: a dry run, the question, live progress, and the verified result."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static

from process_triage.judge.gates import ENDING_ACTIONS
from process_triage.model.candidate import Candidate
from process_triage.model.errors import TriageError
from process_triage.model.outcomes import Result
from process_triage.model.replies import Event
from process_triage.model.settings import ACTIONS, Action
from process_triage.model.units import count_of
from process_triage.render.family import UNSAVED_DATA, size_text
from process_triage.render.outcomes import Status, gate_warnings, status_of
from process_triage.render.text import freed_text, ports_text, printable
from process_triage.tui.widgets import STATUS_STYLES, key_hints, labelled
from process_triage.workflow.review import ReviewCalls, common_action

Stage = Literal["checking", "asking", "acting", "verifying", "done"]
MEANINGS: dict[Action, str] = {
    "kill": "Sends TERM, then KILL after {grace_s:g} s. This cannot be undone.",
    "pause": "Sends STOP. It keeps its memory and ports until it is resumed.",
    "resume": "Sends CONT, so that it runs again.",
    "throttle": "Lowers its CPU and I/O priority.",
    "stop": "Runs the supervisor's own stop command.",
    "reap": "Asks the parent to reap its zombies. The parent keeps running.",
}
PROGRESS_FRAME_S = 0.1
MOST_LIVE_ROWS = 50  # redrawing more would take the time of the thread that acts
WAITING = Status("waiting")


class ActionDialog(ModalScreen[bool]):
    """Dismissed with whether the list behind it may be out of date."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm"),
        Binding("n,escape,q", "close"),
        Binding("enter", "acknowledge"),
        Binding("left,h", "switch(-1)", priority=True),
        Binding("right,l", "switch(1)", priority=True),
    ]

    @dataclass
    class Started(Message):
        session_id: str

    def __init__(
        self, calls: ReviewCalls, session_id: str, families: Sequence[Candidate], notes: Mapping[str, str] | None = None
    ) -> None:
        """`notes` are further warnings, by start id."""
        super().__init__()
        self._notes = notes or {}
        self.stage: Stage = "checking"
        self._calls, self._session_id, self._families = calls, session_id, families
        self._action = common_action(families)
        self._allowed: list[Candidate] = []
        self._statuses: dict[str, Status] = {}  # by start id
        self._family_of = {member.pid: family.start_id for family in families for member in family.members}
        self._has_acted = False
        self._finished_count = 0
        self._headline = Static(id="headline", markup=False)
        self._rows = Static(id="rows", markup=False)
        self._hints = Static(classes="hints")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield self._headline
            yield VerticalScroll(self._rows)
            yield self._hints

    def on_mount(self) -> None:
        self._begin_check()

    def action_switch(self, step: int) -> None:
        if self.stage == "asking":
            self._action = ACTIONS[(ACTIONS.index(self._action) + step) % len(ACTIONS)]
            self._begin_check()

    def action_confirm(self) -> None:
        if self.stage == "asking" and self._allowed:
            self._has_acted = True
            self.app.post_message(self.Started(self._session_id))
            self._statuses |= {family.start_id: WAITING for family in self._allowed}
            self._enter("acting", f"Running {self._action} on {_families(self._allowed)}…")
            self._act()

    def action_close(self) -> None:
        if self.stage in ("checking", "asking", "done"):
            self.dismiss(self._has_acted)

    def action_acknowledge(self) -> None:
        if self.stage == "done":
            self.action_close()

    def _begin_check(self) -> None:
        self._allowed, self._statuses = [], {}
        self._enter("checking", f"Checking the safety gates for {self._action}…")
        self._check()

    @work
    async def _check(self) -> None:
        try:
            dry_run = await asyncio.to_thread(
                self._calls.apply, self._session_id, self._families, self._action, dry_run=True
            )
        except TriageError as error:
            self._enter("asking", str(error))
            return
        passed = {planned.target.start_id for planned in dry_run.actions}
        results = {result.target.start_id: result for result in dry_run.results}
        for family in self._families:
            result = results.get(family.start_id)
            if result and family.start_id in passed:
                self._allowed.append(family)
                notes = (self._notes.get(family.start_id), *_warnings(family, result))
                self._statuses[family.start_id] = Status(self._action, notes=tuple(filter(None, notes)))
            else:
                self._statuses[family.start_id] = status_of(result) if result else Status("skipped")
        self._enter("asking", self._question())

    def _question(self) -> str:
        left_out = len(self._families) - len(self._allowed)
        if not self._allowed:
            return f"Cannot {self._action} {'this family' if left_out == 1 else 'any of these'}."
        question = f"{self._action.capitalize()} {_families(self._allowed)}?"
        if self._action in ENDING_ACTIONS:
            memory_mb = sum(family.blast_radius.memory_mb or 0 for family in self._allowed)
            ports = [port for family in self._allowed for port in family.evidence.ports]
            question += f" Frees {freed_text(memory_mb, ports) or 'no memory that pt can measure'}."
        if left_out:
            question += f" {left_out} more will be left alone."
        return f"{question}\n{MEANINGS[self._action].format(grace_s=self._calls.limits.grace_s)}"

    @work
    async def _act(self) -> None:
        """Sends only what the dialog showed as allowed, even if a gate would now let more through."""
        progress = self.set_interval(PROGRESS_FRAME_S, self._draw_progress)
        try:
            applied = await asyncio.to_thread(
                self._calls.apply, self._session_id, self._allowed, self._action, dry_run=False, on_event=self._note
            )
            progress.stop()
            self._statuses |= {result.target.start_id: status_of(result) for result in applied.results}
            self._enter("verifying", "Checking that it worked…")
            verified = await asyncio.to_thread(self._calls.verify, self._session_id)
        except TriageError as error:
            progress.stop()
            unstarted = [start_id for start_id, status in self._statuses.items() if status is WAITING]
            self._statuses |= dict.fromkeys(unstarted, Status("not done", "bad"))
            self._enter("done", str(error))
            return
        outcomes = {outcome.target.start_id: outcome for outcome in verified.action_outcomes}
        for result in applied.results:
            self._statuses[result.target.start_id] = status_of(result, outcomes.get(result.target.start_id))
        good = [family for family in self._allowed if self._statuses[family.start_id].kind == "good"]
        freed = [outcomes[family.start_id].resources_freed for family in good]
        memory_mb, ports = sum(one.memory_mb or 0 for one in freed), [port for one in freed for port in one.ports]
        gains = f" Freed {freed_text(memory_mb, ports)}." if memory_mb or ports else ""
        self._enter("done", f"Verified: {self._action} worked on {len(good)} of {_families(self._allowed)}.{gains}")

    def _note(self, event: Event) -> None:
        """Runs in the acting thread, so it only leaves word for the next frame."""
        details = event.details
        only_wakes = self._action == "kill" and details.get("signal") == "CONT"
        if event.event == "signalling" and not only_wakes:
            word, pids = f"sent {details['signal']}", details["pids"]
        elif event.event == "action_finished":
            self._finished_count += 1
            word, pids = "done" if details["outcome"] == "success" else details["outcome"], [details["pid"]]
        elif event.event == "action_started":
            word, pids = "started", [details["pid"]]
        else:
            return
        for start_id in filter(None, map(self._family_of.get, pids)):
            self._statuses[start_id] = Status(word)

    def _draw_progress(self) -> None:
        self._headline.update(f"Running {self._action}: {self._finished_count} of {_families(self._allowed)} done…")
        if len(self._families) <= MOST_LIVE_ROWS:
            self._draw_rows()

    def _enter(self, stage: Stage, headline: str) -> None:
        self.stage = stage
        self._headline.update(printable(headline, keep_newlines=True))
        self._draw_rows()
        confirm = {"y": self._action} if self._allowed else {}
        hints = {
            "checking": {"n": "cancel"},
            "asking": {**confirm, "n": "cancel", "←→": "another action", "↑↓": "scroll"},
            "done": {"enter": "back to the list", "↑↓": "scroll"},
        }
        self._hints.update(key_hints(hints.get(stage, {})))

    def _draw_rows(self) -> None:
        """What needs reading comes first, since a long list scrolls."""
        rows = [(self._statuses.get(family.start_id, Status("…")), family) for family in self._families]
        rows.sort(key=lambda row: (row[0].kind not in ("bad", "warning"), not row[0].notes))
        self._rows.update(labelled(_row(status, family) for status, family in rows))


def _row(status: Status, family: Candidate) -> tuple[Text, Text]:
    held = ", ".join(filter(None, (size_text(family), ports_text(family.evidence.ports))))
    notes = f"\n{printable(' '.join(status.notes))}" if status.notes else ""
    text = Text.assemble(printable(f"{family.pid} {family.cmd_short}"), (f"  {held}", "dim"), notes)
    return Text(status.word, STATUS_STYLES[status.kind]), text


def _warnings(family: Candidate, dry_run: Result) -> tuple[str, ...]:
    verdict = family.recommended_action
    doubt = [] if verdict == "kill" else [f"Marked {verdict}. {family.action_rationale}"]
    return (*doubt, *([UNSAVED_DATA] if family.reversibility.data_at_risk else []), *gate_warnings(dry_run))


def _families(families: Sequence[Candidate]) -> str:
    return count_of(len(families), "family", "families")
