"""Arguments, prompts and exit codes."""
