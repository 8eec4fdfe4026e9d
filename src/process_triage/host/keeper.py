"""The part of the host that runs a command for `pt run`. Only `workflow.run` may import it.

It passes on the signals that pt itself is sent, and only to that command.
"""

from process_triage.host.linux.keeper import Keeper, exit_as
from process_triage.host.linux.run_marker import process_table_id

__all__ = ["Keeper", "exit_as", "process_table_id"]
