"""The one meaning of a user's pattern: a case-blind substring, or a glob if it has * or ?."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def match_spans(pattern: str, name: str) -> list[tuple[int, int]]:
    """Where the pattern matches in the name. A glob matches the whole name or nothing."""
    pattern, name = pattern.casefold(), name.casefold()
    if "*" in pattern or "?" in pattern:
        return [(0, len(name))] if fnmatchcase(name, pattern) else []
    spans, start = [], name.find(pattern)
    while start >= 0:
        spans.append((start, start + len(pattern)))
        start = name.find(pattern, start + 1)
    return spans


def protecting_pattern(patterns: Iterable[str], texts: Iterable[str]) -> str | None:
    """The first pattern found anywhere in a text. A glob need not span it: protection errs on the wide side."""
    folded = [text.casefold() for text in texts]
    for pattern in patterns:
        needle = pattern.casefold()
        is_glob = "*" in needle or "?" in needle
        if any(needle in text or (is_glob and fnmatchcase(text, f"*{needle}*")) for text in folded):
            return pattern
    return None
