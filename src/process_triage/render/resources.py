"""What is running out, in sentences. Plain text: the caller escapes it for its own medium."""

from process_triage.model.pressure import ResourceHolder, ResourceName, ResourceUse
from process_triage.model.units import format_size

TITLES: dict[ResourceName, str] = {
    "memory": "memory",
    "swap": "swap",
    "deleted_files": "deleted files",
    "inotify_watches": "inotify watches",
    "inotify_instances": "inotify instances",
    "descriptors": "descriptors",
    "processes": "processes",
}
SHORT_OF = TITLES | {"deleted_files": "disk space, which deleted files hold", "processes": "processes and threads"}


def amount_text(use: ResourceUse, amount: float | None) -> str:
    if use.unit == "MB":
        return format_size(amount)
    return "?" if amount is None else f"{amount:,.0f}"


def share_text(use: ResourceUse) -> str:
    """Rounded down, so that 100% means none is left."""
    return "-" if use.share is None else f"{int(use.share * 100)}%"


def holder_name(holder: ResourceHolder) -> str:
    return f"{holder.cmd_short} (PID {holder.pid})"


def shortage_sentence(use: ResourceUse) -> str:
    fullness = f"{amount_text(use, use.used)} of {amount_text(use, use.limit)} ({share_text(use)})"
    top = next(iter(use.holders), None)
    if top and use.scope == f"PID {top.pid}":
        return f"Running out of {SHORT_OF[use.name]}: {holder_name(top)} holds {fullness}."
    holder = f" {holder_name(top)} holds {amount_text(use, top.used)}." if top else ""
    return f"Running out of {SHORT_OF[use.name]}: {fullness} for {use.scope}.{holder}"


def holder_sentence(use: ResourceUse) -> str:
    """Of its first holder."""
    holder = use.holders[0]
    if use.name != "deleted_files" or use.limit is None or use.used is None:
        return shortage_sentence(use)
    return (
        f"{holder_name(holder)} holds {format_size(holder.used)} in deleted files, the largest being {holder.path}. "
        f"The space comes back when it closes them; {format_size(use.limit - use.used)} is free on {use.scope}."
    )
