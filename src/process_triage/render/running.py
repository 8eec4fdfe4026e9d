"""`pt ps` as lines, for the terminal and the review screen alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from process_triage.model.running import Running, RunningFamily, RunningGroup
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.columns import Column
from process_triage.render.outcomes import VERDICTS
from process_triage.render.page import Cell, Page, Title, blocks
from process_triage.render.prose import running_sentence, starter_text
from process_triage.render.table import PID, ports_cell, project_folder, shared
from process_triage.render.text import coverage_note


class Folding(NamedTuple):
    """How much a table shows at most."""

    plain_groups: int  # with no port and no verdict
    rows: int  # of each group
    more_with_ports: int
    more_marked: int


FOLDINGS = (  # ever shorter
    Folding(40, 40, 10, 40),
    Folding(20, 8, 10, 8),
    Folding(15, 5, 10, 5),
    Folding(15, 3, 5, 3),
    Folding(12, 2, 5, 2),
    Folding(10, 1, 3, 1),
    Folding(8, 0, 3, 1),
    Folding(6, 0, 1, 0),
    Folding(5, 0, 0, 0),
)
LINES_AROUND_THE_TABLE = 8
COLUMNS = (
    PID,
    Column("WHAT", widest=40, roomy=24, narrowest=16),
    Column("FOLDER", widest=24, roomy=10, narrowest=8, drop_order=3, is_minor=True),
    Column("AGE", is_numeric=True, drop_order=2),
    Column("MEMORY", is_numeric=True),
    Column("CPU", is_numeric=True, drop_order=1),
    Column("PORTS", widest=11),
    Column("VERDICT"),
    Column(""),
)


class Line(NamedTuple):
    group: RunningGroup
    families: Sequence[RunningFamily]  # all that it stands for
    cells: list[Cell]
    is_title: bool = False


def running_text(reply: Running, page: Page, *, verbose: bool) -> str:
    if not reply.groups:
        return page.paragraph(f"Nothing that is running matches. {coverage_note(reply.summary)}")
    lines = list(all_lines(reply, page.home)) if verbose else _lines_that_fit(reply, page)
    shown = {line.group.started_by for line in lines}
    rest = [group for group in reply.groups if group.started_by not in shown]
    unshown = f"Not shown: {count_of(len(rest), 'small group')}, {_memory(rest)}." if rest else ""
    families = [row for group in reply.groups for row in group.families]
    steps = [("pt ps --verbose", "show every family")] * (len(families) > sum(not line.is_title for line in lines))
    steps += [("pt", "see what is marked, and why")] * any(row.is_marked for row in families)
    return blocks(
        page.table(COLUMNS, [[*line.cells, ""] for line in lines]),
        page.paragraph(" ".join(filter(None, (running_sentence(reply), unshown, coverage_note(reply.summary))))),
        page.next_steps([*steps, ("pt tui", "press g there to end a group")]),
    )


def all_lines(reply: Running, home: str | None) -> Iterator[Line]:
    for group in _in_order(reply):
        yield _title(group, home)
        yield from (_line(group, [row], home) for row in group.families)


def _in_order(reply: Running) -> list[RunningGroup]:
    return sorted(reply.groups, key=lambda group: group.started_by is None)


def _is_notable(rows: Sequence[RunningFamily]) -> bool:
    return any(row.ports or row.is_marked for row in rows)


def _lines_that_fit(reply: Running, page: Page) -> list[Line]:
    kinds = [(group, _kinds(group.families)) for group in _in_order(reply)]
    for most in FOLDINGS:
        lines = [
            line
            for rank, (group, its_kinds) in enumerate(kinds)
            if rank < most.plain_groups or group.started_by is None or _is_notable(group.families)
            for line in _folded_lines(group, its_kinds, most, page.home)
        ]
        if len(lines) <= page.height - LINES_AROUND_THE_TABLE:
            break
    return lines


def _kinds(rows: Sequence[RunningFamily]) -> list[list[RunningFamily]]:
    """Like rows together, largest first. A port must lead to one PID."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.cmd_short, row.recommended_action, row.ports].append(row)
    return sorted(alike.values(), key=lambda some: -sum(row.memory_at_most_mb for row in some))


def _folded_lines(
    group: RunningGroup, kinds: list[list[RunningFamily]], most: Folding, home: str | None
) -> Iterator[Line]:
    beyond = range(most.rows, len(kinds))
    with_ports = [at for at in beyond if kinds[at][0].ports][: most.more_with_ports]
    marked = [at for at in beyond if kinds[at][0].is_marked and at not in with_ports][: most.more_marked]
    shown = {*range(most.rows), *with_ports, *marked}
    rest = [row for at in beyond if at not in shown for row in kinds[at]] if most.rows else []
    yield _title(group, home)
    yield from (_line(group, rows, home) for at, rows in enumerate(kinds) if at in shown)
    if len(rest) == 1:
        yield _line(group, rest, home)
    elif rest:
        yield Line(group, rest, ["", f"  and {len(rest)} more", "", *_figures(rest), ""])


def _title(group: RunningGroup, home: str | None) -> Line:
    starter = group.started_by
    pid = str(starter.pid or "") if starter and starter.state == "running" else ""
    texts = (pid, starter_text(starter), project_folder(group.cwd, home) if starter else "", *_figures([group]))
    return Line(group, group.families, [*map(Title, texts), ""], is_title=True)


def _line(group: RunningGroup, alike: Sequence[RunningFamily], home: str | None) -> Line:
    first = alike[0]
    if len(alike) > 1:
        what = f"{len(alike)}x {first.cmd_short}"
    else:
        what = f"{first.cmd_short} +{first.process_count - 1}" if first.process_count > 1 else first.cmd_short
    folder = shared(project_folder(row.cwd, home) for row in alike) or "various"
    verdict = VERDICTS[first.recommended_action] if first.recommended_action else ""
    return Line(group, alike, [str(first.pid), f"  {what}", folder, *_figures(alike), verdict])


def _figures(parts: Sequence[RunningFamily | RunningGroup]) -> list[str]:
    return [
        format_duration(max(each.age_minutes for each in parts) * 60),
        _memory(parts),
        f"{sum(each.cpu_pct for each in parts):.0f}%",
        ports_cell(sorted({port for each in parts for port in each.ports})),
    ]


def _memory(parts: Sequence[RunningFamily | RunningGroup]) -> str:
    is_known = all(each.memory_mb is not None for each in parts)
    return "<" * (not is_known) + format_size(sum(each.memory_at_most_mb for each in parts))
