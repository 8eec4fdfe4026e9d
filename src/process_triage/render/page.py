"""Lays text out for a terminal or for Markdown. All text given to a Page is taken to be hostile."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from process_triage.render.text import printable

COLOURS = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "cyan": "36"}
WORD_COLOURS = dict.fromkeys(("kill", "failed", "missing", "interrupted", "still running", "came back"), "red")
WORD_COLOURS |= dict.fromkeys(("review", "refused", "limited", "running"), "yellow")
WORD_COLOURS |= dict.fromkeys(("spare", "ok", "gone", "paused", "took hold"), "green")
GAP = "  "
WIDEST_PROSE = 100


class Column(Struct, frozen=True):
    title: str
    is_numeric: bool = False
    widest: int = 40
    roomy: int | None = None  # how far it is cut to keep each row on one line; None: not at all
    narrowest: int | None = None  # how far it is cut to fit the page
    drop_order: int = 0  # on a page that is still too narrow, the highest goes first; 0 stays
    yield_order: int = 0  # to keep each row on one line, the highest goes first; 0 stays
    keeps_last_word: bool = False  # when it is cut
    is_coloured: bool = False
    label: str = ""  # stands in for the title of a remark that goes under its row


def cell_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


class Page(Struct, frozen=True):
    width: int = 80
    has_colour: bool = False
    encoding: str = "utf-8"
    is_markdown: bool = False
    home: str | None = None

    def safe(self, text: str) -> str:
        text = printable(text).encode(self.encoding, "replace").decode(self.encoding)
        if self.is_markdown:  # the last two would make links of bare addresses
            return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
        return text

    def paint(self, safe_text: str, colour: str | None) -> str:
        return f"\x1b[{COLOURS[colour]}m{safe_text}\x1b[0m" if self.has_colour and colour else safe_text

    def cut(self, safe_text: str, width: int) -> str:
        if cell_width(safe_text) <= width:
            return safe_text
        mark = "…" if self.encoding.lower().startswith("utf") else "~"
        return _head(safe_text, width - 1).rstrip() + mark

    def line(self, text: str, colour: str | None = None) -> str:
        """Never wrapped."""
        return self.paint(self.safe(text), colour)

    def paragraph(self, text: str, colour: str | None = None, first: str = "", indent: int | None = None) -> str:
        if self.is_markdown:
            return self.safe(first.lstrip() + text)
        indent = len(first) if indent is None else indent
        lines = _wrap(self.safe(text), max(10, min(self.width, WIDEST_PROSE) - indent))
        return first.ljust(indent) + f"\n{' ' * indent}".join(self.paint(line, colour) for line in lines)

    def heading(self, text: str) -> str:
        return f"### {self.safe(text)}" if self.is_markdown else self.paragraph(text, "bold")

    def bullets(self, items: Iterable[str]) -> str:
        return "\n".join(self.paragraph(item, first="  - ") for item in items)

    def facts(self, pairs: Iterable[tuple[str, str | None]]) -> str:
        known = [(label, value) for label, value in pairs if value]
        if self.is_markdown:
            return "\n".join(f"- **{label}:** {self.safe(value)}" for label, value in known)
        indent = max((len(label) for label, _ in known), default=0) + 2 * len(GAP)
        return "\n".join(self.paragraph(value, first=GAP + label, indent=indent) for label, value in known)

    def verbatim(self, text: str) -> str:
        """Lines whose breaks matter, such as a log's."""
        lines = [printable(line) for line in text.split("\n")]
        if self.is_markdown:
            fence = "`" * max((3, *(len(run) + 1 for run in re.findall("`+", text))))
            return "\n".join((fence, *lines, fence))
        return "\n".join(GAP + self.cut(self.safe(line), self.width - len(GAP)) for line in lines)

    def commands(self, steps: Sequence[tuple[str, str]]) -> str:
        """Shell commands, never cut, each with a comment where there is room."""
        if self.is_markdown:
            return self.verbatim("\n".join(f"{command}  # {comment}" for command, comment in steps)) if steps else ""
        column = max((len(command) for command, _ in steps if len(command) <= self.width // 2), default=0)
        lines = []
        for command, comment in steps:
            shown = self.safe(command).ljust(column)
            remark = self.safe(f"{GAP}# {comment}")
            if cell_width(GAP + shown + remark) <= self.width:
                lines.append(GAP + self.paint(shown, "cyan") + self.paint(remark, "dim"))
            else:
                lines.append(GAP + self.paint(shown.rstrip(), "cyan"))
        return "\n".join(lines)

    def table(self, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> str:
        """The last column is a remark. Where the remarks do not fit beside the rows, each goes under its own."""
        cells = [[column.title for column in columns], *([self.safe(cell) for cell in row] for row in rows)]
        if self.is_markdown:
            rule = ["--:" if column.is_numeric else "---" for column in columns]
            return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:]))
        needed = [max(cell_width(row[at]) for row in cells) for at in range(len(columns))]
        widths, gap, is_beside = self._layout(columns[:-1], needed)
        indent = min(widths[0] + len(gap), 10) if widths else 0
        lines = []
        for row in cells:
            is_title = row is cells[0]
            parts = [self._cell(row[at], columns[at], width) for at, width in widths.items()]
            line = gap.join((*parts, row[-1] if is_beside else "")).rstrip()
            lines.append(self.paint(line, "bold" if is_title else None))
            if row[-1] and not (is_beside or is_title):
                wrapped = _wrap(columns[-1].label + row[-1], self.width - indent)
                lines.extend(" " * indent + self.paint(part, "dim") for part in wrapped)
        return "\n".join(lines)

    def _layout(self, columns: Sequence[Column], needed: list[int]) -> tuple[dict[int, int], str, bool]:
        """Each shown column's width, the gap, and whether the remarks fit beside them."""
        natural = {at: min(needed[at], column.widest) for at, column in enumerate(columns)}
        if sum(natural.values()) + len(GAP) * len(natural) + needed[-1] <= self.width:
            return natural, GAP, True
        roomy = {at: column.roomy for at, column in enumerate(columns)}
        if snug := _squeeze(natural, roomy, self.width - len(natural) - needed[-1]):
            return snug, " ", True
        narrowest = {at: column.narrowest for at, column in enumerate(columns)}
        if fewer := _without_yielding_columns(columns, natural, self.width - needed[-1]):
            return fewer, " ", True
        while natural and not (tight := _squeeze(natural, narrowest, self.width - len(GAP) * (len(natural) - 1))):
            first_to_go = max(natural, key=lambda at: columns[at].drop_order)
            if not columns[first_to_go].drop_order:
                return {at: min(width, narrowest[at] or width) for at, width in natural.items()}, " ", False
            del natural[first_to_go]
        return tight if natural else {}, GAP, False

    def _cell(self, text: str, column: Column, width: int) -> str:
        head, _, last_word = text.rpartition(" ")
        if column.keeps_last_word and head and (room := width - cell_width(last_word) - 1) > 1:
            text = f"{self.cut(head, room)} {last_word}"
        text = self.cut(text, width)
        padding = " " * (width - cell_width(text))
        painted = self.paint(text, WORD_COLOURS.get(text) if column.is_coloured else None)
        return padding + painted if column.is_numeric else painted + padding


def _without_yielding_columns(columns: Sequence[Column], natural: dict[int, int], room: int) -> dict[int, int]:
    """Widths that fit the room with single gaps, once as few columns as need be have yielded. Empty if none do."""
    yielding = sorted((at for at in natural if columns[at].yield_order), key=lambda at: -columns[at].yield_order)
    kept = dict(natural)
    for gone in yielding:
        del kept[gone]
        if widths := _squeeze(kept, {at: columns[at].roomy for at in kept}, room - len(kept)):
            return widths
    return _squeeze(kept, {at: columns[at].narrowest for at in kept}, room - len(kept)) if yielding else {}


def _squeeze(natural: dict[int, int], floors: dict[int, int | None], room: int) -> dict[int, int]:
    """Widths that add up to no more than the room, taken from the loosest column first. Empty if there are none."""
    widths = dict(natural)
    while widths and sum(widths.values()) > room:
        slack = {at: width - (floors[at] or width) for at, width in widths.items()}
        loosest = max(slack, key=slack.__getitem__)
        if slack[loosest] <= 0:
            return {}
        widths[loosest] -= 1
    return widths


def blocks(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _head(text: str, width: int) -> str:
    head = text[: max(width, 1)]
    while len(head) > 1 and cell_width(head) > width:
        head = head[:-1]
    return head


def _wrap(text: str, width: int) -> list[str]:
    """textwrap counts characters, and a terminal counts cells."""
    lines = [""]
    for word in text.split():
        if lines[-1] and cell_width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
            continue
        start = 0
        while start < len(word):
            piece = _head(word[start : start + max(width, 1)], width)
            lines.append(piece)
            start += len(piece)
    return lines[1:] or lines
