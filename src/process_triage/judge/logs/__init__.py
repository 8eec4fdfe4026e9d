"""What a process's output says: errors, their rate, retries and loops."""
