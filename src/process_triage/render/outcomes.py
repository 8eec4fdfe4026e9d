"""What the report and the TUI say about actions and their outcomes. Plain text, like render.family."""

from typing import Any, Literal, NamedTuple

from process_triage.model.outcomes import ActionOutcome, Result, VerifyOutcome
from process_triage.model.replies import Event
from process_triage.model.units import format_size
from process_triage.render.family import ports_text

Tone = Literal["good", "refused", "bad", "faint"]
VERIFIED: dict[VerifyOutcome, tuple[str, Tone]] = {
    "confirmed_dead": ("gone", "good"),
    "confirmed_stopped": ("paused", "good"),
    "confirmed": ("took hold", "good"),
    "pid_reused": ("gone", "good"),
    "still_running": ("still running", "bad"),
    "respawned": ("came back", "bad"),
    "cascaded": ("restarted", "bad"),
    "timeout": ("still dying", "bad"),
}
MOST_LISTED = 8


class Status(NamedTuple):
    word: str
    tone: Tone
    notes: tuple[str, ...] = ()


def status_of(result: Result, verified: ActionOutcome | None = None) -> Status:
    """What became of one action. Only a verification may call a family gone."""
    trouble = (f"{result.error.message} {result.error.recovery_action}",) if result.error else ()
    notes = (*trouble, *result.warnings)
    if result.gate:
        return Status("refused", "refused", (f"Gate {result.gate}.", *notes))
    if result.outcome == "failed":
        return Status("failed", "bad", notes)
    if result.outcome == "skipped":
        return Status("skipped", "faint", notes)
    if verified is None:
        return Status("unverified", "faint", notes)
    freed = verified.resources_freed
    memory = format_size(freed.memory_mb) if freed.memory_mb else ""
    gains = " and ".join(filter(None, (memory, ports_text(freed.ports))))
    found = filter(None, (gains and f"Freed {gains}.", verified.note))
    return Status(*VERIFIED[verified.outcome], (*found, *notes))


def event_name(event: Event) -> str:
    return event.event.replace("_", " ")


def event_details(event: Event) -> str:
    """Its details as "name value" pairs, without the empty ones and the long identities."""
    return _flattened(event.details)


def _flattened(value: Any) -> str:
    if isinstance(value, dict):
        if "pid" in value and "cmd_short" in value and len(value) <= 3:
            return f"{value['pid']} {value['cmd_short']}"
        pairs = ((name, _flattened(inner)) for name, inner in value.items() if "start_id" not in name)
        return ", ".join(f"{name.replace('_', ' ')}: {text}" for name, text in pairs if text)
    if isinstance(value, list | tuple):
        more = f" and {len(value) - MOST_LISTED} more" if len(value) > MOST_LISTED else ""
        return " ".join(map(_flattened, value[:MOST_LISTED])) + more
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "" if value is None else str(value)
