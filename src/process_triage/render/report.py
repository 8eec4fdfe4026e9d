"""What a report says, as plain text. report_html and report_markdown only lay it out and escape it."""

from collections.abc import Sequence
from typing import NamedTuple

from process_triage.model.bundle import SessionRecord
from process_triage.model.candidate import Candidate
from process_triage.model.outcomes import Result
from process_triage.model.replies import Plan
from process_triage.model.units import count_of, format_size
from process_triage.model.version import VERSION
from process_triage.render.blind_spots import blind_spots
from process_triage.render.family import cautions, evidence_sections, particulars, ports_text, process_tree, size_text
from process_triage.render.outcomes import Status, event_details, event_name, status_of

MOST_BARS = 12


class Bar(NamedTuple):
    pid: int | None  # None for the rest, taken together
    name: str
    verdict: str
    size: str
    percent: float  # of the longest bar


class Card(NamedTuple):
    family: Candidate
    subtitle: str
    facts: list[tuple[str, list[str]]]
    tree: list[str]


class Report(NamedTuple):
    host: str
    origin: str
    warnings: list[str]
    figures: list[tuple[str, str]]  # value and label
    bars: list[Bar]
    actions: list[tuple[Result, Status]]
    cards: list[Card]
    why_empty: str
    timeline: list[tuple[str, str, str]]
    footnote: str


def compose_report(record: SessionRecord) -> Report:
    families = record.plan.candidates if record.plan else ()
    replies = [reply for reply in (record.plan, record.applied, record.verified) if reply]
    warnings = [warning for reply in replies for warning in reply.warnings]
    warnings += blind_spots(record.plan.summary) if record.plan else ()
    warnings += [reply.error.message for reply in replies if reply.error]
    actions = _actions(record)
    if any(status.word == "unverified" for _, status in actions):
        warnings.append(f"Not every action has been verified. Run: pt agent verify --session {record.session_id}")
    return Report(
        host=record.host_id,
        origin=_origin(record),
        warnings=list(dict.fromkeys(warnings)),
        figures=_plan_figures(record.plan) + _action_figures(record, actions),
        bars=memory_bars(families),
        actions=actions,
        cards=[_card(family) for family in families],
        why_empty=_why_empty(record),
        timeline=[(_time_of(e.generated_at, record), event_name(e), event_details(e)) for e in record.events],
        footnote=f"Made by pt {VERSION}. Memory is proportional set size. Known kinds of secret are masked.",
    )


def memory_bars(families: Sequence[Candidate]) -> list[Bar]:
    """Largest first. Families whose memory is unknown or nil, such as zombies, get none."""
    sized = [(memory_mb, family) for family in families if (memory_mb := family.blast_radius.memory_mb)]
    sized.sort(key=lambda pair: -pair[0])
    shown = len(sized) if len(sized) <= MOST_BARS else MOST_BARS - 1
    rows: list[tuple[int | None, str, str, float]]
    rows = [(family.pid, family.cmd_short, family.recommended_action, mb) for mb, family in sized[:shown]]
    if rest := sized[shown:]:
        rows.append((None, f"{len(rest)} smaller families", "", sum(mb for mb, _ in rest)))
    longest_mb = max((row[3] for row in rows), default=1.0)
    return [Bar(*row[:3], format_size(row[3]), max(0.5, round(100 * row[3] / longest_mb, 1))) for row in rows]


def _actions(record: SessionRecord) -> list[tuple[Result, Status]]:
    """A verification speaks only of the last successful action on each family."""
    results = record.applied.results if record.applied else ()
    outcomes = {(o.target.start_id, o.action): o for o in (record.verified.action_outcomes if record.verified else ())}
    last = {result.target.start_id: result for result in results if result.outcome == "success"}
    actions = []
    for result in results:
        status = status_of(result, outcomes.get((result.target.start_id, result.action)))
        if result.outcome == "success" and last[result.target.start_id] is not result:
            status = Status("done", "faint", (*result.warnings, "A later action followed."))
        actions.append((result, status))
    return actions


def _plan_figures(plan: Plan | None) -> list[tuple[str, str]]:
    if plan is None:
        return []
    summary = plan.summary
    return [
        (str(summary.total_scanned), "processes"),
        (str(summary.kill_recommended), "marked kill"),
        (str(summary.review_recommended), "to review"),
        (format_size(summary.total_recoverable_mb), "recoverable"),
    ]


def _origin(record: SessionRecord) -> str:
    sentence = f"Session {record.session_id}, scanned {_readable(record.created_at)} UTC."
    if record.plan is None:
        return sentence
    summary = record.plan.summary
    others = {"spared": summary.spare_count, "too young to judge": summary.too_young, "unreadable": summary.unreadable}
    counts = ", ".join(f"{count} {label}" for label, count in others.items() if count)
    return f"{sentence} Also seen: {counts}." if counts else sentence


def _action_figures(record: SessionRecord, actions: list[tuple[Result, Status]]) -> list[tuple[str, str]]:
    if not actions:
        return []
    worked = sum(status.tone == "good" or status.word == "done" for _, status in actions)
    if record.verified is None:
        return [(f"{sum(result.outcome == 'success' for result, _ in actions)} of {len(actions)}", "done, unverified")]
    freed = format_size(record.verified.resource_summary.memory_freed_mb)
    return [(f"{worked} of {len(actions)}", "actions worked"), (freed, "freed, verified")]


def _card(family: Candidate) -> Card:
    branches, more = process_tree(family.members)
    tree = [f"{guide}{member.pid} {member.cmd_short} ({format_size(member.memory_mb)})" for guide, member in branches]
    facts = [("Caution", cautions(family)), *evidence_sections(family).items()]
    facts += [(label, [value]) for label, value in particulars(family)]
    starter = f"started by {family.started_by.name}" if family.started_by else ""
    subtitle = (f"PID {family.pid}", size_text(family), ports_text(family.evidence.ports), starter)
    return Card(
        family=family,
        subtitle=", ".join(filter(None, subtitle)),
        facts=[(label, texts) for label, texts in facts if texts],
        tree=[*tree, f"and {more} more"] if more else tree,
    )


def _why_empty(record: SessionRecord) -> str:
    if record.plan is None:
        return f"This session's snapshot has not been judged. Run: pt agent plan --session {record.session_id}"
    return f"No family was listed among {count_of(record.plan.summary.total_scanned, 'process', 'processes')}."


def _readable(iso_time: str) -> str:
    return iso_time.replace("T", " ").removesuffix("Z")


def _time_of(iso_time: str, record: SessionRecord) -> str:
    """The date is left out on the day of the scan."""
    return _readable(iso_time.removeprefix(record.created_at[: len("YYYY-MM-DDT")]))
