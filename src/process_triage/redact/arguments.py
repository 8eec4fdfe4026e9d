"""Secrets among separate arguments: a process's own, or those of a command that a log prints as a quoted list."""

import re
from collections.abc import Callable, Iterator, Sequence

from process_triage.redact.known import MASK, MYSQL_CLIENTS, PROGRAM_FLAGS
from process_triage.redact.names import (
    MOST_WORDS_BEFORE_NAME,
    compiled,
    holds_secret,
    is_name,
    is_set_to_secret,
    secret_words,
)

_QUOTED_ITEM = r"(?<![^\s\[(,={{])[bu]?(\\{{0,7}}+){0}(?P<item>[^{0}\n]*?)\1{0}(?![^\s,\])}}])"
# A program may stand apart from its arguments: "command": "mysql", "args": ["-px"]
_BETWEEN_ITEMS = r"""\s*+,?\s*+(?:\\*+["']?(?:spawn)?args\\*+["']?[:=]\s*+\[\s*+)?"""


def masked_arguments(argv: Sequence[str], mask_text: Callable[[str], str]) -> list[str]:
    """`mask_text` gets each argument that is no secret by its place."""
    masked: list[str] = []
    program = previous = ""
    for index, argument in enumerate(argv):
        flag, value_at = program_flag(program, argument)
        name, equals, value = argument.partition("=")
        # A shell's script and a rewritten title are whole command lines, where a value ends at a space.
        is_script = not masked or (previous.startswith("-") and previous.endswith("c"))
        if program_flag(program, previous)[0] == previous != "" and program not in MYSQL_CLIENTS:
            masked.append(MASK)
            program = "" if program == "sshpass" else program
        elif _follows_its_flag(previous, argument) or _follows_its_name(argv, index):
            masked.append(MASK)
        elif flag and value_at < len(argument):
            masked.append(argument[:value_at] + MASK)
            program = "" if program == "sshpass" else program
        elif equals and not is_script and is_name(name) and holds_secret(name, value) and not value.startswith(MASK):
            masked.append(mask_text(f"{name}={MASK}"))  # what looks like a name may be an encoded secret
        else:
            masked.append(mask_text(argument))
            if (base := argument.rpartition("/")[2]) in PROGRAM_FLAGS:
                program = base
        previous = masked[-1]
    return masked


def _follows_its_flag(previous: str, argument: str) -> bool:
    return previous.startswith("-") and is_name(previous) and holds_secret(previous, argument, spaced=True)


def _follows_its_name(argv: Sequence[str], index: int) -> bool:
    if index < 2 or argv[index - 1].startswith("-") or not secret_words(argv[index - 1]) or MASK in argv[index]:
        return False
    before = argv[max(0, index - 1 - MOST_WORDS_BEFORE_NAME) : index - 1]
    return is_set_to_secret(before, argv[index - 1], argv[index], is_command=True)


def listed_secrets(text: str, quote: str) -> Iterator[tuple[int, int]]:
    for items in _quoted_lists(text, quote):
        argv = [item["item"] for item in items]
        for item, masked in zip(items, masked_arguments(argv, str), strict=True):
            if masked != item["item"]:
                yield item.start("item") + len(masked) - len(MASK), item.end("item")


def _quoted_lists(text: str, quote: str) -> Iterator[list[re.Match[str]]]:
    items: list[re.Match[str]] = []
    for item in compiled(_QUOTED_ITEM.format(quote)).finditer(text):
        if items and not compiled(_BETWEEN_ITEMS).fullmatch(text, items[-1].end(), item.start()):
            yield items
            items = []
        items.append(item)
    yield items


def program_flag(program: str, word: str) -> tuple[str, int]:
    """The secret-bearing flag that the word starts with, and where in the word its value would start."""
    for flag in PROGRAM_FLAGS.get(program, ()):
        if word == flag or (len(flag) == 2 and word.startswith(flag)):
            return flag, len(flag)
        if word.startswith(f"{flag}="):
            return flag, len(flag) + 1
    if program == "curl" and word.startswith("-") and word.endswith("u") and not word[1:-1].strip("fsSLkvi"):
        return word, len(word)  # bundled: -sSu user:password
    return "", 0
