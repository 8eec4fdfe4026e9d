"""A session's report: what it says as plain text, then its layout as HTML or Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from process_triage.model.bundle import SessionRecord
from process_triage.model.candidate import Candidate
from process_triage.model.outcomes import Result
from process_triage.model.replies import Plan
from process_triage.model.units import count_of, format_size
from process_triage.model.version import VERSION
from process_triage.render.columns import Column
from process_triage.render.family import Section, all_sections, size_text, tree_lines
from process_triage.render.outcomes import Status, event_texts, status_of, status_row
from process_triage.render.page import Page, blocks
from process_triage.render.table import candidates_table, others_seen
from process_triage.render.text import blind_spots, ports_text, printable

MOST_BARS = 12
MARKDOWN = Page(is_markdown=True)
# Tickets and CI summaries limit their size.
MOST_ENTRIES, MOST_EVENTS = 25, 100
BAR_CELLS = 20


class MemoryBar(NamedTuple):
    pid: int | None  # None for the rest, taken together
    name: str
    verdict: str
    size: str
    percent: float  # of the longest bar


class FamilyEntry(NamedTuple):
    family: Candidate
    subtitle: str
    sections: list[Section]
    tree: list[str]


class Report(NamedTuple):
    host: str
    origin: str
    warnings: list[str]
    figures: list[tuple[str, str]]  # value and label
    bars: list[MemoryBar]
    actions: list[tuple[Result, Status]]
    entries: list[FamilyEntry]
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
    if any(status.awaits_verification for _, status in actions):
        warnings.append(f"Not every action has been verified. Run: pt agent verify --session {record.session_id}")
    return Report(
        host=record.host_id,
        origin=_origin(record),
        warnings=list(dict.fromkeys(warnings)),
        figures=_plan_figures(record.plan) + _action_figures(record, actions),
        bars=memory_bars(families),
        actions=actions,
        entries=[_entry(family) for family in families],
        why_empty=_why_empty(record),
        timeline=[(_time_of(event.generated_at, record), *event_texts(event)) for event in record.events],
        footnote=f"Made by pt {VERSION}. Memory is proportional set size. Known kinds of secret are masked.",
    )


def memory_bars(families: Sequence[Candidate]) -> list[MemoryBar]:
    """Largest first. Families whose memory is unknown or nil, such as zombies, get none."""
    sized = [(memory_mb, family) for family in families if (memory_mb := family.blast_radius.memory_mb)]
    sized.sort(key=lambda pair: -pair[0])
    shown = len(sized) if len(sized) <= MOST_BARS else MOST_BARS - 1
    rows: list[tuple[int | None, str, str, float]]
    rows = [(family.pid, family.cmd_short, family.recommended_action, mb) for mb, family in sized[:shown]]
    if rest := sized[shown:]:
        rows.append((None, f"{len(rest)} smaller families", "", sum(mb for mb, _ in rest)))
    longest_mb = max((row[3] for row in rows), default=1.0)
    return [MemoryBar(*row[:3], format_size(row[3]), max(0.5, round(100 * row[3] / longest_mb, 1))) for row in rows]


def _actions(record: SessionRecord) -> list[tuple[Result, Status]]:
    """A verification speaks only of the last successful action on each family."""
    results = record.applied.results if record.applied else ()
    verified = record.verified.action_outcomes if record.verified else ()
    outcomes = {(each.target.start_id, each.action): each for each in verified}
    last = {result.target.start_id: result for result in results if result.outcome == "success"}
    actions = []
    for result in results:
        status = status_of(result, outcomes.get((result.target.start_id, result.action)))
        if result.outcome == "success" and last[result.target.start_id] is not result:
            status = Status("done", notes=(*result.warnings, "A later action followed."))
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
    others = record.plan and others_seen(record.plan.summary)
    sentence = f"Session {record.session_id}, scanned {_readable(record.created_at)} UTC."
    return f"{sentence} Also seen: {others}." if others else sentence


def _action_figures(record: SessionRecord, actions: list[tuple[Result, Status]]) -> list[tuple[str, str]]:
    if not actions:
        return []
    done = [status for result, status in actions if result.outcome == "success"]
    if record.verified is None:
        return [(f"{len(done)} of {len(actions)}", "done, unverified")]
    worked = sum(status.kind != "bad" and not status.awaits_verification for status in done)
    freed = format_size(record.verified.resource_summary.memory_freed_mb)
    return [(f"{worked} of {len(actions)}", "actions worked"), (freed, "freed, verified")]


def _entry(family: Candidate) -> FamilyEntry:
    starter = f"started by {family.started_by.name}" if family.started_by else ""
    subtitle = (f"PID {family.pid}", size_text(family), ports_text(family.evidence.ports), starter)
    return FamilyEntry(family, ", ".join(filter(None, subtitle)), all_sections(family), tree_lines(family.members))


def _why_empty(record: SessionRecord) -> str:
    if record.plan is None:
        return f"This session has a snapshot but no plan yet. Run: pt agent plan --session {record.session_id}"
    return f"No family was listed among {count_of(record.plan.summary.total_scanned, 'process', 'processes')}."


def _readable(iso_time: str) -> str:
    return iso_time.replace("T", " ").removesuffix("Z")


def _time_of(iso_time: str, record: SessionRecord) -> str:
    """The date is left out on the day of the scan."""
    return _readable(iso_time.removeprefix(record.created_at[: len("YYYY-MM-DDT")]))


def report_html(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader("process_triage.render"),
        autoescape=True,
        finalize=lambda value: printable(str(value)),  # a browser obeys right-to-left marks even in escaped text
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("report.html").render(report=report)


def report_markdown(report: Report) -> str:
    figures = MARKDOWN.table([Column(label) for _, label in report.figures], [[value for value, _ in report.figures]])
    text = blocks(
        f"# Process triage on {MARKDOWN.safe(report.host)}",
        MARKDOWN.safe(report.origin),
        *(f"> **Note:** {MARKDOWN.safe(warning)}" for warning in report.warnings),
        figures if report.figures else None,
        _markdown_chart(report),
        _markdown_actions(report),
        _markdown_families(report),
        _markdown_timeline(report),
        MARKDOWN.safe(report.footnote),
    )
    return f"{text}\n"


def _markdown_chart(report: Report) -> str | None:
    columns = [Column("Family"), Column("Verdict"), Column("Memory", is_numeric=True), Column("")]
    rows = [(bar.name, bar.verdict, bar.size, "█" * round(bar.percent * BAR_CELLS / 100) or "▏") for bar in report.bars]
    return blocks("## Memory by family", MARKDOWN.table(columns, rows)) if rows else None


def _markdown_actions(report: Report) -> str:
    columns = [Column("PID", is_numeric=True), *map(Column, ("Program", "Action", "Outcome", "Notes"))]
    rows = [status_row(result, status) for result, status in report.actions]
    return blocks("## Actions", MARKDOWN.table(columns, rows) or "No action was taken in this session.")


def _markdown_families(report: Report) -> str:
    if not report.entries:
        return blocks("## Families", MARKDOWN.safe(report.why_empty))
    return blocks(
        "## Families",
        candidates_table([entry.family for entry in report.entries], MARKDOWN),
        *map(_markdown_entry, report.entries[:MOST_ENTRIES]),
        _left_out(len(report.entries) - MOST_ENTRIES, "families' evidence"),
    )


def _markdown_entry(entry: FamilyEntry) -> str:
    family = entry.family
    facts = [
        ("Why", family.action_rationale),
        *((section.label, "; ".join(section.texts)) for section in entry.sections),
    ]
    return blocks(
        MARKDOWN.heading(f"{family.recommended_action}: {family.cmd_short} ({entry.subtitle})"),
        MARKDOWN.facts(facts),
        MARKDOWN.verbatim("\n".join(entry.tree)) if entry.tree else None,
    )


def _markdown_timeline(report: Report) -> str | None:
    if not report.timeline:
        return None
    table = MARKDOWN.table(list(map(Column, ("Time (UTC)", "Event", "Details"))), report.timeline[:MOST_EVENTS])
    return blocks("## Timeline", table, _left_out(len(report.timeline) - MOST_EVENTS, "events"))


def _left_out(count: int, what: str) -> str | None:
    return f"The HTML report also has the other {count} {what}." if count > 0 else None
