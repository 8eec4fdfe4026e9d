"""Stages generated scenes, and prints how often `pt` is wrong about them in each mode. Exits 1 if it falls short."""

import argparse
import collections
import os
import random
import shutil
import sys
import time
from operator import attrgetter

from tests.generated import batches, scenes, verdicts
from tests.generated.owner import Fate
from tests.support import sandbox
from tests.zoo import scoring

LEAST_CUT_OFF_KILLED, TOO_MANY_WANTED_LISTED = 0.35, 0.54
MOST_FAULTS = 0.005
killed, listed = attrgetter("killed"), attrgetter("listed")


def share(test, among):
    count = sum(map(test, among))
    return f"{count}/{len(among)} ({count / len(among):.0%})" if among else "none"


def print_by_axis(title, test, among):
    groups = collections.defaultdict(lambda: collections.defaultdict(list))
    for verdict in among:
        for axis, value in verdict.outcome.scene.axes.items():
            groups[axis][value].append(verdict)
    print(f"\n{title}:")
    for axis, by_value in groups.items():
        cells = [f"{value} {share(test, group)}" for value, group in sorted(by_value.items()) if any(map(test, group))]
        if cells:
            print(f"- {axis}: {'; '.join(cells)}")


def print_calibration(judged):
    """Only where every scene has a forecast: the listed ones alone would flatter it."""
    forecasts = [(one.said.chance_abandoned, one.is_leak) for one in judged if one.said.chance_abandoned is not None]
    if forecasts:
        print(f"\nBrier score {scoring.brier_score(forecasts):.3f}, over {len(forecasts)} scenes\n")
        print(scoring.reliability_table(forecasts))


def report(judged):
    """Prints the figures for one mode and stream, and returns the promises that they break."""
    wanted = [verdict for verdict in judged if not verdict.is_leak]
    leaks = [verdict for verdict in judged if verdict.is_leak]
    cut_off = [verdict for verdict in judged if verdict.is_cut_off_leak]
    print("| Wanted killed | Wanted listed | Leaks killed | Orphaned leaks with dead output: listed | killed |")
    cells = share(killed, wanted), share(listed, wanted), share(killed, leaks)
    print(f"{'|---' * 5}|\n| {' | '.join(cells)} | {share(listed, cut_off)} | {share(killed, cut_off)} |")
    print_by_axis("Wanted jobs that are listed", listed, wanted)
    print_by_axis("Orphaned leaks with dead output that are not killed", lambda one: not one.killed, cut_off)

    wrong = {
        "wanted jobs are marked kill": list(filter(killed, wanted)),
        "orphaned leaks with dead output are not listed": [
            one for one in cut_off if one.must_be_listed and not one.listed
        ],
    }
    if left_to_agent := [one for one in cut_off if not one.must_be_listed and not one.listed]:
        print(f"\n{len(left_to_agent)} leaks of a living agent are not listed:", *left_to_agent, sep="\n- ")
    broken = []
    for what, which in wrong.items():
        if which:
            broken.append(f"{len(which)} {what}")
            print(f"\n{broken[-1]}:", *which, sep="\n- ")
    return broken


def missed_targets(mode, judged):
    """Over both streams. The share that can be proved depends on the mix, so the report gives each apart."""
    cut_off = [verdict for verdict in judged if verdict.is_cut_off_leak]
    wanted = [verdict for verdict in judged if not verdict.is_leak]
    print(f"- {mode}: leaks with dead output killed {share(killed, cut_off)}; wanted listed {share(listed, wanted)}")
    if mode != verdicts.NO_GETFD and sum(map(killed, cut_off)) < LEAST_CUT_OFF_KILLED * len(cut_off):
        yield f"under {LEAST_CUT_OFF_KILLED:.0%} of orphaned leaks with dead output are marked kill"
    if wanted and sum(map(listed, wanted)) >= TOO_MANY_WANTED_LISTED * len(wanted):
        yield f"{TOO_MANY_WANTED_LISTED:.0%} or more of wanted jobs are listed"


def print_fates(outcomes):
    for stream in (scenes.ORDINARY, scenes.KNOWN):
        fates = collections.Counter(outcome.fate for outcome in outcomes if outcome.scene.stream == stream)
        print(f"{fates.total()} {stream} scenes: " + "; ".join(f"{fate} {fates[fate]}" for fate in Fate))
    timed = [outcome for outcome in outcomes if outcome.scene.runs_on_a_timer]
    too_early = share(lambda outcome: outcome.fate is Fate.ENDED, timed)
    print(f"Timed steps that ended by themselves: {too_early}. If they are many, lower --jobs.")
    for outcome in outcomes:
        if outcome.fate is Fate.FAULT:
            print(f"- {Fate.FAULT}: {outcome.scene}: {outcome.fault.splitlines()[-1]}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=2000, help="ordinary scenes; default: %(default)s")
    parser.add_argument("--known", type=int, help="scenes of known programs; default: 3 for every 10 ordinary ones")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**9), help="the first seed; default: a fresh one"
    )
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count(), help="batches at once; default: %(default)s")
    parser.add_argument("--only", type=int, nargs="+", default=[], metavar="SEED", help="just these ordinary scenes")
    parser.add_argument("--only-known", type=int, nargs="+", default=[], metavar="SEED", help="just these known ones")
    parser.add_argument("--verbose", action="store_true", help="print each scene with what `pt` said of it")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    if reason := sandbox.unavailable_reason():
        sys.exit(reason)
    if missing := [program for program in batches.NEEDS if not shutil.which(program, path=sandbox.SEARCH_PATH)]:
        sys.exit(f"Missing: {', '.join(missing)}. Run `sudo make programs`, then this again.")
    if verdicts.ROOT not in verdicts.MODES:
        print("Root's view is not measured: run this as root for that.")
    chosen = [*map(scenes.ordinary_scene, arguments.only), *map(scenes.known_scene, arguments.only_known)]
    if not chosen:
        print(f"First seed: {arguments.seed}", flush=True)
        known = arguments.scenes * 3 // 10 if arguments.known is None else arguments.known
        chosen = scenes.generate(arguments.seed, arguments.scenes, known)

    began, outcomes, judged = time.monotonic(), [], collections.defaultdict(list)
    for batch, said in batches.run_all(chosen, verdicts.look, arguments.jobs):
        outcomes += batch
        print(f"{len(outcomes)}/{len(chosen)} scenes in {time.monotonic() - began:.0f} s", file=sys.stderr)
        for mode, found in verdicts.by_mode(batch, said).items():
            for verdict in found:
                judged[verdict.outcome.scene.stream, mode].append(verdict)
    print_fates(outcomes)
    broken = [] if judged else ["no scene could be judged"]
    if sum(outcome.fate is Fate.FAULT for outcome in outcomes) > MOST_FAULTS * len(outcomes):
        broken.append(f"over {MOST_FAULTS:.1%} of the scenes could not be staged")
    for stream, mode in sorted(judged, reverse=True):
        print(f"\n## {stream.capitalize()} scenes, mode: {mode}\n")
        if arguments.verbose or arguments.only or arguments.only_known:
            print(*(f"- {one.outcome.fate}: {one}" for one in judged[stream, mode]), sep="\n", end="\n\n")
        broken += [f"{stream}, {mode}: {promise}" for promise in report(judged[stream, mode])]
    print("\n## All scenes\n")
    both = {mode: judged[scenes.ORDINARY, mode] + judged[scenes.KNOWN, mode] for mode in verdicts.MODES}
    print_calibration(both[verdicts.USER])
    if not arguments.only and not arguments.only_known:
        broken += [f"{mode}: {promise}" for mode in both for promise in missed_targets(mode, both[mode])]
    sys.exit("\n".join(["FAILED", *broken]) if broken else 0)


if __name__ == "__main__":
    main()
