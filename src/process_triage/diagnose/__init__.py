"""Log signals, and why a process is stuck. No I/O."""
