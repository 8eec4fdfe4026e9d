"""When are two processes copies of one program? When their commands differ only in folders, ports and ids."""

import re
from itertools import pairwise

from process_triage.judge.view import View

Likeness = tuple[int | None, str, tuple[str, ...]]

LONGEST_COMPARED = 200
# These tell two uses of one program apart, wherever they lie.
TELLING_SUFFIXES = (".conf", ".cfg", ".ini", ".toml", ".yaml", ".yml", ".json", ".ovpn", ".py", ".js", ".jar", ".sh")
NAMES_AN_INSTANCE = r"(?i)(?:\b|_)(?:id|uuid|name|session|resume|token|port|socket|dir|directory|folder|cwd|root|path)$"
# A temporary name, a word with a digit in it, or a part of a UUID that happens to have none.
AN_ID = r"\btmp\.?\w{6,}|[A-Za-z]*\d[0-9A-Za-z]*|\b[a-f]{4,}(?=-[0-9a-f]{4})|(?<=[0-9a-f]{4}-)[a-f]{4,}\b"


def likeness(view: View, pid: int) -> Likeness:
    """Equal for copies."""
    program, uid = view.program(pid), view.identity(pid).uid
    if program.signature and program.role in ("daemon", "agent"):  # each agent has a prompt of its own
        return uid, program.signature.name, (program.label,) if program.role == "agent" else ()
    words = (part for word in program.arguments for part in _flag_and_value(word[:LONGEST_COMPARED]))
    shapes = tuple(_shape(before, word) for before, word in pairwise(("", *words)))
    # A script with a name like index.js is labelled with its folder.
    folder, slash, name = program.label.rpartition("/")
    return uid, _without_ids(folder) + slash + name, shapes


def _flag_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("-") else [word]


def _shape(before: str, word: str) -> str:
    if word.startswith("-") and "/" not in word:
        return _without_ids(word)
    if "://" in word:
        return _without_ids(word.split("/")[2])
    if before.startswith("-") and re.search(NAMES_AN_INSTANCE, before):
        return ""
    if "/" in word and " " not in word:
        return _without_ids(word.rpartition("/")[2]) if word.endswith(TELLING_SUFFIXES) else ""
    return _without_ids(word)


def _without_ids(text: str) -> str:
    return re.sub(AN_ID, "#", text)
