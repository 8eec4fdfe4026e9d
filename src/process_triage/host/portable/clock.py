"""The clock that creation times count on: from the boot on Linux, and from the epoch elsewhere."""

import sys
import time

if sys.platform == "linux":
    # The other host's, so that a process has one start id under both, and a pin holds in both.
    from process_triage.host.linux.procfs import boot_id
    from process_triage.host.linux.procfs import precise_uptime_s as now_s
    from process_triage.host.linux.run_marker import process_table_id
else:
    now_s = time.time

    def boot_id() -> str:
        """No creation time comes again after a restart."""
        return "epoch"

    process_table_id = boot_id

__all__ = ["boot_id", "now_s", "process_table_id"]
