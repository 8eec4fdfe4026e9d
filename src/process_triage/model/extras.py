"""What the output flags add to any reply."""

from msgspec import UNSET, Struct, UnsetType


class ProseSummary(Struct, frozen=True):
    executive: str  # one line, without double quotes or backslashes
    actions: str
    rationale: str


class Truncated(Struct, frozen=True):
    """What --max-tokens left out."""

    omitted_fields: tuple[str, ...]
    omitted_rows: int
    note: str


class Extras(Struct, frozen=True):
    prose_summary: ProseSummary | UnsetType = UNSET
    fields: tuple[str, ...] | UnsetType = UNSET  # the ones that --fields kept
    truncated: Truncated | UnsetType = UNSET
    estimated_tokens: int | UnsetType = UNSET
    row_counts: dict[str, int] | UnsetType = UNSET  # on the first line of --format jsonl: the rows that follow
    row_of: str | UnsetType = UNSET  # on each later line: the list that this row belongs to
