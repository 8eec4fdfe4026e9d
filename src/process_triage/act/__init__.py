"""The only code that signals or changes a process."""
