"""Lays text out for a terminal or for Markdown. All text given to a Page is taken to be hostile."""

import io
import re
from collections.abc import Iterable, Sequence

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from process_triage.render.columns import GAP, Column, cut, fit_columns
from process_triage.render.outcomes import Status, StatusKind
from process_triage.render.text import code_fence, printable


class Title(str):
    """A cell of a row that heads others."""


Cell = str | Status  # a status is shown as its word, in its colour

STATUS_STYLES: dict[StatusKind, str] = {"good": "green", "warning": "yellow", "bad": "bold red", "neutral": ""}
WIDEST_PROSE, NARROWEST_PROSE, DEEPEST_REMARK_INDENT = 100, 10, 10
# It is given only Text, in which rich looks for no markup, emoji codes or things to highlight.
CONSOLE = Console(file=io.StringIO(), color_system="standard", no_color=False, force_jupyter=False)


class Page(Struct, frozen=True):
    width: int = 80
    has_colour: bool = False
    encoding: str = "utf-8"
    is_markdown: bool = False
    home: str | None = None
    height: int = 50  # what a summary of the machine should fit in

    @property
    def has_unicode(self) -> bool:
        return self.encoding.lower().startswith("utf")

    def safe(self, text: str) -> str:
        text = printable(text).encode(self.encoding, "replace").decode(self.encoding)
        if self.is_markdown:  # the last two would make links of bare addresses
            return re.sub(r"[\\`*_\[\]<>|&~$@#]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
        return text

    def line(self, text: str, style: str = "") -> str:
        """Never wrapped."""
        return self._painted([Text(self.safe(text), style)])

    def paragraph(self, text: str, style: str = "", first: str = "") -> str:
        """`first` starts the first line, and the others are indented to match."""
        if self.is_markdown:
            return self.safe(first.lstrip() + text)
        return self._painted(_wrapped(self.safe(text), style, first, min(self.width, WIDEST_PROSE)))

    def heading(self, text: str, style: str = "bold") -> str:
        return f"### {self.safe(text)}" if self.is_markdown else self.paragraph(text, style)

    def stacked(self, *parts: str) -> str:
        """Each under the last. Markdown needs an empty line between them, or it runs them together."""
        return ("\n\n" if self.is_markdown else "\n").join(filter(None, parts))

    def bullets(self, items: Iterable[str]) -> str:
        return "\n".join(self.paragraph(item, first="  - ") for item in items)

    def facts(self, pairs: Iterable[tuple[str, str | None]]) -> str:
        known = [(label, value) for label, value in pairs if value]
        if self.is_markdown:
            return "\n".join(f"- **{label}:** {self.safe(value)}" for label, value in known)
        widest = max((len(label) for label, _ in known), default=0)
        return "\n".join(self.paragraph(value, first=GAP + label.ljust(widest) + GAP) for label, value in known)

    def verbatim(self, text: str) -> str:
        """Lines whose breaks matter, such as a log's."""
        lines = [printable(line) for line in text.split("\n")]
        if self.is_markdown:
            fence = code_fence(text)
            return "\n".join((fence, *lines, fence))
        return "\n".join(GAP + cut(self.safe(line), self.width - len(GAP), self.has_unicode) for line in lines)

    def commands(self, steps: Sequence[tuple[str, str]]) -> str:
        """Shell commands, never cut or wrapped, each with a comment where there is room."""
        if self.is_markdown:
            return self.verbatim("\n".join(f"{command}  # {comment}" for command, comment in steps)) if steps else ""
        column = max((len(command) for command, _ in steps if len(command) <= self.width // 2), default=0)
        lines = []
        for command, comment in steps:
            bare = Text.assemble(GAP, (self.safe(command), "cyan"))
            commented = Text.assemble(bare, " " * (column - len(command)), (self.safe(f"{GAP}# {comment}"), "dim"))
            lines.append(commented if commented.cell_len <= self.width else bare)
        return self._painted(lines)

    def next_steps(self, steps: Sequence[tuple[str, str]]) -> str:
        return f"Next:\n{self.commands(steps)}" if steps else ""

    def table(self, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> str:
        """The last column is a remark. Where the remarks do not fit beside the rows, each goes under its own.

        With no rows there is no table. rich.Table has no cell that spans a row, and takes several times as long.
        """
        if not rows:
            return ""
        titles = [(column.title, "") for column in columns]
        body = [[self._text_and_style(cell) for cell in row] for row in rows]
        if self.is_markdown:
            rule = [("--:" if column.is_numeric else "---", "") for column in columns]
            return "\n".join(f"| {' | '.join(text for text, _ in row)} |" for row in (titles, rule, *body))
        widths, gap, is_beside = fit_columns(columns, [[text for text, _ in row] for row in body], self.width)
        indent = " " * min(widths[0] + len(gap), DEEPEST_REMARK_INDENT) if widths else ""
        lines = []
        for row in (titles, *body):
            cells = [columns[at].cell(*row[at], width, self.has_unicode) for at, width in widths.items()]
            remark = row[-1][0]
            lines.append(Text(gap, "bold" if row is titles else "").join((*cells, Text(remark if is_beside else ""))))
            lines[-1].rstrip()
            if remark and not is_beside and row is not titles:
                lines += _wrapped(columns[-1].label + remark, "dim", indent, self.width)
        return self._painted(lines)

    def _text_and_style(self, cell: Cell) -> tuple[str, str]:
        if isinstance(cell, str):
            return self.safe(cell), "bold" if isinstance(cell, Title) else ""
        return self.safe(cell.word), STATUS_STYLES[cell.kind]

    def _painted(self, lines: Sequence[Text]) -> str:
        if not (self.has_colour and any(line.style or line.spans for line in lines)):
            return "\n".join(line.plain for line in lines)
        with CONSOLE.capture() as capture:
            CONSOLE.print(Text("\n").join(lines), soft_wrap=True, end="")
        return capture.get()


def _wrapped(safe_text: str, style: str, first: str, width: int) -> list[Text]:
    lines = Text(safe_text.strip()).wrap(CONSOLE, max(NARROWEST_PROSE, width - len(first)))
    return [
        Text.assemble(" " * len(first) if at else first, (line.plain.rstrip(), style)) for at, line in enumerate(lines)
    ]


def blocks(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
