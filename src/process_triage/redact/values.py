"""Secrets in running text that follow a name, or a flag of a known program."""

import re
from collections.abc import Iterator

from process_triage.redact.arguments import program_flag
from process_triage.redact.known import MASK, MYSQL_CLIENTS, PROGRAM_FLAGS
from process_triage.redact.names import (
    MOST_WORDS_BEFORE_NAME,
    PASSWORD_WORDS,
    compiled,
    holds_secret,
    is_set_to_secret,
    secret_words,
)

_NAME_THEN_SEPARATOR = (
    r"(?<![\w.-])(?P<name>[\w.-]++)"
    r"(?>(?P<assigns>(?P<closed>\\{0,7}[\"']\]?|\])?[ \t]*+(?:=>|=|:(?![:/]))(?:(?<=[=:>])(?<![\w\"']=)[ \t]++)?)"
    r"|(?P<paired>\\?\",[ \t]*+\\?\"value\\?\":[ \t]*+|>(?=[^<>\n]{1,256}+</))"  # a name and value record; XML
    r"|(?P<listed>[\"'],[ \t]*+)|(?P<unquoted>, )|[ \t]++)"
    r"(?:\[(?=\\?[\"']))?"  # a header's list of values
    r"(?!\[REDACTED\]\s)"  # so that the second pass costs little
)
_GENERATED_VALUE = r"(?=[\w+/=-]{16})(?=[\w+/=-]{0,40}?[a-zA-Z]\d++[a-zA-Z])\w[\w+/=.-]++"
_QUOTED_VALUE = r"""\\{1,7}"((?:(?!\\{1,7}")[^\n])*)|b?"((?:[^"\\\n]|\\.)*)|b?'([^'\n]*+)"""
_BARE_VALUE = r"""(?>(?:\\ |(?!\\?["'](?:[\s,;)}\]]|$)|[;,](?:\s|$))\S)+)"""
_QUERY_VALUE = r"""[^\s&#"'\\]++"""
_JSON_SCALAR = r"""(?![{\[])[^\s,}]++"""

_LOOK_BACK = 160

Span = tuple[int, int]


def value_span(text: str, position: int, bare: str = _BARE_VALUE) -> Span | None:
    found = compiled(_QUOTED_VALUE).match(text, position) or compiled(bare).match(text, position)
    return found.span(found.lastindex or 0) if found and found[found.lastindex or 0] else None


def named_secrets(text: str) -> Iterator[Span]:
    position = 0
    while found := compiled(_NAME_THEN_SEPARATOR).search(text, position):
        name, position, spaced = found["name"], found.end(), not (found["assigns"] or found["paired"])
        before = text[found.start() - 1 : found.start()]
        in_query = before in ("?", "&") and found["assigns"] == "="
        is_path = before == "/" and found["assigns"] != "="  # /etc/passwd: No such file
        if found["unquoted"] and not text.startswith(", -", found.start() - 2):  # [app, --token, x]
            continue
        is_own_word = spaced and not (found["listed"] or name.startswith("-"))
        if is_own_word and secret_words(name) and (span := _value_set_after(found)):
            yield span
            position = span[1]
            continue
        if is_path:
            continue
        always = in_query and name.lower().endswith(("key", "sig", "signature"))
        if not always and not secret_words(name):
            continue
        if (span := _value_after(found, in_query=in_query)) and not _is_complaint(found, span):
            value = text[span[0] : span[1]]
            is_scheme = name.lower().endswith("authorization") and f" {MASK}" in text[span[0] : span[1] + 1 + len(MASK)]
            # A long value is masked unread: going through it again from each name inside it would be quadratic.
            if len(value) > 256 or (not is_scheme and (always or holds_secret(name, value, spaced=spaced))):
                yield span
                position = span[1]


def _words_before(found: re.Match[str]) -> list[str]:
    line = found.string[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n")[2]
    return [word.strip("\"'`[(") for word in line.split()[-MOST_WORDS_BEFORE_NAME:]]


def _value_set_after(found: re.Match[str]) -> Span | None:
    """`config set name value`."""
    text, position = found.string, found.end()
    span = value_span(text, position)
    if span is None or text.startswith(("=", "|", "&", ">"), position):
        return None
    value = text[span[0] : span[1]]
    return span if is_set_to_secret(_words_before(found), found["name"], value, is_command=False) else None


def _is_complaint(found: re.Match[str], span: Span) -> bool:
    """A sentence follows the colon: "Invalid token: signature has expired"."""
    if found["assigns"] != ": " or found["name"].lower().endswith(PASSWORD_WORDS):
        return False
    is_faulted = not {"invalid", "bad", "unexpected", "malformed"}.isdisjoint(map(str.lower, _words_before(found)[-2:]))
    return is_faulted and bool(compiled(r"[A-Za-z][a-z]{1,14} [a-z]").match(found.string, span[0]))


def _value_after(found: re.Match[str], *, in_query: bool) -> Span | None:
    """Where the value that goes with a name lies, by the syntax that joins them."""
    text, position = found.string, found.end()
    if found["paired"] == ">":
        return position, text.index("</", position)
    if found["assigns"] or found["paired"] or found["name"].startswith("-"):
        in_json = found["closed"] or found["paired"]
        return value_span(text, position, _QUERY_VALUE if in_query else _JSON_SCALAR if in_json else _BARE_VALUE)
    if found["listed"]:  # ("x-api-key", "..."), but not a list of column names
        is_pair = text.endswith(("('", '("', "(b'"), 0, found.start())
        return value_span(text, position, "(?!)") if is_pair else None
    # After a mere space, as in prose, only something that no person would write is a secret.
    generated = compiled(_GENERATED_VALUE).match(text, position)
    return generated.span() if generated else None


def program_secrets(text: str) -> Iterator[Span]:
    program, position = "", 0
    while word := compiled(r"[^\s;|&\"'`(\[,]++|[;|\n]|&&").search(text, position):
        position = word.end()
        flag, value_at = program_flag(program, word[0])
        if flag:
            start = word.start() + value_at
            if program not in MYSQL_CLIENTS:  # their bare -p prompts, and the next word is a database
                while text.startswith((" ", "\t", ", "), start):
                    start += 1
            if span := value_span(text, start):
                yield span
                position = span[1]
            program = "" if program == "sshpass" else program  # a later -p belongs to the command that it runs
        elif word[0] in (";", "|", "&&", "\n"):
            program = ""
        elif (base := word[0].rpartition("/")[2]) in PROGRAM_FLAGS:
            program = base
