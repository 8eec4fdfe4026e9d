"""The ways to write a home folder. A pattern that uses one of them protects all of them."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator

from process_triage.model.patterns import is_glob

# The text of `sh -c` holds these unexpanded.
SHORTHANDS = ("~", "$HOME", "${HOME}", '"$HOME"', '"${HOME}"')
_START, _END = r"(?<![\w./~-])", r"(?![\w.-])"
_SHORTHAND = rf'{_START}~(?=[/\s*]|$)|"\$HOME"|"\$\{{HOME\}}"|\$HOME\b|\$\{{HOME\}}'
_NAMED_HOME = rf"{_START}~[\w.-]+"


def with_homes(patterns: Iterable[str], homes: Collection[str]) -> tuple[str, ...]:
    """Each pattern as it was written, then its other spellings."""
    absolute = [home for home in homes if os.path.isabs(home)]
    folders = list(dict.fromkeys(form.rstrip("/") for home in absolute for form in (home, os.path.realpath(home))))
    return tuple(dict.fromkeys(filter(None, (each for pattern in patterns for each in _spellings(pattern, folders)))))


def _spellings(pattern: str, folders: list[str]) -> Iterator[str]:
    yield pattern
    pattern = re.sub(_NAMED_HOME, lambda name: os.path.expanduser(name[0]), pattern)
    yield pattern
    spelled_out = (_START + re.escape(folder) + _END for folder in folders if folder)
    pieces = re.split("|".join((_SHORTHAND, *spelled_out)), pattern)
    if len(pieces) > 1:
        yield from ((glob.escape(folder) if is_glob(pattern) else folder).join(pieces) for folder in folders)
        if any(pieces):  # alone, a ~ would match every backup file's name
            yield from (shorthand.join(pieces) for shorthand in SHORTHANDS)
