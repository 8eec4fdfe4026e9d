"""Runs the real agents, and prints what `pt` makes of what they leave. Exits 1 if `pt` falls short."""

import argparse
import functools
import sys
import time

from tests.agents import diagnosis_scenes, labels, portable_scenes, recordings, run_scenes, scenes, setup_scenes
from tests.agents.agents import AGENTS
from tests.agents.observer import Observer
from tests.support import sandbox, snapshots

SCENES = scenes.SCENES | run_scenes.SCENES | setup_scenes.SCENES | diagnosis_scenes.SCENES | portable_scenes.SCENES
HEADER = (
    "| Agent | Leaks | `kill` | `review` | Not listed | With its launcher | Detached on purpose | of those, `review` "
    "| Wanted | of those, `kill` |\n|---|---|---|---|---|---|---|---|---|---|"
)


def play(name, records):
    agent, scene = SCENES[name]
    observer = Observer(name, agent, records=records)
    scene(observer)
    return observer


def table_row(title, verdicts):
    leaks, detached, wanted = (
        [verdict for verdict in verdicts if verdict.sighting.label == label] for label in ("leak", "detached", "wanted")
    )
    cells = (
        title,
        len(leaks),
        *(sum(verdict.action == action for verdict in leaks) for action in labels.ACTIONS),
        sum(bool(verdict.rows) and all(row.launcher for row in verdict.rows) for verdict in leaks),
        len(detached),
        sum(verdict.action == "review" for verdict in detached),
        len(wanted),
        sum(any(row.action == "kill" for row in verdict.rows) for verdict in wanted),
    )
    return f"| {' | '.join(map(str, cells))} |"


def print_table(observers):
    """Codex's MCP servers bear no marker, so they have a row of their own."""
    groups = {agent: [] for agent in AGENTS}
    for observer in observers:
        for verdict in observer.verdicts:
            title = observer.agent if verdict.sighting.launcher else f"{observer.agent}, unmarked MCP servers"
            groups.setdefault(title, []).append(verdict)
    groups["all"] = [verdict for observer in observers for verdict in observer.verdicts]
    print("", HEADER, *(table_row(title, found) for title, found in groups.items() if found), "", sep="\n")


def print_scene(observer, seconds):
    leaks = [verdict for verdict in observer.verdicts if verdict.sighting.label == "leak"]
    misses = [verdict for verdict in leaks if verdict.action != "kill"]
    counts = f", {len(leaks) - len(misses)} of {len(leaks)} leaks are kill" if leaks else ""
    print(f"{observer.scene}: {seconds:.0f} s{counts}")
    for text in [*observer.notes, *(f"miss: {miss}" for miss in misses if not miss.fault), *observer.faults]:
        print(f"  {text}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="only the scenes whose names hold all of these, such as claude SIGKILL"
    )
    parser.add_argument("--record", action="store_true", help=f"replace {recordings.FILE.name}")
    options = parser.parse_args()
    names = [name for name in SCENES if all(word in name for word in options.words)]
    if not names or (options.record and options.words):
        parser.error("--record takes every scene" if names else f"the scenes are: {'; '.join(SCENES)}")
    if reason := sandbox.unavailable_reason():
        sys.exit(reason)

    observers, unstaged = [], []
    for name in names:
        began = time.monotonic()
        try:
            observers.append(sandbox.run(functools.partial(play, name, options.record), timeout_s=600))
        except sandbox.SandboxFailure as failure:
            print(f"{name} could not be staged:\n{failure}", flush=True)
            unstaged.append(name)
        else:
            print_scene(observers[-1], time.monotonic() - began)
    print_table(observers)
    if options.record and not unstaged:
        snapshots.save(recordings.FILE, [recording for observer in observers for recording in observer.recordings])

    broken = [f"{name} could not be staged" for name in unstaged]
    broken += [f"{observer.scene}: {fault.splitlines()[0]}" for observer in observers for fault in observer.faults]
    if not labels.enough_are_killed([verdict for observer in observers for verdict in observer.verdicts]):
        broken.append(f"under {labels.LEAST_KILLED:.0%} of the leaks are kill")
    sys.exit("\n".join(broken) or None)


if __name__ == "__main__":
    main()
