"""A coding agent's exit hook. `handover` runs while the agent waits for it, and `waiter` once the agent has gone."""

from process_triage.model.errors import TriageError
from process_triage.render.text import printable
from process_triage.store import hook_files
from process_triage.workflow.crashes import crash_message


def log(who: str, *lines: str) -> None:
    hook_files.log(*(printable(f"{who}: {line}") for line in lines))


def log_failure(who: str, failure: Exception) -> str:
    line = str(failure) if isinstance(failure, TriageError | OSError) else crash_message(failure)
    log(who, line)
    return printable(line)
