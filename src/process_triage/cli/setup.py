"""`pt setup`, and `pt hook`, which it registers with the coding agents."""

# An agent waits for its hook, so each command loads only what it needs.
# ruff: noqa: PLC0415

import os
import select
from functools import partial
from typing import get_args

import click

from process_triage.cli import flags, streams, terminal
from process_triage.cli.flags import configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.tree import command
from process_triage.model.errors import bad_argument
from process_triage.model.setup import SetupName, SetupReply

NAMES = get_args(SetupName)
EVENT_WAIT_S, LONGEST_EVENT_BYTES = 0.2, 1 << 16


@command("pt setup", "pt setup claude gemini", "pt setup timer --yes", "pt setup --undo")
@click.argument("names", type=click.Choice(NAMES, case_sensitive=False), nargs=-1, metavar=f"[{'|'.join(NAMES)}]...")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. With no name, set up every agent that is found.")
@click.option("--dry-run", is_flag=True, help="Show the changes, but make none.")
@click.option("--undo", is_flag=True, help="Take out what pt setup put in. With no name, all of it.")
@click.option("--allow-apply", is_flag=True, help="Let the agent kill what a plan marks kill. Default: read-only.")
def setup(names: tuple[SetupName, ...], yes: bool, dry_run: bool, undo: bool, allow_apply: bool) -> None:
    """Connect pt to your coding agents, or install a timer that cleans up.

    An agent gets pt's MCP server. Claude Code and Gemini CLI also get a hook that ends what a session left running,
    once it has exited. With no name, it shows what is set up and what it would do.

    It shows each change and asks first. With no terminal and no --yes, it refuses.
    """
    from process_triage.render.setup import outcome_text
    from process_triage.workflow.setup import carry_out, preview, propose, this_installation

    if undo and allow_apply:
        raise bad_argument("--undo and --allow-apply contradict each other.", "Give one of them.")
    only_shows = dry_run or current().common.get("estimate_tokens") or not (names or yes or undo)
    asks_on = None if yes or only_shows else terminal.conversation_descriptor(current())
    if not (yes or only_shows) and asks_on is None:
        raise bad_argument("There is no terminal to ask on.", "Add --yes to act, or --dry-run to see the changes.")
    ours = this_installation(current().config_path, allow_apply=allow_apply)
    # A broken config would stop the server and the hook too, but it must not stand in the way of an undo.
    warnings = [] if undo else configured().warnings
    proposal = propose(ours, names, undo=undo, warnings=warnings)
    shown = preview(proposal)
    if only_shows:
        emit(shown)
    elif asks_on is None or not shown.pending:
        emit(carry_out(proposal))
    elif _person_agrees(shown, asks_on):
        done = carry_out(proposal)
        emit(done, None if done.error else partial(outcome_text, done))
    else:
        emit(shown, lambda page: "Nothing was changed.")


def _person_agrees(shown: SetupReply, descriptor: int) -> bool:
    from process_triage.render.setup import changes_text

    is_in_view = streams.write_text(changes_text(shown, terminal.page_for(current(), descriptor)), descriptor)
    return is_in_view and terminal.confirm("\nMake these changes?", descriptor)


@command("pt hook claude", "pt hook --pid 4242 --cwd ~/src/shop")
@click.argument("agent", type=click.Choice([name for name in NAMES if name != "timer"]), required=False)
@click.option("--pid", type=flags.PID, help="The agent's process. Default: the nearest AGENT above this command.")
@click.option("--cwd", "folder", metavar="DIR", help="Also end the clear leaks under DIR, unless another agent's.")
@click.option("--after", "start_id", metavar="START_ID", hidden=True)  # makes this process the waiter
def hook(agent: str | None, pid: int | None, folder: str | None, start_id: str | None) -> None:
    """Clean up after a coding agent once it has exited. `pt setup` makes this the agent's exit hook.

    It returns at once, prints nothing, and leaves a process that waits for the agent. That process ends what the
    agent started and a plan marks kill, and logs to ~/.local/state/pt-exit-hook.log.
    """
    if start_id:
        from process_triage.workflow.exit_hook.waiter import clean_up_after

        clean_up_after(start_id, current().config_path)
        return
    from process_triage.workflow.exit_hook.handover import hand_over

    if not (agent or pid):
        raise bad_argument("No agent is named.", "Give its name, as in pt hook claude, or --pid.")
    failure = hand_over(agent, pid, folder, _event(), current().config_path)
    if failure and os.isatty(streams.STDERR):
        streams.tell(f"pt: {failure}")


def _event() -> bytes:
    """The JSON that an agent sends its hook. Some send none, and leave the pipe open."""
    try:
        has_come = not os.isatty(streams.STDIN) and select.select([streams.STDIN], [], [], EVENT_WAIT_S)[0]
        return os.read(streams.STDIN, LONGEST_EVENT_BYTES) if has_come else b""
    except OSError:
        return b""
