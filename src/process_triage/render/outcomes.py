"""The word and the colour for each verdict and outcome. Plain text, like render.family."""

from typing import Any, Literal, NamedTuple

from process_triage.model.outcomes import ActionOutcome, Result, VerifyOutcome
from process_triage.model.replies import Event, dry_run_note
from process_triage.options import Recommendation
from process_triage.render.text import first_few, freed_text, with_container

StatusKind = Literal["good", "warning", "bad", "neutral"]
MOST_LISTED = 8


class Status(NamedTuple):
    word: str
    kind: StatusKind = "neutral"
    notes: tuple[str, ...] = ()
    awaits_verification: bool = False


VERDICTS: dict[Recommendation, Status] = {
    "kill": Status("kill", "bad"),
    "review": Status("review", "warning"),
    "spare": Status("spare", "good"),
}
VERIFIED: dict[VerifyOutcome, Status] = {
    "confirmed_dead": Status("gone", "good"),
    "confirmed_stopped": Status("paused", "good"),
    "confirmed": Status("worked", "good"),
    "pid_reused": Status("gone", "good"),
    "still_running": Status("still running", "bad"),
    "respawned": Status("came back", "bad"),
    "cascaded": Status("restarted", "bad"),
    "timeout": Status("still exiting", "bad"),
}


def status_of(result: Result, verified: ActionOutcome | None = None) -> Status:
    """What became of one action. Only a verification may call a family gone."""
    trouble = (f"{result.error.message} {result.error.recovery_action}",) if result.error else ()
    notes = (*trouble, *result.warnings)
    if result.gate:
        return Status("refused", "warning", (f"Safety gate: {result.gate}.", *notes))
    if result.outcome != "success":
        return Status(result.outcome, "bad" if result.outcome == "failed" else "neutral", notes)
    if verified is None:
        return Status("unverified", notes=notes, awaits_verification=True)
    gains = freed_text(verified.resources_freed.memory_mb, verified.resources_freed.ports)
    found = filter(None, (gains and f"Freed {gains}.", verified.note))
    return VERIFIED[verified.outcome]._replace(notes=(*found, *notes))


def gate_warnings(result: Result) -> list[str]:
    """A dry run's warnings, without the one that only says that it is a dry run."""
    return [warning for warning in result.warnings if warning != dry_run_note(result.action)]


def status_row(done: Result | ActionOutcome, status: Status) -> tuple[str, str, str, Status, str]:
    """The PID, program, action, status and notes."""
    what = with_container(done.target.cmd_short, done.target.container)
    return str(done.target.pid), what, done.action, status, " ".join(status.notes)


def verified_row(outcome: ActionOutcome) -> tuple[str, str, str, Status, str]:
    return status_row(outcome, VERIFIED[outcome.outcome]._replace(notes=(outcome.note or "",)))


def event_texts(event: Event) -> tuple[str, str]:
    """Its name, and its details as "name: value" pairs, without the empty ones."""
    pairs = ((name.replace("_", " "), _detail_text(value)) for name, value in event.details.items())
    return event.event.replace("_", " "), ", ".join(f"{name}: {text}" for name, text in pairs if text)


def _detail_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(first_few(list(map(str, value)), MOST_LISTED))
    return "" if value is None else str(value)
