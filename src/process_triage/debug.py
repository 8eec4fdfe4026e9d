"""The log that PT_DEBUG=1 shows. A Python caller gets it from the logger "process_triage"."""

import sys

DEBUG_LEVEL = 10


def is_listened_to() -> bool:
    """`logging` is slow to import, and whoever listens has imported it."""
    return "logging" in sys.modules and sys.modules["logging"].getLogger(__package__).isEnabledFor(DEBUG_LEVEL)


def log(message: str) -> None:
    if is_listened_to():
        sys.modules["logging"].getLogger(__package__).debug(message)
