"""Secrets that a sentence announces: "A temporary password is generated for root@localhost: ..."."""

from collections.abc import Iterator

from process_triage.redact.names import DESCRIBING_LAST_WORDS, HARMLESS_KEYS, PASSWORD_WORDS, compiled, looks_made_up

LABEL_HINTS = tuple(f"{noun} " for noun in (*PASSWORD_WORDS, "secret", "token", "key"))
_NOUN = rf"(?i)(?<![\w./-])(?:{'|'.join(LABEL_HINTS)})"
_LEADS_TO_VALUE = r"(?:(?::| =| is| was| (?:set|changed|reset) to)[ \t]++|:[ \t]*+\r?\n\s{0,40}+)(?=\S)"
_VALUE = r"""(["'`])(?P<quoted>\S{1,256}?)\1(?![^\s.,])|(?>(?:(?!\\n|\\?"(?:[\s}]|,["\s]|$))\S)+)"""
# With one of these, what follows is a reason or a detail.
_OTHER_SUBJECTS = frozenset(
    "failed failure error invalid incorrect wrong denied rejected not no cannot missing expired expires "  # noqa: SIM905
    "violates mismatch fingerprint hash algorithm strength prefix validation".split()
)
_OTHER_LAST_WORDS = DESCRIBING_LAST_WORDS | {
    "user",
    "username",
    "account",
    "host",
    "client",
    "request",
    "from",
    "in",
    "by",
}
_LONGEST_LABEL, _LONGEST_VALUE = 100, 4096
_SHORTEST_KEY = 16


def labelled_secrets(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while noun := compiled(_NOUN).search(text, position):
        position = noun.end()
        qualifier = text[max(0, noun.start() - 16) : noun.start()].lower().split()[-1:]
        if HARMLESS_KEYS.isdisjoint(qualifier) or noun[0].lower() != "key ":
            shortest = 0 if noun[0].lower().startswith(PASSWORD_WORDS) else _SHORTEST_KEY
            if span := _announced_value(text, position - 1, shortest):
                yield span
                position = span[1]


def _announced_value(text: str, start: int, shortest: int) -> tuple[int, int] | None:
    for lead in compiled(_LEADS_TO_VALUE).finditer(text, start, start + _LONGEST_LABEL):
        label = text[start : lead.start()].lower()
        words = compiled(r"[a-z]++").findall(label)
        if "\n" in label or '":' in label or not _OTHER_SUBJECTS.isdisjoint(words):
            return None
        if words and (words[0] in DESCRIBING_LAST_WORDS or label.split()[-1] in _OTHER_LAST_WORDS):
            return None
        found = compiled(_VALUE).match(text, lead.end(), lead.end() + _LONGEST_VALUE)
        if found:
            span = found.span("quoted" if found["quoted"] else 0)
            if span[1] - span[0] >= shortest and looks_made_up(text[span[0] : span[1]]):
                return span
        if lead[0].startswith(":"):
            return None
    return None
