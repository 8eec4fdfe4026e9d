"""The entry point."""

import gc
import sys
from contextlib import suppress

from process_triage.cli.streams import write_text
from process_triage.model.version import VERSION


def main() -> None:
    gc.disable()
    if sys.argv[1:] == ["--version"]:
        with suppress(OSError):  # the long way reports it
            write_text(f"pt {VERSION}")
            return
    from process_triage.cli.boundary import run  # noqa: PLC0415 - `pt --version` needs none of it

    exit_code = run(sys.argv[1:])
    gc.freeze()  # or the interpreter collects everything on its way out
    sys.exit(exit_code)
