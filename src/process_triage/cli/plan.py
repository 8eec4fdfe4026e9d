"""The commands that look and judge: `pt`, and `pt agent snapshot`, `plan` and `explain`."""

import click

from process_triage.cli import values
from process_triage.cli.options import (
    chosen_selection,
    command,
    current,
    narrowing,
    open_context,
    selection_options,
    session_option,
    some_selection_options,
)
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.model.errors import bad_argument

LOOKING = "Looking at processes"


def show_plan() -> None:
    from process_triage.workflow.plan import make_plan

    with open_context() as context, progress(LOOKING):
        reply = make_plan(context, chosen_selection(context), save="if_possible")
    emit(reply)


@command("pt agent snapshot", "pt agent snapshot --deep")
@some_selection_options("min_age_s", "include_root", "job_over", "sample_s", "deep")
def snapshot() -> None:
    """Start a session, and record the process table and evidence.

    It records every process, whatever its age. `plan --session` judges it later, and takes the filters.
    """
    from process_triage.workflow.plan import take_snapshot

    with open_context() as context, progress(LOOKING):
        reply = take_snapshot(context, chosen_selection(context))
    emit(reply)


@command(
    "pt agent plan",
    "pt agent plan --patterns node,vitest --min-idle-minutes 30",
    "pt agent plan --goal memory=2GB",
    "pt agent plan --session SESSION --only kill --fields pid,cmd_short",
)
@session_option("Judge this session's snapshot, or print its plan again.")
@selection_options
def plan(session_id: str | None) -> None:
    """Judge and recommend. Touches no process.

    Exits 1 when the plan has a kill or a review, and 0 when there is nothing to do.
    """
    from process_triage.workflow.narrowing import narrow_plan
    from process_triage.workflow.plan import make_plan, plan_session

    with open_context() as context, progress(LOOKING):
        if session_id is None:
            reply = make_plan(context, chosen_selection(context))
        else:
            reply = plan_session(context, session_id, chosen_selection(context))
            if narrow := narrowing():
                reply = narrow_plan(context, reply, narrow)
    emit(reply)


@command("pt agent explain --pid 4242", "pt agent explain --session SESSION --pids 4242,4250 --galaxy-brain")
@session_option("Explain from this session's snapshot, not a fresh look.")
@click.option("--pids", "--pid", "pids", type=values.PIDS, multiple=True, help="The processes to explain.")
@click.option("--target", "--targets", "targets", type=values.START_IDS, multiple=True, help="The same, by start id.")
@some_selection_options("min_age_s", "include_root", "job_over", "sample_s", "deep")
def explain(session_id: str | None, pids: tuple[tuple[int, ...], ...], targets: tuple[tuple[str, ...], ...]) -> None:
    """Judge the named processes, even healthy or young ones."""
    from process_triage.workflow.explain import explain as explain_processes

    if not pids and not targets:
        raise bad_argument("No process is named.", "Give --pid PID, --pids A,B or --target START_ID.")
    with open_context() as context, progress(LOOKING):
        reply = explain_processes(
            context,
            pids=values.joined(pids),
            start_ids=values.joined(targets),
            session_id=session_id,
            selection=chosen_selection(context) if current().selection else None,
        )
    emit(reply)
