"""The entry point."""

import gc
import os
import sys

from process_triage.cli.streams import write_text
from process_triage.model.version import VERSION


def main() -> None:
    gc.disable()
    if sys.argv[1:] == ["--version"]:
        try:
            write_text(f"pt {VERSION}")
        except OSError:
            pass  # the long way reports it
        else:
            return
    if sys.argv[1:2] == ["run"]:
        from process_triage.cli import plain_run  # noqa: PLC0415 - without click, which is slow to import

        if request := plain_run.plain_request(sys.argv[2:]):
            sys.exit(plain_run.run_command(request))
    from process_triage.cli.boundary import run  # noqa: PLC0415 - `pt --version` needs none of it

    exit_code = run(sys.argv[1:])
    if "atexit" not in sys.modules:  # nothing waits for the end, so Python need not take itself apart
        os._exit(exit_code)
    gc.freeze()  # or the interpreter collects everything on its way out
    sys.exit(exit_code)
