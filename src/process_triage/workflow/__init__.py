"""One module per verb. Drives the scan, and journals around each action."""
