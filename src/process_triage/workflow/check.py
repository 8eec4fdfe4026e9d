"""`pt check`: is this node healthy, in one short line."""

from collections.abc import Sequence

from msgspec import Struct

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.model.replies import Plan
from process_triage.model.snapshot import HiddenFact
from process_triage.model.units import count_of, format_size
from process_triage.options import Selection
from process_triage.render.text import printable, scope
from process_triage.workflow.plan import make_plan

LONGEST_LINE_BYTES = 79  # node-problem-detector keeps 80, and the newline is one


class Thresholds(Struct, frozen=True):
    """Reaching any of these is a problem. With none set, one kill is."""

    kills: int | None = None
    reviews: int | None = None
    zombies: int | None = None
    memory_mb: float | None = None


class Health(Struct, frozen=True):
    is_problem: bool
    line: str


def check(context: Context, selection: Selection, thresholds: Thresholds) -> Health:
    return health_of(make_plan(context, selection, save="never"), thresholds, HOST.machine().hidden_facts)


def health_of(plan: Plan, thresholds: Thresholds, hidden_facts: Sequence[HiddenFact] = ()) -> Health:
    if thresholds == Thresholds():
        thresholds = Thresholds(kills=1)
    summary = plan.summary
    zombie_rows = (each for each in plan.candidates if each.classification == "zombie")
    zombies = sum(1 + len(each.blast_radius.dependent_processes) for each in zombie_rows)
    measures = (
        (summary.kill_recommended, thresholds.kills),
        (summary.review_recommended, thresholds.reviews),
        (zombies, thresholds.zombies),
        (summary.total_recoverable_mb, thresholds.memory_mb),
    )
    is_problem = any(threshold is not None and value >= threshold for value, threshold in measures)
    line = f"{'PROBLEM' if is_problem else 'OK'}: {summary.kill_recommended} to kill"
    line += f" ({format_size(summary.total_recoverable_mb)})" if summary.kill_recommended else ""
    line += f", {summary.review_recommended} to review"
    # What pt cannot see comes before what may be cut.
    line += f", half blind (no {' or '.join(hidden_facts)})" if hidden_facts else ""
    if scope(summary) and not is_problem:
        line += ", partial view" if hidden_facts else f", seeing {scope(summary)}"
    line += f", {count_of(zombies, 'zombie')}" if zombies else ""
    line += f", {summary.unreadable} unreadable" if summary.unreadable else ""
    if is_problem and plan.candidates:
        line += f"; PID {plan.candidates[0].pid} {plan.candidates[0].cmd_short}"
    return Health(is_problem, printable(line).encode()[:LONGEST_LINE_BYTES].decode(errors="ignore"))
