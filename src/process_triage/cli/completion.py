"""`pt completion`, and completing session ids."""

import click
from click.shell_completion import CompletionItem, get_completion_class

from process_triage.cli import streams
from process_triage.cli.options import command
from process_triage.cli.tree import COMPLETION_VARIABLE, root
from process_triage.model.errors import TriageError


@command(
    'eval "$(pt completion bash)"    # in ~/.bashrc',
    'eval "$(pt completion zsh)"     # in ~/.zshrc, after compinit',
    "pt completion fish > ~/.config/fish/completions/pt.fish",
)
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish"), case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script that completes pt's commands, flags and session ids."""
    completer = get_completion_class(shell)
    assert completer is not None  # click has all three
    streams.write_text(completer(root, {}, "pt", COMPLETION_VARIABLE).source())


def complete_session_id(incomplete: str) -> list[CompletionItem]:
    from process_triage.workflow.sessions import session_ids

    try:
        return [CompletionItem(session_id) for session_id in session_ids() if session_id.startswith(incomplete)]
    except (TriageError, OSError):
        return []  # an error would land in the middle of the line being typed
