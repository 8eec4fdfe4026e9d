"""Which columns of a table give way on a narrow page, for printed tables and the review screen alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from rich.cells import cell_len, set_cell_size
from rich.text import Text

GAP = "  "


class Column(Struct, frozen=True):
    title: str
    is_numeric: bool = False
    widest: int = 40
    roomy: int | None = None  # how far it is cut to keep each row on one line; None: not at all
    narrowest: int | None = None  # how far it is cut to fit the page
    drop_order: int = 0  # on a page that is still too narrow, the highest goes first; 0 stays
    is_minor: bool = False  # it goes even sooner: to keep each row on one line
    keeps_last_word: bool = False  # when it is cut
    label: str = ""  # stands in for the title of a remark that goes under its row

    def cell(self, safe_text: str, style: str, width: int, has_unicode: bool = True) -> Text:
        head, _, last_word = safe_text.rpartition(" ")
        if self.keeps_last_word and head and (room := width - cell_len(last_word) - 1) > 1:
            safe_text = f"{cut(head, room, has_unicode)} {last_word}"
        cell = Text.assemble((cut(safe_text, width, has_unicode), style), no_wrap=True)
        cell.align("right" if self.is_numeric else "left", width)
        return cell


class Layout(NamedTuple):
    widths: dict[int, int]  # of the columns that are shown, by their place; without the remark
    gap: str
    is_remark_beside: bool


def cut(safe_text: str, width: int, has_unicode: bool) -> str:
    """Like Text.truncate, whose mark is always an ellipsis."""
    if cell_len(safe_text) <= width:
        return safe_text
    return set_cell_size(safe_text, width - 1).rstrip() + ("…" if has_unicode else "~")


def fit_columns(
    columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int, *, is_screen: bool = False
) -> Layout:
    """The first layout that fits the width, or else the tightest. The last column is a remark, which is never cut.

    On a screen no remark can go under its row, so every column that may go does so to make room for it.
    """
    *needed, remark = (max(map(cell_len, texts)) for texts in zip([each.title for each in columns], *rows, strict=True))
    natural = {at: min(cells, columns[at].widest) for at, cells in enumerate(needed)}
    for floors, gap, is_beside in _attempts(columns, natural, is_screen):
        widths = {at: natural[at] for at in floors}
        room = width - len(gap) * len(widths) + (-remark if is_beside else len(gap))
        for _ in range(sum(widths.values()) - max(room, sum(floors.values()))):
            widths[max(widths, key=lambda at: widths[at] - floors[at])] -= 1
        if sum(widths.values()) <= room:
            break
    return Layout(widths, gap, is_beside)


def _attempts(columns: Sequence[Column], natural: dict[int, int], is_screen: bool) -> Iterator[Layout]:
    """Layouts, best first, each with the least widths that it allows."""
    roomy = {at: min(width, columns[at].roomy or width) for at, width in natural.items()}
    tight = {at: min(width, columns[at].narrowest or width) for at, width in natural.items()}
    to_drop = sorted((at for at in natural if columns[at].drop_order), key=lambda at: -columns[at].drop_order)
    minor = [at for at in to_drop if columns[at].is_minor]
    least_gap = GAP if is_screen else " "
    yield Layout(natural, GAP, True)
    for count in range(len(minor) + 1):
        yield Layout(_without(roomy, minor[:count]), least_gap, True)
    if minor:
        yield Layout(_without(tight, minor), least_gap, True)
    for count in range(len(to_drop) + 1):
        yield Layout(_without(tight, to_drop[:count]), GAP, is_screen)
    yield Layout(_without(tight, to_drop), least_gap, False)


def _without(widths: dict[int, int], dropped: Sequence[int]) -> dict[int, int]:
    return {at: width for at, width in widths.items() if at not in dropped}
