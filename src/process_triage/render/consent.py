"""What a person sees before saying yes."""

from collections.abc import Sequence

from process_triage.model.candidate import Candidate
from process_triage.model.outcomes import Applied
from process_triage.model.units import count_of, format_size
from process_triage.render.family import cautions
from process_triage.render.page import Page, blocks
from process_triage.render.table import candidates_table


def consent_list(families: Sequence[Candidate], preview: Applied, page: Page) -> str:
    """Every family, uncut, then the cautions and what the dry run's gates refused."""
    notes = [f"PID {family.pid}: {caution}" for family in families for caution in cautions(family)]
    notes += [f"Left alone: {result.error.message}" for result in preview.results if result.error]
    return blocks(candidates_table(families, page), "\n".join(page.paragraph(note, "yellow") for note in notes))


def consent_question(families: Sequence[Candidate], preview: Applied) -> str:
    action, allowed = preview.actions[0].action, {planned.target.start_id for planned in preview.actions}
    radii = [family.blast_radius for family in families if family.start_id in allowed]
    processes = count_of(sum(len(radius.dependent_processes) + 1 for radius in radii), "process", "processes")
    memory = format_size(sum(radius.memory_mb or 0 for radius in radii))
    return f"{action.capitalize()} {count_of(len(allowed), 'family', 'families')} ({processes}, {memory})?"
