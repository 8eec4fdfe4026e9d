"""What a person sees before saying yes."""

from collections.abc import Sequence

from process_triage.model.candidate import Candidate, target_of
from process_triage.model.outcomes import Applied, Result
from process_triage.model.units import count_of, format_size
from process_triage.render.family import cautions
from process_triage.render.page import Page, blocks
from process_triage.render.table import candidates_table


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
    processes = count_of(sum(len(radius.dependent_processes) + 1 for radius in radii), "process", "processes")
    memory = format_size(sum(radius.memory_mb or 0 for radius in radii))
    return f"{action.capitalize()} {count_of(len(allowed), 'family', 'families')} ({processes}, {memory})?"
