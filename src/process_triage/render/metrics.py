"""A round of `pt watch` in Prometheus' text format. Labels come from fixed sets, never from a process."""

from collections.abc import Mapping, Sequence
from typing import get_args

from process_triage.model.pressure import ResourceUse
from process_triage.model.settings import CLASSES
from process_triage.model.units import BYTES_PER_MB
from process_triage.model.watch import WatchRound
from process_triage.options import Recommendation


def metrics_text(round_: WatchRound, now_s: float, resources: Sequence[ResourceUse]) -> str:
    """What is unknown has no sample. No sample has a timestamp: node_exporter would drop the file."""
    lines = []

    def add(name: str, meaning: str, samples: float | Mapping[str, float] | None) -> None:
        if samples is None:
            return
        lines.append(f"# HELP pt_{name} {meaning}")
        lines.append(f"# TYPE pt_{name} {'counter' if name.endswith('_total') else 'gauge'}")
        labelled = samples if isinstance(samples, Mapping) else {"": samples}
        lines.extend(f"pt_{name}{labels} {value}" for labels, value in labelled.items())

    if summary := round_.summary:
        families = {(each.classification, each.recommended_action): each.families for each in round_.tallies}
        by_class = {
            f'{{class="{name}",action="{action}"}}': families.get((name, action), 0)
            for name in CLASSES
            for action in get_args(Recommendation)
        }
        recoverable_bytes = round(summary.total_recoverable_mb * BYTES_PER_MB)
        add("candidates", "Families in the last plan, by class and recommended action.", by_class)
        add("recoverable_bytes", "Memory that the last plan's recommended kills would free.", recoverable_bytes)
        add("processes_scanned", "Processes in the last scan.", summary.total_scanned)
        add("processes_unreadable", "Processes that could not be read.", summary.unreadable)
    for field, meaning in (("used", "How much is in use"), ("limit", "How much there may be")):
        amounts = {
            f'{{resource="{use.name}"}}': round(amount * (BYTES_PER_MB if use.unit == "MB" else 1))
            for use in resources
            if (amount := getattr(use, field)) is not None
        }
        add(f"resource_{field}", f"{meaning} where a resource is fullest, in bytes or as a count.", amounts or None)
    add("kills_total", "Families that this watch has killed.", round_.kills_total)
    add("budget_remaining", "Risk budget left, in expected wrong kills.", round_.budget_left)
    add("last_run_success", "1 if the last round ended without an error.", int(round_.error is None))
    add("last_run_timestamp_seconds", "When the last round ended.", round(now_s, 3))
    return "\n".join(lines) + "\n"
