"""Stages generated scenes, and counts how often each class showed each set of observations."""

import argparse
import os
from collections import Counter

import msgspec

from process_triage.judge.candidates import Judgement
from process_triage.judge.view import View
from scripts.fit_model import COUNTS_FILE, Tally
from tests.generated import recordings as generated
from tests.support import snapshots
from tests.zoo import recordings as zoo
from tests.zoo.scenes import SCENES

FIRST_SEED = 0  # `make accuracy` draws its first seed from a billion


def in_generated_scenes(ordinary, known, jobs):
    for recording in generated.record(FIRST_SEED, ordinary, known, jobs):
        judgement = Judgement(View(recording.snapshot, snapshots.shipped_policy()))
        for scene in recording.scenes:
            if scene.members[0] not in judgement.view.table:  # a wrapper that was about to exit
                continue
            yield zoo.assessment_of(judgement, scene.members).factors, "abandoned" if scene.is_leak else "useful"


def in_the_zoo():
    for recording in zoo.load():
        for name, found in zoo.assessments(recording).items():
            yield found.factors, SCENES[name].true_class


def kind_of(factors):
    return tuple(value for name, value in factors.items() if name != "ties")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=1500, help="ordinary scenes; default: %(default)s")
    parser.add_argument("--known", type=int, default=1000, help="scenes of known programs; default: %(default)s")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count(), help="batches at once; default: %(default)s")
    arguments = parser.parse_args()
    examples = list(in_generated_scenes(arguments.scenes, arguments.known, arguments.jobs))
    # The zoo is a set of hard cases, not a sample. It counts only where the generator has nothing to say.
    covered = {kind_of(factors) for factors, _ in examples}
    examples += [(factors, true_class) for factors, true_class in in_the_zoo() if kind_of(factors) not in covered]
    counts = Counter((tuple(factors.items()), true_class) for factors, true_class in examples)
    tallies = [Tally(dict(factors), true_class, count) for (factors, true_class), count in sorted(counts.items())]
    COUNTS_FILE.write_bytes(msgspec.json.Encoder().encode_lines(tallies))


if __name__ == "__main__":
    main()
