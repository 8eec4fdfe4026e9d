"""Durations and sizes as people write them."""

from process_triage.options import SECONDS_PER

BYTES_PER_MB = 2**20


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "m"):
        if seconds >= SECONDS_PER[unit] * (1 if unit == "m" else 2):
            return f"{int(seconds // SECONDS_PER[unit])}{unit}"
    return f"{int(seconds)}s"


def format_size(megabytes: float | None) -> str:
    if megabytes is None:
        return "?"
    if megabytes >= 1000:
        return f"{megabytes / 1024:.1f} GB"
    return f"{megabytes:.1f} MB" if megabytes < 10 else f"{megabytes:.0f} MB"


def count_of(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
