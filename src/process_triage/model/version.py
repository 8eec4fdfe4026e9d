"""Versions of the program and of its JSON replies."""

VERSION = "1.1.0"
SCHEMA_VERSION = "1.0.0"  # a new field or reply leaves it as it is, since scripts compare it
