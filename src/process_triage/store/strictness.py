"""Lets one config tighten the limits of another, and never loosen them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from process_triage.model.settings import Config
from process_triage.options import DEFAULT_MAX_KILLS, RISKS

# the part of Config -> its field -> what picks the stricter value
STRICTER: dict[str, dict[str, Callable[[list[Any]], Any]]] = {
    "selection": {"min_age_s": max, "min_idle_minutes": max, "max_candidates": min, "include_root": min},
    "limits": {
        "min_posterior": max,
        "named_min_posterior": max,
        "require_known_signature": max,
        "max_blast_radius_mb": min,
        "max_total_blast_radius_mb": min,
        "max_kills": min,
        "max_risk": partial(min, key=RISKS.index),
        "grace_s": max,
    },
    "budget": {"capacity": min, "refill_per_day": min, "min_charge": max},
}


def tightened(config: Config, other: Config) -> Config:
    if config.limits.max_kills is None and (other.limits.max_kills or 0) > DEFAULT_MAX_KILLS:
        other = replace(other, limits=replace(other.limits, max_kills=None))  # unset is a limit too
    for name, pickers in STRICTER.items():
        parts = getattr(config, name), getattr(other, name)
        for field, pick in pickers.items():
            if values := [value for part in parts if (value := getattr(part, field)) is not None]:
                config = replace(config, **{name: replace(getattr(config, name), **{field: pick(values)})})
    return config
