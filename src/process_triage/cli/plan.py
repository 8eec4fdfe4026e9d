"""The commands that look and judge: `pt`, and `pt agent snapshot`, `plan` and `explain`."""

from process_triage.cli.flags import chosen_selection, configured, pids_option, session_option, targets_option
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import LOOKING, progress
from process_triage.cli.tree import command
from process_triage.model.errors import bad_argument
from process_triage.options import ONE_PROCESS_FLAGS, SELECTION_FLAGS
from process_triage.workflow.explain import explain as explain_processes
from process_triage.workflow.plan import plan_as_asked, take_snapshot


def show_plan() -> None:
    from process_triage.workflow.pressure import plan_with_shortages  # noqa: PLC0415 - `agent plan` does not need it

    with configured() as context, progress(LOOKING):
        reply = plan_with_shortages(context, chosen_selection(context))
    emit(reply)


@command("pt agent snapshot", "pt agent snapshot --deep", settings=ONE_PROCESS_FLAGS)
def snapshot() -> None:
    """Record the running processes in a new session, without judging them.

    It records every process, whatever its age. `plan --session` judges the record later, and takes the filters.
    """
    with configured() as context, progress(LOOKING):
        reply = take_snapshot(context, chosen_selection(context))
    emit(reply)


@command(
    "pt agent plan",
    "pt agent plan --patterns node,vitest --min-idle-minutes 30",
    "pt agent plan --goal memory=2GB",
    "pt agent plan --session SESSION --only kill --fields pid,cmd_short",
    settings=SELECTION_FLAGS,
)
@session_option("Judge this session's snapshot, or print its plan again.")
def plan(session_id: str | None) -> None:
    """List the suspect families, and mark each one kill, review or spare.

    It touches no process, and stores the plan as a session for `apply`. Exits 1 when the plan has a kill or a review,
    and 0 when there is nothing to do.
    """
    with configured() as context, progress(LOOKING):
        reply = plan_as_asked(context, session_id, current().given)
    emit(reply)


@command(
    "pt agent explain --pid 4242",
    "pt agent explain --session SESSION --pids 4242,4250 --galaxy-brain",
    settings=ONE_PROCESS_FLAGS,
)
@session_option("Use this session's snapshot, instead of a new scan.")
@pids_option(help="The processes to explain.")
@targets_option
def explain(session_id: str | None, pids: tuple[int, ...], targets: tuple[str, ...]) -> None:
    """Show the evidence for and against killing these processes, even healthy or young ones."""
    if not pids and not targets:
        raise bad_argument("No process is named.", "Give --pid PID, --pids A,B or --target START_ID.")
    with configured() as context, progress(LOOKING):
        selection = chosen_selection(context) if current().given else None
        reply = explain_processes(context, pids=pids, start_ids=targets, session_id=session_id, selection=selection)
    emit(reply)
