"""Plain text that every medium shares: escaping, short lists, and what a scan could not see."""

import re
from collections.abc import Sequence

from process_triage.model.containers import Container
from process_triage.model.replies import Coverage, Plan, Summary
from process_triage.model.units import count_of, format_size

MOST_PORTS_NAMED = 4
MOST_PIDS_NAMED = 4
SANDBOX = (
    "pt runs in a sandbox or container, and cannot see the processes outside it. "
    "To check the whole machine, run pt outside."
)
HIDDEN_USERS = "The hidepid option of /proc hides other users' processes. To check them too, run pt as root."


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """Writes control and invisible characters as escapes, so that a terminal shows them and does not obey them."""
    if text.isprintable():
        return text
    kept = "\n" if keep_newlines else ""
    return "".join(char if char.isprintable() or char in kept else ascii(char)[1:-1] for char in text)


def code_fence(text: str) -> str:
    """For Markdown: longer than any run of backticks in the text."""
    return "`" * max((3, *(len(run) + 1 for run in re.findall("`+", text))))


def blind_spots(summary: Summary) -> tuple[str, ...]:
    """What a scan could not see, each with its remedy. Finding nothing there says nothing about the machine."""
    notes = {SANDBOX: summary.sandboxed, HIDDEN_USERS: summary.other_users_hidden}
    return tuple(note for note, holds in notes.items() if holds)


def caveats(plan: Plan) -> tuple[str, ...]:
    """The blind spots of a plan that would otherwise pass for a clean machine."""
    return () if plan.summary.kill_recommended or plan.summary.review_recommended else blind_spots(plan.summary)


def scope(summary: Summary | Coverage) -> str:
    """What was in view, in a few words. Empty when the whole machine was."""
    if summary.other_users_hidden:
        return "only this user, in this sandbox" if summary.sandboxed else "only this user's processes"
    return "only this sandbox or container" if summary.sandboxed else ""


def coverage_note(seen: Coverage) -> str:
    """Empty when everything could be read."""
    hidden = f"{count_of(seen.unreadable, 'process', 'processes')} could not be read in full; sudo shows more."
    return " ".join(filter(None, (scope(seen) and f"pt sees {scope(seen)}.", hidden if seen.unreadable else "")))


def ports_text(ports: Sequence[int]) -> str:
    return " ".join(f":{port}" for port in ports)


def pids_text(pids: Sequence[int]) -> str:
    """Such as "PID 7", or "PIDs 7, 8, 9, 10 and 2 more"."""
    *others, last = first_few([str(pid) for pid in pids], MOST_PIDS_NAMED, "{} more")
    return f"PIDs {', '.join(others)} and {last}" if others else f"PID {last}"


def freed_text(memory_mb: float | None, ports: Sequence[int]) -> str:
    """Such as "312 MB and :3000". Empty when there is neither."""
    numbers = " ".join(first_few([f":{port}" for port in ports], MOST_PORTS_NAMED))
    return " and ".join(filter(None, (format_size(memory_mb) if memory_mb else "", numbers)))


def first_few(items: Sequence[str], most: int, rest: str = "and {} more") -> list[str]:
    return [*items[:most], rest.format(len(items) - most)] if len(items) > most else list(items)


def with_container(cmd_short: str, container: Container | None) -> str:
    """The name comes first, as a narrow column cuts the end."""
    return f"{container.label}: {cmd_short}" if container else cmd_short
