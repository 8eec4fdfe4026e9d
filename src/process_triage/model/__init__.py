"""Frozen structs, enums and errors. No I/O."""
