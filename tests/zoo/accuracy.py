"""Stages the zoo in each mode, and prints how often `pt` and the usual rules are wrong. Exits 1 if `pt` falls short."""

import argparse
import collections
import operator
import sys

from tests.support import sandbox
from tests.zoo import scoring, staging
from tests.zoo.registry import Label
from tests.zoo.scenes import SCENES

LEAST_RECALL = 0.9
USUAL_RULES = {
    "parent 1": operator.attrgetter("has_parent_1"),
    "parent 1, no terminal, idle": operator.attrgetter("is_idle_orphan_without_terminal"),
}
HEADER = (
    "| Rule | Precision of kill | Recall of kill, clear leaks | Leaks listed | Wanted killed | Wanted listed | Brier |"
    "\n|---|---|---|---|---|---|---|"
)


def share(test, verdicts):
    count = sum(map(bool, map(test, verdicts)))
    return f"{count}/{len(verdicts)} ({count / len(verdicts):.0%})" if verdicts else "none"


def is_leak(verdict):
    return SCENES[verdict.name].is_leak


def chance_of_leak(verdict):
    return verdict.explained["posterior"]["abandoned"]


def report(verdicts):
    """Prints one mode's tables, and returns the promises that it breaks."""
    leaks = list(filter(is_leak, verdicts))
    clear = [verdict for verdict in leaks if SCENES[verdict.name].label is Label.CLEAR]
    wanted = [verdict for verdict in verdicts if SCENES[verdict.name].true_class == "useful"]
    killed, listed = operator.attrgetter("killed"), operator.attrgetter("listed")
    rules = {"pt": (killed, listed, chance_of_leak)} | {name: (rule,) * 3 for name, rule in USUAL_RULES.items()}

    print(HEADER)
    for name, (kills, lists, forecast) in rules.items():
        brier = scoring.brier_score([(forecast(verdict), is_leak(verdict)) for verdict in verdicts])
        precision = share(is_leak, list(filter(kills, verdicts)))
        cells = precision, share(kills, clear), share(lists, leaks), share(kills, wanted), share(lists, wanted)
        print(f"| {name} | {' | '.join(cells)} | {brier:.3f} |")
    print(f"\nClear leaks killed at P(abandoned) >= {scoring.SURE}: {share(scoring.is_sure_kill, clear)}\n")
    print(scoring.reliability_table([(chance_of_leak(verdict), is_leak(verdict)) for verdict in verdicts]), end="\n\n")
    for verdict in verdicts:
        for fault in scoring.faults(verdict):
            print(f"- {fault}")

    broken = [f"{verdict.name} is marked kill" for verdict in verdicts if verdict.killed and not is_leak(verdict)]
    broken += [f"{verdict.name} is not listed" for verdict in leaks if not verdict.listed]
    if sum(map(scoring.is_sure_kill, clear)) < LEAST_RECALL * len(clear):
        broken.append(f"under {LEAST_RECALL:.0%} of clear leaks are sure kills")
    return broken


def report_portable(verdicts):
    leaks = list(filter(is_leak, verdicts))
    wanted = [verdict for verdict in verdicts if SCENES[verdict.name].true_class == "useful"]
    listed = operator.attrgetter("listed")
    print(f"Leaks listed: {share(listed, leaks)}. Wanted jobs listed: {share(listed, wanted)}.")
    return [f"{verdict.name} is marked kill" for verdict in verdicts if verdict.killed]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mode", choices=(*staging.MODES, staging.PORTABLE), action="append", help="default: the first three"
    )
    parser.add_argument("names", nargs="*", help="only the scenes of these names or kinds")
    arguments = parser.parse_args()
    names = set(arguments.names)
    if unknown := names - set(SCENES) - {scene.kind for scene in SCENES.values()}:
        parser.error(f"no scene or kind is named {', '.join(sorted(unknown))}; see tests/zoo/scenes/")
    if reason := sandbox.unavailable_reason():
        sys.exit(reason)
    scenes = [scene for scene in SCENES.values() if not names or {scene.name, scene.kind} & names]
    labels = collections.Counter(scene.label for scene in scenes)
    print(f"{len(scenes)} scenes: " + "; ".join(f"{labels[label]} {label}" for label in Label))

    broken = []
    for mode in arguments.mode or staging.MODES:
        if missing := {need for scene in scenes for need in staging.missing_needs(scene, mode)}:
            sys.exit(f"Missing: {', '.join(sorted(missing))}. Run `make programs`, then this again, as root.")
        print(f"\n## Mode: {mode}\n", flush=True)
        visits = [staging.visit(batch, mode) for batch in staging.batches(scenes)]
        found = (report_portable if mode == staging.PORTABLE else report)(
            [verdict for visit in visits for verdict in visit.verdicts]
        )
        found += [f"bystander {row['cmd_full']} is marked kill" for visit in visits for row in visit.bystanders_killed]
        broken += [f"{mode}: {promise}" for promise in found]
    sys.exit("\n".join(["FAILED", *broken]) if broken else 0)


if __name__ == "__main__":
    main()
