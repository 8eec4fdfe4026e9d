"""Holds a verdict against its scene's label, and sums verdicts up."""

import functools
import itertools
import operator

from tests.zoo.registry import Label
from tests.zoo.scenes import SCENES
from tests.zoo.staging import pids_of

SURE = 0.99
RELIABILITY_EDGES = (0, 0.01, 0.1, 0.5, 0.9, SURE, 1)


def is_sure_kill(verdict):
    return verdict.killed and verdict.explained["posterior"]["abandoned"] >= SURE


def faults(verdict):
    """Every way in which the verdict differs from what the scene's label asks for."""
    scene, row = SCENES[verdict.name], verdict.explained
    found = []
    if verdict.killed and not scene.is_leak:
        found.append("is marked kill")
    if scene.label is Label.HEALTHY and verdict.listed:
        found.append("is listed")
    if scene.true_class != "useful":
        found += _faults_of_rows(scene, verdict) if verdict.listed else ["is not listed"]
    said = f"{row['recommended_action']}, P(abandoned) {row['posterior']['abandoned']:.3f}: {row['action_rationale']}"
    return [f"{scene.name} ({scene.label}) {' and '.join(found)} [{said}]"] if found else []


def _faults_of_rows(scene, verdict):
    row = verdict.explained
    if scene.label is Label.CLEAR and not is_sure_kill(verdict):
        yield f"is not a kill at {SURE}"
    if scene.label is Label.CLEAR and verdict.members[0] not in pids_of(row):
        yield "lacks its top"
    if scene.label is not Label.DOUBTFUL and row["classification"] != scene.true_class:
        yield f"is classed {row['classification']}"
    if scene.rows not in (None, len(verdict.rows)):
        yield f"makes {len(verdict.rows)} rows"
    for path, wanted in scene.expect.items():
        value = functools.reduce(operator.getitem, path.split("."), row)
        if not (wanted(value) if callable(wanted) else value in wanted if isinstance(wanted, set) else value == wanted):
            yield f"has {path} = {value!r}"


def brier_score(forecasts):
    """The mean squared error of (probability, outcome) pairs."""
    return sum((probability - outcome) ** 2 for probability, outcome in forecasts) / len(forecasts)


def reliability_table(forecasts):
    lines = ["| P(abandoned) | Scenes | Mean forecast | Were leaks |", "|---|---|---|---|"]
    for low, high in itertools.pairwise(RELIABILITY_EDGES):
        band = [(chance, leak) for chance, leak in forecasts if low <= chance < high or chance == high == 1]
        if band:
            mean, share = (sum(column) / len(band) for column in zip(*band, strict=True))
            lines.append(f"| {low} to {high} | {len(band)} | {mean:.3f} | {share:.3f} |")
    return "\n".join(lines)
