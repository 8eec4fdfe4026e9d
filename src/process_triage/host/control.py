"""The part of the host that changes a process. Only `workflow.apply` may import it."""

from typing import Literal, Protocol

from process_triage.host import IS_PORTABLE


class Control(Protocol):
    """Each call reaches the very process that has this start id, and never one that inherited its PID."""

    def signal(self, start_id: str, number: int) -> Literal["sent", "gone", "denied"]: ...
    def throttle(self, start_id: str) -> Literal["done", "gone", "denied"]: ...
    def can_undo_throttle(self) -> bool: ...


CONTROL: Control
if IS_PORTABLE:
    from process_triage.host.portable.control import PortableControl

    CONTROL = PortableControl()
else:
    from process_triage.host.linux.control import LinuxControl

    CONTROL = LinuxControl()
