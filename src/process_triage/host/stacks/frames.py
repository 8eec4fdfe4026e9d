"""What the stacks of every language share."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from process_triage.redact import redact_text

MOST_FRAMES = 30
LONGEST_TEXT, SECRET_MARGIN = 300, 1024


@lru_cache(4096)  # threads share most of their frames
def masked(text: str) -> str:
    """Masked before it is cut, so that the cut cannot hide a secret from recognition."""
    return redact_text(text[: LONGEST_TEXT + SECRET_MARGIN].encode(errors="replace").decode())[:LONGEST_TEXT]


def innermost(frames: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(masked, islice(frames, MOST_FRAMES)))
