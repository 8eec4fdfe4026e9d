"""The one meaning of a user's pattern: a substring, or a glob if it has * or ?, blind to case and Unicode form."""

import zlib
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from unicodedata import normalize


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _folded(text: str) -> str:
    return normalize("NFC", normalize("NFD", text).casefold())


def match_spans(pattern: str, name: str) -> list[tuple[int, int]]:
    """Where the pattern matches in the name. A glob matches the whole name or nothing."""
    pattern, name = _folded(pattern), _folded(name)
    if is_glob(pattern):
        return [(0, len(name))] if fnmatchcase(name, pattern) else []
    spans, start = [], name.find(pattern)
    while start >= 0:
        spans.append((start, start + len(pattern)))
        start = name.find(pattern, start + 1)
    return spans


def protecting_pattern(patterns: Collection[str], texts: Iterable[str]) -> str | None:
    """The first pattern found anywhere in a text. A glob need not span it: protection errs on the wide side."""
    if not patterns:
        return None
    forms = {form for text in texts for form in (_folded(text), text.casefold())}
    for pattern in patterns:
        for needle in {_folded(pattern), pattern.casefold()}:
            if any(needle in text or (is_glob(needle) and fnmatchcase(text, f"*{needle}*")) for text in forms):
                return pattern
    return None


def checksum(patterns: Iterable[str]) -> int:
    """Tells one set of patterns from another, without storing what they may quote of a secret."""
    return zlib.crc32("\0".join(sorted(set(patterns))).encode(errors="surrogatepass"))


def longest_literal(pattern: str) -> str:
    """Any text that the glob matches contains this. It may be empty."""
    return max(pattern.partition("[")[0].replace("?", "*").split("*"), key=len)
