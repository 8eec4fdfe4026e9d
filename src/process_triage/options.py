"""Every setting that a user can give, declared once."""

import math
import re
from typing import Literal

from msgspec import Struct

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


Recommendation = Literal["kill", "review", "spare"]
Risk = Literal["none", "low", "medium", "high", "critical"]
RISKS: tuple[Risk, ...] = ("none", "low", "medium", "high", "critical")
DEFAULT_MAX_KILLS = 25


class Goal(Struct, frozen=True, omit_defaults=True):
    memory_mb: float | None = None
    ports: tuple[int, ...] = ()


class Selection(Struct, frozen=True):
    """Which families a plan holds, and how it looks for them."""

    min_age_s: float = 60.0
    min_idle_minutes: float | None = None
    patterns: tuple[str, ...] = ()
    exclude_patterns: tuple[str, ...] = ()
    cwd: str | None = None
    port: int | None = None
    uid: int | None = None
    only: Recommendation | None = None
    max_candidates: int | None = None
    include_root: bool = False
    sample_s: float | None = None
    deep: bool = False
    goal: Goal | None = None
    started_by: str | None = None  # a launcher's name or id
    job_over: bool = False  # the CI job that pt runs in counts as ended

    @property
    def wait_s(self) -> float:
        if self.sample_s is not None:
            return self.sample_s
        return 3.0 if self.deep else 0.5


class Limits(Struct, frozen=True):
    """What the gates enforce."""

    min_posterior: float = 0.95
    named_min_posterior: float | None = None
    require_known_signature: bool = False
    max_blast_radius_mb: float | None = None
    max_total_blast_radius_mb: float | None = None
    max_kills: int | None = None  # None: DEFAULT_MAX_KILLS, which does not bind a person at a terminal
    max_risk: Risk = "medium"
    grace_s: float = 5.0


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    capacity: float = 0.2
    refill_per_day: float = 0.2
    min_charge: float = 0.004


class Patience(Struct, frozen=True):
    stuck_after_s: float = 120.0
    long_idle_s: float = 600.0
    dormant_after_s: float | None = None
