"""The commands that show the whole machine: `pt ps` and `pt pressure`."""

from msgspec.structs import replace

from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import LOOKING, progress
from process_triage.cli.tree import command
from process_triage.options import ONE_PROCESS_FLAGS, SELECTION_FLAGS
from process_triage.workflow.pressure import pressure as measure
from process_triage.workflow.running import running

PS_HELP = {
    "min_age_s": "Only families at least this old, such as 2h.",
    "include_root": "Give the verdicts that a plan would give under this flag.",
    "deep": "Measure for 3s.",
    "started_by": "Only this launcher's groups: a name such as claude, an id, or a kind such as agent or terminal.",
}
PS_FLAGS = [
    replace(each, help=PS_HELP[each.field], default=None) if each.field in PS_HELP else each
    for each in SELECTION_FLAGS
    if each.for_one_process or each.field in ("started_by", "port", "cwd")
]


@command("pt ps", "pt ps --port 3000", "pt ps --started-by claude --verbose", settings=PS_FLAGS)
def ps() -> None:
    """Show what each agent session, CI job, terminal and container has running, largest first.

    It shows processes of any age, and those whose launcher has ended too. It touches none.
    """
    with configured() as context, progress(LOOKING):
        reply = running(context, current().given)
    emit(reply)


@command("pt pressure", "pt agent pressure --fields name,used,limit", settings=ONE_PROCESS_FLAGS)
def pressure() -> None:
    """Show what is running out and who holds it: memory, disk space, inotify, descriptors and processes.

    It also tells how much of each `pt clean` would give back, under the same flags. It touches no process.
    """
    with configured() as context, progress(LOOKING):
        reply = measure(context, chosen_selection(context))
    emit(reply)
