"""Tries each rule on a text, and again on what its URL-encoded parts stand for."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate

from process_triage.redact.arguments import listed_secrets
from process_triage.redact.known import ALL_HINTS, ENCODED_HINTS, MASK, NAME_HINTS, PROGRAM_FLAGS, SHAPES
from process_triage.redact.labels import LABEL_HINTS, labelled_secrets
from process_triage.redact.names import compiled
from process_triage.redact.values import Span, named_secrets, program_secrets

MOST_ENCODINGS = 3  # a URL in a URL in a URL
Rule = Callable[[str], Iterator[Span]]


def masked_text(text: str) -> str:
    # One mask can change where a neighbouring value ends, so go on until nothing moves.
    for _ in range(4):
        before = text
        for rule in _rules_for(text, MOST_ENCODINGS):
            text = _masked(text, rule(text))
        if text == before:
            break
    return text


def _rules_for(text: str, encodings_left: int) -> Iterator[Rule]:
    holds = text.lower().__contains__
    for hints, expression in SHAPES:
        for hint in hints:
            if holds(hint):
                yield partial(_shaped_secrets, expression)
                break
    has_name = any(map(holds, NAME_HINTS))
    has_flag = "-" in text and any(map(text.__contains__, PROGRAM_FLAGS))
    if has_name or has_flag:
        for quote in "'\"":
            if text.count(quote) >= 4:
                yield partial(listed_secrets, quote=quote)
    if has_name:
        yield named_secrets
        if any(map(holds, LABEL_HINTS)):
            yield labelled_secrets
    if has_flag and " -" in text:
        yield program_secrets
    if encodings_left and "%" in text and any(map(holds, ENCODED_HINTS)):
        yield partial(_encoded_secrets, encodings_left - 1)


def _masked(text: str, spans: Iterable[Span]) -> str:
    """The spans come in order of their starts. Those that overlap become one."""
    kept: list[str] = []
    position = 0
    for start, end in spans:
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return MASK.join([*kept, text[position:]])


def _shaped_secrets(expression: str, text: str) -> Iterator[Span]:
    return ((found.end(1), found.end()) for found in compiled(expression).finditer(text))


def _encoded_secrets(encodings_left: int, text: str) -> Iterator[Span]:
    for word in compiled(r"""[^\s&"'\\]++""").finditer(text):
        if "%" not in word[0] or not any(map(word[0].lower().__contains__, ALL_HINTS)):
            continue
        # Decoded piece by piece, since each secret must be found again in the text as it was.
        pieces = compiled(r"%[0-9A-Fa-f]{2}|.").findall(word[0])
        decoded = "".join(chr(int(piece[1:], 16)) if piece[1:] else piece for piece in pieces)
        places = list(accumulate(map(len, pieces), initial=word.start()))
        for start, end in sorted(span for rule in _rules_for(decoded, encodings_left) for span in rule(decoded)):
            yield places[start], places[end]
