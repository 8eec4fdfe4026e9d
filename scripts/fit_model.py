"""Fits the prior and the likelihoods to the observations that scripts/count_observations.py has counted."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from process_triage.judge.factors import FACTOR_VALUES
from process_triage.judge.posterior import table_keys
from process_triage.model.settings import CLASSES, Classification, Likelihoods

COUNTS_FILE = Path(__file__).with_name("observations.jsonl")
MODEL_FILE = Path(__file__).resolve().parents[1] / "src/process_triage/store/data/likelihoods.json"
SMOOTHING = 0.1  # added to every count, so that nothing is impossible; docs/judgement.md says what rests on it


class Tally(msgspec.Struct, frozen=True):
    factors: dict[str, str]
    true_class: Classification
    count: int


# These two rest on what the user has said, which no staged scene can confirm or refute.
ASSUMED = [
    Tally({"state": "alive", "owner": "gone", "work": "declared_over"}, "abandoned", 30),
    Tally({"state": "alive", "owner": "gone", "work": "dormant"}, "abandoned", 7),
]


def counted():
    return msgspec.json.Decoder(Tally).decode_lines(COUNTS_FILE.read_bytes())


def smoothed(counts, keys):
    total = sum(counts[key] for key in keys) + SMOOTHING * len(keys)
    return {key: float(f"{(counts[key] + SMOOTHING) / total:.4g}") for key in keys}


def fit(tallies):
    by_class, by_key, conditions = (
        Counter(),
        {name: Counter() for name in CLASSES},
        {name: {} for name in FACTOR_VALUES},
    )
    for tally in [*tallies, *ASSUMED]:
        by_class[tally.true_class] += tally.count
        for factor, key in table_keys(tally.factors).items():
            by_key[tally.true_class][key] += tally.count
            conditions[factor][key.removesuffix(tally.factors[factor])] = None
    factors = {factor: {} for factor in FACTOR_VALUES}
    for factor, values in FACTOR_VALUES.items():
        for condition in sorted(conditions[factor]):
            keys = [condition + value for value in values]
            columns = {name: smoothed(by_key[name], keys) for name in CLASSES}
            factors[factor] |= {key: {name: columns[name][key] for name in CLASSES} for key in keys}
    origin = (
        f"Counted in {sum(tally.count for tally in tallies)} staged, model-labelled scenes, with {SMOOTHING} added to "
        "each count. This is calibration on staged scenes, not on the field."
    )
    return Likelihoods(origin, smoothed(by_class, CLASSES), factors)


if __name__ == "__main__":
    MODEL_FILE.write_text(json.dumps(msgspec.to_builtins(fit(counted())), indent=1) + "\n")
