"""Families as a table: the plan, and the list that a person sees before saying yes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from process_triage.model.candidate import Candidate, target_of
from process_triage.model.outcomes import Applied, Result
from process_triage.model.replies import Plan, Summary
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.columns import Column
from process_triage.render.family import cautions, launcher_text, name_text
from process_triage.render.next_commands import next_commands
from process_triage.render.outcomes import VERDICTS
from process_triage.render.page import Cell, Page, blocks
from process_triage.render.prose import too_young
from process_triage.render.text import caveats, scope

PID, WHAT = Column("PID", is_numeric=True), Column("WHAT", widest=32, roomy=22, narrowest=12)
STARTED_BY = Column("STARTED BY", widest=26, roomy=16, narrowest=14, drop_order=1, keeps_last_word=True)


def plan_text(plan: Plan, page: Page) -> str:
    shortages = page.stacked(*(page.paragraph(f"{each} See: pt pressure", "yellow") for each in plan.running_out or ()))
    if not plan.candidates:
        return blocks(_nothing_found(plan, page), shortages)
    summary = page.paragraph(" ".join((totals(plan), *caveats(plan))))
    return blocks(_table(_folded(plan.candidates), page), summary, shortages, next_commands(plan, page))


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
    # With launchers there are nine columns, which seldom fit in 80, and rows of one line are worth more than some.
    has_launchers = any(group[0].started_by for group in groups)
    lacks_ports = has_launchers and not any(each.evidence.ports for group in groups for each in group)
    columns = [
        PID,
        WHAT,
        Column("FOLDER", widest=24, roomy=14, narrowest=8, drop_order=5, is_minor=has_launchers),
        Column("AGE", is_numeric=True, drop_order=4, is_minor=has_launchers),
        Column("MEMORY", is_numeric=True, drop_order=2),
        Column("PORTS", widest=11, drop_order=6 if lacks_ports else 3, is_minor=lacks_ports),
        *([STARTED_BY] if has_launchers else []),
        Column("VERDICT"),
        Column("WHY", label="why: "),
    ]
    return page.table(columns, [_cells(group, page, has_launchers) for group in groups])


def _cells(alike: Sequence[Candidate], page: Page, has_launchers: bool) -> list[Cell]:
    first = alike[0]
    what = shared(map(name_text, alike)) or first.cmd_short
    sizes_mb = [each.blast_radius.memory_mb for each in alike if each.blast_radius.memory_mb is not None]
    ports = list(dict.fromkeys(port for each in alike for port in each.evidence.ports))
    return [
        str(first.pid),
        f"{len(alike)}x {what}" if len(alike) > 1 else what,
        shared(project_folder(each.evidence.cwd, page.home) for each in alike) or "various",
        format_duration(max(each.evidence.age_minutes for each in alike) * 60),
        format_size(sum(sizes_mb) if sizes_mb else None),
        ports_cell(ports),
        *([launcher_text(first) or "-"] if has_launchers else []),
        VERDICTS[first.recommended_action],
        first.reason,
    ]


def ports_cell(ports: Sequence[int]) -> str:
    return f"{ports[0]} +{len(ports) - 1}" if len(ports) > 2 else ",".join(map(str, ports)) or "-"


def shared(texts: Iterable[str]) -> str | None:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else None


def project_folder(cwd: str | None, home: str | None) -> str:
    if cwd is None:
        return "?"
    return "~" if cwd == home else cwd.rpartition("/")[2] or "/"


def _nothing_found(plan: Plan, page: Page) -> str:
    summary = plan.summary
    if summary.candidates_found:
        return page.line(f"None of the plan's {count_of(summary.candidates_found, 'candidate')} matches.")
    if summary.too_young:
        return page.line(f"{too_young(summary)}. See: pt --min-age 0")
    unreadable = f" ({summary.unreadable} unreadable, see pt doctor)" if summary.unreadable else ""
    scanned = count_of(summary.total_scanned, "process", "processes")
    seen = f"; pt sees {scope(summary)}" if scope(summary) else ""
    return page.paragraph(f"Nothing to clean among {scanned}{unreadable}{seen}.")


def totals(plan: Plan) -> str:
    summary = plan.summary
    to_kill = f"to kill ({format_size(summary.total_recoverable_mb)})"
    listed = _counted({to_kill: summary.kill_recommended, "to review": summary.review_recommended})
    return ", ".join(filter(None, (listed, others_seen(summary)))) + "."


def others_seen(of: Summary) -> str:
    return _counted({"spared": of.spare_count, "too new to check": of.too_young, "unreadable": of.unreadable})


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def consent_list(families: Sequence[Candidate], preview: Applied, page: Page) -> str:
    """Every family on a row of its own, then the cautions and what the dry run left alone."""
    notes = [f"PID {family.pid}: {caution}" for family in families for caution in cautions(family)]
    allowed = {planned.target for planned in preview.actions}
    # A target inside another's family gets no action of its own, and is ended all the same.
    reached = {member.pid for family in families if target_of(family) in allowed for member in family.members}
    left = (result for result in preview.results if result.error or result.target.pid not in reached)
    notes += [f"Left alone: {_why_left(result)}" for result in left if result.target not in allowed]
    return blocks(candidates_table(families, page), "\n".join(page.paragraph(note, "yellow") for note in notes))


def _why_left(result: Result) -> str:
    return result.error.message if result.error else " ".join((f"PID {result.target.pid}.", *result.warnings))


def consent_question(families: Sequence[Candidate], preview: Applied) -> str:
    action, allowed = preview.actions[0].action, {planned.target.start_id for planned in preview.actions}
    radii = [family.blast_radius for family in families if family.start_id in allowed]
    processes = count_of(sum(radius.process_count for radius in radii), "process", "processes")
    memory = format_size(sum(radius.memory_mb or 0 for radius in radii))
    return f"{action.capitalize()} {count_of(len(allowed), 'family', 'families')} ({processes}, {memory})?"
