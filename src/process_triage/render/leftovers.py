"""The report of `pt run`, for standard error and for GitHub Actions. Plain text: a CI log has no width."""

import re
from collections.abc import Iterator

from process_triage.model.leftovers import Fate, Leftover, Leftovers
from process_triage.model.units import count_of, format_size
from process_triage.render.text import code_fence, ports_text, printable

LONGEST_COMMAND = 200
HEADINGS: dict[Fate, str] = {
    "ended": "ended {}",
    "failed": "could not end {}",
    "listed": "found {}, and ended nothing",
    "left": "left {} running",
}
ESCAPED = "something is still running that pt could not end. It may keep starting new processes. See: pt --min-age 0"


def report_lines(leftovers: Leftovers) -> list[str]:
    return [_inert(line) for line in _lines(leftovers)]


def _lines(leftovers: Leftovers) -> Iterator[str]:
    for fate, heading in HEADINGS.items():
        if rows := [each for each in leftovers.found if each.fate == fate]:
            journal = f" (session {', '.join(leftovers.session_ids)})" if fate == "ended" else ""
            yield f"pt run: {heading.format(count_of(len(rows), 'leftover'))}{journal}:"
        for row in rows:
            yield f"  {_summary(row)}"
            yield from (f"    {detail}" for detail in _details(row))
    if leftovers.only_listed_because and leftovers.found:
        yield f"pt run: leftovers were only listed. {leftovers.only_listed_because}"
    if leftovers.some_escaped:
        yield f"pt run: {ESCAPED}"
    yield from (f"pt run: warning: {warning}" for warning in leftovers.warnings if leftovers.found)


def _summary(row: Leftover) -> str:
    family, size = row.family, row.family.blast_radius
    facts = (
        family.evidence.ports and f"on {ports_text(family.evidence.ports)}",
        size.child_count and f"{size.process_count} processes",
        size.memory_mb is not None and format_size(size.memory_mb),
    )
    return ", ".join((f"PID {family.pid} {family.cmd_short}", *(fact for fact in facts if isinstance(fact, str))))


def _details(row: Leftover) -> Iterator[str]:
    command = row.family.cmd_full
    yield f"command: {command[:LONGEST_COMMAND]}{'...' * (len(command) > LONGEST_COMMAND)}"
    if row.test:
        yield f"test: {row.test}"
    if row.why:
        yield f"why: {row.why}"


def _inert(text: str) -> str:
    """CI runners obey `##[name]`, `##vso[` and `##teamcity[` anywhere in a line, and `::name` only at its start."""
    return re.sub(r"#(?=#\w*\[)", "# ", printable(text))


def github_annotations(leftovers: Leftovers) -> list[str]:
    messages = [(_summary(row), *_details(row)) for row in leftovers.found] + [(ESCAPED,)] * leftovers.some_escaped
    escaped = ("%0A".join(_inert(line).replace("%", "%25") for line in lines) for lines in messages)
    return [f"::error title=Leaked process::{message}" for message in escaped]


def github_summary(leftovers: Leftovers) -> str:
    text = "\n".join(report_lines(leftovers))
    fence = code_fence(text)
    return f"\n### Leaked processes\n\n{fence}text\n{text}\n{fence}\n"
