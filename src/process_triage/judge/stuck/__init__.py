"""Why a process is stuck, and which processes misbehave badly enough to be listed."""
