"""`pt run`: its flags and its help."""

import signal

import click

from process_triage.cli.flags import COMMON_OPTIONS
from process_triage.cli.invocation import current
from process_triage.cli.plain_run import FAIL_ON_LEAK, REPORT_ONLY, run_command
from process_triage.cli.tree import Command
from process_triage.model.errors import bad_argument
from process_triage.model.runs import RunRequest
from process_triage.options import LIMIT_FLAGS


@click.command(
    cls=Command,
    examples=("pt run -- claude", "pt run --fail-on-leak -- pytest", "pt run --grace 30s -- ./ci.sh"),
    settings=[setting for setting in LIMIT_FLAGS if setting.field == "grace_s"],
    common=[option for option in COMMON_OPTIONS if option.name == "config_path"],
    context_settings={"allow_interspersed_args": False},
)
@click.option(REPORT_ONLY, is_flag=True, help="List what is left, and signal nothing.")
@click.option(FAIL_ON_LEAK, is_flag=True, help="Exit 3 if the command succeeds but leaves something running.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def run(words: tuple[str, ...], report_only: bool, fail_on_leak: bool) -> None:
    """Run a command, and when it ends, kill whatever it left running.

    It leaves what is protected or pinned, tmux, editors, windows, and servers that have an outside client. The exit
    status is the command's; 125 to 127 mean that it could not be started.
    """
    invocation = current()
    if not words:
        raise bad_argument("No command is given.", "Write it after --, as in: pt run -- npm test")
    if invocation.common.keys() - {"config_path"}:  # given before the word `run`
        raise bad_argument("pt run takes no output flag and no --timeout.", "Give such flags to the command itself.")
    for number in invocation.ignored_signals:
        signal.signal(number, signal.SIG_IGN)
    request = RunRequest(words, report_only, fail_on_leak, invocation.given.get("grace_s"), invocation.config_path)
    invocation.exit_code = run_command(request)
