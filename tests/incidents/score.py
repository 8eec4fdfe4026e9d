"""Stages incidents and healthy look-alikes on real programs, and prints how often pt tells the cause.

Exits 1 if a look gets under 90% of the incidents, a healthy scene is above `low`, or a scene cannot be played.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.incidents.modes import MODES
from tests.incidents.playing import SETTLE_S, play
from tests.incidents.prepared import find_program, prepared_for
from tests.incidents.scenes import SCENES
from tests.support import sandbox

LEAST_SHARE = 0.9
HEADER = (
    "| Look | Right state and culprit | Also severity, words and frames | Healthy above low | Healthy, badly advised |"
    "\n|---|---|---|---|---|"
)


def share(flags):
    count = sum(map(bool, flags))
    return f"{count}/{len(flags)} ({count / len(flags):.0%})" if flags else "none"


def print_misses(outcome, verbose):
    numbers_by_faults, summaries = {}, {}
    for number, look in enumerate(outcome.looks, 1):
        if faults := "; ".join(look.faults):
            numbers_by_faults.setdefault(faults, []).append(str(number))
            summaries[faults] = look.diagnosis["summary"]
    if verbose or outcome.faults:
        print(f"{outcome.scene.name}: {outcome.scene.cause}")
    for faults, numbers in numbers_by_faults.items():
        print(f"  look {','.join(numbers)}: {faults}\n    {summaries[faults]}")
    for fault in outcome.investigate_faults:
        print(f"  investigate: {fault}")
    for look in outcome.looks if verbose else ():
        print(json.dumps(look.diagnosis, indent=2))
    sys.stdout.flush()


def report(outcomes, looks):
    """Prints the table, and returns where pt falls short."""
    incidents = [outcome for outcome in outcomes if outcome.scene.is_incident]
    healthy = [outcome for outcome in outcomes if not outcome.scene.is_incident]
    shortfalls = []
    print(f"\n{HEADER}")
    for index in range(looks):
        right = [not outcome.looks[index].errors for outcome in incidents]
        complete = [not outcome.looks[index].faults for outcome in incidents]
        alarms = [outcome.looks[index].errors for outcome in healthy]
        bad_advice = [outcome.looks[index].flaws for outcome in healthy]
        print(f"| {index + 1} | {' | '.join(map(share, (right, complete, alarms, bad_advice)))} |")
        if sum(right) < LEAST_SHARE * len(right):
            shortfalls.append(f"look {index + 1} gets under {LEAST_SHARE:.0%} of the incidents")
    found = [not outcome.investigate_faults for outcome in incidents]
    alarms = [outcome.investigate_faults for outcome in healthy]
    print(f"\nInvestigate: incidents found {share(found)}; healthy above low {share(alarms)}")
    for outcome in healthy:
        if outcome.investigate_faults or any(look.errors for look in outcome.looks):
            shortfalls.append(f"{outcome.scene.name} is above low")
    return shortfalls


def play_all(scenes, arguments):
    """Returns the outcomes, and the names of the scenes that gave none."""
    outcomes, unplayed = [], []
    forking = multiprocessing.get_context("fork")
    with prepared_for(scenes) as prepared, ProcessPoolExecutor(arguments.jobs, forking) as pool:
        settings = prepared, arguments.looks, arguments.mode, arguments.settle
        for scene, future in [(scene, pool.submit(play, scene, *settings)) for scene in scenes]:
            try:
                outcomes.append(future.result())
                print_misses(outcomes[-1], arguments.verbose)
            except sandbox.SandboxFailure as failure:
                print(f"{scene.name} could not be played:\n{failure}", flush=True)
                unplayed.append(scene.name)
    return outcomes, unplayed


def matching(word):
    """The scene of that name, or else those whose name or theme holds the word."""
    return [word] if word in SCENES else [name for name, scene in SCENES.items() if word in f"{scene.theme} {name}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the scenes whose name or module holds one of these")
    parser.add_argument("--looks", type=int, default=5)
    parser.add_argument("--mode", choices=MODES, default="user")
    parser.add_argument("--settle", type=float, default=SETTLE_S, help="seconds that a scene lasts before a look")
    parser.add_argument("--jobs", type=int, default=4 * os.cpu_count(), help="scenes at once; they mostly wait")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every diagnosis whole")
    arguments = parser.parse_args()
    if unknown := [word for word in arguments.words if not matching(word)]:
        parser.error(f"no scene matches {', '.join(unknown)}; see tests/incidents/scenes/")
    if arguments.mode == "root" and not sandbox.HAS_REAL_ROOT:
        parser.error("--mode root needs real root: a user namespace has only one user")
    if reason := sandbox.unavailable_reason():
        sys.exit(reason)
    names = {name for word in arguments.words for name in matching(word)} or SCENES
    scenes = [scene for scene in SCENES.values() if scene.name in names]
    if missing := {need for scene in scenes for need in scene.needs if not find_program(need)}:
        sys.exit(f"Missing: {', '.join(sorted(missing))}. Run `sudo make programs`.")
    incidents = sum(scene.is_incident for scene in scenes)
    print(f"{incidents} incidents and {len(scenes) - incidents} healthy scenes, mode {arguments.mode}\n", flush=True)

    outcomes, unplayed = play_all(scenes, arguments)
    shortfalls = report(outcomes, arguments.looks) + [f"{name} could not be played" for name in unplayed]
    sys.exit("\n".join(["FAILED", *shortfalls]) if shortfalls else 0)


if __name__ == "__main__":
    main()
