"""Stacks from each language's own tool: `tools` runs it, and the others parse what it says."""
