"""The course of `pt run`, once its flags are known. The usual call gets here without click."""
# Only a command that leaves something pays for the rest of pt.
# ruff: noqa: PLC0415

import gc
from itertools import takewhile

from process_triage.cli import EXIT_RUN_FAILED, streams
from process_triage.model.runs import RunRequest
from process_triage.workflow.run import OwnedCommand

REPORT_ONLY, FAIL_ON_LEAK = "--report-only", "--fail-on-leak"


def plain_request(arguments: list[str]) -> RunRequest | None:
    """None unless the arguments are only switches and a command."""
    switches = list(takewhile((REPORT_ONLY, FAIL_ON_LEAK).__contains__, arguments))
    rest = arguments[len(switches) :]
    command = rest[1:] if rest[:1] == ["--"] else [] if rest and rest[0].startswith("-") else rest
    return RunRequest(tuple(command), REPORT_ONLY in switches, FAIL_ON_LEAK in switches) if command else None


def run_command(request: RunRequest) -> int:
    streams.prepare()
    try:
        owned = OwnedCommand(request)
    except OSError as error:
        streams.tell(f"pt: Cannot start a process: {error.strerror}. Check the limits: ulimit -a")
        return EXIT_RUN_FAILED
    gc.enable()
    owned.wait()
    if not owned.keeper.finds_orphans:
        streams.tell("pt run: this system does not let pt adopt orphans, so some may be left. See: pt --min-age 0")
    return owned.finish(has_leaked=owned.has_leftovers() and _report_leftovers(owned))


def _report_leftovers(owned: OwnedCommand) -> bool:
    """Whether there were any. Whatever goes wrong here, the command's exit status stands."""
    try:
        from process_triage.cli.leak_report import report_leftovers

        return report_leftovers(owned)
    except Exception as failure:  # pt may have been upgraded or removed since the command began
        name = type(failure).__name__  # its text may hold a secret
        streams.tell(f"pt run: something was left running, and pt failed to end it ({name}). Run: pt clean --min-age 0")
        return True
