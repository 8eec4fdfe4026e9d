"""`pt check`. The error boundary turns every failure of this command into exit 2."""

import click

from process_triage.cli import streams, values
from process_triage.cli.options import chosen_selection, command, current, open_context, selection_options
from process_triage.model.errors import bad_argument

AT_LEAST_ONE = values.Parsed("n", values.whole_number("a threshold", 1, values.HIGHEST_COUNT))


@command("pt check", "pt check --min-age 10m --memory-threshold 2GB --zombie-threshold 100")
@click.option("--kill-threshold", "kills", type=AT_LEAST_ONE, help="N families marked kill are a problem.")
@click.option("--review-threshold", "reviews", type=AT_LEAST_ONE, help="N families marked review are.")
@click.option("--zombie-threshold", "zombies", type=AT_LEAST_ONE, help="N zombie processes are.")
@click.option("--memory-threshold", "memory_mb", type=values.SIZE, help="This much memory in the kills is.")
@selection_options
def check(kills: int | None, reviews: int | None, zombies: int | None, memory_mb: float | None) -> None:
    """A health check for node-problem-detector and its like: one line, and no session.

    Exits 0 when healthy, 1 on a problem and 2 when it cannot tell. With no threshold given, one kill is a problem.
    """
    from process_triage.workflow import check as workflow

    shaping = {name for name, value in current().common.items() if value != "table"} - {"config_path", "timeout_s"}
    if shaping:
        raise bad_argument("check takes no output flags.", "For JSON: pt agent plan")
    if memory_mb == 0:
        raise bad_argument("--memory-threshold 0 would always be reached.", "Give a size above 0.")
    with open_context() as context:
        thresholds = workflow.Thresholds(kills, reviews, zombies, memory_mb)
        health = workflow.check(context, chosen_selection(context), thresholds)
    streams.write_text(health.line)
    current().exit_code = int(health.is_problem)
