"""Fits the priors and likelihoods to the recorded zoo, and scores the fit on kinds of scene that it has not seen."""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgspec

from process_triage.judge import posterior
from process_triage.judge.assessment import FACTOR_VALUES
from process_triage.model.settings import CLASSES, Likelihoods
from tests.zoo import recordings, scoring
from tests.zoo.registry import Label, Scene
from tests.zoo.scenes import SCENES

DATA_FILE = Path(__file__).resolve().parents[1] / "src/process_triage/store/data/likelihoods.json"
SMOOTHING = 0.1  # added to every count, so that nothing is impossible; docs/judgement.md says what rests on it


class Example(NamedTuple):
    scene: Scene
    factors: dict[str, str]
    signature_prior: float | None


def recorded_examples():
    return [
        Example(SCENES[name], found.factors, found.signature.prior if found.signature else None)
        for recording in recordings.load()
        for name, found in recordings.assessments(recording).items()
    ]


def smoothed(seen, values):
    counts = Counter(seen)
    total = counts.total() + SMOOTHING * len(values)
    return {value: float(f"{(counts[value] + SMOOTHING) / total:.4g}") for value in values}


def fit(examples):
    factors = {}
    for factor, values in FACTOR_VALUES.items():
        known = [example for example in examples if factor in example.factors]
        columns = {
            name: smoothed((each.factors[factor] for each in known if each.scene.true_class == name), values)
            for name in CLASSES
        }
        factors[factor] = {value: {name: columns[name][value] for name in CLASSES} for value in values}
    origin = (
        f"Counted by scripts/fit_model.py in {len(examples)} staged, model-labelled scenes, with {SMOOTHING} added to "
        "each count. This is calibration on staged scenes, not on the field."
    )
    return Likelihoods(origin, smoothed((example.scene.true_class for example in examples), CLASSES), factors)


def belief(likelihoods, example):
    prior = posterior.prior_of(likelihoods, example.signature_prior)
    return posterior.combine(prior, posterior.terms_of(likelihoods, example.factors))


def held_out_beliefs(examples):
    kinds = {example.scene.kind for example in examples}
    fits = {kind: fit([example for example in examples if example.scene.kind != kind]) for kind in kinds}
    return [belief(fits[example.scene.kind], example) for example in examples]


def report(title, examples, beliefs):
    pairs = list(zip((example.scene for example in examples), beliefs, strict=True))
    forecasts = [(each.abandoned, scene.is_leak) for scene, each in pairs]
    clear = [each.abandoned for scene, each in pairs if scene.label is Label.CLEAR]
    right = sum(posterior.most_likely(each) == scene.true_class for scene, each in pairs)
    print(f"\n## {title}\n\nBrier {scoring.brier_score(forecasts):.3f}; right class {right}/{len(pairs)}; ", end="")
    print(
        f"clear leaks at {scoring.SURE}: {sum(p >= scoring.SURE for p in clear)}/{len(clear)}, least {min(clear):.4f}"
    )
    print(f"\n{scoring.reliability_table(forecasts)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="first stage the zoo and record it afresh")
    if parser.parse_args().record:
        recordings.record()
    examples = recorded_examples()
    likelihoods = fit(examples)
    DATA_FILE.write_text(json.dumps(msgspec.to_builtins(likelihoods), indent=1) + "\n")
    report("Fitted to every scene", examples, [belief(likelihoods, example) for example in examples])
    report("Each kind of scene held out in turn", examples, held_out_beliefs(examples))


if __name__ == "__main__":
    main()
