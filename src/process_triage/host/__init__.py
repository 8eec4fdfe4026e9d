"""The operating system, behind one interface. Only this package knows which one it is."""
# `pt run` needs only host.keeper at first, and neither host may load the other's modules.
# ruff: noqa: PLC0415

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from process_triage.host.interface import Host

    HOST: Host

HOST_VARIABLE = "PT_HOST"
IS_PORTABLE = sys.platform != "linux" or os.environ.get(HOST_VARIABLE) == "portable"


def check_choice() -> None:
    if os.environ.get(HOST_VARIABLE, "") not in ("", "portable"):
        from process_triage.model.errors import bad_argument

        raise bad_argument(f"{HOST_VARIABLE} has a value that pt does not know.", "Set it to portable, or unset it.")


def _load() -> "Host":
    if IS_PORTABLE:
        from process_triage.host.portable.host import PortableHost

        return PortableHost()
    from process_triage.host.linux.host import LinuxHost

    return LinuxHost()


def __getattr__(name: str) -> "Host":
    if name != "HOST":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _load())  # type: ignore[no-any-return]
