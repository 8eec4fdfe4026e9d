"""`pt doctor`, which is `pt agent capabilities` as text."""

from process_triage.cli.options import command, current
from process_triage.cli.output import emit


@command("pt doctor", "pt agent capabilities")
def capabilities() -> None:
    """Show what pt can see and do on this host as this user, and the remedies."""
    from process_triage.workflow.capabilities import capabilities as check

    emit(check(current().common.get("config_path")))
