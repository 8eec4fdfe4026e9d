"""The operating system, behind one interface. Only this package knows which one it is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from process_triage.host.interface import Host

    HOST: Host


def _load() -> "Host":
    from process_triage.host.linux.host import LinuxHost  # noqa: PLC0415 - `pt run` needs only host.keeper at first

    return LinuxHost()


def __getattr__(name: str) -> "Host":
    if name != "HOST":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _load())  # type: ignore[no-any-return]
