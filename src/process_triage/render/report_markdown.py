"""The report as Markdown, for a ticket or a CI summary."""

from process_triage.render.page import Column, Page, blocks
from process_triage.render.report import Card, Report
from process_triage.render.table import candidates_table
from process_triage.render.text import printable

PAGE = Page(is_markdown=True)
# Tickets and CI summaries limit their size.
MOST_CARDS, MOST_EVENTS = 25, 100
BAR_CELLS = 20


def report_markdown(report: Report) -> str:
    figures = PAGE.table([Column(label) for _, label in report.figures], [[value for value, _ in report.figures]])
    text = blocks(
        f"# Process triage on {PAGE.safe(report.host)}",
        PAGE.safe(report.origin),
        *(f"> **Note:** {PAGE.safe(warning)}" for warning in report.warnings),
        figures if report.figures else None,
        _chart(report),
        _actions(report),
        _families(report),
        _timeline(report),
        PAGE.safe(report.footnote),
    )
    return f"{text}\n"


def _chart(report: Report) -> str | None:
    columns = [Column("Family"), Column("Verdict"), Column("Memory", is_numeric=True), Column("")]
    rows = [(bar.name, bar.verdict, bar.size, "█" * round(bar.percent * BAR_CELLS / 100) or "▏") for bar in report.bars]
    return blocks("## Memory by family", PAGE.table(columns, rows)) if rows else None


def _actions(report: Report) -> str:
    columns = [Column("PID", is_numeric=True), *map(Column, ("Program", "Action", "Outcome", "Notes"))]
    rows = [
        (str(result.target.pid), result.target.cmd_short, result.action, status.word, " ".join(status.notes))
        for result, status in report.actions
    ]
    return blocks("## Actions", PAGE.table(columns, rows) if rows else "No action was taken in this session.")


def _families(report: Report) -> str:
    if not report.cards:
        return blocks("## Families", PAGE.safe(report.why_empty))
    return blocks(
        "## Families",
        candidates_table([card.family for card in report.cards], PAGE),
        *map(_card, report.cards[:MOST_CARDS]),
        _left_out(len(report.cards) - MOST_CARDS, "families' evidence"),
    )


def _card(card: Card) -> str:
    family = card.family
    facts = [("Why", family.action_rationale), *((label, "; ".join(texts)) for label, texts in card.facts)]
    return blocks(
        PAGE.heading(f"{family.recommended_action}: {family.cmd_short} ({card.subtitle})"),
        PAGE.facts(facts),
        PAGE.verbatim("\n".join(map(printable, card.tree))) if card.tree else None,
    )


def _timeline(report: Report) -> str | None:
    if not report.timeline:
        return None
    table = PAGE.table(list(map(Column, ("Time (UTC)", "Event", "Details"))), report.timeline[:MOST_EVENTS])
    return blocks("## Timeline", table, _left_out(len(report.timeline) - MOST_EVENTS, "events"))


def _left_out(count: int, what: str) -> str | None:
    return f"The HTML report also has the other {count} {what}." if count > 0 else None
