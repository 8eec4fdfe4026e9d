"""Versions of the program and of its JSON replies."""

VERSION = "1.0.0"
SCHEMA_VERSION = "1.0.0"
