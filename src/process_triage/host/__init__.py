"""Read-only access to Linux."""
