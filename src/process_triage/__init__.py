"""Find abandoned processes, end them safely, and tell why a stuck one is stuck."""
