"""Durations and sizes as people write them."""

import math
import re

SECONDS_PER = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hr": 3600, "d": 86400, "w": 604800}
SECONDS_PER |= {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
MB_PER = {"b": 1024.0**-2, "k": 1024.0**-1, "m": 1.0, "g": 1024.0, "t": 1024.0**2}
LONGEST_TEXT = 64
LONGEST_DURATION_S = 1e9
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"


def parse_duration_s(value: str | float) -> float:
    """Raises ValueError, with the accepted forms, for anything else."""
    text = _tidy(value)
    parts = re.findall(rf"{_NUMBER} *([a-z]*)", text) if re.fullmatch(r"[0-9a-z. ]+", text) else []
    seconds = math.inf
    if parts and "".join(number + unit for number, unit in parts) == text.replace(" ", ""):
        bare_unit = 1 if len(parts) == 1 else math.inf
        seconds = sum(float(number) * (_seconds_in(unit) if unit else bare_unit) for number, unit in parts)
    if not seconds <= LONGEST_DURATION_S:
        raise ValueError(f"{value!r} is not a duration; write seconds, or 90s, 10m, 2h, 1d, 1h30m")
    return seconds


def _seconds_in(unit: str) -> float:
    return SECONDS_PER.get(unit) or SECONDS_PER.get(unit.removesuffix("s"), math.inf)


def parse_size_mb(value: str | float) -> float:
    """Raises ValueError, with the accepted forms, for anything else."""
    match = re.fullmatch(rf"{_NUMBER} *(?:([kmgt])(?:i?b?)|(b))?", _tidy(value), re.ASCII)
    if not match:
        raise ValueError(f"{value!r} is not a size; write MB, or 512MB, 1GB, 1.5 GiB, 2g")
    return float(match[1]) * MB_PER[match[2] or match[3] or "m"]


def _tidy(value: str | float) -> str:
    text = f"{value:f}" if isinstance(value, float) else " ".join(str(value).lower().split())
    return text if len(text) <= LONGEST_TEXT else ""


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
