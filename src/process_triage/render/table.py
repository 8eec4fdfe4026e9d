"""The plan as people see it: a row for each family, or for like ones together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from process_triage.model.candidate import Candidate
from process_triage.model.replies import Plan
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.blind_spots import caveats, scope
from process_triage.render.family import launcher_text, name_text
from process_triage.render.next_commands import next_commands
from process_triage.render.page import Column, Page, blocks

STARTED_BY = Column("STARTED BY", widest=26, roomy=16, narrowest=14, drop_order=1, keeps_last_word=True)
COLUMNS = (
    Column("PID", is_numeric=True),
    Column("WHAT", widest=32, roomy=22, narrowest=12),
    Column("FOLDER", widest=24, roomy=14, narrowest=8, drop_order=5),
    Column("AGE", is_numeric=True, drop_order=4),
    Column("MEMORY", is_numeric=True, drop_order=2),
    Column("PORTS", widest=11, drop_order=3),
    STARTED_BY,
    Column("VERDICT", is_coloured=True),
    Column("WHY", label="why: "),
)


def plan_text(plan: Plan, page: Page) -> str:
    if not plan.candidates:
        return _nothing_found(plan, page)
    summary = page.paragraph(" ".join((totals(plan), *caveats(plan))))
    return blocks(_table(_folded(plan.candidates), page), summary, next_commands(plan, page))


def candidates_table(candidates: Sequence[Candidate], page: Page) -> str:
    """Nothing is folded."""
    return _table([[candidate] for candidate in candidates], page)


def _folded(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Like families together, where the first of them stood."""
    alike = defaultdict(list)
    for each in candidates:
        alike[each.cmd_short, each.recommended_action, each.reason, launcher_text(each)].append(each)
    return list(alike.values())


def _table(groups: Sequence[Sequence[Candidate]], page: Page) -> str:
    rows = [_cells(group, page) for group in groups]
    if any(group[0].started_by for group in groups):
        # Nine columns seldom fit in 80, and rows of one line are worth more than these.
        has_ports = any(each.evidence.ports for group in groups for each in group)
        yield_orders = {"PORTS": 0 if has_ports else 3, "FOLDER": 2, "AGE": 1}
        columns = [replace(column, yield_order=yield_orders.get(column.title, 0)) for column in COLUMNS]
    else:
        columns = [column for column in COLUMNS if column is not STARTED_BY]
    return page.table(columns, [[row[column.title] for column in columns] for row in rows])


def _cells(alike: Sequence[Candidate], page: Page) -> dict[str, str]:
    first = alike[0]
    what = _shared(map(name_text, alike)) or first.cmd_short
    sizes_mb = [each.blast_radius.memory_mb for each in alike if each.blast_radius.memory_mb is not None]
    ports = list(dict.fromkeys(port for each in alike for port in each.evidence.ports))
    return {
        "PID": str(first.pid),
        "WHAT": f"{len(alike)}x {what}" if len(alike) > 1 else what,
        "FOLDER": _shared(_project_folder(each.evidence.cwd, page.home) for each in alike) or "various",
        "AGE": format_duration(max(each.evidence.age_minutes for each in alike) * 60),
        "MEMORY": format_size(sum(sizes_mb) if sizes_mb else None),
        "PORTS": f"{ports[0]} +{len(ports) - 1}" if len(ports) > 2 else ",".join(map(str, ports)) or "-",
        "STARTED BY": launcher_text(first) or "-",
        "VERDICT": first.recommended_action,
        "WHY": first.reason,
    }


def _shared(texts: Iterable[str]) -> str | None:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else None


def _project_folder(cwd: str | None, home: str | None) -> str:
    if cwd is None:
        return "?"
    return "~" if cwd == home else cwd.rpartition("/")[2] or "/"


def _nothing_found(plan: Plan, page: Page) -> str:
    summary = plan.summary
    if summary.candidates_found:
        return page.line(f"None of the plan's {count_of(summary.candidates_found, 'candidate')} matches.")
    if summary.too_young:
        young = count_of(summary.too_young, "suspect")
        return page.line(f"Nothing to clean yet: {young} too young to judge. See: pt --min-age 0")
    unreadable = f" ({summary.unreadable} unreadable: pt doctor)" if summary.unreadable else ""
    scanned = count_of(summary.total_scanned, "process", "processes")
    seen = f"; pt sees {scope(summary)}" if scope(summary) else ""
    return page.paragraph(f"Nothing to clean among {scanned}{unreadable}{seen}.")


def totals(plan: Plan) -> str:
    summary = plan.summary
    counts = {
        f"to kill ({format_size(summary.total_recoverable_mb)})": summary.kill_recommended,
        "to review": summary.review_recommended,
        "spared": summary.spare_count,
        "too young to judge": summary.too_young,
        "unreadable": summary.unreadable,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) + "."
