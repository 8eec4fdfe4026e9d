"""`pt pressure` as text."""

from process_triage.model.pressure import Pressure, ResourceUse
from process_triage.render.columns import Column
from process_triage.render.outcomes import Status
from process_triage.render.page import Cell, Page, blocks
from process_triage.render.prose import pressure_sentence
from process_triage.render.resources import TITLES, amount_text, share_text
from process_triage.render.table import PID, WHAT
from process_triage.render.text import coverage_note, with_container

HOLDERS_SHOWN = 2  # of a resource that is not running out
COLUMNS = (
    Column("RESOURCE"),
    *(Column(title, is_numeric=True) for title in ("USED", "LIMIT", "FULL")),
    Column("CLEAN FREES", is_numeric=True, drop_order=1),
    Column("LIMIT OF", label="limit of: "),
)
HOLDER_COLUMNS = (
    Column("HOLDS MOST"),
    PID,
    WHAT,
    Column("AMOUNT", is_numeric=True),
    Column(""),
)


def pressure_text(reply: Pressure, page: Page, *, verbose: bool) -> str:
    uses = reply.with_swap
    holders = [
        (
            TITLES[use.name] if holder is use.holders[0] else "",
            str(holder.pid),
            with_container(holder.cmd_short, holder.container),
            amount_text(use, holder.used),
            f"of {amount_text(use, holder.limit)}" if holder.limit else holder.path or "",
        )
        for use in uses
        for holder in use.holders[: None if verbose or use.is_running_out else HOLDERS_SHOWN]
    ]
    steps = [(f"pt why {use.holders[0].pid}", TITLES[use.name]) for use in uses if use.is_running_out and use.holders]
    steps += [("pt clean", "end what is abandoned")] if any(use.freed_by_clean for use in uses) else []
    return blocks(
        page.table(COLUMNS, [_cells(use) for use in uses]),
        page.table(HOLDER_COLUMNS, holders),
        page.paragraph(f"{pressure_sentence(reply)} {coverage_note(reply.summary)}"),
        page.next_steps(steps),
    )


def _cells(use: ResourceUse) -> list[Cell]:
    return [
        TITLES[use.name],
        amount_text(use, use.used),
        amount_text(use, use.limit) if use.limit or use.used != 0 else "-",
        Status(share_text(use), "bad" if use.is_running_out else "neutral"),
        amount_text(use, use.freed_by_clean) if use.freed_by_clean else "-",
        use.scope,
    ]
