"""Turns the raw end of a log into the lines that a person at its terminal would have seen."""

import re

from process_triage.redact import redact_text

LONGEST_LINE_CHARACTERS = 2000
# Masking looks this far past a cut, so that no cut can part a secret from the name or header that marks it.
_CUT_MARGIN_CHARACTERS = 4000
_KEY_BLOCK_LINES = 120

_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b]*+(?:\x07|\x1b\\)?"  # titles and links
    r"|\x1b[ -/]*+[0-~]"
    r"|\\u001[bB]\[[0-9;]*+m"  # colours inside a JSON string
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")


def last_raw_lines(data: bytes, count: int) -> list[bytes]:
    """The last lines of the data. An unfinished one counts: it may be a prompt."""
    lines = data.rsplit(b"\n", count + 1)
    if not lines[-1]:
        lines.pop()
    return lines[-count:] if count else []


def clean_line(raw: bytes) -> str:
    """One line without escape codes, as its last redraw left it. Secrets are still in it."""
    # NUL fills the hole of a sparse or truncated file, and every other byte of UTF-16.
    raw = raw.replace(b"\0", b"").removeprefix(b"\xff\xfe").removeprefix(b"\xfe\xff")
    kept = LONGEST_LINE_CHARACTERS // 2 + _CUT_MARGIN_CHARACTERS
    if len(raw) > 2 * kept:
        raw = raw[:kept] + b" ... " + raw[-kept:]
    line = raw.decode(errors="replace")
    if line.isprintable():
        return line.rstrip()
    line = _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", line))
    line = line.rstrip("\r").rpartition("\r")[2]
    return _CONTROL.sub("", line.replace("\u00a0", " ")).rstrip()


def shown_tail(data: bytes, count: int) -> str:
    """The last lines as one string: cleaned, masked, and with the middle of a very long line left out."""
    lines = [clean_line(raw) for raw in last_raw_lines(data, count + _KEY_BLOCK_LINES)]
    # A private key's header may lie above the first line that is shown.
    above, shown = "\n".join(lines[: -count or None]), "\n".join(lines[-count:] if count else [])
    header_at = above.rfind("-----BEGIN ")
    if shown and header_at > above.rfind("-----END "):
        shown = redact_text(above[header_at:].partition("\n")[0] + "\n" + shown).partition("\n")[2]
    return "\n".join(shortened(line, LONGEST_LINE_CHARACTERS) for line in redact_text(shown).split("\n"))


def quoted(line: str) -> str:
    """A cleaned line, made fit to stand in a summary."""
    return shortened(redact_text(line).strip(), 200)


def shortened(line: str, characters: int) -> str:
    half = characters // 2
    return line if len(line) <= characters else f"{line[:half]} ... {line[-half:]}"


def without_cut_start(data: bytes) -> bytes:
    """For data that starts in mid-line, perhaps in mid-secret: only that line's end is kept, already masked."""
    cut_line, newline, rest = data.partition(b"\n")
    if cut_line.startswith(b"\0"):  # a hole, and then a whole line
        return cut_line.replace(b"\0", b"") + newline + rest
    kept = LONGEST_LINE_CHARACTERS // 2
    if len(cut_line) <= kept + _CUT_MARGIN_CHARACTERS:
        return rest
    end = redact_text(clean_line(cut_line[-kept - _CUT_MARGIN_CHARACTERS :]))
    return f"... {end[-kept:]}".encode() + newline + rest
