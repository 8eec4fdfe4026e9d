"""From named targets to journalled signals. The only code that changes a process. Start at `pipeline`."""
